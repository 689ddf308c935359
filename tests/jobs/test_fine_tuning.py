"""Starting from part of a weights file, freezing by pattern, and `client.steps`."""

import json
import pickle
import unittest

import numpy as np

from cluster import ClusterTest, remote
from jobs import layer
from support import ROOT, read_safetensors


class Case(ClusterTest):
    def setUp(self):
        super().setUp()
        self.model["layers"] = [layer("dense", units=5, name="body", activation="tanh"),
                                layer("dense", units=3, name="head")]

    def assert_refused_with(self, *parts):
        result = self.attempt()
        self.assertEqual(result.returncode, 2, result.stderr)
        for part in parts:
            self.assertIn(part, result.stderr)

    def changed(self):
        before, after = self.train("--set", "rounds=0"), self.train()
        return sorted(name for name in before if not np.array_equal(before[name], after[name]))


class PartialStart(Case):
    def setUp(self):
        super().setUp()
        self.job["rounds"] = 0
        self.fresh = self.train()
        self.base = {"body/kernel": self.normal(4, 5), "body/bias": self.normal(5),
                     "head/kernel": self.normal(5, 9), "old/bias": self.normal(9)}
        self.start_from(self.base)

    def skip(self, *patterns):
        self.model["weights"] = {"path": "start.safetensors", "skip": patterns}

    def test_skipped_tensors_start_as_without_a_file_and_are_named(self):
        for patterns in [("head", "old"), ("*", "!body"), ("[ho]*",)]:
            self.skip(*patterns)
            self.assert_weights(self.train(), self.fresh | {
                name: self.base[name] for name in ["body/kernel", "body/bias"]})
            self.assertIn("2 of 4 tensors start from start.safetensors", self.result.stderr)
            self.assertIn("their initializers: head/kernel, head/bias", self.result.stderr)

    def test_whatever_is_not_skipped_must_match(self):
        self.assert_refused_with("head/kernel", "float32[5,9]", '"skip"')
        for patterns, cause in [(["head"], "old/bias: the model has no such tensor"),
                                (["head/kernel", "old"], "head/bias: the model needs it"),
                                (["head", "old", "hed"], 'model.weights.skip[2]: "hed"'),
                                (["!body"], "choose no tensor"),
                                (["*"], "nothing is loaded"),
                                ([3], "model.weights.skip[0]")]:
            self.skip(*patterns)
            self.assert_refused_with(cause)

    def test_a_file_from_pytorch_is_told_how_to_change(self):
        for tensors, *parts in [
            ({name: tensor.T.copy() for name, tensor in self.fresh.items()}, "transpose it"),
            ({"body.weight": self.normal(5, 4)}, "and has body.weight", "rename"),
        ]:
            self.start_from(tensors)
            self.assert_refused_with("body/kernel", *parts)
            self.assertNotIn("skip", self.attempt().stderr)
        for content in (self.folder / "data.npz").read_bytes(), pickle.dumps(self.fresh, 2):
            (self.folder / "start.safetensors").write_bytes(content)
            self.assert_refused_with(".pt", "save_file")

    def test_lora_needs_a_trained_base(self):
        self.job["rounds"] = 1
        self.model["layers"][1]["lora_rank"] = 2
        self.start_from(self.fresh)
        self.train()
        self.assertIn("4 of 6 tensors start from start.safetensors; LoRA's 2", self.result.stderr)
        self.skip("head")
        self.assert_refused_with("layers[1]", "do not skip")
        del self.model["weights"]
        self.assert_refused_with("layers[1]", "model.weights")

    def test_a_resumed_run_notices_a_change_in_what_was_loaded(self):
        self.skip("head", "old")
        self.train("--set", "rounds=1")
        weights = self.model["weights"]
        self.start_from(self.base | {"body/bias": self.normal(5)})
        self.model["weights"] = weights
        result = self.command("train", "--out", "out", "--resume", "--set", "rounds=2")
        self.assertIn("model.weights.path: start.safetensors has changed", result.stderr)

    def test_a_new_head_may_have_new_classes(self):
        def encoding_after(labels, shift):
            rows = [",".join([*map(str, x + shift), labels[y]]) for x, y in zip(self.x, self.y)]
            (self.folder / "rows.csv").write_text("\n".join(["a,b,c,d,label", *rows]))
            self.train()
            file = (self.folder / "out/model.safetensors").read_bytes()
            header = json.loads(file[8:8 + int.from_bytes(file[:8], "little")])
            return json.loads(header["__metadata__"]["sheaf.encoding"])

        del self.model["weights"], self.job["data"]["test"]
        self.job["data"] |= {"train": {"format": "csv", "path": "rows.csv", "label": "label"},
                             "standardize": True}
        first = encoding_after("pqr", 0)
        (self.folder / "out/model.safetensors").rename(self.folder / "start.safetensors")
        self.skip("head")
        self.model["weights"]["encoding"] = "features"
        self.job["data"]["classes"] = list("xyz")
        self.assertEqual(encoding_after("xyz", 5), first | {"classes": list("xyz")})
        self.model["weights"]["encoding"] = "none"
        self.assertNotEqual(encoding_after("xyz", 5)["moments"], first["moments"])
        del self.model["weights"]["encoding"]
        self.assert_refused_with('"x"')


class Freezing(Case):
    def test_only_the_other_tensors_change(self):
        for patterns, moving in [(["body"], ["head/bias", "head/kernel"]),
                                 (["*/kernel"], ["body/bias", "head/bias"]),
                                 (["*", "!h*", "*/bias"], ["head/kernel"])]:
            self.model["freeze"] = patterns
            self.assertEqual(self.changed(), moving)
        self.assertIn("frozen bias", self.result.stderr)

    def test_a_whole_layer_is_as_one_that_is_not_trainable(self):
        self.model["layers"].insert(1, layer("batch_normalization", name="norm"))
        self.model["freeze"] = ["norm/moving_mean", "body", "head"]
        self.assertEqual(self.changed(), ["norm/beta", "norm/gamma", "norm/moving_variance"])
        self.model["freeze"] = ["norm"]
        by_pattern = self.train()
        del self.model["freeze"]
        self.model["layers"][1]["trainable"] = False
        self.assert_weights(by_pattern, self.train())

    def test_frozen_statistics_are_those_that_training_uses(self):
        self.model["layers"].insert(1, layer("batch_normalization", name="norm"))
        self.model["freeze"] = ["*", "!*/gamma", "!*/beta"]
        self.assertEqual(self.changed(), ["norm/beta", "norm/gamma"])
        self.train("--set", "rounds=2")
        self.assertIn("frozen moving_mean", self.result.stderr)
        first, second = self.metrics()
        self.assertAlmostEqual(second["train"]["loss"], first["test"]["loss"], places=5)

    def test_frozen_tensors_have_no_state_at_the_server_or_the_clients(self):
        self.job |= {"algorithm": {"name": "scaffold"},
                     "server": {"optimizer": {"name": "adam", "learning_rate": 0.1}}}
        sizes = []
        for units in 5, 105:
            self.model["layers"][:-2] = [layer("dense", units=units, name="wide")]
            self.train("--set", 'model.freeze=["wide", "body"]')
            sizes.append((self.folder / "out/checkpoint").stat().st_size)
        self.assertAlmostEqual(sizes[1] - sizes[0], 4 * 100 * (4 + 1 + 5), delta=100)

    def test_mistakes(self):
        for patterns, cause in [(["body", "bod"], 'model.freeze[1]: "bod"'),
                                (["*", "!*/lora"], "model.freeze[1]"),
                                (["!head"], "choose no tensor"),
                                (["*"], "no tensor is trainable"),
                                ("body", "model.freeze: expected an array")]:
            self.model["freeze"] = patterns
            self.assert_refused_with(cause)

    def test_either_network_of_a_gan(self):
        self.job["algorithm"] = {"name": "gan"}
        self.job["server"] = {"generator": {"optimizer": {"name": "sgd"}}}
        del self.job["data"]["test"]
        self.job["model"] = {
            "generator": {"input": [2], "layers": [layer("dense", units=4)]},
            "discriminator": {"input": [4], "layers": self.model["layers"][:1] + [
                layer("dense", units=1, name="head")]},
            "freeze": ["*/bias", "discriminator/body"]}
        self.assertEqual(self.changed(), ["discriminator/head/kernel", "generator/dense_0/kernel"])

    def test_a_worker_is_sent_frozen_tensors_once_and_sends_none_back(self):
        self.share_rows(clients=12, rows=24, width=2000)
        self.job |= {"rounds": 6, "cohort": {"size": 6}}
        self.model["layers"][0]["units"] = 200
        self.model["freeze"], frozen = ["body"], 4 * 2000 * 200
        relay = self.relay(self.serve())
        self.train(*self.composing({"only": remote(relay.address)}))
        self.assertLess(len(relay.requests), 1.9 * frozen)
        self.assertLess(len(relay.replies), 0.1 * frozen)

    def test_personal_layers_take_patterns_too(self):
        self.job["client"]["personal"] = ["*/bias", "!body"]
        self.train()
        self.assertEqual(list(read_safetensors(self.folder / "out/model.personal.safetensors")),
                         ["0/head/bias"])


class Steps(Case):
    def setUp(self):
        super().setUp()
        self.client = self.job["client"]
        self.client |= {"batch_size": 4, "shuffle": True}
        self.job["rounds"] = 2

    def assert_same(self, first, second):
        both = self.train("--set", first), self.train("--set", second)
        self.assertEqual(*({name: tensor.tobytes() for name, tensor in weights.items()}
                           for weights in both))

    def test_whole_epochs_of_steps_give_the_bits_of_epochs(self):
        for algorithm in [{"name": "fedavg"}, {"name": "fedprox", "mu": 0.1}, {"name": "scaffold"}]:
            self.job["algorithm"] = algorithm
            self.assert_same("client.steps=6", "client.epochs=3")
        self.job["algorithm"] = {"name": "fedrecon", "local": ["head"], "split": False}
        self.assert_same("client.steps=4", "client.epochs=2")
        self.job["algorithm"]["epochs"] = 1
        self.assert_same("client.steps=4", "client.epochs=2")

    def test_a_client_stops_within_an_epoch(self):
        for name in ["fedavg", "fedsgd"]:
            self.job["algorithm"] = {"name": name}
            for steps, examples in [(1, 4), (3, 10)]:
                self.train("--set", f"client.steps={steps}")
                self.assertEqual(self.metrics()[0]["train"]["examples"], examples)

    def test_no_rows_give_no_steps(self):
        self.job["algorithm"] = {"name": "fedrecon", "local": ["head"]}
        self.job["data"]["partition"]["clients"] = 6  # so the halves to fit on are empty
        self.train("--set", "client.steps=3")
        self.assertEqual(self.metrics()[0]["train"]["examples"], 18)

    def test_dp_sgd_takes_and_charges_that_many(self):
        self.client["dp"] = {"clip": 1, "noise_multiplier": 1, "sampling_rate": 0.25,
                             "delta": 1e-5, "seeded": True}
        self.assert_same("client.steps=8", "client.epochs=2")
        two_rounds = self.metrics()[1]["epsilon"]
        self.train("--set", "client.steps=16")
        self.assertEqual(self.metrics()[0]["epsilon"], two_rounds)

    def test_mistakes(self):
        self.client["steps"] = 0
        self.assert_refused_with("client.steps")
        self.client |= {"steps": 2, "epochs": 1}
        self.assert_refused_with("client.steps", "epochs")
        self.train("--set", "client.epochs=null")

    def test_a_program_that_counts_epochs_cannot_ignore_them(self):
        self.client["update"] = {"program": str(ROOT / "examples/algorithms/sign_sgd.sheaf"),
                                 "options": {"momentum": 0.5, "learning_rate": 0.1}}
        self.train()
        self.client["steps"] = 2
        self.assert_refused_with("client.steps", "sign_sgd.sheaf", "epochs")


if __name__ == "__main__":
    unittest.main()
