#!/usr/bin/python3
"""Measures the loading of data files. Run it from the repository's root, after `make`.

    python3 bench/data.py csv [--megabytes 1000]     a CSV file against pandas, and a tenth of it
    python3 bench/data.py folder [--clients 100000]  training on a folder, and on a tenth of it
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

FEATURES = 20
HEADER = ",".join(["site", *(f"x{i}" for i in range(FEATURES)), "label"]) + "\n"
PANDAS = """
import sys, time, pandas
start = time.perf_counter()
pandas.read_csv(sys.argv[1])
print(time.perf_counter() - start)
"""


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:7.2f} s {self.cpu_seconds:7.2f} s of CPU {self.megabytes:8.1f} MB"


def measure(*command: object) -> Cost:
    """Memory is the peak that GNU time reports: a child of this process would inherit ours."""
    with tempfile.NamedTemporaryFile("r") as report:
        start = time.perf_counter()
        result = subprocess.run(["/usr/bin/time", "-o", report.name, "-f", "%U %S %M",
                                 *map(str, command)], capture_output=True, text=True)
        seconds = time.perf_counter() - start
        if result.returncode:
            sys.exit(result.stderr)
        user, system, kibibytes = map(float, report.read().split())
    return Cost(seconds, user + system, kibibytes * 1024 / 1e6, result.stdout)


def best_of(runs: int, *command: object) -> Cost:
    return min((measure(*command) for _ in range(runs)), key=lambda cost: cost.seconds)


def make_rows(count: int, digits: int) -> list[str]:
    rng = random.Random(0)
    return [",".join([f"site{rng.randrange(100)}",
                      *(f"{rng.gauss(0, 1):.{digits}f}" for _ in range(FEATURES)),
                      rng.choice(["yes", "no"])]) + "\n" for _ in range(count)]


def write_job(path: Path, source: dict[str, object], **more: object) -> Path:
    path.write_text(json.dumps({
        "rounds": 20,
        "data": {"train": {"format": "csv", "label": "label", **source}, "classes": ["no", "yes"]},
        "model": {"input": [FEATURES], "layers": [{"type": "dense", "units": 1}],
                  "loss": "binary_crossentropy"},
        "client": {"optimizer": {"name": "sgd"}, "batch_size": 10},
        **more}))
    return path


def run_csv(sheaf: str, folder: Path, megabytes: int, digits: int, runs: int) -> None:
    block = make_rows(5000, digits)
    text, path = "".join(block), folder / "rows.csv"
    job = write_job(folder / "job.json", {"path": path.name, "client": "site"})
    tenth, costs = max(round(megabytes * 1e5 / len(text)), 1), []
    for blocks in (tenth, 10 * tenth):
        with path.open("w") as file:
            file.writelines([HEADER, *[text] * blocks])
        rows = blocks * len(block)
        costs.append(best_of(runs, sheaf, "inspect", job))
        assert f"train: {rows} examples" in costs[-1].output
        tensors = rows * (FEATURES + 1) * 4 / 1e6
        print(f"{path.stat().st_size / 1e6:.0f} MB, {rows} rows, {tensors:.0f} MB of tensors")
        print(f"  sheaf  {costs[-1]}, {costs[-1].megabytes / tensors:.2f} times the tensors")
    pandas = best_of(runs, sys.executable, "-c", PANDAS, path)
    print(f"  pandas {pandas}, of which read_csv {float(pandas.output):.2f} s")
    print(f"ten times the rows: {costs[1].seconds / costs[0].seconds:.1f} times the time")


def run_folder(sheaf: str, folder: Path, clients: int, digits: int) -> None:
    rows, each = make_rows(5000, digits), 20
    job = write_job(folder / "job.json",
                    {"path": "clients", "features": [f"x{i}" for i in range(FEATURES)]},
                    cohort={"size": 100})
    (folder / "clients").mkdir()
    for first, count in ((0, clients // 10), (clients // 10, clients)):
        for client in range(first, count):
            start = client * each % len(rows)
            (folder / f"clients/{client}.csv").write_text(HEADER + "".join(rows[start:][:each]))
        cost = measure(sheaf, "train", job, "--out", folder / "out", "--overwrite")
        print(f"{count:7} clients, {count * each * (FEATURES + 1) * 4 / 1e6:5.0f} MB of tensors; "
              f"20 rounds of 100: {cost}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["csv", "folder"])
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--clients", type=int, default=100_000)
    parser.add_argument("--digits", type=int, default=6, help="after each number's point")
    parser.add_argument("--runs", type=int, default=3, help="the fastest counts")
    options = parser.parse_args()
    sheaf = os.environ.get("SHEAF", "build/sheaf")
    with tempfile.TemporaryDirectory() as scratch:
        if options.what == "csv":
            run_csv(sheaf, Path(scratch), options.megabytes, options.digits, options.runs)
        else:
            run_folder(sheaf, Path(scratch), options.clients, options.digits)


if __name__ == "__main__":
    main()
