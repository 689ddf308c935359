"""What release 1.0 wrote opens, whole, in every later version.

Its samples were made once and must never be made again: a new format gets a folder of its own. Each
run stopped after round 2, and its expected.json has what that release made of it, with rounds 3 and
4 of an unbroken run. Those depend on all that a checkpoint holds."""

import json
import shutil
import struct

from support import ROOT, CommandTest, strict_json

SAMPLES = ROOT / "tests/jobs/release-1.0"
RUNS = ["personal", "private-clients", "private-rows", "gan", "programs", "sites", "held-out",
        "dealt"]


class StoredTest(CommandTest):
    def setUp(self):
        super().setUp()
        shutil.copytree(SAMPLES, self.folder, dirs_exist_ok=True)

    def assert_has(self, found, expected, place=""):
        """A later version may add keys, and round otherwise."""
        if isinstance(expected, dict):
            for key, part in expected.items():
                self.assert_has(found[key], part, f"{place}.{key}")
        elif isinstance(expected, list):
            for i, pair in enumerate(zip(found, expected, strict=True)):
                self.assert_has(*pair, f"{place}[{i}]")
        elif isinstance(expected, float):
            self.assertAlmostEqual(found, expected, delta=1e-4 * abs(expected) + 1e-5, msg=place)
        else:
            self.assertEqual(found, expected, place)

    def each_run(self, check):
        for run in RUNS:
            with self.subTest(run):
                check(run, json.loads((self.folder / run / "expected.json").read_text()))

    def use_model(self, command, run, *options):
        return self.sheaf(command, f"{run}.json", "--weights", f"{run}/model.safetensors", *options)

    def printed(self, result):
        self.assertEqual(result.returncode, 0, result.stderr)
        return list(map(strict_json, result.stdout.splitlines()))

    def resume(self, run, rounds):
        result = self.succeed("train", f"{run}.json", "--out", run, "--resume",
                              "--set", f"rounds={rounds}", "--set", "data.public_test=true")
        self.assertIn("resuming after round 2\n", result.stderr)
        lines = (self.folder / run / "metrics.jsonl").read_text().splitlines()
        return list(map(strict_json, lines))

    def test_checkpoints_resume(self):
        self.each_run(lambda run, expected: self.assert_has(self.resume(run, 4)[2:],
                                                            expected["rounds"]))

    def test_a_round_that_was_released_and_cut_back_still_counts(self):
        four_releases = 3.5365620688888635
        self.assert_has(self.resume("recounted", 3)[2]["epsilon"], four_releases)

    def test_a_run_keeps_its_split_when_it_is_resumed_again(self):
        self.resume("dealt", 3)
        self.succeed("train", "dealt.json", "--out", "dealt", "--resume", "--set", "rounds=4")
        expected = json.loads((self.folder / "dealt/expected.json").read_text())
        self.assert_has(self.printed(self.use_model("eval", "dealt")),
                        [expected["rounds"][-1]["test"]])

    def test_cohorts_that_the_seed_chose_are_charged_in_full(self):
        """Two rounds without sampling cost a little less, and three much more."""
        def unsampled(rounds):
            self.succeed("train", "uniform.json", "--out", "all", "--overwrite",
                         "--set", "cohort={}", "--set", f"rounds={rounds}")
            return strict_json(
                (self.folder / "all/metrics.jsonl").read_text().splitlines()[-1])["epsilon"]

        third = self.resume("uniform", 3)[2]["epsilon"]
        self.assertTrue(unsampled(2) < third < (unsampled(2) + unsampled(3)) / 2)
        self.succeed("train", "uniform.json", "--out", "uniform", "--resume", "--set", "rounds=4")
        last = (self.folder / "uniform/metrics.jsonl").read_text().splitlines()[-1]
        self.assertGreater(strict_json(last)["epsilon"], third)

    def test_a_model_that_cannot_learn_still_opens(self):
        loss = {"examples": 24, "loss": 0.6666667}
        self.assert_has(self.printed(self.use_model("eval", "constant")), [loss])
        self.assert_has(self.printed(self.use_model("predict", "constant", "--input", "rows.json")),
                        [[1.0], [1.0]])
        self.assert_has(self.resume("constant", 3)[2]["test"], loss)
        self.assertIn("softmax over one unit",
                      self.sheaf("train", "constant.json", "--out", "new", "--resume").stderr)

    def test_a_new_report_of_a_private_run_has_no_exact_metrics_or_times(self):
        self.succeed("train", "private-rows.json", "--out", "private-rows", "--resume")
        page = (self.folder / "private-rows/report.html").read_text()
        self.assertIn("Privacy spent", page)
        for title in "Test loss", "Time":
            self.assertNotIn(title, page)

    def test_models_evaluate(self):
        self.each_run(lambda run, expected: self.assert_has(
            self.printed(self.use_model("eval", run)), [expected["eval"]]))

    def test_models_predict_without_their_training_data(self):
        (self.folder / "table.csv").unlink()
        self.each_run(lambda run, expected: self.assert_has(
            self.printed(self.use_model("predict", run, *expected["predict"])),
            expected["predictions"]))

    def test_a_newer_model_file_is_refused_by_its_version(self):
        for name in "model.personal.safetensors", "model.safetensors":
            path = self.folder / "personal" / name
            content = path.read_bytes()
            end = 8 + struct.unpack_from("<Q", content)[0]
            header = json.loads(content[8:end]) | {"__metadata__": {"sheaf.version": "2"}}
            text = json.dumps(header).encode()
            path.write_bytes(struct.pack("<Q", len(text)) + text + content[end:])
            self.assert_refused(self.use_model("eval", "personal"), name, "sheaf.version is 2",
                                "newer Sheaf")

    def test_a_checkpoint_is_not_taken_for_a_model(self):
        self.assert_refused(self.sheaf("eval", "gan.json", "--weights", "gan/checkpoint"),
                            "it is a checkpoint")
