"""What release 1.0 learned from numbers in float32 goes on getting them that way.

As in test_stored.py, the samples must never be made again. Each run stopped after round 2, and
expected.json has what 1.0 made of its model, and the losses of rounds 3 and 4."""

import json
import shutil
import struct
import subprocess
import unittest

import numpy as np

from cluster import ClusterTest, remote
from support import ROOT, strict_json

SAMPLES = ROOT / "tests/jobs/release-1.0/rounded"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())


def numbers(predictions):
    return [list(row.values()) if isinstance(row, dict) else row for row in predictions]


class RoundedTest(ClusterTest):
    def setUp(self):
        super().setUp()
        shutil.copytree(SAMPLES, self.folder, dirs_exist_ok=True)

    def parts(self, run):
        content = (self.folder / run / "model.safetensors").read_bytes()
        end = 8 + struct.unpack_from("<Q", content)[0]
        return json.loads(content[8:end]), content[end:]

    def metadata(self, run):
        return self.parts(run)[0]["__metadata__"]

    def set_metadata(self, run, metadata):
        header, tensors = self.parts(run)
        text = json.dumps(header | {"__metadata__": metadata}).encode()
        (self.folder / run / "model.safetensors").write_bytes(
            struct.pack("<Q", len(text)) + text + tensors)

    def use(self, command, run, *options):
        return self.sheaf(command, f"{run}.json", "--weights", f"{run}/model.safetensors", *options)

    def printed(self, *arguments):
        result = self.use(*arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        return list(map(strict_json, result.stdout.splitlines()))

    def predictions(self, run):
        return numbers(self.printed("predict", run, "--input", "rows.csv", "--probabilities"))

    def assert_as_in_1_0(self, run, *stack):
        encoding = json.loads(self.metadata(run)["sheaf.encoding"])
        for rounds in 2, 3, 4:
            if rounds < 4:  # as 1.0 wrote it, and then as a resume with no round left did
                np.testing.assert_allclose(self.printed("eval", run, *stack)[0]["loss"],
                                           EXPECTED[run]["eval"], 1e-5)
                np.testing.assert_allclose(self.predictions(run),
                                           numbers(EXPECTED[run]["predictions"]), 1e-5)
            self.succeed("train", f"{run}.json", "--out", run, "--resume",
                         "--set", f"rounds={rounds}", *stack)
            self.assertEqual(json.loads(self.metadata(run)["sheaf.encoding"]), encoding)
        lines = (self.folder / run / "metrics.jsonl").read_text().splitlines()
        np.testing.assert_allclose([strict_json(line)["train"]["loss"] for line in lines[2:]],
                                   EXPECTED[run]["losses"], 1e-5)

    def test_in_one_process(self):
        for run in EXPECTED:
            with self.subTest(run):
                self.assert_as_in_1_0(run)

    def test_on_a_worker(self):
        worker = self.start("serve", "--listen", "127.0.0.1:0", "--root", ".", "--threads", 1,
                            stdout=subprocess.PIPE, text=True)
        self.addCleanup(worker.stdout.close)
        stack = self.composing({"north": remote(worker.stdout.readline().split()[-1])})
        for run in EXPECTED:
            with self.subTest(run):
                self.assert_as_in_1_0(run, *stack)

    def test_a_new_run_is_exact_unless_it_starts_from_such_weights(self):
        self.succeed("train", "times.json", "--out", "new")
        self.assertEqual(self.metadata("new")["sheaf.rounding"], "none")
        self.succeed("train", "times.json", "--out", "warm",
                     "--set", 'model.weights="times/model.safetensors"')
        self.assertEqual(self.metadata("warm")["sheaf.rounding"], "float32")

    def test_a_file_of_another_program_is_read_exactly(self):
        self.set_metadata("ids", {})
        rows = np.frombuffer(self.parts("ids")[1], np.float32).reshape(10, 2)[np.arange(24) % 10]
        np.testing.assert_allclose(self.predictions("ids"),
                                   np.exp(rows) / np.exp(rows).sum(1, keepdims=True), 1e-5)

    def test_an_unknown_rounding_is_refused(self):
        self.set_metadata("times", {"sheaf.rounding": "float8"})
        self.assert_refused(self.use("eval", "times"), "sheaf.rounding", "newer Sheaf")

    def test_a_table_in_windows_1250_resumes_as_1_0_read_it(self):
        resume = "train", "polish.json", "--out", "polish", "--resume", "--set"
        for classes in [], ["--set", 'data.classes=["Lublin", "¯ary", "Œwidnica"]']:
            self.assert_refused(self.sheaf(*resume, 'data.train.encoding="windows-1250"', *classes),
                                'set "encoding" to "windows-1252"')
        self.succeed(*resume, 'data.train.encoding="windows-1252"')
        self.assertNotIn("sheaf.rounding", self.metadata("polish"))


if __name__ == "__main__":
    unittest.main()
