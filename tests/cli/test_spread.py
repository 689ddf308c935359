"""A program or a job gives the same over gRPC workers and MPI ranks as in one process."""

import json
import os
import shutil
import sqlite3
import subprocess
import unittest
from contextlib import closing
from pathlib import Path
from unittest import mock

import numpy as np

from cluster import LOCAL, ClusterTest, remote
from jobs import layer
from support import ROOT, SHEAF, TIMEOUT, read_safetensors
from test_cases import CASES, FOLDER, RUNNER

MPIRUN = ROOT / "scripts" / "mpirun-alone"
# Only whole stacks tell Open MPI's leaks from Sheaf's. They cost a second a rank, so one test asks.
FIND_LEAKS = (f"suppressions={ROOT}/tests/cli/open-mpi.leaks:print_suppressions=0:"
              "fast_unwind_on_malloc=0")
FEDERATED = [case for case in CASES if "CLIENTS" in case.get("type", "")]
os.environ["SHEAF"] = SHEAF  # the wrappers run in the folder of a case


def can_run_mpi():
    return Path(SHEAF + "-mpi").exists() and shutil.which("unshare") and not subprocess.run(
        ["unshare", "--map-root-user", "--net", "true"], stderr=subprocess.DEVNULL).returncode


class SpreadTest(ClusterTest):
    def setUp(self):
        super().setUp()
        self.share_rows(7, 140)
        self.model["layers"].insert(0, layer("dense", units=5, activation="tanh"))
        self.job["client"].update(batch_size=4, shuffle=True)
        self.job["data"]["partition"]["kind"] = "iid"
        self.job.update(rounds=8, cohort={"size": 3, "sampling": "poisson"},
                        algorithm={"name": "scaffold"})

    def assert_trains_alike(self, train):
        expected, lines = self.train(), self.metrics()
        self.assertGreater(len({line["clients"] for line in lines}), 2)
        self.assert_weights(train(), expected)
        self.assert_same_metrics(self.metrics(), lines)

    def check_cases(self, cases, wrapper):
        self.assertTrue(cases)
        for number, case in enumerate(cases):
            with self.subTest(case["name"]):
                RUNNER.run_case(case, FOLDER, str(FOLDER / wrapper), None,
                                self.folder / str(number))


class WorkersTest(SpreadTest):
    def test_cases(self):
        self.check_cases(FEDERATED[::6], "two-workers")

    def test_a_worker_reads_the_files_if_it_has_the_same_and_else_is_sent_the_rows(self):
        relays = {name: self.relay(self.serve(name)) for name in ("same", "other", "none")}
        shutil.copy(self.folder / "data.npz", self.folder / "same")
        np.savez(self.folder / "other/data.npz", x=-self.x, y=self.y)
        stack = self.composing({name: remote(relay.address) for name, relay in relays.items()})
        self.assert_trains_alike(lambda: self.train(*stack))
        self.assertEqual({name: any(row.tobytes() in relay.requests for row in self.x)
                          for name, relay in relays.items()},
                         {"same": False, "other": True, "none": True})

    def test_a_worker_reads_while_the_coordinator_does_and_learns_the_same_encoding(self):
        (self.folder / "rows.csv").write_text("size,colour,kind\n" + "".join(
            f"{1000 + row},{self.rng.choice(['red', 'blue', 'grey'])},{'abc'[row % 3]}\n"
            for row in range(70)))
        source = {"format": "csv", "path": "rows.csv", "label": "kind"}
        self.job["data"].update(train=source, test=source, divide_by=1024, categorical=["colour"])
        relay = self.relay(self.serve("."))
        self.assert_trains_alike(lambda: self.train(*self.composing([remote(relay.address)])))
        self.assertIn(b"#train/check", relay.requests)  # before any digest is known
        self.assertNotIn(np.float32(1001 / 1024).tobytes(), relay.requests)

    def test_other_shapes_of_stack(self):
        near, far = self.serve("."), self.serve()
        middle = self.serve("empty", stack=["resolving", {"executor": "composing", "children": [
            remote(near.address), remote(far.address)]}, *LOCAL])
        for entries in (remote(near.address), remote(middle.address),
                        ["resolving", {"executor": "federating", "clients": remote(near.address)},
                         *LOCAL]):
            with self.subTest(entries):
                self.assert_trains_alike(lambda: self.train(*self.stack(entries)))

    def test_a_round_costs_a_link_one_model_each_way(self):
        self.share_rows(8, 16, width=5000)
        del self.job["algorithm"], self.job["cohort"], self.job["data"]["test"]
        relay = self.relay(self.serve("."))
        weights = self.train(*self.composing([remote(relay.address)]))
        model = sum(tensor.nbytes for tensor in weights.values())
        # The report's survey of the clients sends it once more.
        self.assertEqual((len(relay.requests) // model, len(relay.replies) // model), (8 + 1, 8))


@unittest.skipUnless(can_run_mpi(), "needs sheaf-mpi, and a network namespace to run it in")
class RanksTest(SpreadTest):
    def setUp(self):
        super().setUp()
        # Open MPI leaks: see FIND_LEAKS. Its own threads are not instrumented.
        options = mock.patch.dict(
            os.environ, LSAN_OPTIONS="detect_leaks=0",
            TSAN_OPTIONS="ignore_noninstrumented_modules=1 detect_deadlocks=0")
        options.start()
        self.addCleanup(options.stop)

    def mpi(self, ranks, *arguments, stdin=""):
        return subprocess.run([MPIRUN, "-n", str(ranks), SHEAF + "-mpi", *arguments], input=stdin,
                              cwd=self.folder, capture_output=True, text=True, timeout=TIMEOUT)

    def run_on(self, ranks, program, argument):
        (self.folder / "argument.json").write_text(json.dumps(argument))
        return self.mpi(ranks, "run", "-", "--arg", "argument.json", stdin=program)

    def test_cases(self):
        self.check_cases(FEDERATED[::24], "three-ranks")

    def test_every_rank_loads_the_plugins(self):
        with closing(sqlite3.connect(self.folder / "shop.db")) as database:
            database.executescript("CREATE TABLE t AS SELECT 7 AS n")
        (self.folder / "stack.json").write_text(json.dumps({"plugins": [{
            "plugin": os.path.join(os.path.dirname(SHEAF), "libsheaf-sqlite-plugin.so"),
            "database": "shop.db", "tables": ["t"]}]}))
        (self.folder / "argument.json").write_text(json.dumps([{"$data": "sqlite:t"}] * 4))
        result = self.mpi(2, "run", "-", "--arg", "argument.json", "--stack", "stack.json",
                          stdin="(x: {<n=int64[?]>*}@CLIENTS -> federated_sum(federated_map("
                                "(s: <n=int64[?]>* -> sum(sequence_sum(s).n)), x)))")
        self.assertEqual(result.stdout, "28\n", result.stderr)

    def test_training_on_a_tree_two_deep(self):
        @mock.patch.dict(os.environ, LSAN_OPTIONS=FIND_LEAKS)
        def train():
            result = self.mpi(4, "train", "job.json", "--out", "out", "--overwrite")
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertEqual(result.stderr.count("trained 8 rounds"), 1)
            return read_safetensors(self.folder / "out/model.safetensors")

        self.assert_trains_alike(train)

    def test_more_ranks_than_clients_and_resuming(self):
        self.job["data"]["partition"]["clients"] = 2
        self.job.update(cohort={"size": 2}, aggregator=[{"name": "median"}],
                        algorithm={"name": "fedavg"})
        expected = self.train()
        for more in ("--overwrite", "--set", "rounds=3"), ("--resume",):
            result = self.mpi(3, "train", "job.json", "--out", "out", *more)
            self.assertEqual(result.returncode, 0, result.stderr)
        self.assert_weights(read_safetensors(self.folder / "out/model.safetensors"), expected)

    def test_the_ranks_of_a_worker_serve_only_its_root(self):
        (self.folder / "served").mkdir()
        (self.folder / "n.json").write_text("1")
        (self.folder / "served/n.json").write_text("2")
        order = json.dumps({"input": [4], "output": [3], "data": {
            "train": {"format": "npz", "path": str(self.folder / "data.npz")},
            "partition": {"kind": "iid", "clients": 1}}})
        worker = subprocess.Popen(
            [MPIRUN, "-n", "2", SHEAF + "-mpi", "serve", "--listen", "127.0.0.1:0", "--root",
             "served"], cwd=self.folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL, text=True)
        self.addCleanup(worker.communicate)
        self.addCleanup(worker.terminate)
        stack = self.stack(remote(worker.stdout.readline().split()[-1]))
        (self.folder / "sum.sheaf").write_text("(x: {int32}@CLIENTS -> federated_sum(x))")

        def at_second_rank(uri):
            return subprocess.run(
                ["nsenter", "-t", str(worker.pid), "-U", "-n", "--preserve-credentials", SHEAF,
                 "run", "sum.sheaf", "--arg", "-", *stack], input=json.dumps([0, {"$data": uri}]),
                cwd=self.folder, capture_output=True, text=True, timeout=TIMEOUT)

        self.assertEqual(at_second_rank("file:n.json").stdout, "2\n")
        self.assertRegex(at_second_rank(f"examples:{order}#train/check").stderr,
                         "rank 1.*leaves the data root")

    def test_a_message_of_several_chunks(self):
        numbers = np.arange(2_500_000, dtype=np.float32)
        np.save(self.folder / "big.npy", numbers)
        result = self.run_on(2, """(x: float32[?]@SERVER, k: {float32}@CLIENTS -> federated_map(
            (x: float32[?], y: float32[?] -> max(abs(3 * x - y))), federated_zip(<x, federated_sum(
            federated_map((x: float32[?], k: float32 -> k * x),
                          federated_zip(<federated_broadcast(x), k>)))>)))""",
                             [{"$data": "file:big.npy"}, [1, 2]])
        self.assertEqual((result.returncode, result.stdout), (0, "0.0\n"), result.stderr)

    def test_errors_are_told_once_and_end_every_rank(self):
        checked = """(x: {int32}@CLIENTS -> federated_secure_sum(x, 5))"""
        for result, status, part in [
            (self.mpi(3, "train", "--wrong"), 2, "--wrong"),
            (self.run_on(4, checked, [1, 1, 1, 1, 1, 1, 1, 9]), 1,
             "sheaf: child ranks 2 to 3: child rank 3: client 7"),
        ]:
            self.assertEqual((result.returncode, result.stdout), (status, ""), result.stderr)
            self.assertEqual(result.stderr.count(part), 1, result.stderr)
