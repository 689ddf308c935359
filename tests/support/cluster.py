"""A base for tests of jobs that run in several processes, all on loopback."""

import json
import socket
import subprocess
import threading
import time
from contextlib import suppress

import numpy as np

from jobs import JobTest
from support import TIMEOUT, strict_json

LOCAL = ["resolving", "sequence", "data", "eager"]


def remote(address, **options):
    return [{"executor": "remote", "address": address, **options}]


def in_process(root):
    return ["resolving", "federating", "resolving", "sequence", {"executor": "data", "root": root},
            "eager"]


class Relay:
    """Stands before a worker, and keeps what passes. `on_request` sees each chunk on its way to the
    worker first, and cuts the connection by returning False. So does `on_reply`, the other way."""

    def __init__(self, target):
        self.target = target
        self.requests, self.replies = bytearray(), bytearray()
        self.on_request = self.on_reply = lambda chunk: True
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self):
        with suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                threading.Thread(target=self.join, args=(near,), daemon=True).start()

    def join(self, near):
        host, port = self.target.rsplit(":", 1)
        with near, suppress(OSError), socket.create_connection((host, int(port))) as far:
            back = threading.Thread(target=self.pump, args=(far, near, self.replies, "on_reply"))
            back.start()
            self.pump(near, far, self.requests, "on_request")
            back.join()

    def pump(self, source, target, record, hook):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while (chunk := source.recv(1 << 14)) and getattr(self, hook)(chunk):
                record += chunk
                target.sendall(chunk)
        for end in source, target:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)


class ClusterTest(JobTest):
    def serve(self, root="empty", *options, **config):
        """A worker whose data root is a folder within the test's. It has an `address`."""
        (self.folder / root).mkdir(exist_ok=True)
        path = self.folder / root / "worker.json"
        path.write_text(json.dumps({"threads": 1, **config}))
        worker = self.start("serve", "--listen", "127.0.0.1:0", "--stack", path,
                            "--root", path.parent, *options,
                            stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        self.addCleanup(worker.stdout.close)
        worker.address = worker.stdout.readline().split()[-1]
        return worker

    def relay(self, worker):
        relay = Relay(worker.address)
        self.addCleanup(relay.close)
        return relay

    def stack(self, entries):
        """The options that run on this stack."""
        (self.folder / "stack.json").write_text(json.dumps({"threads": 1, "stack": entries}))
        return "--stack", "stack.json"

    def composing(self, children, **options):
        return self.stack(["resolving", {"executor": "composing", "children": children, **options},
                           *LOCAL])

    def share_rows(self, clients, rows, width=4):
        self.x, self.y = self.normal(rows, width), self.rng.integers(3, size=rows)
        self.write_data()
        self.model["input"] = [width]
        self.job["data"]["partition"]["clients"] = clients
        self.job["client"]["optimizer"]["learning_rate"] = 0.05

    def await_line(self, trainer, condition, after=0):
        """Waits for a line of metrics, past round `after`, that meets it, and gives its round."""
        path, deadline = self.folder / "out/metrics.jsonl", time.monotonic() + TIMEOUT
        while trainer.poll() is None and time.monotonic() < deadline:
            whole = path.read_text().split("\n")[after:-1] if path.exists() else []
            for line in map(strict_json, whole):
                if condition(line):
                    return line["round"]
            after += len(whole)
            time.sleep(0.02)
        self.fail(f"no such line came; the trainer's status is {trainer.poll()}")

    def assert_same_metrics(self, found, expected):
        self.assertEqual(len(found), len(expected))
        for line, model in zip(found, expected):
            self.assertEqual(list(line), list(model))
            self.assertEqual((line["clients"], line["dropped"]), (model["clients"], 0))
            for part in "train", "test":
                for key in "examples", "confusion_matrix", "f1", "auc":
                    self.assertEqual(line[part].get(key), model[part].get(key))
                np.testing.assert_allclose(line[part].get("loss", 0), model[part].get("loss", 0),
                                           rtol=1e-4)
