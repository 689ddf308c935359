#!/usr/bin/python3
"""Training across processes on this machine, which needs two idle cores.

  speed   times a job on one process with two threads, on two one-thread workers and on two MPI
          ranks, measures the terms of the cost model in docs/distributed.md, and projects a round
  memory  watches a worker's resident memory over many rounds of cohorts that change in size

Each exits with 1 if its target is missed.
"""

import argparse
import json
import math
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHEAF = str(Path(os.environ.get("SHEAF", ROOT / "build" / "sheaf")).resolve())
JOB = ROOT / "bench" / "peers" / "jobs" / "2nn.json"
DATA = Path(json.loads(JOB.read_text())["data"]["train"]["x"]).parent
SLOWEST_RATIO, LARGEST_GROWTH = 1.25, 1.05
TINY_CLIENTS = ["data.partition.clients=6000", "cohort.size=2"]


@dataclass
class Worker:
    pid: int
    address: str

    def resident_kibibytes(self) -> int:
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith("VmRSS:"))


@contextmanager
def serving() -> Iterator[Worker]:
    """A one-thread worker whose data root holds the job's files."""
    command = [SHEAF, "serve", "--listen", "127.0.0.1:0", "--root", ".", "--threads", "1"]
    with subprocess.Popen(command, cwd=DATA, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
                          text=True) as process:
        try:
            assert process.stdout
            yield Worker(process.pid, process.stdout.readline().split()[-1])
        finally:
            process.terminate()


def alone(threads: int) -> list[str]:
    return [SHEAF, "train", "--threads", str(threads)]


def over(workers: list[Worker], folder: Path) -> list[str]:
    children = [[{"executor": "remote", "address": worker.address}] for worker in workers]
    stack = ["resolving", {"executor": "composing", "children": children},
             "resolving", "sequence", "data", "eager"]
    (folder / "stack.json").write_text(json.dumps({"stack": stack}))
    return alone(1) + ["--stack", str(folder / "stack.json")]


def on_two_ranks() -> list[str]:
    return [str(ROOT / "scripts" / "mpirun-alone"), "-n", "2", SHEAF + "-mpi", "train",
            "--threads", "1"]


def start(command: list[str], folder: Path, settings: list[str]) -> subprocess.Popen[bytes]:
    changes = [word for setting in settings for word in ("--set", setting)]
    with open(folder / "log", "wb") as log:
        return subprocess.Popen(
            [*command, str(JOB), "--out", str(folder / "out"), "--overwrite", *changes],
            stdin=subprocess.DEVNULL, stderr=log)


def finish(process: subprocess.Popen[bytes], folder: Path) -> None:
    if process.wait():
        sys.exit((folder / "log").read_text())


@dataclass
class Timing:
    round: float  # the median, in seconds
    whole: float  # with starting and reading the data


def train(command: list[str], folder: Path, rounds: int, settings: list[str]) -> Timing:
    began = time.monotonic()
    finish(start(command, folder, [f"rounds={rounds}", *settings]), folder)
    whole = time.monotonic() - began
    lines = (folder / "out" / "metrics.jsonl").read_text().splitlines()
    return Timing(statistics.median(json.loads(line)["seconds"] for line in lines), whole)


def pump(source: socket.socket, target: socket.socket) -> int:
    total = 0
    with suppress(ConnectionError):
        while chunk := source.recv(1 << 20):
            target.sendall(chunk)
            total += len(chunk)
        target.shutdown(socket.SHUT_WR)
    return total


def count_bytes(workers: list[Worker], folder: Path, rounds: int) -> tuple[int, int]:
    """Down to the first worker and up from it, in a whole run, by relaying its connection."""
    host, port = workers[0].address.rsplit(":", 1)
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(2) as pool:
        listener.settimeout(60)
        relayed = Worker(workers[0].pid, f"127.0.0.1:{listener.getsockname()[1]}")
        process = start(over([relayed, *workers[1:]], folder), folder, [f"rounds={rounds}"])
        with listener.accept()[0] as near, socket.create_connection((host, int(port))) as far:
            down, up = pool.map(pump, (near, far), (far, near))
        finish(process, folder)
    return down, up


@dataclass
class Costs:
    client: float
    server: float
    grpc_link: float
    mpi_link: float
    down: float
    up: float


def project(costs: Costs, options: argparse.Namespace) -> None:
    machines, rate = options.machines, options.gigabits * 1e9 / 8
    down, up, trip = costs.down / rate, costs.up / rate, 2 * options.latency / 1e3
    fan, depth = math.ceil(math.sqrt(machines)), math.ceil(math.log2(machines))
    work = options.clients_per_core * costs.client + costs.server
    shapes = {
        "gRPC, one coordinator over all": machines * (costs.grpc_link + down + up) + trip,
        f"gRPC, two levels of {fan}": 2 * (fan * (costs.grpc_link + down + up) + trip),
        f"MPI, a tree {depth} deep":
            depth * (depth + 1) / 2 * (costs.mpi_link + down) + depth * (up + trip)}
    print(f"\nprojection, not a measurement: {machines} machines, {options.clients_per_core} "
          f"clients a core, {options.gigabits} Gbit/s, {options.latency} ms each way")
    for shape, links in shapes.items():
        print(f"  {shape:32} {1e3 * (work + links):7.0f} ms a round, "
              f"{work / (work + links):4.0%} of it work")


def speed(options: argparse.Namespace, folder: Path) -> bool:
    rounds = options.rounds or 100
    with ExitStack() as stack:
        workers = [stack.enter_context(serving()) for _ in range(2)]
        commands = {"one process, two threads": alone(2), "two workers": over(workers, folder),
                    "two MPI ranks": on_two_ranks()}
        # They take turns, so that a machine whose speed wanders treats them alike.
        turns = [{name: train(command, folder, rounds, []) for name, command in commands.items()}
                 for _ in range(options.repeats)]
        timings = {name: min((turn[name] for turn in turns), key=lambda timing: timing.round)
                   for name in commands}
        idle = [train(command, folder, rounds, TINY_CLIENTS).round for command in commands.values()]
        short, long = (count_bytes(workers, folder, count) for count in (2, 7))
    down, up = ((more - less) / 5 for less, more in zip(short, long))
    base = timings["one process, two threads"]
    for name, timing in timings.items():
        print(f"{name:26} {1e3 * timing.round:6.1f} ms a round ({timing.round / base.round:.2f}x), "
              f"{timing.whole:5.1f} s in all ({timing.whole / base.whole:.2f}x)")
    two, ten = (train(alone(1), folder, rounds // 4 + 1, [f"cohort.size={size}"]).round
                for size in (2, 10))
    costs = Costs((ten - two) / 8, idle[0], max(idle[1] - idle[0], 0) / 2,
                  max(idle[2] - idle[0], 0), down, up)
    print(f"\nclient {1e3 * costs.client:.2f} ms, server {1e3 * costs.server:.2f} ms, link "
          f"{1e3 * costs.grpc_link:.2f} ms (gRPC) or {1e3 * costs.mpi_link:.2f} ms (MPI), "
          f"{down:,.0f} bytes down, {up:,.0f} up")
    project(costs, options)
    return all(timing.round <= SLOWEST_RATIO * base.round for timing in timings.values())


def memory(options: argparse.Namespace, folder: Path) -> bool:
    rounds = options.rounds or 2000
    settings = [f"rounds={rounds}", "data.partition.clients=2000", 'cohort.sampling="poisson"',
                'model.layers=[{"type": "dense", "units": 10}]']
    metrics, resident = folder / "out" / "metrics.jsonl", []
    with serving() as worker:
        process = start(over([worker], folder), folder, settings)
        for due in range(rounds // 10, rounds + 1, rounds // 10):
            while process.poll() is None and not (
                    metrics.exists() and metrics.read_bytes().count(b"\n") >= due - 10):
                time.sleep(0.01)
            resident.append(worker.resident_kibibytes())
            print(f"round {due:6}: {resident[-1] / 1024:.1f} MiB")
        finish(process, folder)
    growth = max(resident[1:]) / resident[1]
    print(f"growth after round {rounds // 5}: {growth - 1:.1%}")
    return growth <= LARGEST_GROWTH


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["speed", "memory"])
    parser.add_argument("--rounds", type=int, help="by default 100, or 2,000 for memory")
    parser.add_argument("--repeats", type=int, default=3, help="of each timing; the best counts")
    parser.add_argument("--machines", type=int, default=1000)
    parser.add_argument("--clients-per-core", type=int, default=10)
    parser.add_argument("--gigabits", type=float, default=10)
    parser.add_argument("--latency", type=float, default=0.1, help="in milliseconds, one way")
    options = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        met = (speed if options.what == "speed" else memory)(options, Path(folder))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
