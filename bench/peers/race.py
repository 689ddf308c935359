"""Races Sheaf against the fastest peers on a benchmark job, on two cores."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from job import Json, load_job
from peer import ENGINES
from task import CORES

CONTENDERS = {"2nn": ["jax-pmap", "numpy"], "cnn": ["torch-fused"], "many": ["jax-pmap"]}
LOSS_TOLERANCE = {"2nn": 0.2, "cnn": 0.1, "many": 0.05}  # relative; seeds differ by less
UNTIMED_SHARE, UNTIMED_SECONDS = 0.5, 0.5  # allowed for writing between rounds, and for noise


def run_peer(path: Path, engine: str) -> Json:
    peer = Path(__file__).with_name("peer.py")
    command = [sys.executable, "-B", str(peer), str(path), "--engine", engine]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def run_sheaf(
    sheaf: str, path: Path, *options: str, threads: int = CORES
) -> tuple[list[Json], float, float]:
    """Returns the metrics, the process's wall time and its peak memory in MB."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as log:
        out = Path(scratch) / "out"
        command = [sheaf, "train", str(path), "--out", str(out), *options]
        command += ["--threads", str(threads)]
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.stderr.buffer.write(log.read()[-2000:])
            raise subprocess.CalledProcessError(process.returncode, sheaf)
        lines = (out / "metrics.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines], wall, usage.ru_maxrss / 1024


def doubts(path: Path, metrics: list[Json], wall: float, startup: float, best: Json) -> list[str]:
    """Returns the reasons not to believe that Sheaf did the same work in the time it reports."""
    job, later = load_job(path), [line["seconds"] for line in metrics[1:]]
    timed, loss = sum(later), metrics[-1]["train"]["loss"]
    checks = {
        f"it ran {len(metrics)} rounds, not {job['rounds']}": len(metrics) == job["rounds"],
        f"not every round trained on {best['examples']} examples": all(
            line["train"]["examples"] == best["examples"] for line in metrics
        ),
        f"its later rounds add up to {timed:.2f} s, but took {wall - startup:.2f} s": (
            timed <= wall and wall - startup <= (1 + UNTIMED_SHARE) * timed + UNTIMED_SECONDS
        ),
        "its median round is under half its mean": 2 * statistics.median(later)
        > timed / len(later),
        f"its final loss is {loss:.4f}, but the peer's is {best['loss']:.4f}": (
            abs(loss / best["loss"] - 1) <= LOSS_TOLERANCE.get(path.stem, 0.2)
        ),
    }
    return [doubt for doubt, passed in checks.items() if not passed]


def print_table(results: list[Json]) -> None:
    print(f"{'engine':12}{'s/round':>10}{'start-up s':>12}{'peak MB':>9}{'loss':>8}")
    for r in results:
        print(
            f"{r['engine']:12}{r['seconds']:10.4f}{r['startup_seconds']:12.2f}"
            f"{r['peak_rss_mb']:9.0f}{r['loss']:8.4f}"
        )


def median_round(metrics: list[Json]) -> float:
    return statistics.median(line["seconds"] for line in metrics[1:])


def race(program: str, path: Path, engines: list[str]) -> Json:
    """Prints the race's table, and returns its figures."""
    _, startup, _ = run_sheaf(program, path, "--set", "rounds=1")
    metrics, wall, memory = run_sheaf(program, path)
    sheaf: Json = {
        "engine": "sheaf",
        "seconds": median_round(metrics),
        "startup_seconds": startup,
        "peak_rss_mb": memory,
        "loss": metrics[-1]["train"]["loss"],
    }
    peers = [run_peer(path, engine) for engine in engines]
    best = min(peers, key=lambda peer: peer["seconds"])
    ratio = best["seconds"] / sheaf["seconds"]
    problems = doubts(path, metrics, wall, startup, best)
    print_table([*peers, sheaf])
    for problem in problems:
        print(f"FAIL sheaf: {problem}")
    print(f"{path.stem}: sheaf is {ratio:.2f} x the fastest peer ({best['engine']})")
    return {"sheaf": sheaf, "rival": best, "ratio": ratio, "problems": problems}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sheaf")
    parser.add_argument("job", type=Path)
    parser.add_argument("--need", type=float, default=0.0, metavar="RATIO")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, metavar="ENGINE")
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    engines = args.engines or CONTENDERS.get(args.job.stem, ["torch-fused", "jax-pmap"])
    try:
        result = race(args.sheaf, args.job, engines)
    except (
        OSError,
        LookupError,
        ValueError,
        ZeroDivisionError,
        subprocess.SubprocessError,
    ) as error:
        sys.exit(f"{args.job.stem}: no result: {type(error).__name__}: {error}")
    return 1 if result["problems"] or result["ratio"] < args.need else 0


if __name__ == "__main__":
    sys.exit(main())
