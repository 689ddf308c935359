"""Keeping the best model, and stopping early."""

import json
import unittest

import numpy as np

from jobs import JobTest, layer
from support import read_safetensors


class BestTest(JobTest):
    """The labels are random, so the test loss soon rises."""

    def setUp(self):
        super().setUp()
        self.write_data(x=self.normal(60, 4), y=self.rng.integers(3, size=60))
        self.job["data"] |= {"test": {"fraction": 0.3}, "partition": {"kind": "iid", "clients": 3}}
        self.model["layers"][:0] = [layer("dense", units=30, activation="tanh"),
                                    layer("batch_normalization", momentum=0.5)]
        self.job["client"] |= {"optimizer": {"name": "sgd", "learning_rate": 0.05}, "batch_size": 7}
        self.job |= {"rounds": 30, "best": {}}
        self.out = self.folder / "out"

    def resume(self, *options):
        result = self.command("train", "--out", "out", "--resume", *options)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stderr

    def models(self):
        return {path.name: path.read_bytes() for path in self.out.glob("*.safetensors")}

    def assert_best_is_of_round(self, number):
        self.assertEqual(self.metrics()[-1]["best"]["round"], number)
        self.assertLess(number, len(self.metrics()))
        best = {name.replace(".best", ""): content
                for name, content in self.models().items() if ".best" in name}
        self.train("--set", f"rounds={number}", "--set", "best=null")
        self.assertEqual(best, self.models())

    def test_the_best_model_is_kept_beside_the_last(self):
        for best, metric, pick in [({}, "loss", np.argmin),
                                   ({"metric": "accuracy"}, "accuracy", np.argmax),
                                   ({"metric": "accuracy", "mode": "min"}, "accuracy", np.argmin)]:
            self.job["best"] = best
            self.train()
            number = 1 + pick([line["test"][metric] for line in self.metrics()])
            self.assertEqual(len(self.metrics()), 30)
            self.assertIn(f"round {number} tested best", self.result.stderr)
            self.assert_best_is_of_round(number)

    def test_it_has_the_personal_layers_of_its_round(self):
        self.job["client"]["personal"] = ["dense_2"]
        self.train("--set", "rounds=20")
        self.resume()
        self.assertIn("0/dense_2/bias",
                      read_safetensors(self.out / "model.best.personal.safetensors"))
        self.assert_best_is_of_round(1 + np.argmin([x["test"]["loss"] for x in self.metrics()]))

    def test_patience_counts_evaluations_and_survives_a_resume(self):
        self.job |= {"best": {"patience": 3}, "evaluate_every": 2}
        self.train()
        lines, models = self.metrics(), self.models()
        self.assertEqual(len(lines), lines[-1]["best"]["round"] + 6)
        self.assertIn("best.patience", self.result.stderr)
        self.assertIn("found no better model", (self.out / "report.html").read_text())
        self.train("--set", f"rounds={len(lines) - 3}")
        for _ in range(2):
            self.assertIn(f"stopped after round {len(lines)} of 30", self.resume())
            self.assertEqual(self.models(), models)
        self.resume("--set", "best.patience=4")
        self.assertEqual(len(self.metrics()), len(lines) + 2)
        self.assert_refused(self.command("train", "--out", "out", "--resume", "--set",
                                         'best.metric="accuracy"'), "best.metric")

    def test_a_run_that_starts_from_its_folders_best_model_can_be_resumed(self):
        self.train("--set", "rounds=1")
        self.model["weights"] = "out/model.best.safetensors"
        for best in {}, None:
            self.job["best"] = best
            self.train("--set", "rounds=2")
            self.resume("--set", "rounds=3")

    def test_resuming_a_job_without_best_leaves_a_file_of_that_name(self):
        del self.job["best"]
        self.train("--set", "rounds=1")
        copy = self.models()["model.safetensors"]
        (self.out / "model.best.safetensors").write_bytes(copy)
        self.resume("--set", "rounds=2")
        self.assertEqual(self.models()["model.best.safetensors"], copy)

    def test_the_program_of_the_deciding_metric_cannot_change(self):
        (self.folder / "m.sheaf").write_text(
            "(output: Output, y: Labels -> <mine=options.k * pick(output, y)>)")
        self.model["metrics"] = {"program": "m.sheaf", "options": {"k": 100}}
        change = "--set", "model.metrics.options.k=1", "--set", "rounds=2"
        self.train("--set", "rounds=1")
        self.resume(*change)
        self.job["best"] = {"metric": "mine", "mode": "max"}
        self.train("--set", "rounds=1")
        self.assert_refused(self.command("train", "--out", "out", "--resume", *change),
                            "model.metrics.options")
        self.resume("--set", "rounds=2")

    def test_a_small_gain_is_none(self):
        self.job["best"] = {"patience": 2, "min_delta": 100}
        self.train()
        self.assertEqual([(x["best"]["round"], x["best"]["stops"]) for x in self.metrics()],
                         [(1, False), (1, False), (1, True)])

    def test_eval_warns_if_other_rows_are_held_out(self):
        self.train("--set", "rounds=1")
        words = ["eval", "--weights", "out/model.best.safetensors"]
        same = self.command(*words)
        self.assertEqual((json.loads(same.stdout), same.stderr), (self.metrics()[0]["test"], ""))
        for setting, now in [("data.test.fraction=0.5", "0.5 of each client of 3 iid"),
                             ("data.partition.clients=4", "0.3 of each client of 4 iid")]:
            other = self.command(*words, "--set", setting)
            for text in json.loads(other.stdout)["warning"], other.stderr:
                self.assertIn(f"holds out {now}, but its run held out 0.3 of each client", text)

    def test_the_report_presents_the_best_model(self):
        self.model["metrics"] = ["f1"]
        self.job |= {"best": {"metric": "f1"}, "rounds": 5}
        self.train()
        best, page = self.metrics()[-1]["best"], (self.out / "report.html").read_text()
        self.assertIn(f"Best model</dt><dd>{100 * best['value']:.4g}% <small>test <bdi>f1</bdi> "
                      f"in round {best['round']}<", page)
        self.assertEqual(page.count(" baseline'>"), 1)
        for name in "best.waited", "best.value", "train.majority_share":
            self.assertNotIn(name, page)

    def test_mistakes(self):
        for setting, *parts in [('best={"metric":"los","mode":"min"}', "best.metric", "accuracy"),
                                ('best.metric="val_loss"', "best.metric", "it gives loss"),
                                ('best.metric="majority_share"', "best.mode"),
                                ("evaluate_every=31", "best", "no round is tested"),
                                ("best.patience=0", "best.patience"),
                                ("best.patiense=1", "patience"),
                                ("evaluate_every=0", "evaluate_every"),
                                ("data.test=null", "data.test")]:
            self.assert_refused(self.attempt("--set", setting), *parts)

    def test_a_private_run_needs_a_public_test_and_is_charged_for_all_its_rounds(self):
        del self.model["layers"][1]
        self.job["aggregator"] = [{"name": "dp", "clip": 1, "noise_multiplier": 2, "delta": 1e-5}]
        self.assert_refused(self.attempt(), "best", "data.public_test")
        self.job["data"]["public_test"] = True
        self.train()
        whole = self.metrics()[-1]["epsilon"]
        self.assertLess(self.metrics()[0]["epsilon"], whole)
        self.job["best"] = {"patience": 1, "min_delta": 100}
        self.train()
        self.assertEqual([line["epsilon"] for line in self.metrics()], [whole, whole])
        for setting in ["rounds=2", "best.patience=null"]:
            self.assert_refused(self.command("train", "--out", "out", "--resume", "--set", setting),
                                "all 30 rounds")


if __name__ == "__main__":
    unittest.main()
