"""Training from Python gives what the command gives, from files, arrays and data frames."""

import contextlib
import io
import json
import os
import re
import signal
import tempfile
import threading
from unittest import mock

import numpy as np
import pandas as pd

from bindings import run_script, sheaf
from support import ROOT, CommandTest, read_safetensors

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 4)).astype(np.float32)
Y = (X[:, 0] > X[:, 1]).astype(np.int64)
VISITS = ROOT / "examples/tables/visits.csv"


def job_for(source, inputs=4, classes=2, **data):
    return {"rounds": 4, "data": {"train": source, "test": {"fraction": 0.25}, **data},
            "model": {"input": [inputs], "loss": "sparse_categorical_crossentropy",
                      "layers": [{"type": "dense", "name": "d", "units": classes}]},
            "client": {"optimizer": {"name": "sgd", "learning_rate": 0.5}, "batch_size": 8}}


JOB = job_for({"x": X, "y": Y, "client": np.arange(60) % 3})


def train(job=JOB, **options):
    return sheaf.train(job, **{"progress": False, **options})


def untimed(lines):
    return [{**line, "seconds": 0} for line in lines]


class TrainingTest(CommandTest):
    def assert_same(self, weights, expected):
        self.assertEqual({name: array.tolist() for name, array in weights.items()},
                         {name: array.tolist() for name, array in expected.items()})

    def by_command(self, job):
        (self.folder / "job.json").write_text(json.dumps(job))
        self.succeed("train", "job.json", "--out", "command")
        lines = (self.folder / "command/metrics.jsonl").read_text().splitlines()
        return read_safetensors(self.folder / "command/model.safetensors"), map(json.loads, lines)

    def test_a_job_file_and_arrays_give_the_commands_bits(self):
        np.savez(self.folder / "a.npz", **JOB["data"]["train"])
        weights, lines = self.by_command(job_for({"format": "npz", "path": "a.npz"}))
        lines, path = untimed(lines), self.folder / "job.json"
        lists = {name: array.tolist() for name, array in JOB["data"]["train"].items()}
        for run in (train(path), train(), train(None, **JOB), train(job_for(lists)),
                    train(job_for({"format": "npz", "path": self.folder / "a.npz"})),
                    train(path, **{"data.train": JOB["data"]["train"]})):
            self.assert_same(run.weights, weights)
            self.assertEqual(untimed(run.metrics), lines)
        self.assertEqual(len(train(path, rounds=np.int64(2)).metrics), 2)

    def test_a_data_frame_gives_the_bits_of_its_file(self):
        frame = pd.read_csv(VISITS).drop(columns="visit_id").rename(columns={"age": 'âge "y"'})
        frame = frame.astype({"pressure": "Int64", "smoking": "category", "risk": "string"})
        frame.loc[3, "pressure"] = frame.loc[5, "glucose"] = frame.loc[7, "smoking"] = None
        frame.to_csv(self.folder / "a.csv", index=False)
        keys = {"label": "risk", "client": "clinic"}
        options = {"inputs": 6, "classes": 3, "missing": "mean", "standardize": True}
        weights, _ = self.by_command(job_for({"format": "csv", "path": "a.csv", **keys}, **options))
        for table in frame, frame.to_dict("list"):
            run = train(job_for({"table": table, **keys}, **options))
            self.assert_same(run.weights, weights)
        printed = self.succeed("predict", "job.json", "--weights", "command/model.safetensors",
                               "--input", "a.csv").stdout
        self.assertEqual(run.predict(frame), list(map(json.loads, printed.splitlines())))
        self.assertEqual(set(run.predict(frame[:1], probabilities=True)[0]), set(frame["risk"]))

    def test_what_a_run_has(self):
        seen, shown = [], io.StringIO()
        with contextlib.redirect_stderr(shown), sheaf.Stack() as stack, \
                mock.patch.object(tempfile, "tempdir", str(self.folder)):
            run = train(on_round=seen.append, progress=True, evaluate_every=2, stack=stack)
            self.assertEqual(run.evaluate(), run.metrics[-1]["test"])
            logits = X @ run.weights["d/kernel"] + run.weights["d/bias"]
            self.assertEqual(run.predict(X), logits.argmax(1).tolist())
        self.assertEqual((seen, os.listdir(self.folder)), (run.metrics, []))
        self.assertRegex(shown.getvalue(), r"\[#{20}\] 4/4, .* test accuracy")
        self.assertEqual(pd.DataFrame(run.history)["test.loss"].isna().tolist(), [True, False] * 2)
        self.assertIn("<svg", run.report)
        self.assertRegex(run._repr_html_(), r'^<iframe sandbox srcdoc="[^"<]*&lt;svg')
        self.assertRaises(sheaf.CancelledError, run.predict, X)
        run.save(self.folder / "a.safetensors")
        self.assert_same(read_safetensors(self.folder / "a.safetensors"), run.weights)

    def test_the_best_weights(self):
        run = train(best={"metric": "loss", "mode": "max", "patience": 2}, out=self.folder)
        self.assertEqual(len(run.metrics), 3)
        self.assert_same(run.best_weights, read_safetensors(self.folder / "model.best.safetensors"))

    def test_a_private_job_and_one_of_no_rounds(self):
        shown = io.StringIO()
        stage = {"name": "dp", "clip": 1, "noise_multiplier": 1, "delta": 1e-5}
        with contextlib.redirect_stderr(shown):
            self.assertIn("epsilon", train(aggregator=[stage], progress=True).history)
            self.assertEqual(train(rounds=0, progress=True).metrics, [])
        self.assertRegex(shown.getvalue(), r"epsilon [\d.]+, delta 1e-05")

    def test_a_callback_that_raises_leaves_a_run_to_resume(self):
        def stop(line):
            if line["round"] == 2:
                raise KeyError("enough")

        with self.assertRaises(KeyError):
            train(out=self.folder, on_round=stop)
        self.assert_same(read_safetensors(self.folder / "model.safetensors"),
                         train(rounds=2).weights)
        self.assertRaises(sheaf.InvalidError, train, out=self.folder)
        whole, resumed = train(), train(out=self.folder, resume=True)
        self.assert_same(resumed.weights, whole.weights)
        self.assertEqual(untimed(resumed.metrics), untimed(whole.metrics))
        self.assertEqual(len(train(out=self.folder, overwrite=True, rounds=1).metrics), 1)

    def test_ctrl_c_and_a_timeout_end_a_long_round(self):
        endless = {**JOB["client"], "epochs": 10 ** 6, "batch_size": 1}
        with self.assertRaises(KeyboardInterrupt):
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            train(client=endless)
        self.assertRaises(sheaf.DeadlineExceededError, train, client=endless, timeout=0.05)

    def test_the_manuals_examples_run(self):
        blocks = re.findall(r"```python\n(import .*?)```", (ROOT / "docs/python.md").read_text(),
                            re.DOTALL)
        result = run_script("".join(text for text in blocks if not re.search("torch|jax", text)),
                            cwd=ROOT)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertRegex(result.stdout, r"(?s)accuracy.*\n3\.0\n.*sum.*16")

    def test_bad_jobs_are_refused(self):
        twice = pd.DataFrame([[1, 2]], columns=["a", "a"])
        for options, message in [
            ({"round": 3}, "round"), ({"rounds": object()}, "object has no place"),
            ({"resume": True}, "need out"),
            ({"job": job_for({"x": [[1], [1, 2]], "y": [0, 1]})}, r"data\.train.*length"),
            ({"job": job_for({"table": twice, "label": "a"})}, "two columns"),
            ({"job": job_for({"table": X, "label": "a"})}, "expected a data frame"),
            ({"job": job_for(twice)}, r'data\.train: .*"table"'),
            ({"job": job_for({"x": X, "y": Y[1:], "client": Y})}, "59"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(sheaf.InvalidError, message):
                train(**options)
