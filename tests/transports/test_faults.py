"""Workers that come late, hang, die and drain, and links that crawl or break."""

import json
import os
import signal
import socket
import subprocess
import threading
import time
import unittest

import numpy as np

from workers import ENDLESS, SHEAF, TIMEOUT, WorkerTest, composing, remote, wait_until

SIZE = 800_000
PROGRAM = """(w: float32[200000]@SERVER, x: {float32}@CLIENTS -> federated_sum(
  federated_map((w: float32[200000], x: float32 -> sum(w * x)),
                federated_zip(<federated_broadcast(w), x>))))"""
EXPECTED = 200_000 * (1 + 2 + 3)


class Gate:
    """For a proxy: holds the first upload half-way, until it is opened."""

    def __init__(self):
        self.reached, self.opened = threading.Event(), threading.Event()

    def __call__(self, proxy):
        if proxy.sent > SIZE // 2:
            self.reached.set()
            self.opened.wait(TIMEOUT)


def is_refused(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) != 0


class Faults(WorkerTest):
    def upload(self, address, **options):
        np.save(self.folder / "w.npy", np.ones(SIZE // 4, np.float32))
        return self.start_run(composing(remote(address, **options)), PROGRAM,
                              {"w": {"$data": "file:w.npy"}, "x": [1, 2, 3]})

    def held_upload(self, worker, **options):
        gate = Gate()
        self.addCleanup(gate.opened.set)
        proxy = self.proxy(worker.port, gate)
        run = self.upload(proxy.address, **options)
        self.assertTrue(gate.reached.wait(TIMEOUT))
        return run, proxy, gate

    def assert_completes(self, run):
        self.assertEqual(json.loads(self.output_of(run)), EXPECTED)

    def test_a_coordinator_before_its_worker(self):
        port = self.closed_port()
        run = self.upload(f"127.0.0.1:{port}", connect_seconds=TIMEOUT)
        time.sleep(0.3)
        self.assertIsNone(run.poll())
        self.worker(listen=f"127.0.0.1:{port}")
        self.assert_completes(run)

    def test_a_worker_that_never_comes(self):
        address = f"127.0.0.1:{self.closed_port()}"
        self.assert_fails(self.upload(address, connect_seconds=1), 1,
                          f"{address}: no connection within 1 s: connection refused")

    def test_an_upload_that_is_cut_counts_once(self):
        proxy = self.proxy(self.worker().port,
                           lambda proxy: proxy.connections == 1 and proxy.sent > SIZE // 2)
        self.assert_completes(self.upload(proxy.address))
        self.assertEqual(proxy.connections, 2)

    def test_an_upload_that_is_always_cut(self):
        """The caller may connect again before it exits, but it must not upload again."""
        cut = set()

        def cut_half_way(proxy):
            if proxy.sent > proxy.connections * SIZE // 2:
                cut.add(proxy.connections)
                return True

        proxy = self.proxy(self.worker().port, cut_half_way)
        self.assert_fails(self.upload(proxy.address), 1, proxy.address, "closed the connection")
        self.assertEqual(cut, {1, 2, 3, 4})

    def test_a_worker_that_is_killed_and_replaced(self):
        worker = self.worker()
        run, proxy, gate = self.held_upload(worker, connect_seconds=TIMEOUT)
        proxy.port = self.worker().port
        worker.kill()
        gate.opened.set()
        self.assert_completes(run)

    def test_a_worker_that_hangs(self):
        worker = self.worker()
        stack = [remote(worker.address, keepalive_seconds=1, connect_seconds=1)]
        run = self.start_run(stack, ENDLESS)
        worker.wait_until_busy()
        worker.process.send_signal(signal.SIGSTOP)
        self.assert_fails(run, 1, worker.address, "no answer")

    def test_a_link_that_is_slower_than_the_keepalive(self):
        proxy = self.proxy(self.worker().port, lambda proxy: time.sleep(0.06))
        self.assert_completes(self.upload(proxy.address, keepalive_seconds=2))
        self.assertEqual(proxy.connections, 1)

    def test_draining_finishes_what_has_begun(self):
        worker = self.worker()
        run, _, gate = self.held_upload(worker)
        marker = self.start_run([remote(worker.address)], "1")  # by its end, the upload is known
        self.output_of(marker)
        worker.process.terminate()
        wait_until(lambda: is_refused(worker.port))
        self.assertIsNone(worker.process.poll())
        gate.opened.set()
        self.assert_completes(run)
        self.assertEqual(worker.process.wait(TIMEOUT), 0)

    def test_draining_has_an_end(self):
        for options, signals in (["--drain-seconds", 0], 1), (["--drain-seconds", 10000], 2):
            worker = self.worker(*options)
            self.held_upload(worker)
            for _ in range(signals):
                worker.process.terminate()
                wait_until(lambda: is_refused(worker.port))
            self.assertEqual(worker.process.wait(TIMEOUT), 0)

    def test_the_work_of_a_vanished_caller_stops(self):
        worker = self.worker()
        run = self.start_run([remote(worker.address)], ENDLESS)
        worker.wait_until_busy()
        run.kill()
        worker.wait_until_idle()

    def test_a_worker_whose_messages_nobody_reads(self):
        address = f"127.0.0.1:{self.closed_port()}"
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer, "w") as pipe:
            worker = subprocess.Popen([SHEAF, "serve", "--listen", address], stdout=pipe,
                                      stderr=pipe)
        self.addCleanup(worker.wait)
        self.addCleanup(worker.kill)
        stack, pick = [remote(address)], "(i: int32 -> gather([7], i))"
        self.assert_fails(self.start_run(stack, pick, 5), 1, "index 5")
        self.assertEqual(self.result_of(stack, pick, 0), 7)
        worker.terminate()
        self.assertEqual(worker.wait(TIMEOUT), 0)

    def test_a_server_that_is_no_worker(self):
        with socket.create_server(("127.0.0.1", 0)) as server:
            address = f"127.0.0.1:{server.getsockname()[1]}"
            run = self.start_run([remote(address, connect_seconds=1)], "1")
            with server.accept()[0] as caller:
                caller.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
                self.assert_fails(run, 1, address, "HTTP/2")


if __name__ == "__main__":
    unittest.main()
