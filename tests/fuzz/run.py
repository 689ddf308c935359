#!/usr/bin/python3
"""Runs libFuzzer on each target for a given CPU time. `make fuzz` calls this.

Corpora stay in the build folder, so a later run goes on from where the last one stopped.
"""

import argparse
import os
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.dont_write_bytecode = True
import seeds  # noqa: E402

PROGRAMS = ("serialization/notation/*.c", "computations/**/*.c", "values/dtype.c")
STORED = ("serialization/*.c", "serialization/json/*.c", "serialization/tensors/*.c")
FORMATS = ("datasets/formats/*.c", "serialization/tensors/npy.c")

# For each target, the longest input and the sources of its dictionary.
TARGETS = {
    "notation": (1024, PROGRAMS),
    "values": (512, (*STORED, "serialization/notation/parse_type.c", "values/*.c")),
    "stored": (4096, (*STORED, *PROGRAMS)),
    "job": (3072, ("serialization/json/job_keys.c", "datasets/**/*.[ch]", "learning/**/*.[ch]",
                   "jobs/**/*.[ch]")),
    "stack": (1024, ("executors/**/*.c", "transports/grpc/remote_config.c")),
    "weights": (4096, (*STORED, "datasets/encoding/encoding*.c", "values/dtype.c")),
    "arrays": (1024, FORMATS),
    "csv": (512, FORMATS),
    "leaf": (512, FORMATS),
    "protobuf": (4096, ("serialization/protobuf/*.c", "importers/tff/*.c", *PROGRAMS)),
    "graph": (13312, ("importers/tensorflow/**/*.[ch]", "importers/common/*.[ch]")),
    "onnx": (4096, ("importers/onnx/**/*.c",)),
    "hlo": (16384, ("importers/xla/*.c", "importers/common/*.[ch]")),
    "grpc": (8192, ("transports/grpc/*.c",)),
    "link": (4096, PROGRAMS),
}


def prepare(name, sheaf, folder):
    longest, sources = TARGETS[name]
    for part in ("corpus", "seeds", "faults"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(getattr(seeds, name)(sheaf)):
        if len(seed) <= longest:
            (folder / "seeds" / str(number)).write_bytes(seed)
    (folder / "words").write_text("".join(f'"{word}"\n' for word in seeds.words(*sources)))
    return [f"--target={name}", f"-max_len={longest}", f"-dict={folder}/words", "-timeout=25",
            "-entropic=0", "-print_funcs=0", "-print_final_stats=1",
            f"-artifact_prefix={folder}/faults/", folder / "corpus", folder / "seeds",
            Path(__file__).parent / "inputs" / name]


def cpu_seconds(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def spent_by_children():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def fuzz(command, seconds, log):
    """Gives the exit status and the CPU time. libFuzzer's own limit would go by the clock."""
    before = spent_by_children()
    with log.open("wb") as output, tempfile.TemporaryDirectory() as scratch:
        environment = os.environ | {"TMPDIR": scratch, "OPENBLAS_NUM_THREADS": "1"}
        with subprocess.Popen(command, stderr=output, env=environment) as process:
            while process.poll() is None:
                if cpu_seconds(process) >= seconds:
                    process.send_signal(signal.SIGUSR1)
                time.sleep(0.5)
    return process.returncode, spent_by_children() - before


def last(pattern, text):
    return (re.findall(pattern, text) or ["?"])[-1]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("sheaf", type=Path)
    parser.add_argument("build", type=Path)
    parser.add_argument("targets", nargs="*", help=" ".join(TARGETS))
    options = parser.parse_args()
    if unknown := set(options.targets) - set(TARGETS):
        parser.error(f"no target {unknown.pop()}; there are: {' '.join(TARGETS)}")
    failed = False
    for name in options.targets or TARGETS:
        folder = options.build / "runs" / name
        command = [options.build / "fuzzer", *prepare(name, options.sheaf.resolve(), folder)]
        status, spent = fuzz(command, options.seconds, folder / "log")
        log = (folder / "log").read_text(errors="replace")
        runs, edges = last(r"executed_units: (\d+)", log), last(r" cov: (\d+)", log)
        verdict = f"FAULT: see {folder}/log" if status else "ok"
        print(f"{name}: {spent:.0f} s of CPU, {runs} runs, {edges} edges, {verdict}", flush=True)
        failed |= bool(status)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
