"""Times each job's PyTorch module under the package, beside its notation and beside PyTorch.

from_python.py [NAME]... needs sheaf, torch and onnx. Times are CPU seconds a round, on one core.
"""

import json
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import sheaf
from rivals import CASES, prepare, time_rival
from torch_models import model_for

ROUNDS = 11  # the first ones also pay for a checkpoint and for new pages


def seconds_a_round(job: Path, **keys: Any) -> float:
    ends: list[float] = []
    with sheaf.Stack(threads=1) as stack:
        sheaf.train(job, rounds=1 + ROUNDS, stack=stack, progress=False,
                    on_round=lambda _: ends.append(time.process_time()), **keys)
    return statistics.median(later - earlier for earlier, later in zip(ends, ends[1:]))


def compare(job: Path) -> None:
    case, model = CASES[job.stem], json.loads(job.read_text())["model"]
    keys = {"torch": model_for(job.stem), "loss": model["loss"], "input": model["input"]}
    module = seconds_a_round(job, model=keys)
    notation = seconds_a_round(job)
    pytorch = min(time_rival(rival, job, case.rounds).seconds for rival in case.rivals
                  if rival.startswith("torch"))
    print(f"{job.stem:<18} module {module:.3f}   notation {notation:.3f} ({notation / module:.2f})"
          f"   PyTorch {pytorch:.3f} ({pytorch / module:.2f})", flush=True)


if __name__ == "__main__":
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as folder:
        jobs = prepare(Path(folder))
        for name in sys.argv[1:] or [n for n in CASES if not n.startswith(("eval", "predict"))]:
            compare(jobs / f"{name}.json")
