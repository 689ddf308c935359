"""Real workers on loopback, a proxy that misbehaves, and the stacks that reach them."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
import unittest
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHEAF = str(Path(os.environ.get("SHEAF", ROOT / "build" / "sheaf")).resolve())
TIMEOUT = 60
LOCAL = ["resolving", "sequence", "data", "eager"]
ISOLATED = ["unshare", "--map-root-user", "--net"]
ENDLESS = ("iterate(100000000, 1.0, (x: float32, i: int32 -> "
           "iterate(100000000, x, (y: float32, j: int32 -> sqrt(y + cast(j, float32))))))")


def remote(address, **options):
    return {"executor": "remote", "address": address, **options}


def composing(*entries, **options):
    children = [[entry] for entry in entries]
    return ["resolving", {"executor": "composing", "children": children, **options}, *LOCAL]


def make_certificates(folder, *parties):
    subprocess.run([ROOT / "scripts" / "make-certificates", folder, *parties], check=True)


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never came true")
        time.sleep(0.01)


def has_ipv6():
    with suppress(OSError), socket.socket(socket.AF_INET6) as probe:
        probe.bind(("::1", 0))
        return True
    return False


def can_isolate():
    return subprocess.run([*ISOLATED, "true"], stderr=subprocess.DEVNULL).returncode == 0


class Worker:
    def __init__(self, folder, *options, listen="127.0.0.1:0", launcher=(), root="."):
        self.log = tempfile.TemporaryFile("a+")
        if "--max-loop-steps" not in options:  # or ENDLESS would end by itself
            options += "--max-loop-steps", 10**17
        if root:
            options += "--root", root
        self.process = subprocess.Popen(
            [*launcher, SHEAF, "serve", "--listen", listen, "--threads", "1", *map(str, options)],
            cwd=folder, stdout=subprocess.PIPE, stderr=self.log, text=True)
        with self.process.stdout as output:
            line = output.readline()
        if not line.startswith("listening on "):
            self.process.wait()
            with self.log:
                raise AssertionError(f"the worker did not start: {self.messages()}")
        self.address = line.split()[-1]
        self.port = int(self.address.rpartition(":")[2])

    def messages(self):
        self.log.seek(0)
        return self.log.read()

    def cpu_ticks(self):
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return int(fields[11]) + int(fields[12])

    def wait_until_busy(self):
        before = self.cpu_ticks()
        wait_until(lambda: self.cpu_ticks() > before + 5)

    def wait_until_idle(self):
        def is_idle():
            before = self.cpu_ticks()
            time.sleep(0.2)
            return self.cpu_ticks() == before
        wait_until(is_idle)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Fails unless it ends well, which under a sanitizer means without leaks."""
        with self.log:
            if self.process.returncode is not None:
                return
            self.process.send_signal(signal.SIGCONT)
            self.process.terminate()
            if self.process.wait(TIMEOUT):
                raise AssertionError(f"exit status {self.process.returncode}: {self.messages()}")


class Proxy:
    """Passes connections on to `port`, and counts their bytes. Before each piece goes to the
    worker, `meddle(proxy)` may wait, or return True to cut the connection."""

    def __init__(self, port, meddle=lambda proxy: False):
        self.port, self.meddle = port, meddle
        self.sent = self.received = self.connections = 0
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                caller = self.listener.accept()[0]
                threading.Thread(target=self.join, args=[caller], daemon=True).start()

    def join(self, caller):
        address = "127.0.0.1", self.port
        with suppress(OSError), caller, socket.create_connection(address) as worker:
            self.connections += 1
            for end in caller, worker:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=self.copy, args=[worker, caller, False], daemon=True)
            replies.start()
            self.copy(caller, worker, True)
            replies.join()

    def copy(self, source, target, is_upload):
        with suppress(OSError):
            while (piece := source.recv(16384)) and not (is_upload and self.meddle(self)):
                if is_upload:
                    self.sent += len(piece)
                else:
                    self.received += len(piece)
                target.sendall(piece)
        for end in source, target:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        with self.listener:
            self.listener.shutdown(socket.SHUT_RDWR)


class WorkerTest(unittest.TestCase):
    """Callers work in `folder`, and workers in `site`."""

    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder, self.site = Path(scratch.name, "caller"), Path(scratch.name, "site")
        self.folder.mkdir()
        self.site.mkdir()

    def worker(self, *options, **keywords):
        worker = Worker(self.site, *options, **keywords)
        self.addCleanup(worker.stop)
        return worker

    def proxy(self, *arguments):
        proxy = Proxy(*arguments)
        self.addCleanup(proxy.close)
        return proxy

    def closed_port(self):
        """Bound, so that nobody else takes it, but not listening."""
        holder = socket.socket()
        self.addCleanup(holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]

    def start(self, *arguments, stack=None):
        if stack:
            (self.folder / "stack.json").write_text(json.dumps({"stack": stack}))
            arguments += ("--stack", "stack.json")
        process = subprocess.Popen([SHEAF, *map(str, arguments)], cwd=self.folder, text=True,
                                   stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                                   stderr=subprocess.PIPE)
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def start_run(self, stack, program, argument=None, *options):
        (self.folder / "program.sheaf").write_text(program)
        if argument is not None:
            (self.folder / "argument.json").write_text(json.dumps(argument))
            options += ("--arg", "argument.json")
        return self.start("run", "program.sheaf", *options, stack=stack)

    def output_of(self, process):
        output, messages = process.communicate(timeout=TIMEOUT)
        self.assertEqual(process.returncode, 0, messages)
        return output

    def result_of(self, *run):
        return json.loads(self.output_of(self.start_run(*run)))

    def assert_fails(self, process, status, *parts):
        output, messages = process.communicate(timeout=TIMEOUT)
        self.assertEqual((process.returncode, output), (status, ""), messages)
        for part in parts:
            self.assertIn(part, messages)
        return messages
