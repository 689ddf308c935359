#!/usr/bin/python3
"""Reproduces NIID-Bench on Fashion-MNIST: run.py SHEAF FOLDER [OPTION...]

Trains the six jobs into FOLDER, or resumes them there, and prints the best test accuracy of each
beside the published one. Fails if any is more than a point away. The options go to `sheaf train`.
"""

import json
import subprocess
import sys
from pathlib import Path

PARTITIONS = {
    "iid": {"kind": "iid", "clients": 10},
    "dirichlet": {"kind": "dirichlet", "clients": 10, "alpha": 0.5, "balanced": True},
}
ALGORITHMS: dict[str, dict[str, object]] = {"fedavg": {}, "fedprox": {"mu": 0.01}, "scaffold": {}}

# From Flower's replication, baselines/niid_bench.
PUBLISHED = {"iid": (89.23, 89.42, 89.33), "dirichlet": (88.09, 88.15, 88.44)}


def train(command: list[str], folder: Path, partition: str, algorithm: str) -> tuple[float, float]:
    """Returns the best accuracy in percent, and the seconds that the rounds took."""
    settings: dict[str, object] = {
        "data.partition": PARTITIONS[partition],
        "algorithm": ALGORITHMS[algorithm] | {"name": algorithm},
    }
    overrides = [word for key, value in settings.items()
                 for word in ("--set", f"{key}={json.dumps(value)}")]
    subprocess.run([*command, "--out", str(folder), "--resume", *overrides], check=True)
    lines = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    return (100 * max(line["test"]["accuracy"] for line in lines),
            sum(line["seconds"] for line in lines))


def main() -> int:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    command = [sys.argv[1], "train", str(Path(__file__).with_name("job.json")), *sys.argv[3:]]
    largest_gap = 0.0
    print("| partition | algorithm | published | Sheaf | seconds |")
    for partition, figures in PUBLISHED.items():
        for algorithm, published in zip(ALGORITHMS, figures):
            folder = Path(sys.argv[2]) / f"{algorithm}-{partition}"
            best, seconds = train(command, folder, partition, algorithm)
            largest_gap = max(largest_gap, abs(best - published))
            print(f"| {partition} | {algorithm} | {published} | {best:.2f} | {seconds:.0f} |",
                  flush=True)
    return int(largest_gap > 1)


if __name__ == "__main__":
    sys.exit(main())
