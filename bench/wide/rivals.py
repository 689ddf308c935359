#!/usr/bin/env python3
"""Times Sheaf beside PyTorch and JAX on one core, and prints one line for each job.

Run it through bench/peers/python. A ratio above 1 means that Sheaf
is faster than the best rival. Times are CPU seconds a round, or for 10,000 rows of inference.
Sheaf's are the difference of a long and a short run, and a rival's are its median round.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
RIVALS = {
    "torch": ["torch_rival.py"],
    "torch-nhwc": ["torch_rival.py", "channels_last"],
    "jax": ["jax_rival.py"],
}
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "JAX_PLATFORMS": "cpu",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
    "PYTHONDONTWRITEBYTECODE": "1",
    # These spare the rivals the page faults of mapping each large tensor anew.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 30),
}


@dataclass(frozen=True)
class Case:
    about: str
    rounds: int
    rivals: tuple[str, ...]


IMAGES, TEXT = ("torch", "torch-nhwc"), ("torch", "jax")
CASES = {
    "resnet20": Case("ResNet-20", 3, IMAGES),
    "resnet18": Case("ResNet-18", 3, IMAGES),
    "mobilenet": Case("MobileNet", 3, IMAGES),
    "lstm": Case("two LSTMs of 256", 3, TEXT),
    "lstm_masked": Case("the LSTMs, ignoring padding", 3, TEXT),
    "transformer": Case("transformer language model", 4, TEXT),
    "transformer_short": Case("the transformer, one batch a client", 4, TEXT),
    "lora": Case("LoRA on a frozen transformer", 4, TEXT),
    "cnn": Case("small CNN", 5, IMAGES),
    "dp_cnn": Case("the CNN under DP-SGD", 4, ("torch",)),
    "dp_transformer": Case("the transformer under DP-SGD", 3, ("torch",)),
    # make_data.py writes the long input for these two counts.
    "eval_cnn": Case("the CNN, testing", 4, IMAGES),
    "predict_cnn": Case("the CNN, predicting", 4, IMAGES),
}


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def execute(*command: str | Path, environment: dict[str, str] | None = None) -> tuple[Cost, str]:
    """The command's cost, and the first line that it printed."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        child = subprocess.Popen(
            command, stdout=output, stderr=errors, env=os.environ | (environment or {})
        )
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if child.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
        return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024), output.readline()


def prepare(folder: Path) -> Path:
    """Copies the jobs and the models into `folder`, adds their data, and gives the jobs' folder."""
    for part in ("jobs", "models"):
        shutil.copytree(HERE / part, folder / part, dirs_exist_ok=True)
    execute(sys.executable, HERE / "make_data.py", folder / "jobs")
    return folder / "jobs"


def time_sheaf(sheaf: Path, job: Path, rounds: int) -> Cost:
    def run(count: int) -> Cost:
        if not job.stem.startswith(("eval", "predict")):
            out: list[str | Path] = ["--out", job.with_name("out"), "--overwrite"]
            return execute(sheaf, "train", job, "--threads", "1", "--set", f"rounds={count}", *out)[
                0
            ]
        rows = job.with_name("mnist_test.npz" if count == 1 else f"mnist_test_{count}.npz")
        common: list[str | Path] = [
            job,
            "--threads",
            "1",
            "--weights",
            job.with_name("start.safetensors"),
        ]
        if job.stem.startswith("eval"):
            return execute(sheaf, "eval", *common, "--set", f'data.test.path="{rows.name}"')[0]
        return execute(sheaf, "predict", *common, "--input", rows, "--probabilities")[0]

    short, long = run(1), run(1 + rounds)
    return Cost((long.seconds - short.seconds) / rounds, long.megabytes)


def time_rival(rival: str, job: Path, rounds: int) -> Cost:
    script, *options = RIVALS[rival]
    cost, line = execute(
        sys.executable, HERE / script, job, str(rounds), *options, environment=ENVIRONMENT
    )
    return Cost(float(line), cost.megabytes)


def compare(sheaf: Path, job: Path) -> dict[str, Any]:
    case, start = CASES[job.stem], job.parent / "start"
    execute(sheaf, "train", job, "--set", "rounds=0", "--out", start, "--overwrite")
    shutil.copy(start / "model.safetensors", job.with_name("start.safetensors"))
    ours = time_sheaf(sheaf, job, case.rounds)
    theirs = {rival: time_rival(rival, job, case.rounds) for rival in case.rivals}
    best = min(theirs, key=lambda rival: theirs[rival].seconds)
    ratio = theirs[best].seconds / ours.seconds
    everyone = {"sheaf": ours} | theirs
    costs = (
        f"{name} {cost.seconds:.3f} s {cost.megabytes:.0f} MB" for name, cost in everyone.items()
    )
    print(f"{job.stem:<18} ratio {ratio:5.2f}   {' | '.join(costs)}", flush=True)
    return {
        "about": case.about,
        "sheaf": vars(ours),
        "rival": {"engine": best, **vars(theirs[best])},
        "ratio": ratio,
        "problems": ["it is slower than its rival"] if ratio < 1 else [],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sheaf", type=Path, help="the sheaf binary")
    parser.add_argument(
        "names", nargs="*", metavar="NAME", help=f"any of {', '.join(CASES)}; by default all"
    )
    parser.add_argument(
        "--need", type=float, default=0.0, metavar="RATIO", help="fail if any job is below this"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the figures there too")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(CASES):
        parser.error(f"unknown jobs: {', '.join(sorted(unknown))}")
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        jobs = prepare(Path(folder))
        sheaf = arguments.sheaf.resolve()
        results = {name: compare(sheaf, jobs / f"{name}.json") for name in arguments.names or CASES}
    if arguments.json:
        arguments.json.write_text(json.dumps(results))
    ratios = [result["ratio"] for result in results.values()]
    if len(ratios) > 1:
        mean = statistics.geometric_mean(ratios)
        print(f"least ratio {min(ratios):.2f}, geometric mean {mean:.2f}")
    sys.exit(min(ratios) < arguments.need)


if __name__ == "__main__":
    main()
