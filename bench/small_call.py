"""What Python adds to a small call:

    make python build/bench/small_call && PYTHONPATH=build/python python3 bench/small_call.py build
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import sheaf

CALLS = 20000
VECTOR = np.arange(8, dtype=np.float32)
CASES: dict[str, tuple[str, Any]] = {
    "a number": ("(x: int32 -> x + 1)", 1),
    "an array": ("(x: float32[?] -> x * x)", VECTOR),
    "an array to cast": ("(x: float32[?] -> x * x)", VECTOR.astype(float)),
    "a dict": ("(a: float32[8], b: float32[8] -> <sum=a + b, product=a * b>)",
               {"a": VECTOR, "b": VECTOR}),
    "ten clients": ("(x: {float32[8]}@CLIENTS -> federated_mean(x))", [VECTOR] * 10),
}


def from_c(build: Path, text: str, argument: Any) -> float:
    with tempfile.TemporaryDirectory() as folder:
        files = Path(folder, "program.sheaf"), Path(folder, "argument.json")
        files[0].write_text(text)
        files[1].write_text(json.dumps(argument, default=np.ndarray.tolist))
        return float(subprocess.check_output([build / "bench/small_call", *files]))


def from_python(text: str, argument: Any) -> float:
    program, times = sheaf.parse(text), []
    for _ in range(CALLS):
        start = time.perf_counter()
        program.run(argument)
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e6


def main(build: Path) -> None:
    print(f"{'median µs':18} {'C':>6} {'Python':>7} {'more':>6}")
    for name, (text, argument) in CASES.items():
        c, python = from_c(build, text, argument), from_python(text, argument)
        print(f"{name:18} {c:6.1f} {python:7.1f} {python - c:6.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
