#!/usr/bin/python3
"""Two workers on loopback, one with mutual TLS, under valid, invalid and abandoned calls.

Exits with 1 unless every answer is right, memory is flat, no descriptor is lost, and both workers
end idle and exit with 0. It rests so as to use about a quarter of a core, workers included.
"""

import argparse
import json
import os
import random
import socket
import ssl
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import grpc

ROOT = Path(__file__).resolve().parents[1]
SHEAF = str(Path(os.environ.get("SHEAF", ROOT / "build" / "sheaf")).resolve())
WIRE = ROOT / "tests" / "serialization" / "wire"
GROUP, ASK = "/tensorflow_federated.v0.ExecutorGroup/", "/sheaf.v1.Worker/Ask"
SHARE_OF_A_CORE, LARGEST_GROWTH, TIMEOUT = 0.25, 1.05, 60
MESSAGE_LIMIT = 400_000
ENDLESS = ("iterate(100000000, 1.0, (x: float32, i: int32 -> "
           "iterate(100000000, x, (y: float32, j: int32 -> sqrt(y + cast(j, float32))))))")
DATA, HEADERS, RST_STREAM, SETTINGS = 0, 1, 3, 4
END_STREAM, END_HEADERS = 1, 4
COMPUTATION, ARRAY, COMPUTATION_JSON, ARRAY_CONTENT = 2, 6, 1000, 18  # numbers of fields
Code = grpc.StatusCode


def expect(condition: object, complaint: str) -> None:
    if not condition:
        sys.exit(f"soak: {complaint}")


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, content: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(content)) + content


def frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def opening(path: str, size: int) -> bytes:
    """A connection's first bytes, up to the headers of a request."""
    headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "worker",
               "content-type": "application/grpc", "sheaf-size": str(size)}
    block = b"".join(b"\0" + b"".join(bytes([len(text)]) + text.encode() for text in pair)
                     for pair in headers.items())
    return (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0)
            + frame(HEADERS, END_HEADERS, 1, block))


def body(message: bytes) -> bytes:
    whole = struct.pack(">BI", 0, len(message)) + message
    pieces = [frame(DATA, 0, 1, whole[at:at + 16384]) for at in range(0, len(whole), 16384)]
    return b"".join(pieces) + frame(DATA, END_STREAM, 1)


class Worker:
    """A `sheaf serve`, and the ways to reach it."""

    def __init__(self, folder: Path, is_secure: bool) -> None:
        self.folder, self.is_secure = folder, is_secure
        self.name = "TLS" if is_secure else "plain"
        self.memory: list[int] = []
        tls = ["--tls-certificate", "worker.pem", "--tls-key", "worker.key",
               "--tls-authority", "authority.pem"] if is_secure else []
        self.process = subprocess.Popen(
            [SHEAF, "serve", "--listen", "127.0.0.1:0", "--threads", "2", "--keepalive-seconds",
             "20", "--root", ".", "--max-message-bytes", str(MESSAGE_LIMIT), *tls],
            cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        assert self.process.stdout
        self.address = self.process.stdout.readline().split()[-1]
        self.proc = Path(f"/proc/{self.process.pid}")
        self.files = {"authority": "authority.pem", "key": "caller.key",
                      "certificate": "caller.pem"}
        entry: dict[str, object] = {"executor": "remote", "address": self.address}
        if is_secure:
            entry["tls"] = self.files
        (folder / f"{self.name}.json").write_text(json.dumps({"stack": [entry]}))
        self.tls = ssl.create_default_context(cafile=folder / "authority.pem")
        self.tls.load_cert_chain(folder / "caller.pem", folder / "caller.key")

    def cpu_seconds(self) -> float:
        fields = (self.proc / "stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def own_kibibytes(self) -> int:
        lines = (self.proc / "status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon:"))

    def descriptors(self) -> list[str]:
        return [os.path.basename(os.path.realpath(link)) for link in (self.proc / "fd").iterdir()]

    def channel(self) -> grpc.Channel:
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        if not self.is_secure:
            return grpc.insecure_channel(self.address, options)
        pems = [(self.folder / name).read_bytes() for name in self.files.values()]
        return grpc.secure_channel(self.address, grpc.ssl_channel_credentials(*pems), options)

    def connect(self, with_tls: bool = True) -> socket.socket:
        host, port = self.address.split(":")
        connection = socket.create_connection((host, int(port)), TIMEOUT)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self.is_secure and with_tls:
            return self.tls.wrap_socket(connection, server_hostname=host)
        return connection

    def run(self, program: str) -> subprocess.Popen[str]:
        (self.folder / "program.sheaf").write_text(program)
        return subprocess.Popen(
            [SHEAF, "run", "program.sheaf", "--clients", "3", "--threads", "1", "--stack",
             f"{self.name}.json"],
            cwd=self.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


class Executor:
    """One of TensorFlow Federated's. A reply that names something is a request's field 1."""

    def __init__(self, channel: grpc.Channel) -> None:
        self.channel = channel
        three_clients = field(1, field(1, field(1, b"clients")) + b"\x10\x03")
        self.id = self.ask("GetExecutor", three_clients)[2:]

    def ask(self, method: str, request: bytes, timeout: float = TIMEOUT) -> bytes:
        return bytes(self.channel.unary_unary(GROUP + method)(request, timeout=timeout))

    def value(self, value: bytes) -> bytes:
        return self.ask("CreateValue", field(1, value) + field(2, self.id))[2:]

    def call(self, function: bytes, argument: bytes = b"") -> bytes:
        return self.ask("CreateCall",
                        field(1, function) + field(2, argument) + field(3, self.id))[2:]

    def compute(self, value: bytes, timeout: float = TIMEOUT) -> bytes:
        return self.ask("Compute", field(1, value) + field(2, self.id), timeout)

    def dispose(self, *values: bytes) -> None:
        self.ask("Dispose", b"".join(field(1, value) for value in values) + field(2, self.id))


@contextmanager
def refused(code: grpc.StatusCode) -> Iterator[None]:
    try:
        yield
    except grpc.RpcError as error:
        expect(error.code() == code, f"expected {code}, got {error.code()}: {error.details()}")
    else:
        expect(False, f"expected {code}, but the call succeeded")


class Callers:
    """Each method whose name starts with `call_` is a kind of visit to the worker."""

    def __init__(self, worker: Worker, chance: random.Random) -> None:
        self.worker, self.chance = worker, chance
        self.resident = Executor(worker.channel())  # so that a leak per connection shows too
        (worker.folder / "endless.sheaf").write_text(ENDLESS)
        stored = subprocess.check_output([SHEAF, "check", "endless.sheaf", "--emit", "json"],
                                         cwd=worker.folder)
        self.endless = field(COMPUTATION, field(COMPUTATION_JSON, stored))
        self.sum, self.members = ((WIRE / name).read_bytes()
                                  for name in ("25_sum.pb", "25_sum.arg.pb"))

    def kinds(self) -> list[Callable[[], None]]:
        return [getattr(self, name) for name in dir(self) if name.startswith("call_")]

    def tensor(self) -> tuple[bytes, bytes]:
        """A Value of random bytes, and those."""
        content = self.chance.randbytes(self.chance.randint(1, 200_000))
        shape = field(2, field(1, varint(len(content))))
        return field(ARRAY, b"\x08\x04" + shape + field(ARRAY_CONTENT, content)), content

    def call_validly(self) -> None:
        executor, (tensor, content) = self.resident, self.tensor()
        values = [executor.value(value) for value in (self.sum, self.members, tensor)]
        total = executor.call(*values[:2])
        expect(executor.compute(total).endswith(field(1, varint(6))), "the sum is not 6")
        expect(content in executor.compute(values[2]), "a tensor came back changed")
        executor.dispose(total, *values)

    def call_invalidly(self) -> None:
        executor = self.resident
        members = executor.value(self.members)
        with refused(Code.INVALID_ARGUMENT):
            executor.call(members)
        with refused(Code.INVALID_ARGUMENT):
            executor.value(self.sum[:self.chance.randrange(len(self.sum))])
        with refused(Code.RESOURCE_EXHAUSTED):
            executor.value(bytes(MESSAGE_LIMIT))
        with refused(Code.UNIMPLEMENTED):
            executor.ask("Nothing", b"")
        executor.dispose(members)
        with refused(Code.NOT_FOUND):
            executor.compute(members)

    def call_and_cancel(self) -> None:
        executor = Executor(self.resident.channel)
        request = field(1, executor.call(executor.value(self.endless))) + field(2, executor.id)
        result = executor.channel.unary_unary(GROUP + "Compute").future(request)
        watch = executor.channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
        expect(next(watch) == b"\x08\x01", "the worker is not healthy")
        watch.cancel()
        expect(result.cancel(), "an endless call has ended")
        executor.ask("DisposeExecutor", field(1, executor.id))

    def call_and_leave(self) -> None:
        with self.worker.channel() as channel:
            executor = Executor(channel)
            executor.value(self.tensor()[0])
            endless = executor.call(executor.value(self.endless))
            with refused(Code.DEADLINE_EXCEEDED):
                executor.compute(endless, 0.005)

    def call_as_peer(self) -> None:
        number = self.chance.randrange(10 ** 6)  # so that each program is a new one
        program, wanted = self.chance.choice([
            (f"federated_sum(federated_value_at_clients({number}))", f"{3 * number}\n"),
            (f"iterate({10 ** 9 + number}, 0, (x: int32, i: int32 -> x))", "limit")])
        output = self.worker.run(program).communicate(timeout=TIMEOUT)[0]
        expect(wanted in output, f"{program} gave {output}")

    def call_as_peer_and_die(self) -> None:
        with self.worker.run(ENDLESS) as process:
            time.sleep(self.chance.uniform(0, 0.05))
            process.kill()

    def upload(self) -> bytes:
        message = field(1, self.tensor()[0])
        if self.chance.random() < 0.5:
            return opening(GROUP + "CreateValue", 0) + body(message)
        request = b"\x10\x01\x1a\x00" + field(5, b"\x08\x02" + field(2, self.tensor()[0]))
        return opening(ASK, len(request)) + body(field(1, request))

    def send(self, data: bytes, with_tls: bool = True) -> None:
        with self.worker.connect(with_tls) as connection, suppress(ConnectionError, ssl.SSLError):
            connection.sendall(data)
            if self.chance.random() < 0.5:  # the close is then a reset
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                return
            with suppress(OSError):  # the worker may have hung up already
                socket.socket.shutdown(connection, socket.SHUT_WR)
            while socket.socket.recv(connection, 65536):
                continue

    def call_and_cut(self) -> None:
        data = self.upload()
        self.send(self.chance.choice([data[:self.chance.randrange(len(data))],
                                      data + frame(RST_STREAM, 0, 1, bytes(4))]))

    def call_with_bad_frames(self) -> None:
        data = bytearray(self.upload())
        for _ in range(self.chance.randint(1, 3)):
            data[self.chance.randrange(min(len(data), 260))] = self.chance.randrange(256)
        self.send(bytes(data), with_tls=self.chance.random() < 0.8)


def soak(workers: list[Worker], seconds: float, seed: int) -> None:
    chance, visits, start = random.Random(seed), 0, time.monotonic()
    callers = [Callers(worker, chance) for worker in workers]
    kinds = [kind for caller in callers for kind in caller.kinds()]
    while (elapsed := time.monotonic() - start) < seconds:
        for kind in chance.sample(kinds, len(kinds)):
            kind()
            visits += 1
        for worker in workers:
            worker.memory.append(worker.own_kibibytes())
        used = sum(os.times()[:4]) + sum(worker.cpu_seconds() for worker in workers)
        time.sleep(max(0, used / SHARE_OF_A_CORE - (time.monotonic() - start)))
    for caller in callers:
        caller.resident.channel.close()
    print(f"{visits} visits in {elapsed:.0f} s, with {used / elapsed:.2f} of a core")


def descriptors_at_rest(worker: Worker) -> int:
    """After a deadline, since the first one starts a thread that has descriptors of its own, and
    once the listening socket is the only one, if it ever is."""
    callers = Callers(worker, random.Random(0))
    callers.call_and_cancel()
    callers.call_and_leave()
    callers.resident.channel.close()
    deadline = time.monotonic() + TIMEOUT
    while (sum(name.startswith("socket:") for name in worker.descriptors()) > 1
           and time.monotonic() < deadline):
        time.sleep(0.1)
    return len(worker.descriptors())


def judge(worker: Worker, before: int) -> bool:
    """The first quarter is for warming up."""
    after, busy = descriptors_at_rest(worker), worker.cpu_seconds()
    time.sleep(1)
    busy = worker.cpu_seconds() - busy
    size = len(worker.memory) // 4
    expect(size, "the time was too short to judge memory")
    quarters = [statistics.median_low(worker.memory[i * size:][:size]) for i in range(4)]
    worker.process.terminate()
    status = worker.process.wait(TIMEOUT)
    print(f"{worker.name}: median KiB by quarter {quarters}; descriptors {before} before and "
          f"{after} after; {busy:.2f} s of work in the second after; exit status {status}")
    return (quarters[3] <= LARGEST_GROWTH * quarters[1] and after == before and busy < 0.05
            and status == 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        subprocess.run([ROOT / "scripts" / "make-certificates", folder, "caller",
                        "worker=127.0.0.1"], check=True, stdout=subprocess.DEVNULL)
        workers = []
        for is_secure in False, True:
            workers.append(Worker(folder, is_secure))
            stack.callback(workers[-1].process.kill)
        before = [descriptors_at_rest(worker) for worker in workers]
        soak(workers, options.seconds, options.seed)
        verdicts = [judge(*pair) for pair in zip(workers, before)]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
