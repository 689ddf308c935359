"""Named inputs, attention, masks, LoRA and augmentation in a job's layers, against NumPy."""

import json
import unittest

import numpy as np

import layers
from fedavg import compare
from jobs import JobTest, layer
from support import strict_json

IMAGE, SERIES, TOKENS = [5, 4, 2], [5, 4], [5]
PADDED = [[1, 2, 3, 4, 5], [3, 1, 0, 0, 0], [0, 0, 2, 0, 4], [0, 0, 0, 0, 0]]
WORDS = layer("embedding", input_dim=6, output_dim=4, name="words")
MASKED = WORDS | {"mask_zero": True}
FIRST = layer("dense", units=4, name="first")
CONV = layer("conv2d", filters=2, kernel_size=1, name="first")
ATTENTION = layer("multi_head_attention", num_heads=2)
BLOCK = layer("transformer_block", num_heads=2, intermediate_dim=3)
CAUSAL = {"use_causal_mask": True}

# An example's shape, and layers. A layer named "adapted" trains nothing but its adapters.
CASES = [
    ([4], FIRST, layer("dense", units=4, activation="tanh"),
     layer("add", inputs=["dense_1", "input", "first", "first"], activation="elu")),
    (IMAGE, CONV, layer("conv2d", filters=3, kernel_size=1, inputs="input"),
     layer("concatenate", inputs=["conv2d_1", "first", "input"]), layer("global_max_pooling2d")),
    (IMAGE, CONV, layer("zero_padding2d", padding=[[0, 2], 0]),
     layer("concatenate", inputs=["first", "zero_padding2d_1"], axis=1), layer("zero_padding2d")),
    ([4], FIRST, layer("dense", units=3, lora_rank=2, lora_alpha=3, name="adapted")),
    (TOKENS, WORDS, layer("position_embedding", sequence_length=7),
     layer("dense", tied_to="words")),
    (TOKENS, WORDS, layer("dense", tied_to="words", units=6, lora_rank=1, name="adapted")),
    ([5, 3], layer("sine_position_encoding", max_wavelength=50), FIRST,
     layer("global_max_pooling1d")),
    (SERIES, FIRST, ATTENTION),
    (SERIES, ATTENTION | CAUSAL | {"num_heads": 3, "key_dim": 1, "value_dim": 2,
                                   "use_bias": False}),
    (SERIES, layer("dense", units=3), layer("dense", units=2, inputs="input"),
     ATTENTION | {"inputs": ["input", "dense_0", "dense_1"], "lora_rank": 1, "name": "adapted",
                  "lora_targets": ["key", "attention_output"]}),
    (SERIES, FIRST, layer("concatenate", inputs=["first", "input"], axis=1),
     ATTENTION | {"inputs": ["first", "concatenate_1"]}),
    (TOKENS, WORDS, layer("position_embedding"), BLOCK | CAUSAL,
     layer("dense", tied_to="words", use_bias=False)),
    (TOKENS, MASKED, BLOCK | {"normalize_first": True, "activation": "gelu", "name": "block"},
     BLOCK | {"shares": "block", "layer_norm_epsilon": 0.1}, layer("global_average_pooling1d")),
    (TOKENS, MASKED, layer("lstm", units=2, return_sequences=True, go_backwards=True),
     layer("gru", units=2)),
    (TOKENS, MASKED, layer("lstm", units=2, return_sequences=True, bidirectional=True),
     layer("gru", units=2, bidirectional=True)),
    (IMAGE, CONV | {"activation": "hard_swish"}, layer("global_average_pooling2d"),
     layer("dense", units=2, activation="hard_sigmoid"),
     layer("multiply", inputs=["dense_2", "first", "input"])),
    (TOKENS, MASKED, layer("global_max_pooling1d"),
     layer("multiply", inputs=["global_max_pooling1d_1", "words"])),
    (TOKENS, MASKED, FIRST, ATTENTION | CAUSAL),
    (TOKENS, MASKED, ATTENTION | CAUSAL | {"dropout": 1e-12}, BLOCK | {"dropout": 1e-12}),
    (TOKENS, MASKED, WORDS | {"name": "more", "inputs": "input"},
     layer("concatenate", inputs=["more", "words"], axis=1), layer("global_average_pooling1d")),
    (TOKENS, MASKED, BLOCK | {"lora_rank": 2, "name": "adapted"}, layer("global_max_pooling1d")),
    (SERIES, BLOCK | {"lora_rank": 1, "lora_alpha": 0.5, "name": "adapted",
                      "lora_targets": ["intermediate", "output"]}),
]


class GraphTest(JobTest):
    def use(self, shape, *stack):
        """Starts from random weights, which it returns."""
        weights = {}
        self.model |= {"input": shape, "layers": stack, "loss": "mean_squared_error"}
        self.x = np.array(PADDED) if shape == TOKENS else self.normal(4, *shape)
        self.y = self.normal(*layers.forward(self.model, weights, self.x).shape)
        self.write_data()
        self.start_from(weights)
        return weights

    def test_a_step_and_a_test(self):
        for case in CASES:
            with self.subTest(case):
                weights = self.use(*case)
                base = tuple(name for name in weights if "adapted" in name and "lora" not in name)
                expected = layers.descend(self.model, weights, self.x, self.y, frozen=base)
                self.assert_weights(self.train(), expected)
                np.testing.assert_allclose(self.metrics()[0]["test"]["loss"],
                                           layers.masked_loss(self.model, expected, self.x, self.y),
                                           rtol=1e-4)

    def predict(self, weights="start.safetensors"):
        result = self.command("predict", "--weights", weights, "--input", "data.npz")
        self.assertEqual(result.returncode, 0, result.stderr)
        return np.array([strict_json(line) for line in result.stdout.splitlines()])

    def test_predictions_have_no_dropout(self):
        weights = self.use(TOKENS, MASKED, BLOCK | CAUSAL | {"dropout": 0.5},
                           layer("dense", tied_to="words"))
        expected = layers.forward(self.model, weights, self.x)
        np.testing.assert_allclose(self.predict().reshape(expected.shape), expected, atol=1e-5)
        self.train()
        loss = layers.masked_loss(self.model, weights, self.x, self.y)
        self.assertGreater(abs(self.metrics()[0]["train"]["loss"] - loss), 1e-3)

    def test_dp_sgd_clips_each_row(self):
        """The reference is the aggregator's stage, with each row as a client."""
        for case in CASES:
            with self.subTest(case):
                self.use(*case)
                private = {"clip": 0.05, "noise_multiplier": 0, "delta": 1e-5}
                self.job["client"]["batch_size"] = 4
                expected = self.train("--set", "data.partition.clients=4", "--set",
                                      "aggregator=" + json.dumps([private | {"name": "dp"}]))
                found = self.train("--set",
                                   "client.dp=" + json.dumps(private | {"sampling_rate": 1}))
                self.assert_weights(found, expected)

    def test_lora_starts_as_the_base(self):
        self.job["rounds"] = 0
        self.model |= {"input": TOKENS, "loss": "mean_squared_error"}
        self.write_data(x=PADDED, y=np.zeros((4, 5, 2)))
        runs = []
        for lora in {}, {"lora_rank": 2}:
            self.model["layers"] = [WORDS, BLOCK | lora, layer("dense", units=2, **lora)]
            runs.append((self.train(), self.predict("out/model.safetensors")))
            self.start_from(runs[0][0])
            self.job["seed"] = 1
        (base, before), (adapted, after) = runs
        np.testing.assert_allclose(after, before, atol=1e-6)
        added = {name: tensor.any() for name, tensor in adapted.items() if name not in base}
        self.assertEqual(added, {
            f"{part}/lora_kernel_{factor}": factor == "a" for factor in "ab"
            for part in ("transformer_block_1/query", "transformer_block_1/value", "dense_2")})
        np.testing.assert_allclose(self.predict(), before, atol=1e-6)
        self.assertRegex(self.result.stderr, r"dense_2 +\[5,2\] +22  LoRA trains 12\n")
        del adapted["dense_2/lora_kernel_b"]
        self.start_from(adapted)
        self.assert_refused(self.attempt(), "dense_2/lora_kernel_b", "lacks")

    def test_the_summary_shows_the_graph(self):
        self.use(TOKENS, WORDS, FIRST, layer("add", inputs=["words", "first"]),
                 layer("dense", tied_to="words"))
        self.train()
        self.assertRegex(self.result.stderr, r"\nfirst +\[5,4\] +20\nadd_2 +\[5,4\] +0  reads "
                                             r"words, first\ndense_3 +\[5,6\] +6  tied to words\n")

    def test_a_layer_named_input_hides_the_models(self):
        self.use([4], FIRST | {"name": "input"}, layer("add", inputs=["input", "input"]))
        self.assertEqual(sorted(self.train()), ["input/bias", "input/kernel"])

    def test_a_branch_may_start_as_zeros(self):
        self.model["layers"] = [layer("dense", units=4, kernel_initializer="zeros"),
                                layer("add", inputs=["input", "dense_0"], activation="relu")]
        self.assertTrue(self.train()["dense_0/kernel"].any())

    def test_bad_graphs(self):
        for shape, bad, *parts in [
            ([4], layer("add", inputs=["frist", "input"]), "[1].inputs[0]", 'mean "first"?'),
            ([4], layer("add", inputs=["first", "zzz"]), "[1].inputs[1]", "earlier layer", "zzz"),
            ([4], layer("add", inputs=["first", "add_1"]), "this one", "no cycle"),
            ([4], layer("add", inputs=["first", "last"]), "a later one", "no cycle"),
            ([4], layer("add", inputs=["first", 0]), "[1].inputs[1]", "a string"),
            ([4], layer("add"), "[1]", "inputs"),
            ([4], layer("concatenate", inputs="first"), "two or more"),
            ([4], layer("add", inputs=["first"]), 'two or more layers, but has only "first"'),
            ([3], layer("multiply", inputs=["first", "input"]), "equal or 1"),
            (SERIES, layer("gru", units=1, bidirectional=True, go_backwards=True), "both ways"),
            ([4], layer("flatten", inputs=[]), "at least 1"),
            ([4], layer("flatten", inputs=0), "the name of a layer"),
            ([4], layer("flatten", inputs=["first", "input"]), "at most 1", "concatenate"),
            ([4], layer("flatten", inputs="input"), "layers[0]", 'no layer reads "first"'),
            ([3], layer("add", inputs=["first", "input"]), '"first" gives float32[4]',
             '"input" gives float32[3]'),
            ([2, 3], layer("concatenate", inputs=["first", "input"], axis=1), "only along"),
            ([4], layer("concatenate", inputs=["first", "input"], axis=0), "the batch's"),
            ([4], layer("dense", tied_to="first"), "an embedding"),
            ([4], layer("dense", tied_to="input"), "an earlier layer"),
            ([4], layer("dense", units=1, lora_alpha=2), '"lora_alpha" needs a "lora_rank"'),
            ([4], layer("dense", units=1, lora_rank=0), "lora_rank"),
            ([4], BLOCK, "[steps, features]"),
            ([4], layer("position_embedding"), "[steps, features]"),
            ([4], layer("random_flip"), "[height, width, channels]"),
            (SERIES, MASKED, "[steps]"),
            (SERIES, layer("position_embedding", sequence_length=4), "sequence_length", "5"),
            (SERIES, BLOCK | {"num_heads": 3}, "3 heads", "4 features"),
            (SERIES, BLOCK | {"lora_rank": 1, "lora_targets": ["qery"]}, '"query"'),
            (SERIES, ATTENTION | {"lora_rank": 1, "lora_targets": ["output"]}, "lora_targets[0]"),
            (SERIES, ATTENTION | {"num_heads": 2 ** 30, "key_dim": 2 ** 30}, "layers[1]"),
            (IMAGE, layer("random_crop", height=6, width=1), "does not fit", "zero_padding2d"),
            (IMAGE, layer("zero_padding2d", padding=[1, [1, [1]]]), "padding[1][1]"),
        ]:
            with self.subTest(bad):
                self.model |= {"input": shape,
                               "layers": [FIRST, bad, layer("flatten", name="last")]}
                self.assert_refused(self.attempt(), "model.layers", *parts)

    def test_bad_sequences(self):
        longer = layer("concatenate", inputs=["words", "words"], axis=1, name="longer")
        for *stack, part in [
            (layer("dense", tied_to="words", units=5), 'the 6 rows of "words"'),
            (layer("gru", units=4), layer("dropout", rate=0.1), BLOCK, "return_sequences"),
            (layer("lstm", units=4), layer("add", inputs=["words", "lstm_1"]), "return_sequences"),
            (layer("gru", units=4, go_backwards=True, return_sequences=True), FIRST,
             layer("concatenate", inputs=["words", "first"]), "bidirectional"),
            (layer("flatten"), layer("dense", tied_to="words"), "has 4 features"),
            (ATTENTION | {"inputs": ["words", "input"]}, "float32[5]"),
            (longer, ATTENTION | {"inputs": ["words", "words", "longer"]}, "one length"),
            (longer, ATTENTION | CAUSAL | {"inputs": ["words", "longer"]}, "as many keys"),
        ]:
            with self.subTest(stack):
                self.model |= {"input": TOKENS, "layers": [WORDS, *stack]}
                self.assert_refused(self.attempt(), "model.layers", part)


class PaddingTest(JobTest):
    def test_padding_counts_in_no_loss_and_no_metric(self):
        x = np.array(PADDED)
        for loss, *head in [("sparse_categorical_crossentropy", layer("dense", units=3)),
                            ("binary_crossentropy", layer("dense", units=1), layer("flatten"))]:
            y, runs = self.rng.integers(0, 2, x.shape), []
            for words, options, labels in [(MASKED, {}, y),
                                           (MASKED, {"ignore_label": -1}, y),
                                           (WORDS, {"ignore_label": -1}, np.where(x, y, -1))]:
                self.model |= {"input": TOKENS, "layers": [words, *head],
                               "loss": {"name": loss} | options}
                self.write_data(x=x, y=labels)
                runs.append((self.train(), self.metrics()[0]["test"]))
                self.assert_weights(runs[-1][0], runs[0][0])
                self.assertEqual(runs[-1][1], runs[0][1])
                share = 100 * np.bincount(y[x != 0]).max() / np.count_nonzero(x)
                self.assertIn(f"% (majority {share:.2f}%); wrote", self.result.stderr)

    def test_a_loss_without_labels_leaves_padding_out(self):
        (self.folder / "own.sheaf").write_text("(output: Output -> square(output))")
        self.model |= {"input": TOKENS, "layers": [MASKED],
                       "loss": {"program": "own.sheaf", "labels": "none"}}
        x = np.array(PADDED)
        self.write_data(x=x, y=np.zeros(4))
        table = self.train()["words/embeddings"]
        np.testing.assert_allclose(self.metrics()[0]["test"]["loss"],
                                   np.square(table[x[x != 0]]).mean(), rtol=1e-5)

    def test_windows_give_what_they_would_without_the_padding(self):
        conv, rows = layer("conv1d", filters=2, kernel_size=3), [[1, 2, 3, 4, 5], [3, 1, 5] * 2]
        same = {"padding": "same"}
        self.write_data(x=[row + [0] * (9 - len(row)) for row in rows], y=np.zeros((2, 2)))
        for window in [conv, conv | same, conv | {"strides": 2}, conv | {"dilation_rate": 2},
                       conv | {"padding": "causal", "strides": 2},
                       conv | same | {"kernel_size": 1, "strides": 20},
                       *(layer(f"{kind}_pooling1d") | padding
                         for kind in ("max", "average") for padding in ({}, same))]:
            with self.subTest(window):
                weights = {}
                self.model |= {"input": [9], "loss": "mean_squared_error", "layers": [
                    WORDS, window, layer("global_average_pooling1d"), layer("dense", units=2)]}
                plain = self.model.copy()

                def run(_, weights, *unused):
                    return np.vstack([layers.forward(plain, weights, np.array([row]))
                                      for row in rows])
                run(None, weights)
                self.start_from(weights)
                self.model["layers"] = [MASKED, *plain["layers"][1:]]
                expected = layers.descend(plain, weights, None, np.zeros((2, 2)), run)
                self.assert_weights(self.train(), expected)
                private = {"clip": 1e6, "noise_multiplier": 0, "delta": 1e-5, "sampling_rate": 1}
                self.assert_weights(self.train("--set", "client.batch_size=2", "--set",
                                               "client.dp=" + json.dumps(private)), expected)

    def test_a_reshape_may_not_lose_the_padding(self):
        self.write_data(x=PADDED, y=[0, 1, 0, 1])
        self.model |= {"input": TOKENS, "layers": [
            MASKED, layer("reshape", target_shape=[10, 2]), layer("global_average_pooling1d")]}
        self.assert_refused(self.attempt(), "reshape_1", "mask_zero")


class AugmentationTest(JobTest):
    """An embedding has a row for each pixel of each image: its gradient shows where each went."""

    def seen(self, *stack, size, options=()):
        rows, pixels = 120, np.prod(size)
        self.x = np.arange(rows * 12).reshape(rows, 3, 4)
        self.write_data(y=np.tile(np.arange(1, pixels + 1), (rows, 1)))
        self.job["client"]["batch_size"] = rows
        self.model |= {"input": [3, 4], "loss": "mean_squared_error", "layers": [
            layer("embedding", input_dim=rows * 12, output_dim=1, embeddings_initializer="zeros"),
            *stack, layer("flatten")]}
        table = self.train(*options)["embedding_0/embeddings"]
        return np.round(table * rows * pixels / 2).reshape(rows, 3, 4).astype(int).tolist()

    def assert_drawn_from(self, images, choices):
        counts = [images.count(choice.tolist()) for choice in choices]
        self.assertEqual(sum(counts), len(images))
        self.assertGreater(min(counts), len(images) / len(choices) / 3)

    def test_each_row_has_its_own_crop(self):
        crop, kept = layer("random_crop", height=2, width=2), np.array([[1, 2], [3, 4]])
        choices = [np.pad(kept, [(top, 1 - top), (left, 2 - left)])
                   for top in range(2) for left in range(3)]
        first = self.seen(crop, size=(2, 2))
        self.assert_drawn_from(first, choices)
        self.assertEqual(first, self.seen(crop, size=(2, 2)))
        self.assertNotEqual(first, self.seen(crop, size=(2, 2), options=("--set", "seed=1")))
        self.job["client"]["dp"] = {"clip": 1e6, "noise_multiplier": 0, "sampling_rate": 1,
                                    "delta": 1e-5, "seeded": True}
        self.assert_drawn_from(self.seen(crop, size=(2, 2)), choices)

    def test_each_row_has_its_own_flip(self):
        image = np.arange(1, 13).reshape(3, 4)
        for mode, axes in [("horizontal", [(), 1]), ("vertical", [(), 0]),
                           ("horizontal_and_vertical", [(), 0, 1, (0, 1)])]:
            with self.subTest(mode):
                self.assert_drawn_from(self.seen(layer("random_flip", mode=mode), size=(3, 4)),
                                       [np.flip(image, each) for each in axes])

    def test_a_test_takes_the_middle_as_it_is(self):
        self.x = self.normal(6, 5, 6, 2)
        self.write_data(y=self.x[:, 1:3, 1:5])
        self.start_from({"dense_2/kernel": np.eye(2)})
        self.job["client"]["optimizer"]["learning_rate"] = 0
        self.model |= {"input": [5, 6, 2], "loss": "mean_squared_error", "layers": [
            layer("random_crop", height=2, width=4), layer("random_flip"),
            layer("dense", units=2, use_bias=False)]}
        self.train()
        self.assertEqual(self.metrics()[0]["test"]["loss"], 0)
        self.assertGreater(self.metrics()[0]["train"]["loss"], 0.5)


class MistakesTest(JobTest):
    def test_a_loss_without_a_gradient(self):
        self.model["loss"] = {"program": "own.sheaf", "labels": "classes"}
        for text in ["(output: Output, y: Labels -> cast(not_equal(argmax(output, -1), y), "
                     "float32))",
                     "(output: Output, x: Input -> sum(round(output), 1) + sum(x, 1))",
                     "(output: Output -> sum(stop_gradient(output), 1))",
                     "(x: Input -> sum(x, 1))"]:
            (self.folder / "own.sheaf").write_text(text)
            result = self.attempt()
            self.assertEqual(result.returncode, 2)
            self.assertIn("model.loss: own.sheaf has no gradient", result.stderr)
            self.assertFalse((self.folder / "out/model.safetensors").exists())
        self.train("--set", "rounds=0")
        (self.folder / "own.sheaf").write_text(
            '(weights: Weights -> sum(square(weights."dense_0/kernel")))')
        self.train()

    def test_labels_that_do_not_fit(self):
        (self.folder / "own.sheaf").write_text("(output: Output -> square(output))")
        result = self.attempt("--set", 'model.loss={"program": "own.sheaf", "labels": "numbers"}')
        self.assert_refused(result, "model.loss.labels")
        self.assertNotIn("mean_squared_error", result.stderr)
        for every, y in (False, np.zeros((4, 5))), (True, np.zeros(4)):
            self.write_data(x=PADDED, y=y)
            self.model |= {"input": TOKENS, "layers": [
                WORDS, layer("gru", units=2, return_sequences=every), FIRST]}
            self.assert_refused(self.attempt(), "does not fit", "return_sequences")

    def test_only_a_related_word_is_suggested(self):
        for setting, meant in [
            ('model.loss={"name": "binary_crossentropy", "from_logits": true}', None),
            ("early_stopping={}", None),
            ('model.layers=[{"type": "gru", "dropout": 0.1}]', None),
            ('model.layers=[{"type": "GRU"}]', "gru"),
            ('model.metrics=["AUC"]', "auc"),
            ('model.metrics=["f1_score"]', "f1"),
        ]:
            with self.subTest(setting):
                result = self.attempt("--set", setting)
                self.assert_refused(result, f'did you mean "{meant}"?' if meant else "; the keys")


class OptionsTest(JobTest):
    def setUp(self):
        super().setUp()
        (self.folder / "net.sheaf").write_text("""
            (weights: <w=float32[options.sizes.part, 3]>, x: float32[?,4] -> options.gain *
              sum(matmul(reshape(x, [-1, options.parts, options.sizes.part]), weights.w), 1))""")
        del self.model["layers"]
        self.model |= {"program": "net.sheaf",
                       "options": {"gain": 0.5, "parts": 2, "sizes": {"part": 2}}}

    def test_options_are_numbers_and_sizes(self):
        for parts in 1, 2:
            self.model["options"] |= {"parts": parts, "sizes": {"part": 4 // parts}}
            w = self.train()["w"]
            outputs = 0.5 * (self.x.reshape(6, parts, -1) @ w).sum(1)
            np.testing.assert_allclose(self.metrics()[0]["test"]["loss"],
                                       compare(self.model["loss"], outputs, self.y)[0]["loss"],
                                       rtol=1e-5)
        self.assert_refused(self.command("train", "--out", "out", "--resume", "--set",
                                         "model.options.gain=1"), "model.options", "checkpoint")

    def test_a_whole_option_serves_as_a_float(self):
        (self.folder / "net.sheaf").write_text("""
            (weights: <w=float32[4,3]>, x: float32[?,4] -> let keep = 1 - options.rate
              in matmul(x / keep / (1 - options.rate), weights.w) * (options.width / 8)
                 / sqrt(options.width))""")
        self.model["options"] = {"rate": 0.0, "width": 4.0}
        expected = self.train()
        self.model["options"] = {"rate": 0, "width": 4}
        self.assert_weights(self.train(), expected)

    def test_bad_options(self):
        for setting, *parts in [
            ("model.options=3", "model.options", "an object"),
            ("model.options.gian=1", '"gian"', '"gain"'),
            ("model.options.sizes={}", "net.sheaf:2", 'model.options.sizes has no "part"'),
            ("model.options.sizes.part=1.5", "net.sheaf:2", "options.sizes.part", "whole number"),
            ("model.options.parts=null", "net.sheaf:3"),
            ("model.options=null", "net.sheaf:2"),
        ]:
            with self.subTest(setting):
                result = self.attempt("--set", setting)
                self.assertEqual(result.returncode, 2)
                for part in parts:
                    self.assertIn(part, result.stderr)


if __name__ == "__main__":
    unittest.main()
