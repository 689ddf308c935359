"""`sheaf eval` and `sheaf predict`."""

import json
import unittest

import numpy as np

import layers
from fedavg import compare, softmax
from jobs import JobTest, layer
from support import strict_json, write_idx


class InferenceTest(JobTest):
    def setUp(self):
        super().setUp()
        self.job["data"] |= {"train": {"format": "npz", "path": "absent"}, "divide_by": 64}
        self.x, self.y = self.rng.integers(0, 256, (300, 2, 2), np.uint8), np.arange(300) % 3
        self.write_data()
        self.use(layer("dense", units=3, activation="softmax"))

    def use(self, last, **model):
        """Leaves the outputs before any activation that the loss folds in."""
        self.model |= {"layers": [layer("batch_normalization"), layer("dropout", rate=0.5), last],
                       **model}
        weights = {}
        self.outputs = layers.forward(self.model, weights, self.x.reshape(-1, 4) / 64)
        self.start_from(weights)
        self.model["weights"] = "absent"
        np.save(self.folder / "rows.npy", self.x)

    def attempt(self, *options, **more):
        return self.command("predict", "--weights", "start.safetensors", "--input", *options,
                            **more)

    def predict(self, *options, **more):
        result = self.attempt(*options, **more)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return [strict_json(line) for line in result.stdout.splitlines()]

    def test_eval(self):
        result = self.command("eval", "--weights", "start.safetensors")
        metrics, _ = compare(self.model["loss"], self.outputs, self.y)
        found = strict_json(result.stdout)
        self.assertEqual(list(found), ["examples", "loss", "accuracy", "majority_share",
                                       "precision", "recall", "f1", "confusion_matrix"])
        np.testing.assert_allclose(list(found.values())[:3], [300, *metrics.values()], rtol=1e-5)

    def test_each_form_of_input(self):
        classes, flat = self.outputs.argmax(1).tolist(), self.x.reshape(-1, 4).tolist()
        write_idx(self.folder / "rows.gz", self.x)
        self.assertEqual(self.predict("rows.npy"), classes)
        self.assertEqual(self.predict("rows.gz"), classes)
        np.savez_compressed(self.folder / "rows.npz", y=self.y, x=self.x)
        self.assertEqual(self.predict("rows.npz"), classes)
        for text, count in [(json.dumps(flat), 300), (json.dumps(self.x.tolist()), 300),
                            ("\ufeff" + "\r\n".join(map(json.dumps, self.x.tolist())), 300),
                            (json.dumps(flat[0]), 1), ("[]", 0), ("", 0)]:
            self.assertEqual(self.predict("-", stdin=text), classes[:count])

    def test_many_rows_come_in_order_on_any_threads(self):
        np.save(self.folder / "rows.npy", np.tile(self.x, (111, 1, 1)))
        for threads in (1, 3):
            self.assertEqual(self.attempt("rows.npy", "--threads", threads).stdout,
                             "".join(f"{best}\n" for best in self.outputs.argmax(1)) * 111)

    def test_what_each_loss_predicts(self):
        np.testing.assert_allclose(self.predict("rows.npy", "--probabilities"),
                                   softmax(self.outputs), atol=1e-6)
        for units in (1, 2):
            self.use(layer("dense", units=units), loss="binary_crossentropy")
            self.assertEqual(self.predict("rows.npy"), (self.outputs > 0).squeeze().tolist())
            np.testing.assert_allclose(self.predict("rows.npy", "--probabilities"),
                                       layers.sigmoid(self.outputs), atol=1e-6)
        self.use(layer("dense", units=1), loss="mean_squared_error")
        np.testing.assert_allclose(self.predict("rows.npy"), self.outputs, atol=1e-5)
        self.assert_refused(self.attempt("rows.npy", "--probabilities"), "classifier")

    def test_bad_rows(self):
        for text, *parts in [
            ("[[1,2,3,4],\n [1,2,3]]", "line 2, column 2", "has 3 numbers", "model.input has 4"),
            ("[1,2,3,4]\n[1,2,3,4,5,6,7,8]", "line 2, column 1", "has 8 numbers"),
            ("7", "has 1 numbers"),
            ("[[1,2,3,4]", "line 1"),
            ('[1,2,"3",4]', "column 6"),
            ("[" * 100000, "limit"),
            ("\0\0\x08\2", "cut off"),
            ("PK\3\4", "regular file"),
        ]:
            with self.subTest(text[:20]):
                self.assert_refused(self.attempt("-", stdin=text), "<stdin>", *parts)
        np.save(self.folder / "rows.npy", self.x[:, 0])
        self.assert_refused(self.attempt("rows.npy"), "rows.npy", "uint8[300,2]")
        np.savez(self.folder / "rows.npz", images=self.x)
        self.assert_refused(self.attempt("rows.npz"), "rows.npz", '"x"')
        self.assert_refused(self.attempt("absent"), "absent", "no such file")

    def test_bad_usage(self):
        weights = ["--weights", "start.safetensors"]
        for arguments, part in [
            (["eval"], "needs --weights FILE"),
            (["predict", *weights], "needs --input FILE"),
            (["predict", "--weights", "-", "--input", "-"], "only one file"),
            (["eval", *weights, "--set", "data.test=null"], "no data.test"),
            (["eval", *weights, "--set", "model.layers[2].units=4"], "dense_2/kernel"),
            (["predict", *weights, "--input", "rows.npy", "--stack", "stack.json"], "federating"),
        ]:
            with self.subTest(arguments):
                (self.folder / "stack.json").write_text('{"stack": ["resolving", "eager"]}')
                self.assert_refused(self.command(*arguments), part)


if __name__ == "__main__":
    unittest.main()
