"""Runs the modules that record_xla.py wrote, as programs and as the models of jobs."""
import json
import math
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from statistics import NormalDist

import numpy as np

from support import read_safetensors

FOLDER = Path(__file__).resolve().parent / "xla"


def sheaf(*arguments):
    return subprocess.run([os.environ.get("SHEAF", "build/sheaf"), *map(str, arguments)],
                          capture_output=True, text=True, timeout=120)


class Modules(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def output(self, *arguments):
        done = sheaf(*arguments)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def test_results_are_those_of_jax(self):
        for name, (arguments, results) in json.loads((FOLDER / "cases.json").read_text()).items():
            with self.subTest(name):
                (self.folder / "in.json").write_text(json.dumps(arguments))
                found = json.loads(self.output("run", FOLDER / f"{name}.hlo.pb",
                                               "--arg", self.folder / "in.json"))
                self.assertEqual(len(found), len(results))
                for i, wanted in enumerate(results):
                    np.testing.assert_allclose(found[i], wanted, 1e-4, 1e-5, err_msg=f"result {i}")

    def test_one_refusal_lists_everything(self):
        refusal = sheaf("check", FOLDER / "refused.hlo.pb").stderr
        for part in ("opcode fft", "element type c64", "custom-call lapack", "docs/xla.md"):
            self.assertIn(part, refusal)

    def test_a_module_that_is_cut_short_is_an_error(self):
        (self.folder / "cut.hlo.pb").write_bytes((FOLDER / "loops.hlo.pb").read_bytes()[:999])
        self.assertIn("cut short", sheaf("check", self.folder / "cut.hlo.pb").stderr)

    def test_a_module_with_another_ending_is_told_the_right_one(self):
        (self.folder / "net.pb").write_bytes((FOLDER / "forward.hlo.pb").read_bytes())
        self.assertIn("must end in .hlo.pb", sheaf("check", self.folder / "net.pb").stderr)

    def test_a_job_trains_a_module_on_batches_of_other_sizes(self):
        points = np.random.default_rng(0).normal(size=(203, 2))
        (self.folder / "rows.csv").write_text(
            "a,b,y\n" + "".join(f"{a},{b},{int(a * b > 0)}\n" for a, b in points))
        for name in ("forward", "dropout"):
            (self.folder / "job.json").write_text(json.dumps({
                "data": {"train": {"format": "csv", "path": "rows.csv", "label": "y"},
                         "test": {"format": "csv", "path": "rows.csv", "label": "y"},
                         "partition": {"kind": "iid", "clients": 2}},
                "model": {"input": [2], "program": str(FOLDER / f"{name}.hlo.pb"),
                          "loss": "sparse_categorical_crossentropy"},
                "client": {"optimizer": {"name": "sgd", "learning_rate": 0.2}, "batch_size": 11},
                "rounds": 30}))
            self.output("train", self.folder / "job.json", "--out", self.folder / name)
            weights = (self.folder / name / "model.safetensors").read_bytes()
            self.assertIn(b'"hidden/kernel"', weights)
            last = (self.folder / name / "metrics.jsonl").read_text().splitlines()[-1]
            self.assertGreater(json.loads(last)["test"]["accuracy"], 0.85)

    def mean_output(self, name, rows):
        """One step of this size moves the shift from 0 to minus the mean of the outputs."""
        (self.folder / "rows.csv").write_text("a,b,y\n" + "".join(f"{a},{b},0\n" for a, b in rows))
        (self.folder / "job.json").write_text(json.dumps({
            "data": {"train": {"format": "csv", "path": "rows.csv", "label": "y"},
                     "partition": {"kind": "iid", "clients": 1}},
            "model": {"input": [2], "program": str(FOLDER / f"{name}.hlo.pb"),
                      "loss": "mean_squared_error"},
            "client": {"optimizer": {"name": "sgd", "learning_rate": 0.5}, "batch_size": len(rows)},
            "rounds": 1}))
        self.output("train", self.folder / "job.json", "--out", self.folder / name)
        return -read_safetensors(self.folder / name / "model.safetensors")["shift"][0]

    def test_a_module_for_one_row_draws_for_each_row(self):
        self.assertLess(abs(self.mean_output("noise", [(1, 0)] * 400)), 0.4)

    def test_a_module_for_one_row_keeps_the_rows_apart(self):
        self.assertAlmostEqual(self.mean_output("square", [(1, 2), (3, 5), (0, 8)]), 10, places=5)

    def test_a_flag_with_another_name_is_told_the_right_one(self):
        with self.assertRaisesRegex(AssertionError, "parameter train: .* must be named training"):
            self.mean_output("misnamed", [(1, 2)])

    def test_functions_that_jax_spells_out_have_their_gradients(self):
        def loss(a, b):
            return (a * math.erfc(-a / 2 ** 0.5) / 2 + math.erfc(a) + math.asinh(a)
                    + math.lgamma(b) + NormalDist().inv_cdf(a / 6 + 0.5) / 2 ** 0.5) ** 2
        rows, h = [(0, 1), (0.001, 3), (-2.5, -1.3), (1.5, 0.2)], 1e-6
        self.mean_output("spelled_out", rows)
        slopes = [[loss(a + h, b) - loss(a - h, b), loss(a, b + h) - loss(a, b - h)]
                  for a, b in rows]
        shift = read_safetensors(self.folder / "spelled_out" / "model.safetensors")["shift"]
        np.testing.assert_allclose(shift, -0.5 * np.mean(slopes, 0) / (2 * h), 1e-4)


if __name__ == "__main__":
    unittest.main()
