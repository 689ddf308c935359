"""Checkpoints and `--resume`, with real kills and a real full disk."""

import json
import os
import random
import resource
import shutil
import signal
import struct
import subprocess
import threading
import time
import unittest
import zlib

import numpy as np

from jobs import JobTest, layer
from support import ROOT, SHEAF, TIMEOUT, read_safetensors, write_safetensors

SAMPLE = ROOT / "tests/jobs/format-1"
ENDLESS = 10**9


class ResumeTest(JobTest):
    """Its job has chance in every part, a state at each client, and an adaptive server."""

    def setUp(self):
        super().setUp()
        self.x, self.y = self.normal(60, 4), np.arange(60) % 3
        self.write_data()
        self.job["data"]["partition"] = {"kind": "iid", "clients": 12}
        self.model["layers"][:0] = [layer("dense", units=5, activation="relu"),
                                    layer("dropout", rate=0.1)]
        self.job |= {
            "algorithm": {"name": "scaffold"},
            "cohort": {"size": 3},
            "client": {"optimizer": {"name": "sgd", "learning_rate": 0.05}, "batch_size": 2},
            "server": {"optimizer": {"name": "adam", "learning_rate": 0.01}},
        }
        self.out = self.folder / "out"

    def words(self, rounds, *options, out="out"):
        (self.folder / "job.json").write_text(json.dumps(self.job))
        return ["train", "job.json", "--out", out, "--set", f"rounds={rounds}", *options]

    def resume(self, rounds, *options):
        return self.succeed(*self.words(rounds, "--resume", *options))

    def files(self):
        return {path.name: path.read_bytes() for path in self.out.iterdir()}

    def lines(self):
        path = self.out / "metrics.jsonl"
        return path.read_text().splitlines() if path.exists() else []

    def results(self, out):
        lines = (self.folder / out / "metrics.jsonl").read_text().splitlines()
        return ([json.loads(line) | {"seconds": None} for line in lines],
                (self.folder / out / "model.safetensors").read_bytes())

    def unbroken(self, rounds):
        self.succeed(*self.words(rounds, "--overwrite", out="unbroken"))
        return self.results("unbroken")

    def assert_as_unbroken(self, rounds):
        self.assertEqual(self.results("out"), self.unbroken(rounds))

    def assert_resume_refused(self, *parts, rounds=9, options=()):
        before = self.files()
        self.assert_refused(self.sheaf(*self.words(rounds, "--resume", *options)), *parts)
        self.assertEqual(self.files(), before)

    def run_past_the_checkpoint(self, start, end):
        """Leaves the folder as if a run had been killed between the two rounds."""
        self.resume(start)
        checkpoint = (self.out / "checkpoint").read_bytes()
        self.resume(end)
        (self.out / "checkpoint").write_bytes(checkpoint)

    def wait_for_lines(self, process, count):
        deadline = time.monotonic() + TIMEOUT
        while len(self.lines()) < count and process.poll() is None:
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.001)

    def finish_despite(self, kills):
        """Gives the rounds that were run in the end, and each line that anyone could have read.

        The moments spread over a window that adapts to the machine, so that they fall anywhere
        from the start of a process to its end. Every third waits for a new line instead."""
        chance, window, rounds, seen = random.Random(5), 0.03, 0, set()
        while kills:
            rounds += 10
            known = len(self.lines())
            process = self.start(*self.words(rounds, "--resume", "--threads", str(1 + kills % 3)),
                                 stderr=subprocess.DEVNULL)
            if chance.random() < 1 / 3:
                self.wait_for_lines(process, known + 1)
            else:
                time.sleep(chance.uniform(0, window))
            process.kill()
            self.assertIn(process.wait(), (0, -signal.SIGKILL))
            kills -= process.returncode != 0
            window *= 1.08 if process.returncode else 0.7
            seen.update(self.lines())
        self.resume(rounds)
        return rounds, seen | set(self.lines())


class ContinuingTest(ResumeTest):
    def test_fifty_kills_change_no_bit(self):
        rounds, seen = self.finish_despite(kills=50)
        self.assertGreater(len(seen), rounds, "no kill made a round run again")
        self.assert_as_unbroken(rounds)
        self.assertEqual(sorted(self.files()),
                         ["checkpoint", "metrics.jsonl", "model.safetensors", "report.html"])

    def test_metrics_are_cut_back_and_rounds_added(self):
        self.run_past_the_checkpoint(3, 5)
        kept = self.lines()[:3]
        with open(self.out / "metrics.jsonl", "a") as metrics:
            metrics.write('{"round": 6, "sec')
        self.assertRegex(self.resume(8).stderr, "(?s)resuming after round 3.*trained 5 more rounds")
        self.assertEqual(self.lines()[:3], kept)
        self.assert_as_unbroken(8)
        self.assertIn("round 8 ", (self.out / "report.html").read_text())
        self.assertIn("round 1 ", (self.out / "report.html").read_text())

    def test_a_finished_run_gets_its_files_again(self):
        self.resume(3)
        before = self.files()
        (self.out / "model.safetensors").unlink()
        (self.out / "report.html").unlink()
        self.assertIn("no round is left to train", self.resume(3).stderr)
        self.assertEqual(self.files(), before)

    def test_with_nothing_to_resume_a_failed_first_round_leaves_nothing(self):
        self.resume(2)
        (self.out / "checkpoint").unlink()
        before, usual = self.files(), self.job["algorithm"]
        (self.folder / "round.sheaf").write_text("""(state: <weights=Weights>@SERVER ->
            <state=state, metrics=<kept=federated_value_at_server(cast(99, int64))>>)""")
        self.job["algorithm"] = {"program": "round.sheaf"}
        self.assertEqual(self.sheaf(*self.words(2, "--resume")).returncode, 1)
        self.assertEqual(self.files(), before)
        self.job["algorithm"] = usual
        self.resume(3)
        self.assert_as_unbroken(3)

    def test_without_a_checkpoint_it_starts_at_round_1(self):
        self.resume(5)
        (self.out / "checkpoint").unlink()
        self.resume(2)
        self.assert_as_unbroken(2)

    def test_ctrl_c_saves_the_last_round_and_a_live_run_is_left_alone(self):
        process = self.start(*self.words(ENDLESS), stderr=subprocess.DEVNULL,
                             preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
        self.wait_for_lines(process, 3)
        process.send_signal(signal.SIGSTOP)
        for option in ("--resume", "--overwrite"):
            self.assert_refused(self.sheaf(*self.words(ENDLESS, option)), "another run")
        process.send_signal(signal.SIGINT)
        process.send_signal(signal.SIGCONT)
        self.assertEqual(process.wait(TIMEOUT), 130)
        self.assertIn("stopped early", (self.out / "report.html").read_text())
        rounds = len(self.lines())
        self.assertIn(f"resuming after round {rounds}\n", self.resume(rounds + 2).stderr)
        self.assert_as_unbroken(rounds + 2)

    def test_checkpoints_come_while_it_runs_a_second_apart(self):
        process = self.start(*self.words(ENDLESS, "--threads", "1"), stderr=subprocess.DEVNULL)
        path, written, deadline = self.out / "checkpoint", set(), time.monotonic() + TIMEOUT
        while len(written) < 2:
            self.assertIsNone(process.poll())
            self.assertLess(time.monotonic(), deadline)
            written |= {path.stat().st_mtime} if path.exists() else set()
            time.sleep(0.01)
        self.assertGreater(max(written) - min(written), 0.9)  # file times are coarse

    def test_any_file_of_another_run_needs_asking(self):
        self.resume(1)
        self.assert_refused(self.sheaf(*self.words(1, "--resume", "--overwrite")), "not both")
        for name in ("metrics.jsonl", "checkpoint", "model.safetensors", "report.html"):
            self.assert_refused(self.sheaf(*self.words(1)), name, "--resume", "--overwrite")
            (self.out / name).unlink()

    def test_format_1_opens(self):
        # The sample was made once, and must never be made again.
        shutil.copytree(SAMPLE, self.folder, dirs_exist_ok=True)
        self.job = json.loads((SAMPLE / "job.json").read_text())
        self.assertIn("resuming after round 3\n", self.resume(6).stderr)
        self.assert_weights(read_safetensors(self.out / "model.safetensors"),
                            read_safetensors(SAMPLE / "round-6.safetensors"))


class RecordsTest(ResumeTest):
    """Its clients' states, best model and frozen layer are too large for the checkpoint itself."""

    STATE = 4 * (4 * 40000 + 40000 + 3 * 40000 + 3)

    def setUp(self):
        super().setUp()
        self.model["layers"][:2] = [layer("dense", units=40000, activation="relu")]
        self.job["client"] |= {"batch_size": 5}
        self.job |= {"server": {}, "evaluate_every": 4,
                     "cohort": {"size": 2, "sampling": "round_robin"}}
        self.records = self.out / "checkpoint.records"

    def bytes_changed_by(self, rounds):
        """In whole blocks of the records."""
        before = self.records.read_bytes()
        self.resume(rounds)
        after = self.records.read_bytes()
        return sum(4096 for start in range(0, len(after), 4096)
                   if before[start:start + 4096] != after[start:start + 4096])

    def test_only_what_has_changed_is_written_and_room_is_used_again(self):
        self.resume(6)
        self.assertLess((self.out / "checkpoint").stat().st_size, 2.1 * self.STATE)
        self.assertEqual(self.records.stat().st_mode & 0o077, 0)
        self.assertEqual(self.bytes_changed_by(6), 0)
        for rounds in range(7, 12):
            self.assertAlmostEqual(self.bytes_changed_by(rounds) / self.STATE, 2, delta=0.1)
            self.assertLessEqual(self.records.stat().st_size, 14 * self.STATE)
        self.assert_as_unbroken(11)

    def test_frozen_tensors_and_the_best_model_are_written_once(self):
        self.model["layers"][0]["units"] = 100000
        self.model["layers"].append(layer("batch_normalization"))
        self.job |= {"algorithm": {"name": "fedavg"}, "best": {"min_delta": 100}}
        self.model["freeze"] = ["dense_0"]
        self.resume(4)
        self.assertEqual(self.bytes_changed_by(8), 0)
        self.assertLess((self.out / "checkpoint").stat().st_size, 1.01 * 4 * 300000)
        self.assert_as_unbroken(8)
        self.assertEqual(*((self.folder / out / "model.best.safetensors").read_bytes()
                           for out in ["out", "unbroken"]))

    def test_kills_change_no_bit(self):
        self.job["best"] = {}
        self.job["client"]["personal"] = ["dense_1"]
        rounds, _ = self.finish_despite(kills=6)
        self.assert_as_unbroken(rounds)
        for name in ["model.personal", "model.best", "model.best.personal"]:
            self.assertEqual(*((self.folder / out / f"{name}.safetensors").read_bytes()
                               for out in ["out", "unbroken"]))

    def test_damage_is_refused_and_overwriting_removes_them(self):
        self.resume(2)
        whole = self.records.read_bytes()
        for content, cause in [(whole[:-1], "cut off"),
                               (whole[:9] + bytes([whole[9] ^ 1]) + whole[10:], "corrupt")]:
            self.records.write_bytes(content)
            self.assert_resume_refused("out/checkpoint.records", cause)
        self.records.unlink()
        self.assert_resume_refused("out/checkpoint.records", "no such file")
        self.records.write_bytes(whole)
        self.succeed(*self.words(1, "--overwrite", "--set", "model.layers[0].units=5"))
        self.assertFalse(self.records.exists())

    def test_without_room_for_them_nothing_is_lost(self):
        self.resume(2)
        before, limit = self.files(), 5 * self.STATE
        result = self.sheaf(*self.words(ENDLESS, "--resume"), preexec_fn=lambda: resource.setrlimit(
            resource.RLIMIT_FSIZE, (limit, limit)))
        self.assertEqual(result.returncode, 1)
        self.assertIn("out/checkpoint.records: file too large", result.stderr)
        for name in ["checkpoint", "checkpoint.records"]:
            self.assertEqual(self.files()[name], before[name])
        self.resume(5)
        self.assert_as_unbroken(5)


class ChangeTest(ResumeTest):
    def test_a_change_is_named(self):
        self.resume(3)
        for assignment, *parts in [
            ("seed=1", "seed: 1 now, but 0 in the checkpoint"),
            ("client.optimizer.learning_rate=0.1", "client.optimizer.learning_rate", "0.05"),
            ("client.epochs=2", "client.epochs"),
            ("model.layers[0].units=6", "model.layers[0].units"),
            ("model.layers[0].activation=null", "model.layers[0].activation"),
            ("client.optimizer.clipnorm=1", "clipnorm: 1 now, but left out"),
            ("cohort={}", "cohort.size: 12 now, but 3"),
            ("server={}", "server.optimizer.name"),
            ('aggregator=[{"name": "clip", "norm": 1}]', "aggregator"),
            ("data.test=null", "data.test"),
        ]:
            with self.subTest(assignment):
                self.assert_resume_refused("job.json", *parts, options=["--set", assignment])
        self.assert_resume_refused("rounds: 2", "round 3", rounds=2)

    def test_evaluations_may_come_at_other_rounds(self):
        self.resume(2, "--set", "evaluate_every=0")
        self.resume(6, "--set", "evaluate_every=2")
        self.assertEqual([n for n, line in enumerate(self.lines(), 1) if "test" in line], [4, 6])
        self.assertEqual(self.results("out")[1], self.unbroken(6)[1])

    def test_other_examples_are_a_change_but_another_packing_is_not(self):
        self.resume(3)
        np.savez_compressed(self.folder / "data.npz", y=self.y, x=self.x)
        self.resume(4)
        self.x[59, 3] += 1
        self.write_data()
        self.assert_resume_refused("data.train", "changed")

    def test_a_row_that_changes_hands_is_a_change(self):
        del self.job["data"]["partition"]
        owners = np.arange(60) % 4
        self.write_data(client=owners)
        self.resume(1)
        owners[-1] = 0
        self.write_data(client=owners)
        self.assert_resume_refused("data.train", "changed")

    def test_an_edited_program_is_a_change(self):
        program = "(weights: <w=float32[4,3]>, x: float32[?,4] -> matmul(x, weights.w)%s)"
        (self.folder / "model.sheaf").write_text(program % "")
        del self.model["layers"]
        self.model["program"] = "model.sheaf"
        self.resume(2)
        self.resume(3)
        (self.folder / "model.sheaf").write_text(program % " * 2.0")
        self.assert_resume_refused("model.program", "model.sheaf has changed")
        (self.folder / "model.sheaf").rename(self.folder / "other.sheaf")
        self.model["program"] = "other.sheaf"
        self.job["model"] = self.job.pop("model")
        self.assert_resume_refused('model.program: "other.sheaf" now')

    def test_a_program_in_a_pipe_is_read_once(self):
        programs = {"model.sheaf": "(weights: <w=float32[4,3]>, x: float32[?,4] ->"
                                   " matmul(x, weights.w))",
                    "stage.sheaf": "(updates: Matrix, weights: Weights ->"
                                   " from_vector(mean(updates, 0), weights))"}
        del self.model["layers"]
        self.model["program"] = "model.sheaf"
        self.job["aggregator"] = [{"program": "stage.sheaf"}]
        for name in programs:
            os.mkfifo(self.folder / name)
        for rounds in 1, 2:
            for name, text in programs.items():
                threading.Thread(target=(self.folder / name).write_text, args=[text],
                                 daemon=True).start()
            self.resume(rounds)
            self.job["client"]["epochs"] = 1
        self.assertEqual(len(self.lines()), 2)

    def test_the_key_that_was_written_is_named_before_a_default_that_follows_from_it(self):
        self.model["layers"][0] = {"type": "dense", "kernel_initializer": {"name": "glorot_normal"},
                                   "units": 5}
        self.resume(1)
        self.assert_resume_refused("units: 6 now", options=["--set", "model.layers[0].units=6"])

    def test_the_defaults_of_what_sites_share_are_no_change(self):
        self.job["data"]["sites"] = {"north": {}, "south": {}}
        self.job["data"]["partition"] |= {"kind": "dirichlet", "alpha": 100}
        self.assert_no_change([(self.job["data"]["partition"], {"balanced": False})])

    def start_from_a_run(self):
        self.resume(1)
        weights = read_safetensors(self.out / "model.safetensors")
        shutil.rmtree(self.out)
        self.start_from(weights)
        return weights

    def test_other_first_weights_are_a_change_but_another_order_is_not(self):
        weights = self.start_from_a_run()
        self.resume(2)
        self.start_from(dict(reversed(weights.items())))
        self.resume(3)
        self.start_from(weights | {"dense_0/bias": weights["dense_0/bias"] + 1})
        self.assert_resume_refused("model.weights", "start.safetensors has changed")

    def test_a_run_may_replace_its_first_weights_unless_new_clients_need_them(self):
        self.start_from_a_run()
        expected = self.unbroken(4)
        self.out.mkdir()
        shutil.copy(self.folder / "start.safetensors", self.out / "model.safetensors")
        self.model["weights"] = "out/model.safetensors"
        self.resume(2)
        self.resume(4)
        self.assertEqual(self.results("out"), expected)
        self.job["client"]["personal"] = ["dense_2"]
        self.job["evaluate_every"] = 0
        self.succeed(*self.words(1, "--overwrite"))
        weights = read_safetensors(self.out / "model.safetensors")
        self.resume(2)
        write_safetensors(self.out / "model.safetensors",
                          weights | {"dense_2/bias": weights["dense_2/bias"] + 1})
        self.assert_resume_refused("model.weights", "has changed")

    def test_spelling_and_place_are_no_change(self):
        del self.job["algorithm"], self.job["cohort"], self.job["server"]
        self.resume(3)
        expected = self.unbroken(6)
        self.job |= {"seed": 0, "algorithm": {"name": "fedavg"}, "aggregator": [],
                     "cohort": {"size": 12, "sampling": "uniform"}, "evaluate_every": 1.0,
                     "server": {"optimizer": {"name": "sgd", "learning_rate": 1.0}}}
        self.job["client"] |= {"epochs": 1, "shuffle": True}
        self.model["weights"] = None
        elsewhere = self.folder / "elsewhere"
        elsewhere.mkdir()
        for name in ("out", "data.npz"):
            (self.folder / name).rename(elsewhere / name)
        (elsewhere / "renamed.json").write_text(json.dumps(self.job, indent=3, sort_keys=True))
        self.succeed("train", "elsewhere/renamed.json", "--out", "elsewhere/out", "--resume",
                     "--set", "rounds=6", "--threads", 3)
        self.assertEqual(self.results("elsewhere/out"), expected)

    def assert_no_change(self, defaults):
        """`defaults` maps the job's objects to keys that they leave out. Spelling those out, and
        leaving them out again, must train as an unbroken run does."""
        self.succeed(*self.words(1, "--overwrite"))
        expected, short = self.unbroken(3), json.dumps(self.job)
        for owner, keys in defaults:
            self.assertFalse(owner.keys() & keys.keys())
            owner |= keys
        self.resume(2)
        self.job = json.loads(short)
        self.model = self.job["model"]
        self.resume(3)
        self.assertEqual(self.results("out"), expected)

    def test_the_defaults_of_optimizers_and_schedules_are_no_change(self):
        moments = {"beta_1": 0.9, "beta_2": 0.999, "epsilon": 1e-7}
        for name, defaults in {
            "sgd": {"momentum": 0, "nesterov": False, "weight_decay": 0, "clipnorm": None},
            "adagrad": {"initial_preconditioner_value": 0.1, "epsilon": 1e-7},
            "rmsprop": {"decay": 0.9, "epsilon": 1e-7},
            "adam": moments,
            "adamw": moments | {"weight_decay": 0.004},
            "yogi": moments | {"epsilon": 1e-3, "initial_preconditioner_value": 1e-6},
        }.items():
            with self.subTest(name):
                own = self.job["server"]["optimizer"] = {"name": name, "learning_rate": 0.1}
                self.assert_no_change([(own, defaults)])
        for more, defaults in [({"schedule": "cosine"}, {"final": 0, "warmup_rounds": 0}),
                               ({"schedule": "exponential", "decay_rate": 0.5},
                                {"staircase": False})]:
            rate = {"initial": 0.1, "decay_rounds": 4} | more
            self.job["server"]["optimizer"]["learning_rate"] = rate
            own = self.job["client"]["optimizer"] = {"name": "sgd"}
            self.assert_no_change([(rate, defaults), (own, {"learning_rate": 0.01})])

    def test_the_defaults_of_layers_are_no_change(self):
        start = {"use_bias": True, "kernel_initializer": "glorot_uniform",
                 "bias_initializer": "zeros"}
        normal = {"axis": -1, "epsilon": 0.001, "center": True, "scale": True,
                  "gamma_initializer": "ones", "beta_initializer": "zeros"}
        spread = {"name": "random_normal"}
        layers = [
            (layer("embedding", input_dim=5, output_dim=4),
             {"embeddings_initializer": "uniform", "name": "embedding_0"}),
            (layer("reshape", target_shape=[4, 4, 1]), {"trainable": True}),
            (layer("conv2d", filters=32, kernel_size=1),
             start | {"strides": 1, "padding": "valid", "dilation_rate": 1,
                      "activation": "linear"}),
            (layer("group_normalization"), normal | {"groups": 32}),
            (layer("layer_normalization"), normal),
            (layer("batch_normalization"),
             normal | {"momentum": 0.99, "moving_mean_initializer": "zeros",
                       "moving_variance_initializer": "ones"}),
            (layer("max_pooling2d"), {"pool_size": 2, "strides": 2}),
            (layer("average_pooling2d", pool_size=[1, 2]), {"strides": [1, 2]}),
            (layer("global_average_pooling2d"), {"keepdims": False}),
            (layer("reshape", target_shape=[2, 16]), {}),
            (layer("lstm", units=3),
             start | {"activation": "tanh", "recurrent_activation": "sigmoid",
                      "recurrent_initializer": "orthogonal", "unit_forget_bias": True,
                      "return_sequences": False, "go_backwards": False}),
            (layer("dense", units=3, kernel_initializer=spread), {"activation": None}),
            (layer("layer_normalization", center=False), {"beta_initializer": "zeros"}),
            (layer("dense", units=3, use_bias=False), {"bias_initializer": "zeros"}),
        ]
        self.write_data(x=self.rng.integers(5, size=(60, 4)))
        self.model["layers"] = [short for short, _ in layers]
        self.assert_no_change([*layers, (spread, {"mean": 0, "stddev": 0.05})])
        self.assert_resume_refused("strides", options=["--set", "model.layers[7].strides=2"])
        self.assert_resume_refused("activation",
                                   options=["--set", "model.layers[10].activation=null"])

    def test_the_defaults_of_data_stages_and_algorithms_are_no_change(self):
        job, bound = self.job, {"quantile": 0.5}
        job["algorithm"] = {"name": "fedrecon", "local": ["dense_2"]}
        job["data"]["partition"] |= {"kind": "dirichlet", "alpha": 1}
        job["aggregator"] = [{"name": "clip", "norm": bound}, {"name": "quantize"}]
        self.assert_no_change([
            (job, {"client_metrics": False, "evaluation": {"by_client": True}}),
            (job["data"], {"divide_by": 1, "standardize": False, "missing": "error",
                           "unknown": "error", "public_test": False}),
            (job["data"]["partition"], {"balanced": False}),
            (job["cohort"], {"sampling": "uniform", "dropout": 0}),
            (job["algorithm"], {"split": True, "batch_size": 2, "epochs": 1, "shuffle": True}),
            (bound, {"initial": 0.1, "learning_rate": 0.2}),
            (job["aggregator"][1], {"bits": 8, "stream": False})])
        self.assert_resume_refused("evaluation.fine_tune",
                                   options=["--set", "evaluation.fine_tune={}"])


class DamageTest(ResumeTest):
    def test_a_bad_checkpoint_loses_nothing(self):
        self.run_past_the_checkpoint(2, 4)
        whole = (self.out / "checkpoint").read_bytes()
        self.assertEqual(whole[:20], b"sheaf-checkpoint\2\0\0\0")
        self.assertEqual(whole[-12:], struct.pack("<QI", len(whole) - 12, zlib.crc32(whole[:-12])))
        for content, cause in [
            (b"", "cut off"),
            (whole[:-40], "cut off"),
            (whole[:-40] + bytes([whole[-40] ^ 1]) + whole[-39:], "checksum"),
            (whole[:16] + b"\3" + whole[17:], "newer Sheaf"),
            (b"{}", "not a checkpoint"),
        ]:
            with self.subTest(cause):
                (self.out / "checkpoint").write_bytes(content)
                self.assert_resume_refused("out/checkpoint", cause, "--overwrite")

    def test_metrics_that_are_behind_the_checkpoint(self):
        self.resume(3)
        (self.out / "metrics.jsonl").write_text("\n".join(self.lines()))
        self.assert_resume_refused("metrics.jsonl", "2 whole lines", "round 3")

    def assert_survived(self, result, before, *parts):
        self.assertEqual(result.returncode, 1, result.stderr)
        for part in parts:
            self.assertIn(part, result.stderr.splitlines()[-1])
        self.assertEqual(sorted(self.files()), sorted(before))
        self.assertEqual(self.files()["checkpoint"], before["checkpoint"])
        self.assertIn("resuming after round 2\n", self.resume(6).stderr)
        self.assert_as_unbroken(6)

    def test_a_folder_that_cannot_be_written_is_refused_before_any_round(self):
        as_user = ["unshare", "--user"] if os.geteuid() == 0 else []  # root may write anywhere
        if as_user and subprocess.run([*as_user, "true"], capture_output=True).returncode:
            self.skipTest("this system allows no user namespaces")
        self.resume(2)
        before = self.files()
        self.out.chmod(0o555)
        self.addCleanup(self.out.chmod, 0o755)
        result = subprocess.run([*as_user, SHEAF, *self.words(4, "--resume")], cwd=self.folder,
                                capture_output=True, text=True, timeout=TIMEOUT)
        self.assert_refused(result, "out: permission denied")
        self.assertEqual(self.files(), before)

    def test_a_full_disk(self):
        private = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
        mount = "mkdir -p disk; mount -t tmpfs -o size=256k tmpfs disk"
        if not shutil.which("unshare") or subprocess.run([*private, mount], cwd=self.folder,
                                                         capture_output=True).returncode:
            self.skipTest("this system allows no private mounts")
        self.resume(2)
        before = self.files()
        script = f"""{mount}; mv out disk; trap 'mv disk/out .' EXIT
                     head -c 256k /dev/zero >disk/ballast || true; "$@" """
        result = subprocess.run(
            [*private, script, "sh", SHEAF, *self.words(ENDLESS, "--resume", out="disk/out")],
            cwd=self.folder, capture_output=True, text=True, timeout=TIMEOUT)
        self.assert_survived(result, before, "disk/out/", "no space left on device")

    def test_a_checkpoint_that_fails_ends_the_run(self):
        self.model["layers"][0]["units"] = 400
        self.resume(2)
        before = self.files()
        limit = len(before["checkpoint"]) - 1
        result = self.sheaf(*self.words(ENDLESS, "--resume"), preexec_fn=lambda: resource.setrlimit(
            resource.RLIMIT_FSIZE, (limit, limit)))
        self.assert_survived(result, before, "file too large")


class FolderTest(ResumeTest):
    def start_paused(self):
        """A run that is stopped after its first checkpoint."""
        process = self.start(*self.words(ENDLESS), stderr=subprocess.PIPE, text=True)
        self.addCleanup(process.stderr.close)
        while not (self.out / "checkpoint").exists():
            self.assertIsNone(process.poll())
            time.sleep(0.001)
        process.send_signal(signal.SIGSTOP)
        return process

    def end_after_a_later_run(self, process):
        self.succeed(*self.words(2, "--set", "seed=5"))
        later = self.files()
        process.send_signal(signal.SIGTERM)
        process.send_signal(signal.SIGCONT)
        complaint = process.communicate(timeout=TIMEOUT)[1]
        self.assertEqual(self.files(), later)
        return complaint

    def test_a_run_follows_its_folder_when_that_is_moved(self):
        process = self.start_paused()
        self.out.rename(self.folder / "moved")
        self.end_after_a_later_run(process)
        self.assertEqual(process.returncode, 130)
        moved = self.results("moved")
        self.assertEqual(moved, self.unbroken(len(moved[0])))

    def test_a_run_whose_files_are_removed_leaves_the_next_alone(self):
        for remove in shutil.rmtree, lambda out: [path.unlink() for path in out.iterdir()]:
            process = self.start_paused()
            remove(self.out)
            self.assertIn("out/metrics.jsonl was removed", self.end_after_a_later_run(process))
            self.assertEqual(process.returncode, 1)
            shutil.rmtree(self.out)

    def test_training_goes_on_when_nobody_reads_its_progress(self):
        unread, progress = os.pipe()
        os.close(unread)
        self.addCleanup(os.close, progress)
        self.assertEqual(self.start(*self.words(9), stderr=progress).wait(TIMEOUT), 0)
        self.assert_as_unbroken(9)

    def test_bad_input_after_the_first_round_is_a_failure_and_keeps_the_model(self):
        (self.folder / "clients").mkdir()
        for name, cell in ("a", 1), ("b", 2), ("c", "many"):
            (self.folder / f"clients/{name}.csv").write_text(f"p,q,r,s,y\n1,2,3,{cell},1\n")
        self.job["data"] = {"train": {"format": "csv", "path": "clients", "label": "y"}}
        self.job["cohort"] = {"size": 1, "sampling": "round_robin"}
        result = self.sheaf(*self.words(3))
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertIn("c.csv", result.stderr)
        self.assert_as_unbroken(2)

    def test_only_the_owner_can_read_the_clients_states(self):
        self.job["client"]["personal"] = ["dense_2"]
        self.addCleanup(os.umask, os.umask(0o022))
        for rounds in 1, 2:
            self.resume(rounds)
            self.assertEqual({at.name: at.stat().st_mode & 0o777 for at in self.out.iterdir()},
                             {"checkpoint": 0o600, "model.personal.safetensors": 0o600,
                              "model.safetensors": 0o644, "metrics.jsonl": 0o644,
                              "report.html": 0o644})
            for path in self.out.iterdir():
                path.chmod(0o644)


class PrivacyTest(ResumeTest):
    def setUp(self):
        super().setUp()
        del self.job["algorithm"]
        self.dp = {"name": "dp", "clip": 1, "noise_multiplier": 2, "delta": 1e-5}
        self.job["aggregator"] = [self.dp]
        self.job["cohort"]["sampling"] = "poisson"

    def assert_spent(self, releases):
        self.assertEqual(self.metrics()[-1]["epsilon"], self.unbroken(releases)[0][-1]["epsilon"])

    def test_each_round_that_was_ever_started_counts(self):
        rounds, seen = self.finish_despite(kills=12)
        self.assertEqual(len(self.lines()), rounds)
        started = int((self.out / "releases").read_text())
        self.assertIn(started, range(len(seen), len(seen) + 12 + 1))
        self.assert_spent(started)

    def test_rounds_that_are_cut_back_count_twice(self):
        self.run_past_the_checkpoint(3, 5)
        self.assertRegex(self.resume(6).stderr, r"epsilon [\d.]+ per client")
        self.assert_spent(6 + 2)
        self.assertIn("counted over 8 releases", (self.out / "report.html").read_text())
        self.run_past_the_checkpoint(6, 7)
        self.resume(7)
        self.assert_spent(7 + 2 + 1)

    def test_they_do_without_a_checkpoint_too(self):
        self.resume(4)
        (self.out / "checkpoint").unlink()
        self.resume(2)
        self.assert_spent(2 + 4)

    def test_a_kill_between_counting_and_cutting_counts_nothing_more(self):
        self.run_past_the_checkpoint(3, 5)
        uncut = (self.out / "metrics.jsonl").read_bytes()
        self.resume(3)
        (self.out / "metrics.jsonl").write_bytes(uncut)
        self.resume(4)
        self.assert_spent(4 + 2)

    def test_a_seeded_replay_is_the_same_release(self):
        self.dp["seeded"] = True
        self.run_past_the_checkpoint(3, 5)
        self.resume(6)
        self.assert_as_unbroken(6)

    def test_a_resumed_run_stops_at_its_target(self):
        del self.dp["noise_multiplier"]
        self.dp["epsilon"] = 3
        self.resume(6)
        (self.out / "checkpoint").unlink()
        (self.out / "releases").write_text(f"{2:018}\n")
        for _ in range(2):
            self.assertIn("stopped after round 4 of 6", self.resume(6).stderr)
            self.assertEqual(len(self.lines()), 4)
            self.assertTrue(2.9999 < self.metrics()[-1]["epsilon"] <= 3)
        self.assertIn("stopped at its target", (self.out / "report.html").read_text())
        (self.out / "releases").write_text("many")
        self.assert_resume_refused("out/releases", "corrupt", rounds=6)

    def test_a_spent_run_without_its_checkpoint_keeps_its_model(self):
        del self.dp["noise_multiplier"]
        self.dp["epsilon"] = 3
        self.resume(3)
        (self.out / "checkpoint").unlink()
        self.assert_resume_refused("no checkpoint", "spent", rounds=3)

    def test_a_target_fixes_the_rounds(self):
        del self.dp["noise_multiplier"]
        self.dp["epsilon"] = 3
        self.resume(3)
        self.resume(3)
        self.assert_resume_refused("rounds: 9 now, but 3", "target")


if __name__ == "__main__":
    unittest.main()
