"""What the rivals share: reading a job, and timing its rounds."""

import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Job = dict[str, Any]


def read(path: Path, part: str = "train") -> tuple[Job, np.ndarray, np.ndarray]:
    job = json.loads(path.read_text())
    arrays = np.load(path.parent / job["data"][part]["path"])
    return job, arrays["x"], arrays["y"]


def learning_rate(job: Job) -> float:
    client = job["client"]
    return float(
        (client["update"]["options"] if "update" in client else client["optimizer"])[
            "learning_rate"
        ]
    )


def print_seconds(one_round: Callable[[], object], rounds: int) -> None:
    """Prints the median CPU seconds of a round, after one to warm up and compile."""
    one_round()
    seconds = []
    for _ in range(rounds):
        start = time.process_time()
        one_round()
        seconds.append(time.process_time() - start)
    print(statistics.median(seconds))
