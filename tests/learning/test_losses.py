"""The options of a loss, and losses that are programs, against NumPy."""

import itertools
import unittest

import numpy as np

from jobs import JobTest, layer

SPARSE, BINARY = "sparse_categorical_crossentropy", "binary_crossentropy"


def log_softmax(z):
    return z - np.logaddexp.reduce(z, -1, keepdims=True)


def terms(loss, z, y):
    """The sum of the losses and what PyTorch divides it by."""
    real = y != loss.get("ignore_label")
    z, y, smoothing = z[real], y[real], loss.get("label_smoothing", 0)
    if loss["name"] == SPARSE:
        weights = np.array(loss.get("class_weights", [1] * z.shape[-1]))
        wanted = (1 - smoothing) * np.eye(len(weights))[y] + smoothing / len(weights)
        return -(wanted * weights * log_softmax(z)).sum(), weights[y].sum()
    if loss["name"] == BINARY:
        (w0, w1), y = loss.get("class_weights", [1, 1]), (1 - smoothing) * y + smoothing / 2
        return (w1 * y * np.logaddexp(0, -z) + w0 * (1 - y) * np.logaddexp(0, z)).sum(), len(y)
    return ((z - y) ** 2).sum(), len(y)


def mean_of(loss):
    return lambda z, y: np.divide(*terms(loss, z, y))


class LossTest(JobTest):
    """Each row has 5 positions, and each position 3 outputs."""

    def setUp(self):
        super().setUp()
        self.model |= {"input": [5, 4], "layers": [
            layer("dense", units=3, name="d", use_bias=False)]}
        self.kernel = self.normal(4, 3)
        self.start_from({"d/kernel": self.kernel})
        self.x, self.y = self.normal(8, 5, 4), self.rng.integers(0, 3, (8, 5))
        self.write_data()

    def pad(self, label):
        self.y[self.rng.random(self.y.shape) < 0.4] = label
        self.y[2:4] = label
        self.write_data()

    def gradient(self, mean, rows=slice(None)):
        x, y, steps = self.x[rows].astype(float), self.y[rows], 1e-6 * np.eye(12).reshape(-1, 4, 3)
        return np.reshape([mean(x @ (self.kernel + step), y) - mean(x @ (self.kernel - step), y)
                           for step in steps], (4, 3)) / 2e-6

    def assert_one_step(self, mean):
        expected = self.kernel - self.gradient(mean)
        self.assert_weights(self.train(), {"d/kernel": expected})
        line = self.metrics()[0]
        np.testing.assert_allclose(
            [line["train"]["loss"], line["test"]["loss"]],
            [mean(self.x @ self.kernel, self.y), mean(self.x @ expected, self.y)], rtol=1e-4)
        return line

    def use_program(self, text, **keys):
        (self.folder / "loss.sheaf").write_text(text)
        self.model["loss"] = {"program": "loss.sheaf", "labels": "classes"} | keys

    def go_private(self):
        """Every row is sampled, and the noise is too small to see."""
        self.job["data"]["public_test"] = True
        self.job["client"] |= {"batch_size": 8, "dp": {
            "clip": 0.5, "noise_multiplier": 1e-6, "sampling_rate": 1, "delta": 1e-5}}

    def assert_private_step(self, mean):
        rows = [self.gradient(mean, slice(i, i + 1)) for i in range(8)]
        clipped = sum(row / max(1, np.linalg.norm(row) / 0.5) for row in rows)
        self.assert_weights(self.train(), {"d/kernel": self.kernel - clipped / 8})

    def test_each_combination_of_options(self):
        for name, shape, weights in [(SPARSE, (8, 5), [0.5, 2, 3]), (BINARY, (8, 5, 3), [0.5, 4])]:
            options = [("ignore_label", -100), ("class_weights", weights), ("label_smoothing", 0.2)]
            for chosen in itertools.product([False, True], repeat=3):
                loss = self.model["loss"] = dict(itertools.compress(options, chosen), name=name)
                with self.subTest(loss):
                    self.y = self.rng.integers(0, len(weights), shape)
                    self.pad(-100 if chosen[0] else 1)
                    self.assert_one_step(mean_of(loss))

    def test_ignored_numbers(self):
        self.y = self.normal(8, 5, 3)
        self.pad(-1)
        self.model["loss"] = {"name": "mean_squared_error", "ignore_label": -1}
        self.assert_one_step(mean_of(self.model["loss"]))

    def test_padding_counts_in_no_metric_and_no_weight(self):
        """The second client has only padding, and so has a batch of the first."""
        self.pad(0)
        self.y[4:] = 0
        self.write_data()
        loss = self.model["loss"] = {"name": SPARSE, "ignore_label": 0, "class_weights": [9, 1, 3]}
        self.job["data"]["partition"]["clients"] = 2
        self.job["client"] = {"batch_size": 1}
        self.job |= {"algorithm": {"name": "fedsgd"}, "client_metrics": True}
        line = self.assert_one_step(mean_of(loss))
        right = ((self.x @ self.kernel).argmax(-1) == self.y)[self.y != 0]
        self.assertAlmostEqual(line["train"]["accuracy"], right.mean(), 6)
        self.assertEqual((line["dropped"], line["train"]["examples"]), (1, 2))
        self.assertNotIn("NaN", str(line))

    def test_nothing_but_padding(self):
        self.write_data(y=np.full((8, 5), -1))
        self.model["loss"] = {"name": SPARSE, "ignore_label": -1}
        self.assert_weights(self.train(), {"d/kernel": self.kernel})
        self.assertEqual(self.metrics()[0]["test"], {"examples": 0})

    def test_padding_in_a_table(self):
        (self.folder / "rows.csv").write_text("a,y\n1,0\n2,-1\n3,2\n")
        source = {"format": "csv", "path": "rows.csv", "label": "y"}
        self.job["data"] |= {"train": source, "test": source}
        self.job["model"] = {"input": [1], "layers": [layer("dense", units=3)],
                             "loss": {"name": SPARSE, "ignore_label": -1}}
        self.train()
        self.assertEqual(self.metrics()[0]["test"]["examples"], 2)

    def test_class_weights_do_not_cancel_under_dp_sgd(self):
        self.pad(-1)
        loss = self.model["loss"] = {"name": SPARSE, "ignore_label": -1,
                                     "class_weights": [0.1, 0.2, 3]}
        self.go_private()
        self.assert_private_step(lambda z, y: terms(loss, z, y)[0] / max(1, (y != -1).sum()))

    def test_bad_options(self):
        self.pad(-1)
        for options, *words in [
            ({}, "label -1", "ignore_label"),
            ({"ignore_label": -100}, "label -1"),
            ({"ignore_label": 0.5}, "model.loss.ignore_label"),
            ({"ignore_index": 0}, "ignore_index"),
            ({"class_weights": [1, 2]}, "class_weights", "3 weights"),
            ({"class_weights": [1, -2, 1]}, "class_weights[1]"),
            ({"class_weights": [0, 0, 0]}, "cannot learn"),
            ({"label_smoothing": 1}, "label_smoothing"),
            ({"name": "mean_squared_error", "label_smoothing": 0.1}, "label_smoothing"),
        ]:
            with self.subTest(options):
                self.model["loss"] = {"name": SPARSE} | options
                self.assert_refused(self.attempt(), *words)

    def test_a_program_by_label_by_row_or_whole(self):
        self.pad(-1)
        each = "-options.scale * pick(log_softmax(output), y)"
        loss = {"name": SPARSE, "ignore_label": -1}
        for text, mean in [
            (f"(output: Output, y: Labels -> {each})", mean_of(loss)),
            (f"(y: Labels, mask: Mask, output: Output -> divide_or_zero("
             f"sum(where(mask, {each}, 0)), sum(cast(mask, float32))))", mean_of(loss)),
            (f"(output: Output, y: Labels, mask: Mask -> sum(where(mask, {each}, 0), 1))",
             lambda z, y: terms(loss, z, y)[0] / (y != -1).any(1).sum()),
        ]:
            with self.subTest(text):
                self.use_program(text, ignore_label=-1, options={"scale": 1})
                self.assertIn("accuracy", self.assert_one_step(mean)["test"])

    def test_a_program_with_other_labels_or_none(self):
        self.y = self.normal(8, 5, 1)
        self.write_data()
        self.use_program("(output: Output, y: Labels -> mean(square(output - y)))", labels=[5, 1])
        self.assert_one_step(lambda z, y: ((z - y) ** 2).mean())
        np.savez(self.folder / "data.npz", x=self.x)
        for mean in "mean", "":
            self.use_program(
                f"(output: Output, x: Input -> {mean}(square(sum(output, 2) - sum(x, 2))))",
                labels="none")
            self.assert_one_step(lambda z, y: ((z.sum(2) - self.x.sum(2)) ** 2).mean())
        predicted = self.command("predict", "--weights", "out/model.safetensors",
                                 "--input", "data.npz")
        self.assertEqual(len(predicted.stdout.splitlines()), 8, predicted.stderr)

    def test_a_program_that_mixes_rows_sees_one_under_dp_sgd(self):
        self.use_program("(output: Output -> sum(square(sum(output, 0))))")
        self.go_private()
        self.assert_private_step(lambda z, y: (z.sum(0) ** 2).sum())

    def test_bad_programs(self):
        for text, keys, *words in [
            ("(output: Output -> mean(output))", {"labels": None}, "labels", '"classes"'),
            ("(output: Output -> mean(output))", {"ignore_label": 0}, "would count", "mask"),
            ("(output: Output -> output)", {}, "loss.sheaf", "for each label", "float32[?,5,3]"),
            ("(y: Labels -> y)", {}, "float32", "int32[?,5]"),
            ("(logits: Output, y: Labels -> 1.0)", {}, "among output, y, mask", "logits"),
            ("1.0", {}, "expected a function"),
        ]:
            with self.subTest(text):
                self.use_program(text, **keys)
                self.assert_refused(self.attempt(), *words)


CLIENT = """(weights: Weights, examples: Row*, seed: int64 ->
  let
    own = (w: Weights, batch: Batch -> %s),
    step = (w: Weights, batch: Batch -> w - grad(own)(w, batch).w)
  in sequence_reduce(batches(examples, seed), weights, step) - weights)"""
ROUND = """(state: <weights=Weights>@SERVER, clients: {Client}@CLIENTS ->
  let
    own = (w: Weights, batch: Batch -> sum(predict(w, batch.x))),
    step = (w: Weights, batch: Batch -> w - grad(own)(w, batch).w),
    train = (w: Weights, c: Client -> sequence_reduce(sequence_batch(c.examples, 2), w, step)),
    trained = federated_map(train, federated_zip(<federated_broadcast(state.weights), clients>))
  in <state=federated_zip(<weights=federated_mean(trained)>)>)"""
ENTROPY = "-mean(pick(log_softmax(%s), batch.y))"


class TrainingModeTest(JobTest):
    """A client program's own loss must not train the model in inference."""

    def use(self, middle, loss):
        self.model["layers"] = [layer("dense", units=5), *middle, layer("dense", units=3)]
        (self.folder / "client.sheaf").write_text(CLIENT % loss)
        self.job["client"]["update"] = {"program": "client.sheaf"}

    def test_the_gradient_of_predict_is_refused_where_it_differs(self):
        for middle in layer("dropout", rate=0.5), layer("batch_normalization"):
            with self.subTest(middle):
                self.use([middle], ENTROPY % "predict(w, batch.x)")
                result = self.attempt()
                self.assertNotEqual(result.returncode, 0)
                self.assertIn("use forward(weights, batch, seed).predictions", result.stderr)
                self.assertFalse((self.folder / "out/model.safetensors").exists())

    def test_also_in_a_private_job_and_in_a_whole_round(self):
        self.use([layer("dropout", rate=0.5)], ENTROPY % "predict(w, batch.x)")
        private = 'aggregator=[{"name": "dp", "clip": 1, "noise_multiplier": 1, "delta": 1e-5}]'
        self.assertIn("gradient of predict", self.attempt("--set", private).stderr)
        del self.job["client"]["update"]
        self.job["algorithm"] = {"program": "round.sheaf"}
        (self.folder / "round.sheaf").write_text(ROUND)
        self.assertIn("gradient of predict", self.attempt().stderr)

    def test_and_allowed_where_it_does_not(self):
        recurrent = [layer("reshape", target_shape=[5, 1]), layer("lstm", units=2)]
        frozen = [layer("batch_normalization", trainable=False), layer("dropout", rate=0)]
        for middle in recurrent, frozen:
            with self.subTest(middle):
                self.use(middle, "loss(w, batch, seed)")
                expected = self.train()
                self.use(middle, ENTROPY % "predict(w, batch.x)")
                self.assert_weights(self.train(), expected)

    def test_forward_trains_as_the_built_in_loss_does_beside_a_teacher(self):
        middle = [layer("batch_normalization"), layer("dropout", rate=0.5)]
        self.use(middle, "loss(w, batch, seed)")
        expected = self.train()
        both = "forward(w, batch, seed).predictions + 0 * predict(weights, batch.x)"
        self.use(middle, ENTROPY % both)
        self.assert_weights(self.train(), expected)

    def test_so_does_a_loss_program(self):
        self.model["layers"] += [layer("batch_normalization"), layer("dropout", rate=0.5)]
        expected = self.train()
        (self.folder / "loss.sheaf").write_text(
            "(output: Output, y: Labels -> -pick(log_softmax(output), y))")
        self.model["loss"] = {"program": "loss.sheaf", "labels": "classes"}
        self.assert_weights(self.train(), expected)


class NamedClassesTest(JobTest):
    def test_padding_that_has_become_a_class_is_refused(self):
        (self.folder / "data.csv").write_text("a,y\n1,no\n2,yes\n3,-1\n")
        self.job["data"]["train"] = self.job["data"]["test"] = {
            "format": "csv", "path": "data.csv", "label": "y"}
        self.model |= {"input": [1], "loss": {"name": SPARSE, "ignore_label": -1}}
        self.assert_refused(self.attempt(), "ignore_label", "its index, 0")
        self.train("--set", "model.loss.ignore_label=0")
        self.assertEqual(self.metrics()[0]["test"]["examples"], 2)


if __name__ == "__main__":
    unittest.main()
