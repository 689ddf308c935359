"""Workers that die, hang, lose their link and come back."""

import json
import signal
import subprocess
import time

import numpy as np

from cluster import ClusterTest, remote
from support import TIMEOUT, read_safetensors

CENTRED = """(x: {float32}@CLIENTS -> let m = federated_mean(x) in <mean=m, centred=federated_map(
    (v: float32, m: float32 -> v - m), federated_zip(<x, federated_broadcast(m)>))>)"""
COUNTING = """(x: {int64}@CLIENTS -> federated_sum(federated_map((n: int64 ->
    n + sequence_sum(sequence_map((i: int64 -> i * 0), sequence_range(n)))), x)))"""


class QuorumTest(ClusterTest):
    def setUp(self):
        super().setUp()
        self.north, self.south = self.serve(), self.serve()
        self.steady, self.shaky = self.relay(self.north), self.relay(self.south)

    def both(self, quorum=1, **link):
        return self.composing({"north": remote(self.steady.address),
                               "south": remote(self.shaky.address, **link)}, quorum=quorum)

    def kill_south(self, chunk=b""):
        self.south.kill()
        self.south.wait()
        return True


class RunTest(QuorumTest):
    def call(self, program, argument):
        (self.folder / "program.sheaf").write_text(program)
        (self.folder / "argument.json").write_text(json.dumps(argument))
        return "run", "program.sheaf", "--arg", "argument.json"

    def assert_without_south(self, result):
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(json.loads(result.stdout), {"mean": 2, "centred": [-1, 1]})
        self.assertIn(f"lost child south: {self.shaky.address}", result.stderr)
        self.assertIn("without clients 2 to 3", result.stderr)

    def test_a_worker_that_never_came(self):
        self.kill_south()
        call = self.call(CENTRED, [1, 3, 50, 70])
        self.assert_without_south(self.sheaf(*call, *self.both(connect_seconds=0.1)))
        result = self.sheaf(*call, *self.both(quorum=2, connect_seconds=0.1))
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn(f"lost child south: {self.shaky.address}", result.stderr)
        self.assertIn("the quorum is 2", result.stderr)

    def test_a_worker_killed_between_two_passes(self):
        mean_of_all = np.float32(31).tobytes()
        self.shaky.on_request = lambda chunk: mean_of_all not in chunk or self.kill_south()
        self.assert_without_south(self.sheaf(*self.call(CENTRED, [1, 3, 50, 70]), *self.both()))
        scaled_sum = np.float32((50 + 70) / 4)
        self.assertIn(scaled_sum.tobytes(), self.shaky.replies)

    def test_an_error_is_not_a_loss(self):
        result = self.sheaf(*self.call(CENTRED, [1, {"$data": "file:gone.json"}]), *self.both())
        self.assert_refused(result, "child south", "gone.json")

    def test_a_slow_worker_is_waited_for_and_a_stopped_one_is_not(self):
        caller = self.start(*self.call(COUNTING, [5, 10**15]), *self.both(keepalive_seconds=1),
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        deadline = time.monotonic() + TIMEOUT
        while b"sequence_range" not in self.shaky.requests and time.monotonic() < deadline:
            time.sleep(0.02)
        for _ in range(30):  # three times the keep-alive, at a fifth of the speed
            self.south.send_signal(signal.SIGCONT)
            time.sleep(0.02)
            self.south.send_signal(signal.SIGSTOP)
            time.sleep(0.08)
        self.assertIsNone(caller.poll())
        output, messages = caller.communicate(timeout=TIMEOUT)
        self.assertEqual((caller.returncode, output), (0, "5\n"), messages)
        self.assertIn("lost child south", messages)


class TrainingTest(QuorumTest):
    """Four clients of three rows take one step each, which is one step on all who take part."""

    def setUp(self):
        super().setUp()
        self.share_rows(4, 12, width=3000)
        self.job["client"]["optimizer"]["learning_rate"] = 1e-5
        self.model["layers"][0]["name"] = "out"
        self.start_from({"out/kernel": np.zeros((3000, 3), np.float32),
                         "out/bias": np.zeros(3, np.float32)})

    def begin(self, **link):
        """Trains until it is interrupted, at a pace that leaves the cores free."""
        self.steady.on_reply = lambda chunk: not time.sleep(0.005)
        self.job.update(rounds=10**6, evaluate_every=0)
        (self.folder / "job.json").write_text(json.dumps(self.job))
        self.trainer = self.start("train", "job.json", "--out", "out", *self.both(**link),
                                  stderr=subprocess.PIPE, text=True)
        return self.await_line(self.trainer, lambda line: True)

    def await_loss(self, after):
        return self.await_line(self.trainer, lambda line: "lost" in line, after)

    def await_return(self, after):
        return self.await_line(self.trainer, lambda line: "lost" not in line, after)

    def finish(self):
        """Replays the rounds: each counts every update of those it names as present, once."""
        self.trainer.send_signal(signal.SIGINT)
        messages = self.trainer.communicate(timeout=TIMEOUT)[1]
        self.assertIn("lost child south", messages)
        kernel, bias = np.zeros((3000, 3)), np.zeros(3)
        for line in self.metrics():
            rows = 6 if "lost" in line else 12
            self.assertEqual(list(line.get("lost", ["south"])), ["south"])
            self.assertEqual((line["clients"], line["dropped"], line["train"]["examples"]),
                             (4, 4 - rows // 3, rows))
            odds = np.exp(self.x[:rows] @ kernel + bias)
            error = (odds / odds.sum(1, keepdims=True) - np.eye(3)[self.y[:rows]]) / rows
            kernel, bias = kernel - 1e-5 * self.x[:rows].T @ error, bias - 1e-5 * error.sum(0)
        found = read_safetensors(self.folder / "out/model.safetensors")["out/kernel"]
        np.testing.assert_allclose(found, kernel, atol=1e-4 * np.abs(kernel).max())

    def test_a_worker_killed_in_a_round_stalls_no_other_and_rejoins(self):
        first = self.begin(connect_seconds=10 * TIMEOUT)
        self.shaky.on_reply = lambda chunk: not self.kill_south()
        lost = self.await_loss(first)
        later = self.await_loss(lost + 5)
        self.shaky.on_reply = lambda chunk: True
        self.shaky.target = self.serve().address
        self.await_return(later)
        self.finish()

    def test_a_stopped_worker_rejoins_when_it_goes_on(self):
        first = self.begin(keepalive_seconds=1)
        self.south.send_signal(signal.SIGSTOP)
        later = self.await_loss(self.await_loss(first) + 5)
        self.south.send_signal(signal.SIGCONT)
        self.await_return(later)
        self.finish()

    def test_an_upload_that_is_cut_half_way_counts_at_most_once(self):
        update = 4 * 3000 * 3
        cuts = [update * 7 // 2]

        def cut_once(chunk):
            return not (cuts and len(self.shaky.replies) + len(chunk) > cuts[0] and cuts.pop())

        self.shaky.on_reply = cut_once
        self.await_return(self.await_loss(self.begin() - 1))
        self.finish()

    def test_there_is_no_mean_when_all_test_examples_are_lost(self):
        self.kill_south()
        self.train(*self.both(connect_seconds=0.1))
        tested = self.metrics()[-1]["test"]
        self.assertEqual((list(tested), tested["examples"]), (["examples", "lost"], 0))
        self.assertNotIn("nan", self.result.stderr)

    def test_lost_clients_keep_their_state_and_are_not_tested(self):
        self.job.update(rounds=2, client_metrics=True)
        self.job["client"]["personal"] = ["own"]
        self.model["layers"].append({"type": "dense", "units": 3, "name": "own"})
        del self.model["weights"]
        self.job["client"]["optimizer"]["learning_rate"] = 1e-3
        self.train(*self.both())
        before = read_safetensors(self.folder / "out/model.personal.safetensors")
        self.kill_south()
        self.succeed("train", "job.json", "--out", "out", "--resume", "--set", "rounds=3",
                     *self.both(connect_seconds=0.1))
        after = read_safetensors(self.folder / "out/model.personal.safetensors")
        self.assertEqual([np.array_equal(before[name], after[name])
                          for name in (f"{client}/own/kernel" for client in range(4))],
                         [False, False, True, True])
        last = self.metrics()[-1]
        self.assertEqual((list(last["lost"]), list(last["test"]["lost"])), (["south"], ["south"]))
        self.assertEqual(last["test"]["examples"], 6)
        for listing in "per_client", "per_client_test":
            self.assertEqual([client["id"] for client in last[listing]], [0, 1])
