"""DP-SGD's clipped sum, against each row's gradient worked out apart."""

import unittest

import numpy as np

from jobs import JobTest, layer

WORDS, WIDTH, STEPS = 300, 48, 5

TIED = f"""(weights: <table=float32[{WORDS},{WIDTH}], mix=float32[{WIDTH},{WIDTH}],
                   bias=float32[{WIDTH}]>, x: int32[?,{STEPS}] ->
  let h = tanh(matmul(gather(weights.table, x), weights.mix) + weights.bias) in OUTPUT)"""

LINEAR = f"(weights: <w=float32[{WIDTH},{WORDS}]>, x: float32[?,2,{WIDTH}] -> OUTPUT)"


def tied_gradient(weights, x, y):
    table, mix, bias = (weights[name].astype(np.float64) for name in ("table", "mix", "bias"))
    hidden = np.tanh(table[x] @ mix + bias)
    logits = np.exp(hidden @ table.T)
    error = (logits / logits.sum(1, keepdims=True) - np.eye(WORDS)[y]) / STEPS
    inner = error @ table * (1 - hidden ** 2)
    of_table = error.T @ hidden
    np.add.at(of_table, x, inner @ mix.T)
    return {"table": of_table, "mix": table[x].T @ inner, "bias": inner.sum(0)}


def norm(tensors):
    return np.sqrt(sum(np.sum(tensor.astype(np.float64) ** 2) for tensor in tensors.values()))


def clipped_sum(gradients, clip):
    return {name: sum(each[name] * clip / max(norm(each), clip) for each in gradients)
            for name in gradients[0]}


class RowGradientsTest(JobTest):
    def setUp(self):
        super().setUp()
        self.job["data"]["partition"]["clients"] = 1
        self.job["data"].pop("test", None)
        self.job["client"].update(batch_size=1, optimizer={"name": "sgd", "learning_rate": 1})

    def use_program(self, text, x, y, loss="sparse_categorical_crossentropy"):
        (self.folder / "model.sheaf").write_text(text)
        self.write_data(x=x, y=y)
        self.model.pop("layers", None)
        self.model.update(program="model.sheaf", input=x.shape[1:], loss=loss)

    def private_sum(self, clip):
        """One step without noise on all the rows. Gives the weights before it, and the sum."""
        self.job["client"]["dp"] = {"clip": clip, "noise_multiplier": 0, "delta": 1e-5,
                                    "sampling_rate": 1}
        before, after = self.train("--set", "rounds=0"), self.train()
        return before, {name: before[name].astype(np.float64) - after[name] for name in before}

    def assert_near(self, found, expected, tolerance=2e-5):
        error = norm({name: found[name] - tensor for name, tensor in expected.items()})
        self.assertLess(error, tolerance * norm(expected))

    def keeps_factors(self):
        return "add_whole_row" in self.command("train", "--emit").stdout

    def test_a_table_that_is_both_read_and_multiplied(self):
        """Few words, so that they repeat within a row and are labels too."""
        x, y = self.rng.integers(0, 6, (2, 40, STEPS)).astype(np.int32)
        for output in "matmul_transpose_b(h, weights.table)", "matmul(h, transpose(weights.table))":
            self.use_program(TIED.replace("OUTPUT", output), x, y)
            before = self.train("--set", "rounds=0")
            gradients = [tied_gradient(before, *row) for row in zip(x, y)]
            clip = float(np.median(list(map(norm, gradients))))
            self.assert_near(self.private_sum(clip)[1], clipped_sum(gradients, clip))
            self.assertTrue(self.keeps_factors())

    def ordinary_gradients(self, x, y):
        """Each is one step of plain SGD on a single row."""
        self.job["client"].pop("dp", None)
        before, gradients = self.train("--set", "rounds=0"), []
        for i in range(len(x)):
            self.write_data(x=x[i:i + 1], y=y[i:i + 1])
            after = self.train()
            gradients.append({name: before[name].astype(np.float64) - after[name]
                              for name in before})
        self.write_data(x=x, y=y)
        return gradients

    def assert_clips_each_row(self, x, y):
        gradients = self.ordinary_gradients(x, y)
        clip = float(np.median(list(map(norm, gradients))))
        self.assert_near(self.private_sum(clip)[1], clipped_sum(gradients, clip), 1e-4)

    def test_any_use_of_a_matrix(self):
        x, y = self.normal(3, 2, WIDTH), self.rng.integers(0, WORDS, (3, 2)).astype(np.int32)
        plain = "matmul(x, weights.w)"
        for output, factored in [
            (f"{plain} + matmul(square(x), weights.w)", True),
            (f"matmul_transpose_b(x, reshape(weights.w, [{WORDS}, {WIDTH}]))", True),
            (f"{plain} * gather(weights.w, cast(greater(sum(x, 2), 0), int32))", True),
            (f"matmul(x - mean(x, 0) / 2, weights.w) * mean({plain})", True),  # mixes rows
            (f"{plain} * sum(square(weights.w)) / 50", False),
            ("matmul(x * gather(weights.w, 7, 1), weights.w)", False),
            ("matmul(x, flip(weights.w))", False),
            (f"iterate(2, {plain}, (h: float32[?,2,{WORDS}], i: int32 -> h * {plain}))", None),
        ]:
            with self.subTest(output):
                self.use_program(LINEAR.replace("OUTPUT", output), x, y)
                self.assert_clips_each_row(x, y)
                if factored is not None:
                    self.assertEqual(self.keeps_factors(), factored)

    def test_layers_and_frozen_tensors(self):
        x, y = self.rng.integers(0, 4, (5, 3)), np.arange(5) % 3
        self.write_data(x=x, y=y)
        self.model.update(input=[3], layers=[
            layer("embedding", input_dim=WORDS, output_dim=WIDTH), layer("lstm", units=64),
            layer("dense", units=WORDS, trainable=False), layer("dense", units=WORDS)])
        self.assert_clips_each_row(x, y)
        self.assertTrue(self.keeps_factors())

    def test_matrices_in_and_after_a_recurrent_layer(self):
        x, y = self.rng.integers(0, 4, (2, 3, 4))
        for kind in "lstm", "gru":
            self.write_data(x=x, y=y)
            self.model.update(input=[4], layers=[
                layer("embedding", input_dim=4, output_dim=2),
                layer(kind, units=64, return_sequences=True), layer("dense", units=WORDS)])
            self.assert_clips_each_row(x, y)
            self.assertTrue(self.keeps_factors())

    def use_chosen_factors(self, left, right):
        """The weights are zeros, so the gradient of a row is leftᵀ·right."""
        self.model.update(input=left.shape[1:], loss="mean_squared_error", layers=[
            layer("dense", units=WORDS, use_bias=False, kernel_initializer="zeros")])
        self.write_data(x=left, y=right * np.float32(-right[0].size / 2))

    def chosen_sum(self, left, right, clip):
        self.use_chosen_factors(np.float32(left), np.float32(right))
        return self.private_sum(clip)[1]

    def test_terms_that_cancel_never_pass_the_clip(self):
        for size in 10.0 ** np.arange(0, 14, 1.5):
            with self.subTest(size):
                left, right = self.normal(1, 2, WIDTH), self.normal(1, 2, WORDS)
                left[0] += size * self.normal(WIDTH)
                right[0, 1] = -right[0, 0]
                found = self.chosen_sum(left, right, 0.5)
                self.assertLessEqual(norm(found), 0.5)
                self.assertGreater(norm(found), 0.4998)
                if size < 2000:
                    exact = {"dense_0/kernel": np.float64(left[0]).T @ right[0]}
                    self.assert_near(found, clipped_sum([exact], 0.5), 5e-4)
        self.assertTrue(self.keeps_factors())

    def test_factors_of_any_size_never_pass_the_clip(self):
        for large, small, clip in (1e37, 1e-30, 1e-7), (1e-30, 1e33, 1e-11), (1e15, 1e15, 1):
            for steps in 1, 2:
                left, right = self.normal(1, steps, WIDTH), self.normal(1, steps, WORDS)
                found = norm(self.chosen_sum(left * large, right * small, clip))
                self.assertTrue(0.9999 * clip < found <= clip, (large, steps, found))

    def test_an_odd_row_leaves_the_others_alone(self):
        """With one step the rows are added in batches, and with four they are not."""
        for steps in 1, 4:
            left, right = self.normal(40, steps, WIDTH), self.normal(40, steps, WORDS)
            left[3, 0, 0], left[4, -1, 5], right[35, 0, 7], left[36] = np.nan, np.inf, np.nan, 0
            left[36, 0, 1], right[36] = np.inf, 0
            left[[5, 37]] *= 1e36
            right[[5, 37]] *= 1e-36
            left[6], right[6] = left[6] * 1e30, right[6] * 1e30
            gradients = [{"dense_0/kernel": np.float64(left[i]).T @ np.float64(right[i])}
                         for i in range(40) if i not in (3, 4, 6, 35, 36)]
            self.assert_near(self.chosen_sum(left, right, 2), clipped_sum(gradients, 2))


if __name__ == "__main__":
    unittest.main()
