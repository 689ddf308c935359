"""ONNX files as programs, and as the models of jobs."""

import json
import re
import unittest
from pathlib import Path

import numpy as np

from cluster import ClusterTest, remote
from onnx_cases import CASES, conv, ints, normal, normalized, softmax
from onnx_files import field, graph, model, node, tensor
from support import CommandTest, read_safetensors

ROOT = Path(__file__).resolve().parents[2]
VECTOR = {"x": ("float32", "n", 2)}


def run(test, path, *inputs):
    text = json.dumps([each.tolist() for each in inputs])
    return list(json.loads(test.succeed("run", path, "--arg", "-", stdin=text).stdout).values())


class ProgramTest(CommandTest):
    def write(self, content, name="net.onnx"):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(content)
        return name

    def test_each_op_agrees_with_numpy(self):
        for content, x, expected in CASES:
            with self.subTest(re.findall(rb'"[\x01-\x19]([A-Z]\w+)', content)):
                found = run(self, self.write(content), x)
                self.assertEqual([np.shape(y) for y in found], [y.shape for y in expected])
                for y, wanted in zip(found, expected):
                    np.testing.assert_allclose(np.array(y, float), wanted, atol=1e-5,
                                               rtol=1e-3 if x.dtype == np.float16 else 1e-4)

    def test_each_op_has_a_case_and_is_in_the_manual(self):
        sources = "".join(path.read_text() for path in ROOT.glob("importers/onnx/**/*.c"))
        ops = re.findall(r'^    (?:\{|[A-Z_]+\()"([A-Z]\w+)",', sources, re.MULTILINE)
        manual, cases = (ROOT / "docs/onnx.md").read_text(), b"".join(case[0] for case in CASES)
        self.assertGreater(len(ops), 100)
        self.assertEqual([op for op in ops if field(4, op) not in cases or f"`{op}`" not in manual],
                         [])

    def test_the_type_has_the_names_and_leaves_out_inputs_with_initializers(self):
        path = self.write(model([node("Add", "x w", "y")], VECTOR | {"w": ("float32", 2)},
                                {"w": normal(2)}))
        self.assertEqual(self.succeed("check", path).stdout,
                         "(<x=float32[?,2]> -> <y=float32[?,2]>)\n")

    def test_sizes_of_one_name_must_agree(self):
        path = self.write(model([node("Add", "x w", "y")], VECTOR | {"w": VECTOR["x"]}))
        result = self.sheaf("run", path, "--arg", "-", stdin="[[[1, 2], [3, 4]], [[1, 2]]]")
        self.assertIn("a size differs from an earlier one of the same name", result.stderr)

    def test_one_refusal_lists_all_that_is_unsupported(self):
        nodes = [node("Det", "x", "a"), node("Relu", "a", "b"), node("Fused", "b", "c", "my.ops"),
                 node("Relu", "x", "d", slope=2), node("Cast", "x", "e", to=17),
                 node("Pad", "x p", "y", mode="odd")]
        result = self.sheaf("check", self.write(model(nodes, VECTOR, {"p": ints(0, 1, 0, 1)})))
        self.assertEqual((result.returncode, result.stderr.splitlines()[1:]), (2, [
            '  the op Det (node "a")', '  the op my.ops.Fused (node "c")',
            '  Relu with the attribute slope (node "d")', '  ONNX\'s data type 17 (node "e")',
            '  Pad with the mode "odd" (node "y")']))

    def test_malformed_graphs(self):
        short = tensor("w", normal(2)) + field(1, 1 << 20)
        for nodes, constants, message in (
                ([node("Relu", "y", "y")], {}, '"y" is not defined before it is read'),
                ([node("Relu", "x", "y")] * 2, {}, '"y" is defined twice'),
                ([node("Add", "x", "y")], {}, "cannot take 1 inputs"),
                ([node("Add", "x -", "y")], {}, "input 1 is missing"),
                ([node("Softmax", "x", "y", axis=1.)], {}, "axis has the wrong type"),
                ([node("Transpose", "x", "y", perm=[0, 0])], {}, "each of 2 axes once"),
                ([node("Add", "x w", "y")], {"w": short}, "expected 8388608 bytes, found 8"),
                ([node("Resize", "x - w", "y")], {"w": np.float32([1, 1e30])}, "cannot be resized"),
                ([node("Add", "x w", "y")], {"w": normal(3)}, 'node "y" (Add)')):
            with self.subTest(message):
                path = self.write(model(nodes, VECTOR, constants))
                self.assert_refused(self.sheaf("check", path), "net.onnx", message)
        self.assert_refused(self.sheaf("check", self.write(b"")), "not an ONNX model")
        self.assert_refused(self.sheaf("check", self.write(CASES[0][0][:-9])), "cut short")

    def test_external_data_stays_beneath_the_folder(self):
        def adding(**place):
            w = tensor("w", normal(2), place)
            return self.write(model([node("Add", "x w", "y")], VECTOR, {"w": w}), "in/net.onnx")

        for name in ("in/w.bin", "outside.bin"):
            self.write(np.float32([9, 1, 2]).tobytes(), name)
        (self.folder / "in/link.bin").symlink_to("../outside.bin")
        self.assertEqual(run(self, adding(location="w.bin", offset=4), np.ones((1, 2))), [[[2, 3]]])
        for location in ("../outside.bin", self.folder / "outside.bin", "link.bin", "none", "."):
            self.assert_refused(self.sheaf("check", adding(location=location, offset=4)),
                                'initializer "w"', "beneath the model's folder")
        self.assert_refused(self.sheaf("check", adding(location="w.bin", offset=8, length=8)),
                            "ends at byte 16 of 12")
        self.assert_refused(self.sheaf("check", adding(location="w.bin", offset=-4)), "offset")


class OnnxJobTest(ClusterTest):
    def use(self, nodes, inputs, constants, producer="tests", **keys):
        (self.folder / "net.onnx").write_bytes(model(nodes, inputs, constants, producer=producer))
        self.model.clear()
        self.model.update({"onnx": "net.onnx", "loss": "sparse_categorical_crossentropy"} | keys)
        self.write_data()

    def use_cnn(self, batch="n", **keys):
        """Two convolutions with a group normalization between them, as PyTorch writes one."""
        self.x = self.normal(6, 2, 3, 3)
        self.first = {"k": self.normal(4, 2, 2, 2), "gamma": self.normal(4, 1, 1),
                      "k2": self.normal(2, 4, 2, 1), "w": self.normal(3, 4)}
        nodes = [node("Conv", "x k", "a"), node("Reshape", "a groups", "b"),
                 node("InstanceNormalization", "b ones zeros", "c"), node("Shape", "a", "s"),
                 node("Reshape", "c s", "d"), node("Mul", "d gamma", "e"), node("Tanh", "e", "f"),
                 node("Conv", "f k2", "g"), node("Reshape", "g flat", "h"),
                 node("Gemm", "h w", "i", transB=1), node("Mul", "i scale", "j"),
                 node("Softmax", "j", "y")]
        self.use(nodes, {"x": ("float32", batch, 2, 3, 3)}, self.first | {
            "groups": ints(0, 2, -1), "ones": np.ones(2, "f"), "zeros": np.zeros(2, "f"),
            "flat": ints(-1 if batch == "n" else batch, 4), "scale": np.float32(.5)}, **keys)

    def cnn(self, k, gamma, k2, w):
        a = conv(self.x, k, [0] * 4, [1, 1], [1, 1])
        f = np.tanh(normalized(a.reshape(6, 2, -1), 2).reshape(a.shape) * gamma)
        return softmax(conv(f, k2, [0] * 4, [1, 1], [1, 1]).reshape(6, 4) @ w.T / 2, 1)

    def after_a_step(self):
        """By finite differences."""
        def loss(name, index, change):
            weights = {key: value.astype(float) for key, value in self.first.items()}
            weights[name][index] += change
            return -np.log(self.cnn(**weights)[range(6), self.y]).mean()

        return {name: value - np.reshape([(loss(name, i, 1e-6) - loss(name, i, -1e-6)) / 2e-6
                                          for i in np.ndindex(value.shape)], value.shape)
                for name, value in self.first.items()}

    def test_a_step_and_the_files_of_a_run(self):
        for batch in ("n", 2):
            self.use_cnn(batch)
            weights = self.train()
            self.assert_weights(weights, self.after_a_step())
        self.assertIn("these are taken for constants: ones, zeros, scale", self.result.stderr)
        self.assertIn(b"a doc string", (self.folder / "out/model.onnx").read_bytes())
        self.use_cnn()
        weights = self.train()
        np.testing.assert_allclose(run(self, "out/model.onnx", self.x)[0], self.cnn(**weights),
                                   atol=1e-5)
        found = self.command("eval", "--weights", "out/model.safetensors")
        loss = -np.log(self.cnn(**weights)[range(6), self.y]).mean()
        self.assertAlmostEqual(float(re.search(r'"loss": ?([\d.]+)', found.stdout)[1]), loss, 4)

    def test_only_the_input_and_the_flattening_are_transposed(self):
        self.use_cnn()
        shown = self.succeed("check", "net.onnx", "--emit", "text").stdout
        self.assertEqual(shown.count("transpose("), 2 + 3, shown)  # and here three kernels

    def test_patterns_overrule_what_is_trained(self):
        self.use_cnn(trainable=["!k*", "scale"], freeze=["w"])
        found, stepped = self.train(), self.after_a_step()
        self.assertNotEqual(found.pop("scale"), .5)
        self.assert_weights(found, self.first | {"gamma": stepped["gamma"]})
        self.model["trainable"] = ["nothing"]
        self.assert_refused(self.attempt(), "model.trainable[0]")

    def test_masks_and_tables_are_constants(self):
        constants = {"bias": self.normal(4), "huge": np.float32([0, 0, 0, -1e9]),
                     "sines": np.float32([[0, 1, 0, 1]]), "mean": self.normal(4)}
        self.use([node("Sub", "x mean", "a"), node("Sum", "a bias huge sines", "y")],
                 {"x": ("float32", "n", 4)}, constants)
        self.assertEqual(list(self.train()), ["bias"])

    def test_batch_norm_and_dropout_in_training_mode(self):
        ones = np.ones(4, "f")
        nodes = [node("BatchNormalization", "x g b mean variance", "a m v", training_mode=1,
                      momentum=.75), node("Dropout", "a rate on", "y")]
        constants = {"g": ones, "b": 0 * ones, "mean": 0 * ones, "variance": ones,
                     "rate": np.float32(.5), "on": np.True_}
        for producer, correction in (("tests", 0), ("pytorch", 1)):
            self.use(nodes, {"x": ("float32", "n", 4)}, constants, producer)
            w = self.train()
            np.testing.assert_allclose(w["mean"], self.x.mean(0) / 4, atol=1e-6)
            np.testing.assert_allclose(w["variance"], .75 + self.x.var(0, ddof=correction) / 4,
                                       atol=1e-5)
        logits = (self.x - w["mean"]) / np.sqrt(w["variance"] + 1e-5) * w["g"] + w["b"]
        self.assertAlmostEqual(self.metrics()[-1]["test"]["loss"],
                               -np.log(softmax(logits, 1)[range(6), self.y]).mean(), 4)
        self.assertFalse(np.array_equal(self.train("--set", "seed=3")["g"], w["g"]))

    def test_the_flag_of_training_chooses_a_branch(self):
        branches = {"then_branch": graph([node("Neg", "a", "t")], outputs="t"),
                    "else_branch": graph([node("Abs", "a", "e")], outputs="e")}
        self.use([node("Add", "x bias", "a"), node("If", "training", "y", **branches)],
                 {"x": ("float32", "n", 4)}, {"bias": np.zeros(4, "f"), "training": np.False_})
        bias = self.train()["bias"]
        for part, logits in ("train", -self.x), ("test", abs(self.x + bias)):
            self.assertAlmostEqual(self.metrics()[-1][part]["loss"],
                                   -np.log(softmax(logits, 1)[range(6), self.y]).mean(), 4)

    def test_frozen_statistics_are_used_in_training_too(self):
        ones = np.ones(4, "f")
        self.use([node("BatchNormalization", "x g b mean variance", "y m v", training_mode=1)],
                 {"x": ("float32", "n", 4)}, dict.fromkeys(["g", "b", "mean", "variance"], ones),
                 freeze=["mean", "variance"])
        self.assertEqual(self.train()["mean"].tolist(), [1] * 4)
        self.assertAlmostEqual(self.metrics()[-1]["train"]["loss"],
                               -np.log(softmax(self.x, 1)[range(6), self.y]).mean(), 4)

    def test_classes_on_axis_1(self):
        self.x, self.y, k = self.normal(6, 3, 3), self.rng.integers(3, size=(6, 3)), normal(3, 3, 1)
        logits = np.einsum("bci,fc->bfi", self.x, k[..., 0])
        for keys, scores in (({}, logits.transpose(0, 2, 1)), ({"class_axis": -1}, logits)):
            self.use([node("Conv", "x k", "y")], {"x": ("float32", "n", 3, 3)}, {"k": k}, **keys)
            self.train()
            chosen = np.take_along_axis(softmax(scores, 2), self.y[..., None], 2)
            self.assertAlmostEqual(self.metrics()[-1]["train"]["loss"], -np.log(chosen).mean(), 4)

    def test_an_axis_of_classes_that_could_be_either_must_be_named(self):
        self.x, self.y = self.normal(6, 3, 3), self.rng.integers(3, size=(6, 3))
        graph = [node("Mul", "x k", "y")], {"x": ("float32", "n", 3, 3)}, {"k": normal(3, 3)}
        self.use(*graph, trainable=["k"])
        self.assert_refused(self.attempt(), "model.class_axis")
        self.use(*graph, trainable=["k"], class_axis=1)
        self.train()

    def test_several_inputs_and_a_tied_table(self):
        table, tokens = self.normal(3, 2), np.array([0, 2, 1, 1, 0, 2])
        hidden = self.x[:, :2] + table[tokens]
        self.x = np.column_stack([self.x[:, :2], tokens])
        self.use([node("Gather", "table t", "e"), node("Add", "x e", "h"),
                  node("Gemm", "h table", "y", transB=1)], VECTOR | {"t": ("int64", "n")},
                 {"table": table})
        errors = (softmax(hidden @ table.T, 1) - np.eye(3)[self.y]) / 6
        gradient = errors.T @ hidden + np.eye(3)[tokens].T @ errors @ table
        self.assert_weights(self.train(), {"table": table - gradient})

    def test_dp_sgd_without_noise_is_sgd(self):
        self.use_cnn()
        self.job["client"].update(steps=1, batch_size=6, dp={
            "clip": 100, "sampling_rate": 1, "delta": 1e-5, "noise_multiplier": 0})
        self.assert_weights(self.train(), self.after_a_step())

    def test_personal_tensors_have_the_files_layout(self):
        self.use_cnn()
        self.job["client"]["personal"] = ["k"]
        self.train()
        self.assert_weights(read_safetensors(self.folder / "out/model.personal.safetensors"),
                            {"0/k": self.after_a_step()["k"]})

    def test_a_worker_needs_no_model_file(self):
        self.use_cnn()
        self.assert_weights(self.train(*self.composing([remote(self.serve().address)])),
                            self.after_a_step())

    def test_a_run_keeps_its_own_model_and_notices_a_change(self):
        self.use_cnn()
        self.train()
        self.use_cnn()
        self.assert_refused(self.command("train", "--out", "out", "--resume"), "model.onnx")
        self.model["onnx"] = "out/model.onnx"
        self.assert_refused(self.attempt(), "is the job's model")

    def test_a_resume_notices_other_external_data(self):
        self.use([node("Add", "x b", "y")], {"x": ("float32", "n", 4)},
                 {"b": tensor("b", normal(4), {"location": "b.bin"})})
        (self.folder / "b.bin").write_bytes(np.zeros(4, "f").tobytes())
        self.train()
        self.assertEqual(self.command("train", "--out", "out", "--resume").returncode, 0)
        (self.folder / "b.bin").write_bytes(np.ones(4, "f").tobytes())
        self.assert_refused(self.command("train", "--out", "out", "--resume"), "has changed")

    def test_a_run_keeps_its_own_external_data(self):
        self.use([node("Add", "x b", "y")], {"x": ("float32", "n", 4)},
                 {"b": tensor("b", normal(4), {"location": "out/model.safetensors"})})
        (self.folder / "out").mkdir()
        (self.folder / "out/model.safetensors").write_bytes(bytes(16))
        self.assert_refused(self.command("train", "--out", "out", "--overwrite"),
                            "is the job's model")
        self.assertEqual((self.folder / "out/model.safetensors").read_bytes(), bytes(16))

    def test_an_earlier_runs_best_model_does_not_stay(self):
        self.use_cnn()
        self.train()
        (self.folder / "out/model.best.onnx").write_bytes(b"of an earlier run")
        self.assertEqual(self.command("train", "--out", "out", "--overwrite").returncode, 0)
        self.assertFalse((self.folder / "out/model.best.onnx").exists())

    def test_an_open_size_needs_the_key_input(self):
        self.use([node("Add", "x b", "y")], {"x": ("float32", "n", "width")}, {"b": normal(4)})
        self.assert_refused(self.attempt(), "model.input")
        self.model["input"] = [4]
        self.assertEqual(list(self.train()), ["b"])


if __name__ == "__main__":
    unittest.main()
