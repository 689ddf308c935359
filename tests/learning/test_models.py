"""Layers, initializers and programs as a job's model, against NumPy."""

import json
import unittest

import numpy as np

import layers
from fedavg import compare
from jobs import JobTest, layer
from support import ROOT, SANITIZED, read_safetensors

IMAGE, SERIES = [5, 4, 2], [5, 2]
CONV = layer("conv2d", filters=4, kernel_size=1)
WIDEN = layer("dense", units=4, name="widen")

# An example's shape, and layers. What comes first makes the gradient pass through what is tested.
CASES = [
    (IMAGE, CONV, layer("conv2d", filters=1, kernel_size=[2, 3], activation="relu")),
    (IMAGE, CONV, layer("conv2d", filters=1, kernel_size=2, strides=[2, 3], padding="same")),
    (IMAGE, layer("conv2d", filters=2, kernel_size=2, dilation_rate=[3, 2], padding="same")),
    (IMAGE, CONV, layer("conv2d", filters=2, kernel_size=2, groups=2)),
    (IMAGE, CONV, layer("depthwise_conv2d", kernel_size=3, strides=2, padding="same")),
    (IMAGE, CONV, layer("depthwise_conv2d", kernel_size=2, depth_multiplier=2, activation="relu")),
    (IMAGE, CONV, layer("conv2d_transpose", filters=1, kernel_size=[3, 1], strides=2,
                        padding="same")),
    (IMAGE, layer("conv2d_transpose", filters=1, kernel_size=2, strides=[1, 3],
                  dilation_rate=[2, 1])),
    (IMAGE, layer("conv2d_transpose", filters=1, kernel_size=3, strides=2, padding="same",
                  output_padding=[0, 1])),
    (SERIES, WIDEN, layer("conv1d", filters=2, kernel_size=[2], strides=2, groups=2)),
    (SERIES, WIDEN, layer("conv1d", filters=3, kernel_size=3, dilation_rate=2, padding="causal")),
    (SERIES, WIDEN, layer("max_pooling1d")),
    (SERIES, WIDEN, layer("average_pooling1d", pool_size=3, strides=2, padding="same")),
    (IMAGE, CONV, layer("max_pooling2d")),
    (IMAGE, CONV, layer("max_pooling2d", pool_size=3, strides=2, padding="same")),
    (IMAGE, CONV, layer("average_pooling2d", pool_size=[2, 3], padding="same")),
    (IMAGE, CONV, layer("global_average_pooling2d", keepdims=True)),
    (SERIES, WIDEN, layer("global_average_pooling1d")),
    (IMAGE, CONV, layer("batch_normalization")),
    (SERIES, WIDEN, layer("batch_normalization", axis=1, momentum=0.5, epsilon=0.1, scale=False)),
    (SERIES, WIDEN, layer("batch_normalization", trainable=False, name="frozen")),
    (IMAGE, CONV, layer("group_normalization", groups=2, center=False)),
    (SERIES, WIDEN, layer("group_normalization", groups=-1, axis=2)),
    (SERIES, WIDEN, layer("layer_normalization", epsilon=0.01)),
    (IMAGE, CONV, layer("layer_normalization", axis=[1, -1])),
    (SERIES, WIDEN, layer("rms_normalization")),
    (IMAGE, CONV, layer("rms_normalization", axis=[1, 2], epsilon=0.01)),
    (SERIES, WIDEN, layer("lstm", units=2)),
    (SERIES, WIDEN, layer("gru", units=2, bias_initializer="random_normal")),
    (SERIES, layer("gru", units=3, reset_after=False, return_sequences=True, go_backwards=True)),
    (SERIES, layer("gru", units=1, use_bias=False, activation="relu")),
    ([1, 2], layer("lstm", units=2, return_sequences=True)),
    (SERIES, layer("lstm", units=2, return_sequences=True, go_backwards=True, use_bias=False,
                   activation="softsign", recurrent_activation="tanh")),
    ([4], layer("dense", units=4, trainable=False, name="frozen"), layer("dense", units=2)),
    ([4], WIDEN, layer("batch_normalization", name="norm"),
     layer("dense", units=4, shares="widen", activation="tanh"),
     layer("batch_normalization", shares="norm")),
]


class LayerTest(JobTest):
    def assert_one_step(self, run=layers.forward, weights=None):
        weights = weights or {}
        self.y = self.normal(*run(self.model, weights, self.x).shape)
        self.model["loss"] = "mean_squared_error"
        self.write_data()
        self.start_from(weights)
        expected = layers.descend(self.model, weights, self.x, self.y, run, ("frozen",))
        self.assert_weights(self.train(), expected)
        metrics, _ = compare(self.model["loss"], run(self.model, expected, self.x), self.y)
        np.testing.assert_allclose(self.metrics()[0]["test"]["loss"], metrics["loss"], rtol=1e-4)

    def test_each_layer(self):
        for shape, *stack in CASES:
            with self.subTest(stack):
                self.model |= {"input": shape, "layers": stack}
                self.x = self.normal(3, *shape)
                self.assert_one_step()

    def test_each_activation(self):
        for name in layers.ACTIVATIONS:
            with self.subTest(name):
                self.model["layers"] = [layer("dense", units=3, activation=name)]
                self.x = self.normal(20, 4) * (8 if name == "relu6" else 0.7)
                self.assert_one_step()

    def test_embedding(self):
        self.model["layers"] = [layer("flatten"), layer("embedding", input_dim=5, output_dim=2)]
        self.x = self.rng.integers(0, 5, (6, 4), np.uint8)
        self.assert_one_step()
        for index, spelled in [(5, "5.0"), (-1, "-1.0"), (0.5, "0.5"), (np.nan, "NaN")]:
            self.write_data(x=np.where(np.arange(6)[:, None] == 4, index, self.x).astype(float))
            self.assert_refused(self.attempt(), "data.npz", f"row 4: index {spelled}", "0 to 4")
        self.assert_refused(self.attempt("--set", "data.divide_by=2"), "layers[1]", "divide_by")

    def use_program(self, text, **tensors):
        (self.folder / "net.sheaf").write_text(text)
        self.model.pop("layers", None)
        self.model |= {"program": "net.sheaf", "tensors": tensors}

    def test_a_program_of_two_inputs_with_a_statistic(self):
        def run(model, w, x, moved=None):
            a = x[:, :3]
            if moved is not None:
                moved["moving_mean"] = a.mean(0)
            shift = w["moving_mean"] if moved is None else 0
            return a + np.tanh((a - shift) @ w["block/kernel"]) * x[:, 3:] + w["frozen"]

        self.use_program("""
            (x: <a=float32[?,3], b=float32[?,1]>, training: bool,
             weights: <block=<kernel=float32[3,3]>, frozen=float32, moving_mean=float32[3]> ->
              let centred = where(training, x.a, x.a - weights.moving_mean) in <
                output=x.a + tanh(matmul(centred, weights.block.kernel)) * x.b + weights.frozen,
                weights=<weights.block, weights.frozen, mean(x.a, 0)>>)
            """, frozen={"trainable": False})
        shapes = {"block/kernel": (3, 3), "frozen": (), "moving_mean": (3,)}
        self.assert_one_step(run, {name: self.normal(*shape).astype(float)
                                   for name, shape in shapes.items()})
        self.assertRegex(self.result.stderr, r"frozen +\[\] +1  not trainable")

    def test_bad_programs(self):
        good = "weights: <w=float32[4]>, x: float32[?,4]"
        for text, *parts in [
            ("1", "a function of weights, x"),
            (f"({good}, y: int32 -> x)", "a function of weights, x"),
            ("(weights: float32, x: float32[?,4] -> x)", "weights: expected a struct"),
            ("(weights: <float32>, x: float32[?,4] -> x)", "names"),
            ("(weights: <a=<w=float32[?]>>, x: float32[?,4] -> x)", "a/w: expected"),
            ("(weights: <w=float32>, x: float32 -> x)", "x: expected"),
            ("(weights: <w=float32>, x: float32[?,5] -> x)", "model.input has 4"),
            (f"({good} -> sum(x))", "the result: expected"),
            (f"({good} -> <output=x, weights=x>)", "the result's weights"),
            (f"({good}, seed: float32 -> x)", "float32"),
        ]:
            with self.subTest(text):
                self.use_program(text)
                self.assert_refused(self.attempt(), "job.json: model", *parts)
        self.use_program(f"({good} -> x)", ww={})
        self.assert_refused(self.attempt(), "model.tensors", '"ww"', '"w"')

    def test_bad_layers(self):
        conv = {"filters": 1, "kernel_size": 3}
        for shape, bad, *parts in [
            ([4], layer("conv2d", **conv), "[height, width, channels]", "float32[4]"),
            ([2, 2, 1], layer("conv2d", **conv), "spans 3", "does not fit"),
            (IMAGE, layer("conv2d", **conv, groups=3), "groups", "must divide", "2 channels"),
            (IMAGE, layer("conv2d", **conv, padding="causal"), "padding", "causal"),
            (IMAGE, layer("conv1d", **conv), "[steps, features]"),
            (IMAGE, layer("conv2d_transpose", **conv, output_padding=1), "less than the stride"),
            (IMAGE, layer("conv2d", **conv, padding="sane"), "padding", '"same"'),
            (IMAGE, layer("conv2d", **conv, strides=[1, 2, 3]), "strides"),
            (IMAGE, layer("max_pooling2d", pool_size=0), "pool_size"),
            (IMAGE, layer("lstm", units=1), "[steps, features]"),
            (SERIES, layer("gru", units=1, reset_after=1), "reset_after"),
            ([4], layer("global_average_pooling1d"), "[steps, features]"),
            ([4], layer("dropout", rate=1), "rate"),
            ([4], layer("group_normalization"), "32 groups", "4 channels"),
            (SERIES, layer("group_normalization", groups=1, axis=1), "the last axis"),
            ([4], layer("batch_normalization", axis=0), "the batch's"),
            ([4], layer("batch_normalization", axis=2), "axis"),
            (SERIES, layer("layer_normalization", axis=[2, -1]), "twice"),
            ([4], layer("dense", units=5, shares="widen"), "differ in number or shape"),
            ([4], layer("dense", units=4, shares="dense_1"), "an earlier layer"),
            ([4], layer("dense", units=4, shares="widen", trainable=False), '"trainable"'),
            ([4], layer("dense", units=1, bias_initializer="orthogonal"), "two axes"),
            ([4], layer("dense", units=1, kernel_initializer="he_norml"), '"he_normal"'),
            ([4], layer("dense", units=1, kernel_initializer={"name": "ones", "gain": 1}), "gain"),
            ([4], layer("dense", units=1, kernel_initializer={"name": "uniform", "minval": 1}),
             "above maxval"),
        ]:
            with self.subTest(bad):
                first = WIDEN if "shares" in bad else layer("dropout", rate=0)
                self.model |= {"input": shape, "layers": [first, bad]}
                self.assert_refused(self.attempt(), "model.layers[1]", *parts)


class ChanceTest(JobTest):
    def first_weights(self, *stack):
        self.model["layers"] = [*stack, layer("flatten"), layer("dense", units=3)]
        return self.train("--set", "rounds=0", "--set", "data.test=null")

    def test_initializers(self):
        cut = 0.87962566  # the deviation of a standard normal that is cut off at 2
        uniform, truncated = 3 ** 0.5, 2 / cut
        cases = [  # the mean, the deviation, and how many deviations the furthest draw is out
            ("zeros", 0, 0, 0), ("ones", 1, 0, 0), ({"name": "constant", "value": 2}, 2, 0, 0),
            ("random_uniform", 0, 0.05 / uniform, uniform),
            ({"name": "uniform", "minval": 1, "maxval": 3}, 2, 1 / uniform, uniform),
            ({"name": "random_normal", "mean": -1, "stddev": 2}, -1, 2, None),
            ("truncated_normal", 0, 0.05 * cut, truncated),
            *((f"{family}_{kind}", 0, fan ** -0.5, reach)
              for family, fan in [("glorot", 150), ("he", 100), ("lecun", 200)]
              for kind, reach in [("uniform", uniform), ("normal", truncated)]),
        ]
        weights = self.first_weights(*(part for i, case in enumerate(cases) for part in (
            layer("dense", units=200, kernel_initializer="zeros"),
            layer("dense", units=100, kernel_initializer=case[0], name=str(i)))))
        for i, (name, mean, deviation, reach) in enumerate(cases):
            with self.subTest(name):
                draws = weights[f"{i}/kernel"].astype(float) - mean
                np.testing.assert_allclose([draws.mean(), draws.std()], [0, deviation],
                                           atol=0.03 * deviation)
                if reach is not None:
                    np.testing.assert_allclose(abs(draws).max(), reach * deviation, rtol=0.01)

    def test_an_lstm_starts_orthogonal_with_a_forget_bias_of_one(self):
        self.model["input"] = [2, 2]
        weights = self.first_weights(layer("lstm", units=5), layer(
            "dense", units=2, kernel_initializer={"name": "orthogonal", "gain": 3}))
        wide, tall = weights["lstm_0/recurrent_kernel"], weights["dense_1/kernel"]
        np.testing.assert_allclose(wide @ wide.T, np.eye(5), atol=1e-6)
        np.testing.assert_allclose(tall.T @ tall, 9 * np.eye(2), atol=1e-5)
        np.testing.assert_equal(weights["lstm_0/bias"], np.repeat([0, 1, 0, 0], 5))

    def test_an_orthogonal_matrix_is_the_q_of_its_normal_draws(self):
        def first(inputs, units, initializer):
            dense = layer("dense", units=units, kernel_initializer=initializer)
            return self.first_weights(layer("dense", units=inputs), dense)["dense_1/kernel"]

        for rows, columns in (37, 50), (32, 32):
            draws = first(rows, columns, {"name": "normal", "stddev": 1})
            q, r = np.linalg.qr(draws.T.astype(float))
            np.testing.assert_allclose(
                first(rows, columns, "orthogonal"), (q * np.sign(np.diag(r))).T, atol=1e-5)

    def test_dropout_differs_by_seed_round_client_epoch_and_step(self):
        """A step adds 0.001 to each weight whose input is kept, so the weights count the masks."""
        self.x, self.y = np.ones((2, 2000), np.uint8), np.full(2, 1e6)
        self.write_data()
        self.model |= {"input": [2000], "loss": "mean_squared_error", "layers": [
            layer("dropout", rate=0.25),
            layer("dense", units=1, use_bias=False, kernel_initializer="zeros")]}
        self.job["client"] |= {"optimizer": {"name": "sgd", "learning_rate": 0.75e-9 / 2},
                               "batch_size": 1}

        def kept(*settings):
            words = [word for setting in settings for word in ("--set", setting)]
            return np.round(self.train(*words)["dense_1/kernel"].ravel() * 1000, 1)

        steps = kept()
        self.assertAlmostEqual(self.metrics()[0]["test"]["loss"] / (1e6 - steps.sum() / 1000) ** 2,
                               1, 6)
        self.assertFalse(np.array_equal(steps, kept("seed=1")))
        for counts in (steps, kept("rounds=2") - steps, kept("client.epochs=2") - steps,
                       2 * kept("data.partition.clients=2")):
            np.testing.assert_allclose(np.bincount(counts.astype(int)) / 2000,
                                       np.array([1, 6, 9]) / 16, atol=0.04)
        for twice in ("rounds=2", "client.epochs=2"):
            self.assertFalse(np.array_equal(kept(twice), 2 * steps))

    def test_threads_do_not_change_a_bit(self):
        self.x, self.y = self.normal(150, 8, 8, 3), np.arange(150) % 3
        self.write_data()
        self.job |= {"rounds": 2, "cohort": {"size": 5}}
        self.job["data"]["partition"]["clients"] = 9
        self.job["client"] = {"optimizer": {"name": "adam", "learning_rate": 0.01}, "batch_size": 6}
        self.model |= {"input": [8, 8, 3], "layers": [
            layer("conv2d", filters=8, kernel_size=3, activation="relu"), layer("max_pooling2d"),
            layer("batch_normalization"), layer("flatten"), layer("dropout", rate=0.4),
            layer("dense", units=3)]}
        runs = set()
        for threads in (1, 2, 7):
            self.train("--threads", threads)
            runs.add(((self.folder / "out/model.safetensors").read_bytes(),
                      json.dumps([(line["train"], line["test"]) for line in self.metrics()])))
        self.assertEqual(len(runs), 1)


class ExampleTest(JobTest):
    def run_example(self, name, *settings):
        words = [word for setting in settings for word in ("--set", setting)]
        return self.succeed("train", ROOT / "examples/jobs" / name, "--out", "out", *words)

    def test_one_unit_learns_a_line(self):
        self.write_data(x=[1, 2, 3], y=[3, 5, 7])
        self.model |= {"input": [1], "loss": "mean_squared_error",
                       "layers": [layer("dense", units=1, kernel_initializer="zeros")]}
        self.job["client"] |= {"optimizer": {"name": "sgd", "learning_rate": 0.01}, "batch_size": 1}
        self.train("--set", "rounds=30")
        self.assertGreater(self.metrics()[0]["train"]["loss"], 2)
        self.assertLess(self.metrics()[-1]["train"]["loss"], 0.2)

    def test_embedding(self):
        self.run_example("reviews.json")
        self.assertGreater(self.metrics()[-1]["test"]["accuracy"], 0.9)

    @unittest.skipIf(SANITIZED, "too much arithmetic under a sanitizer")
    def test_residual(self):
        self.run_example("fashion-mnist-residual.json", "rounds=3", "evaluate_every=3")
        self.assertGreater(self.metrics()[-1]["test"]["accuracy"], 0.6)

    @unittest.skipIf(SANITIZED, "too much arithmetic under a sanitizer")
    def test_convolution(self):
        result = self.run_example("fashion-mnist-cnn.json", "rounds=2", "data.test=null",
                                  "data.partition.clients=600", "cohort.size=2")
        self.assertRegex(result.stderr, r"\nconv2d_3 +\[14,14,64\] +51264\n")
        self.assertIn("3275018 parameters, of which 3274826 are trainable", result.stderr)
        self.assertGreater(self.metrics()[-1]["train"]["accuracy"], 0.3)

    @unittest.skipIf(SANITIZED, "too much arithmetic under a sanitizer")
    def test_resnet(self):
        self.run_example("fashion-mnist-resnet.json", "rounds=14", "data.test=null",
                         "data.partition.clients=600", "cohort.size=2")
        last = [line["train"] for line in self.metrics()[-4:]]
        self.assertGreater(np.mean([each["accuracy"] for each in last]), 0.25)
        self.assertLess(np.mean([each["loss"] for each in last]), 1.9)

    @unittest.skipIf(SANITIZED, "too much arithmetic under a sanitizer")
    def test_a_language_model_and_lora(self):
        """The bytes of its text have an entropy of 3.17, which only their context can lower."""
        self.run_example("language-model.json", "rounds=12", "evaluate_every=12", "cohort.size=2")
        self.assertLess(self.metrics()[-1]["test"]["loss"], 2.9)
        base = (self.folder / "out").rename(self.folder / "base") / "model.safetensors"
        self.run_example("language-model-lora.json", "rounds=6", "evaluate_every=1",
                         f'model.weights="{base}"')
        first, *_, last = (line["test"]["loss"] for line in self.metrics())
        self.assertLess(last, first - 0.1)
        before, after = map(read_safetensors, (base, self.folder / "out/model.safetensors"))
        np.testing.assert_equal({name: after[name] for name in before}, before)
        self.assertEqual(len(after) - len(before), 8)


if __name__ == "__main__":
    unittest.main()
