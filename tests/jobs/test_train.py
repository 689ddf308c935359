"""`sheaf train`, as a user runs it."""

import contextlib
import json
import os
import pty
import re
import resource
import signal
import subprocess
import time
import unittest
from pathlib import Path

import numpy as np

import fedavg
from support import (ROOT, SANITIZED, TIMEOUT, CommandTest, read_safetensors, strict_json,
                     write_idx, write_safetensors)

CHANCE = ["client.shuffle=true", 'cohort.sampling="uniform"', 'data.partition.kind="iid"']
ENDLESS = "rounds=1000000000"


def dense(units, activation=None, **options):
    return {"type": "dense", "units": units, "activation": activation, **options}


def settings(assignments):
    return [word for assignment in assignments for word in ("--set", assignment)]


class TrainingTest(CommandTest):
    """Starts each test with a small job, which it may change before it trains."""

    def setUp(self):
        super().setUp()
        self.rng = np.random.default_rng(7)
        self.job = {
            "rounds": 4,
            "data": {
                "train": {"format": "idx", "x": "x.idx.gz", "y": "y.idx"},
                "test": {"format": "idx", "x": "test-x.idx", "y": "test-y.idx.gz"},
                "divide_by": 255,
                "partition": {"kind": "contiguous", "clients": 7},
            },
            "model": {
                "input": [12],
                "layers": [dense(9, "relu"), dense(3)],
                "loss": "sparse_categorical_crossentropy",
            },
            "cohort": {"size": 3, "sampling": "round_robin"},
            "client": {"optimizer": {"name": "sgd", "learning_rate": 0.1}, "batch_size": 4,
                       "shuffle": False},
        }
        self.x = self.rng.integers(0, 256, (361, 3, 4), np.uint8)
        self.y = self.x.sum(2).argmax(1).astype(np.uint8)

    def split(self):
        return (self.x[:61], self.y[:61]), (self.x[61:], self.y[61:])

    def write_job(self):
        names = ["x.idx.gz", "y.idx", "test-x.idx", "test-y.idx.gz"]
        for name, array in zip(names, sum(self.split(), ())):
            write_idx(self.folder / name, array)
        (self.folder / "job.json").write_text(json.dumps(self.job))

    def command(self, *assignments, out="out"):
        return ["train", "job.json", "--out", out, *settings(assignments)]

    def train(self, *assignments, options=(), out="out"):
        self.write_job()
        return self.succeed(*self.command(*assignments, out=out), *options)

    def model_bytes(self, *assignments, options=()):
        self.train(*assignments, options=["--overwrite", *options], out="again")
        return (self.folder / "again/model.safetensors").read_bytes()

    def weights(self):
        return read_safetensors(self.folder / "out/model.safetensors")

    def metrics_lines(self):
        path = self.folder / "out/metrics.jsonl"
        return path.read_text().splitlines() if path.exists() else []

    def metrics(self):
        return [strict_json(line) for line in self.metrics_lines()]

    def start_from(self, weights):
        write_safetensors(self.folder / "start.safetensors", weights)
        self.job["model"]["weights"] = "start.safetensors"


class AgreementTest(TrainingTest):
    def assert_agrees(self, start=None):
        start = start or fedavg.random_weights(self.job["model"], self.rng)
        self.start_from(dict(reversed(start.items())))
        self.job["model"]["metrics"] = []
        result = self.train()
        weights, lines = fedavg.train(self.job, start, *self.split())
        self.assertEqual(list(self.weights()), list(weights))
        for name, found in self.weights().items():
            self.assertEqual(found.dtype, np.float32)
            np.testing.assert_allclose(found, weights[name], rtol=1e-5, atol=2e-6, err_msg=name)
        self.assertEqual(len(self.metrics()), len(lines))
        for found, expected in zip(self.metrics(), lines):
            self.assertGreater(found.pop("seconds"), 0)
            self.assert_close(found, expected)
        return result

    def assert_close(self, found, expected):
        self.assertEqual(list(found), list(expected))
        for key, value in expected.items():
            if isinstance(value, dict):
                self.assert_close(found[key], value)
            else:
                np.testing.assert_allclose(found[key], value, rtol=1e-5, err_msg=key)

    def test_classifier(self):
        self.assert_agrees()

    def test_momentum_on_both_sides_over_epochs(self):
        self.job["client"]["epochs"] = 3
        self.job["client"]["optimizer"] |= {"learning_rate": 0.02, "momentum": 0.5}
        self.job["server"] = {"optimizer": {"name": "sgd", "learning_rate": 0.7, "momentum": 0.9,
                                            "nesterov": True}}
        self.job["evaluate_every"] = 3
        self.assert_agrees()

    def test_every_layer(self):
        self.job["model"] |= {"input": [2, 6], "layers": [
            dense(4, "tanh", name="first layer"), {"type": "softmax"},
            {"type": "reshape", "target_shape": [-1, 2, 2]}, dense(3, use_bias=False),
            {"type": "activation", "activation": "sigmoid"}, {"type": "flatten"},
            dense(3), {"type": "softmax"}]}
        self.assert_agrees()

    def test_several_labels_an_example(self):
        self.y = self.x.argmax(2).astype(np.float32)
        self.job["model"] |= {"input": [3, 4], "layers": [dense(4, "softmax")]}
        self.assert_agrees()

    def test_binary_loss_from_logits_of_zero(self):
        self.y = (self.x[:, :2, 0] > 128).astype(np.int8)
        self.job["model"] |= {"layers": [dense(2, "sigmoid", use_bias=False)],
                              "loss": "binary_crossentropy"}
        self.assert_agrees({"dense_0/kernel": np.zeros((12, 2), np.float32)})

    def test_regression_keeps_its_last_activation(self):
        self.x = (self.x.astype(np.int16) - 128) * 2
        self.y = self.rng.uniform(0, 1, (len(self.x), 2))
        self.job["model"] |= {"layers": [dense(2, "sigmoid")], "loss": "mean_squared_error"}
        self.assert_agrees()

    def test_clients_without_rows_are_dropped(self):
        self.job["data"]["partition"]["clients"] = 150
        self.job["cohort"]["size"] = 2
        self.assert_agrees()
        self.assertEqual([line["dropped"] for line in self.metrics()], [2, 1, 1, 1])

    def test_clients_that_are_not_finite_are_dropped(self):
        self.x = self.x.astype(np.float32)
        self.x[[2, 30], 1, 1] = np.nan, np.inf
        self.assertIn("4 clients dropped", self.assert_agrees().stderr)
        self.assertEqual([line["dropped"] for line in self.metrics()], [1, 1, 1, 1])

    def test_a_round_without_weight_leaves_even_the_momentum(self):
        self.x = self.x.astype(np.float64)
        self.x[10] = np.nan
        self.job["cohort"]["size"] = 1
        self.job["server"] = {"optimizer": {"name": "sgd", "learning_rate": 1, "momentum": 0.9}}
        result = self.assert_agrees()
        self.assertEqual(self.metrics()[1]["train"], {"examples": 0})
        self.assertIn("round 2 changed nothing", result.stderr)


class ChanceTest(TrainingTest):
    def test_threads_do_not_change_a_bit(self):
        job = [*CHANCE, "data.partition.clients=40", "cohort.size=33", "client.epochs=2"]
        one, two, seven = (self.model_bytes(*job, options=["--threads", n]) for n in (1, 2, 7))
        self.assertEqual(one, two)
        self.assertEqual(one, seven)

    def test_each_use_of_chance_follows_the_seed(self):
        self.assertNotEqual(self.model_bytes(), self.model_bytes("seed=1"))
        self.start_from(fedavg.random_weights(self.job["model"], self.rng))
        self.assertEqual(self.model_bytes(), self.model_bytes("seed=1"))
        for chance in CHANCE:
            with self.subTest(chance):
                self.assertNotEqual(self.model_bytes(chance), self.model_bytes(chance, "seed=1"))

    def test_each_client_epoch_and_round_has_its_own_order(self):
        """At this rate, each step sets the one weight to the label just seen."""
        self.x, self.y = np.ones((100, 1), np.uint8), np.arange(100, dtype=np.int32) % 30
        self.job["data"]["divide_by"] = 1
        self.job["model"] = {"input": [1], "layers": [dense(1, use_bias=False)],
                             "loss": "mean_squared_error"}
        self.job["client"] = {"optimizer": {"name": "sgd", "learning_rate": 0.5}, "batch_size": 1}
        self.job["cohort"] = {}

        def last_labels(*assignments):
            self.train("rounds=1", *assignments, options=["--overwrite"])
            return round(self.weights()["dense_0/kernel"].item(), 2)

        alone = "data.partition.clients=1"
        for key in ("client.epochs", "rounds"):
            self.assertGreater(len({last_labels(alone, f"{key}={n}") for n in range(1, 6)}), 2)
        self.y = np.arange(100, dtype=np.int32) % 2 * (np.arange(100) < 60).astype(np.int32)
        self.assertTrue(0.1 < last_labels("data.partition.clients=30") < 0.9)


class OutputTest(TrainingTest):
    def test_a_log_gets_a_few_plain_lines(self):
        result = self.train("rounds=200")
        self.assertEqual(result.stdout, "")
        self.assertLessEqual(len(result.stderr.splitlines()), 10)
        self.assertNotIn("\033", result.stderr)
        self.assertRegex(result.stderr, r"trained 200 rounds .*test accuracy \d+\.\d\d%.*out\n$")
        self.assertEqual(sorted(os.listdir(self.folder / "out")),
                         ["checkpoint", "metrics.jsonl", "model.safetensors", "report.html"])

    def test_a_terminal_gets_one_line_with_the_time_left(self):
        self.write_job()
        near, far = pty.openpty()
        self.addCleanup(os.close, near)
        process = self.start(*self.command(), stderr=far, env=os.environ | {"TERM": "xterm"})
        os.close(far)
        shown = b""
        with contextlib.suppress(OSError):  # how a terminal says that its far end has closed
            while more := os.read(near, 4096):
                shown += more
        self.assertEqual(process.wait(TIMEOUT), 0)
        shown = shown.split(b"are trainable\r\n")[1]
        self.assertRegex(shown, rb"^\rround 1/4, [\d.]+ s left, train loss")
        self.assertEqual(shown.count(b"\n"), 1)
        self.assertIn(b"\r\033[Ktrained 4 rounds", shown)

    def test_a_loss_that_is_not_finite_is_still_json(self):
        self.x = self.x.astype(np.float32)
        self.x[-1] = np.nan
        self.train()
        self.assertEqual(self.metrics()[-1]["test"]["loss"], "NaN")

    def test_output_is_not_overwritten_unasked(self):
        self.train(out="out/")
        before = self.metrics()
        self.assert_refused(self.sheaf(*self.command()), "out/metrics.jsonl", "--overwrite")
        self.assertEqual(self.metrics(), before)
        self.train("rounds=2", options=["--overwrite"])
        self.assertEqual(len(self.metrics()), 2)
        self.assert_refused(self.sheaf(*self.command(out="job.json")), "job.json", "directory")

    def test_no_rounds_give_the_starting_weights(self):
        start = fedavg.random_weights(self.job["model"], self.rng)
        self.start_from({name: tensor.astype(np.float64) for name, tensor in start.items()})
        self.train("rounds=0")
        np.testing.assert_equal(self.weights(), start)
        self.assertEqual(self.metrics(), [])

    def wait_for_rounds(self, process, rounds):
        """Fails if the run stalls, but not if a busy machine makes it slow."""
        seen = None
        while (finished := len(self.metrics_lines())) < rounds:
            if finished != seen:
                seen, deadline = finished, time.monotonic() + TIMEOUT
            self.assertIsNone(process.poll())
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def start_endless(self):
        self.write_job()
        process = self.start(*self.command(ENDLESS), stderr=subprocess.PIPE, text=True,
                             preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        self.addCleanup(process.stderr.close)
        self.wait_for_rounds(process, 1)
        return process

    def test_ctrl_c_leaves_the_model_of_the_last_round(self):
        process = self.start_endless()
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(TIMEOUT), 130)
        rounds = len(self.metrics())
        self.assertIn(f"the model of round {rounds}\n", process.stderr.read())
        self.assertEqual((self.folder / "out/model.safetensors").read_bytes(),
                         self.model_bytes(f"rounds={rounds}"))

    def test_a_live_run_is_not_overwritten(self):
        self.start_endless()
        self.assert_refused(self.sheaf(*self.command(), "--overwrite"), "another run")

    def test_a_write_that_fails_leaves_whole_files(self):
        self.train("model.layers[0].units=100")
        before = self.weights()
        result = self.sheaf(  # the checkpoint and the model have room, so the metrics fail first
            *self.command(ENDLESS), "--overwrite",
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20000, 20000)))
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertIn("metrics.jsonl: file too large", result.stderr)
        self.assertGreater(len(self.metrics()), 4)
        np.testing.assert_equal(self.weights(), before)

    def peak_memory(self, process, rounds):
        self.wait_for_rounds(process, rounds)
        status = Path(f"/proc/{process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1])

    @unittest.skipIf(SANITIZED, "a sanitizer holds on to freed memory")
    def test_memory_is_flat_over_rounds(self):
        process = self.start_endless()
        early = self.peak_memory(process, 500)
        self.assertLess(self.peak_memory(process, 10 * len(self.metrics_lines())), 1.1 * early)


class UsageTest(TrainingTest):
    def test_paths_are_relative_to_the_job(self):
        expected = self.model_bytes()
        (self.folder / "deep").mkdir()
        for name in ("job.json", "x.idx.gz", "y.idx", "test-x.idx", "test-y.idx.gz"):
            (self.folder / name).rename(self.folder / "deep" / name)
        self.succeed("train", "deep/job.json", "--out=new/folder")
        self.assertEqual((self.folder / "new/folder/model.safetensors").read_bytes(), expected)

    def test_a_job_on_standard_input(self):
        self.write_job()
        self.succeed("train", "-", "--out", "out", stdin=json.dumps(self.job))
        self.assertEqual(len(self.metrics()), 4)

    def test_emit_prints_a_federated_program(self):
        self.job["model"]["layers"][0]["name"] = "a name-with \"anything\""
        self.write_job()
        program = self.succeed("train", "job.json", "--emit").stdout
        for word in ("federated_broadcast", "federated_sum", "train_on_batch", "grad(loss)"):
            self.assertIn(word, program)
        self.assertIn("{<id=int64,examples=<x=uint8[12],y=uint8>*>}@CLIENTS",
                      self.succeed("check", "-", stdin=program).stdout)

    def test_rounds_run_through_the_stack(self):
        def write_stack(*top):
            below = ["resolving", "sequence", "data", "eager"]
            (self.folder / "stack.json").write_text(json.dumps({"stack": [*top, *below]}))

        write_stack("resolving", "federating")
        self.assertEqual(self.model_bytes(options=["--stack", "stack.json"]), self.model_bytes())
        write_stack()
        self.assert_refused(self.sheaf(*self.command(), "--stack", "stack.json"), "federating")
        self.assertFalse((self.folder / "out").exists())

    def test_bad_usage(self):
        self.write_job()
        for arguments, part in [
            (["train"], "JOB.json"),
            (["train", "job.json"], "--out"),
            (["train", "job.json", "--out"], "--out needs a value"),
            (["train", "job.json", "other.json"], "other.json"),
            ([*self.command(), "--emit"], "either"),
            ([*self.command(), "--out", "b"], "twice"),
            ([*self.command(), "--fast"], "--fast"),
            ([*self.command(), "--overwrite=no"], "takes no value"),
            ([*self.command(), "--threads", "0"], "--threads"),
            ([*self.command(), "--threads", "2x"], "--threads"),
            ([*self.command(), "--stack", "absent.json"], "absent.json"),
        ]:
            with self.subTest(arguments):
                self.assert_refused(self.sheaf(*arguments), part)

    @unittest.skipIf(SANITIZED, "minutes of arithmetic under a sanitizer")
    def test_the_example_reaches_85_percent(self):
        self.succeed("train", ROOT / "examples/jobs/fashion-mnist.json", "--out", "out")
        self.assertGreater(self.metrics()[-1]["test"]["accuracy"], 0.85)


class BadInputTest(TrainingTest):
    def assert_bad(self, assignments, *parts):
        self.assert_refused(self.sheaf(*self.command(*assignments)), "job.json", *parts)
        self.assertFalse((self.folder / "out").exists())

    def test_job_files(self):
        self.assert_bad([], "no such file")
        (self.folder / "job.json").write_text(json.dumps(self.job, indent=1)[:-40])
        self.assert_bad([], "job.json:")
        (self.folder / "job.json").write_text("[]")
        self.assert_bad([], "expected an object")

    def test_settings(self):
        self.write_job()
        for assignment, *parts in [
            ("client.epoch=2", "client", '"epoch"', '"epochs"'),
            ("model.layers[1].unit=2", "model.layers[1]", '"units"'),
            ("cohort.size=8", "cohort.size", "larger than the 7 clients"),
            ("model.input=[13]", "x.idx.gz", "uint8[61,3,4]", "model.input has 13"),
            ('model.loss="mean_squared_error"', "y.idx", "does not fit"),
            ("model.layers[1].units=2", "y.idx", "label 2", "out of range"),
            ('data.test.y="y.idx"', "data.test", "test-x.idx", "300", "61"),
            ('data.train.x="absent.idx"', "data.train.x", "absent.idx", "no such file"),
            ('data.train.x="job.json"', "not an IDX file"),
            ('model.weights="absent"', "model.weights", "no such file"),
            ('model.weights="y.idx"', "model.weights", "y.idx"),
            ("data.partition.clients=200000000", "data.partition.clients", "61 examples"),
            ("client.optimizer.name=adam", "not JSON"),
        ]:
            with self.subTest(assignment):
                self.assert_bad([assignment], *parts)

    def test_files_that_are_cut_off(self):
        for name in ("x.idx.gz", "y.idx", "test-x.idx", "test-y.idx.gz"):
            with self.subTest(name):
                self.write_job()
                path = self.folder / name
                path.write_bytes(path.read_bytes()[:-3])
                self.assert_bad([], name, "cut off")

    def test_labels(self):
        self.y = self.y.astype(np.float32)
        for label, cause in [(1.5, "label 1.5: not a whole number"), (-1, "out of range"),
                             (np.nan, "label NaN"), (np.inf, "out of range")]:
            with self.subTest(label):
                self.y[70] = label
                self.write_job()
                self.assert_bad([], "test-y.idx.gz", "row 9", cause)
        self.assert_bad(['model.loss="binary_crossentropy"', "model.layers[1].units=1"],
                        "y.idx", "label 2.0", "0 to 1")

    def test_data_without_examples(self):
        self.x, self.y = self.x[:61], self.y[:61]
        self.write_job()
        self.assert_bad([], "test-x.idx", "no examples")

    def test_weights_of_another_model(self):
        good = fedavg.random_weights(self.job["model"], self.rng)
        kernel = good["dense_0/kernel"]
        for weights, *parts in [
            (good | {"dense_0/kernel": kernel.T}, "dense_0/kernel", "[12,9]", "[9,12]"),
            (good | {"dense_0/kernel": kernel.astype(np.int32)}, "dense_0/kernel", "int32"),
            (good | {"dense_2/kernel": kernel}, "dense_2/kernel", "no such tensor"),
            ({"dense_0/kernel": kernel}, "dense_0/bias", "lacks"),
        ]:
            with self.subTest(parts):
                self.start_from(weights)
                self.write_job()
                self.assert_bad([], "start.safetensors", *parts)


if __name__ == "__main__":
    unittest.main()
