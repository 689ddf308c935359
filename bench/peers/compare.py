"""Compares Sheaf with its rivals on two cores, and adds the figures to BUILD/bench/results.json."""

import argparse
import json
import math
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from job import Json, load_job
from race import CONTENDERS, median_round, race, run_sheaf
from task import CORES
from variety import JOBS, VARIANTS, write_job

SCALING_ROUNDS = {"2nn": 30, "cnn": 5, "many": 30}
WIDE = Path(__file__).parents[1] / "wide"
REPEATS = 5
LOSS_TOLERANCE = 0.25  # relative; the two start from different weights


def processor() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.partition(":")[2].strip()
    return platform.machine()


def measure_machine(build: Path) -> Json:
    isa, peak = subprocess.check_output([build / "bench/peak"], text=True).split()
    versions = {name: version(name) for name in ("jax", "numpy", "torch")}
    print(f"{processor()}, {isa}: a peak of {peak} GFLOP/s a core; {versions}")
    return {"processor": processor(), "isa": isa, "peak_gflops": float(peak), "versions": versions}


def operations_an_example(model: Json) -> int:
    """Of plain products and convolutions, forward and backward. The input needs no gradient."""
    shape, counts = model["input"], []
    for layer in model["layers"]:
        match layer["type"]:
            case "conv2d":  # with "same" padding
                counts.append(math.prod(shape) * layer["kernel_size"] ** 2 * layer["filters"])
                shape = [*shape[:2], layer["filters"]]
            case "max_pooling2d":
                shape = [shape[0] // 2, shape[1] // 2, shape[2]]
            case "dense":
                counts.append(math.prod(shape) * layer["units"])
                shape = [layer["units"]]
    return 2 * (3 * sum(counts) - counts[0])


def measure_race(build: Path, name: str, machine: Json) -> Json:
    path = JOBS / f"{name}.json"
    result = race(str(build / "sheaf"), path, CONTENDERS[name])
    operations = operations_an_example(load_job(path)["model"]) * result["rival"]["examples"]
    share = operations / result["sheaf"]["seconds"] / (1e9 * CORES * machine["peak_gflops"])
    print(f"{name}: {share:.0%} of the peak\n")
    return result | {"share_of_peak": share}


def measure_variety(build: Path, name: str, machine: Json) -> Json:
    with tempfile.TemporaryDirectory() as scratch:
        path = write_job(name, Path(scratch))
        metrics, _, _ = run_sheaf(str(build / "sheaf"), path)
        command = [sys.executable, "-B", str(Path(__file__).with_name("modules.py")), str(path)]
        rival: Json = {"engine": "torch-modules", **json.loads(subprocess.check_output(command))}
    seconds, train = median_round(metrics), metrics[-1]["train"]
    ratio = rival["seconds"] / seconds
    checks = {
        "the counts of examples differ": train["examples"] == rival["examples"],
        "the final losses differ": math.isclose(
            train["loss"], rival["loss"], rel_tol=LOSS_TOLERANCE, abs_tol=0.05
        ),
        "it is slower than PyTorch": ratio >= 1,
    }
    print(
        f"{name:10}{seconds:8.4f} s, PyTorch {rival['seconds']:.4f} s: {ratio:5.2f} x; "
        f"losses {train['loss']:.3f} and {rival['loss']:.3f}"
    )
    return {
        "about": VARIANTS[name].about,
        "sheaf": {"seconds": seconds, "loss": train["loss"]},
        "rival": rival,
        "ratio": ratio,
        "problems": [problem for problem, passed in checks.items() if not passed],
    }


def measure_wide(build: Path, name: str, machine: Json) -> Json:
    with tempfile.NamedTemporaryFile("r") as figures:
        script = [sys.executable, "-B", str(WIDE / "rivals.py"), str(build / "sheaf")]
        subprocess.run([*script, name, "--json", figures.name], check=True)
        result: Json = json.load(figures)[name]
    return result


def measure_threads(build: Path, name: str, machine: Json) -> Json:
    """The two take turns, and each keeps its best median."""
    path, rounds = JOBS / f"{name}.json", f"rounds={SCALING_ROUNDS[name]}"
    best = {1: math.inf, CORES: math.inf}
    for threads in [*best] * REPEATS:
        metrics, _, _ = run_sheaf(str(build / "sheaf"), path, "--set", rounds, threads=threads)
        best[threads] = min(best[threads], median_round(metrics))
    ratio = best[1] / best[CORES]
    print(f"{name:10}{best[1]:8.4f} s on one thread, {best[CORES]:.4f} s on two: {ratio:.2f} x")
    return {"one": best[1], "two": best[CORES], "ratio": ratio}


def seconds_until_training(sheaf: Path, path: Path) -> float:
    """From the launch until the first line of metrics is written, less that round's own time."""
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"
        lines = out / "metrics.jsonl"
        command = [str(sheaf), "train", str(path), "--out", str(out), "--set", "rounds=2"]
        start = time.perf_counter()
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not (lines.exists() and lines.stat().st_size):
                time.sleep(0.002)
            waited = time.perf_counter() - start
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        return waited - float(json.loads(lines.read_text().splitlines()[0])["seconds"])


def measure_startup(build: Path, name: str, machine: Json) -> Json:
    path = JOBS / f"{name}.json"
    seconds = statistics.median(
        seconds_until_training(build / "sheaf", path) for _ in range(REPEATS)
    )
    print(f"{name:10}the first round starts after {seconds:.2f} s")
    return {"seconds": seconds}


PARTS: dict[str, tuple[Callable[[Path, str, Json], Json], list[str]]] = {
    "race": (measure_race, [*CONTENDERS]),
    "wide": (measure_wide, sorted(path.stem for path in WIDE.glob("jobs/*.json"))),
    "variety": (measure_variety, [*VARIANTS]),
    "threads": (measure_threads, [*CONTENDERS]),
    "startup": (measure_startup, [*CONTENDERS]),
}


def chosen_jobs(parser: argparse.ArgumentParser, wanted: list[str]) -> list[tuple[str, str]]:
    known = [(part, name) for part, (_, names) in PARTS.items() for name in names]
    chosen = []
    for word in wanted or PARTS:
        found = [job for job in known if word in (job[0], ":".join(job))]
        if not found:
            parser.error(f"there is no part {word!r}\n{parser.epilog}")
        chosen += found
    return chosen


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(f"{part:9}{' '.join(names)}" for part, (_, names) in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("build", type=Path, help="the folder that has sheaf and bench/peak")
    parser.add_argument("parts", nargs="*", metavar="PART[:JOB]", help="by default, all")
    args = parser.parse_args()
    jobs, path = chosen_jobs(parser, args.parts), args.build / "bench/results.json"
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    results = json.loads(path.read_text()) if args.parts and path.exists() else {}
    results["machine"], problems = measure_machine(args.build), []
    for part, name in jobs:
        figures = results.setdefault(part, {})
        try:
            figures[name] = PARTS[part][0](args.build, name, results["machine"])
            problems += [f"{part}:{name}: {what}" for what in figures[name].get("problems", [])]
        except (OSError, subprocess.SubprocessError) as error:
            figures.pop(name, None)
            problems.append(f"{part}:{name}: no result: {error}")
        path.write_text(json.dumps(results, indent=2) + "\n")
        sys.stdout.flush()
    for problem in problems:
        print(f"FAIL {problem}")
    print(f"wrote {path}")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
