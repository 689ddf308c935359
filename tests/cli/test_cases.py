"""Runs tests/cases on each kind of stack, and again from what `sheaf check --emit` prints."""

import importlib.util
import json
import os
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import ROOT, SHEAF

FOLDER = ROOT / "tests" / "cases"
STACKS = ROOT / "examples" / "stacks"


def import_runner():
    specification = importlib.util.spec_from_file_location("case_runner", FOLDER / "run.py")
    module = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(module)
    return module


RUNNER = import_runner()
CASES = [json.loads(line) for path in sorted(FOLDER.glob("*.jsonl"))
         for line in path.read_bytes().splitlines()]


def emit(program, form):
    return RUNNER.call([SHEAF, "check", program.name, "--emit", form], program.parent)


def without_names(document):
    """The names of steps are only for printing, and the printer may add or change them."""
    for block in [document, *document["functions"]]:
        for step in block["steps"]:
            step.pop("name", None)
    return document


def check_round_trip(case, folder):
    program = folder / "program.sheaf"
    program.write_text(case["program"])
    stored = emit(program, "json")
    for form, suffix in ("text", "sheaf"), ("json", "json"):
        copy = folder / f"copy.{suffix}"
        copy.write_text(emit(program, form))
        if without_names(json.loads(emit(copy, "json"))) != without_names(json.loads(stored)):
            raise RUNNER.Failure(f"--emit {form} changed the program:\n{copy.read_text():.2000}")


class Cases(unittest.TestCase):
    def check_all(self, cases, check):
        def failure_of(case):
            with tempfile.TemporaryDirectory() as folder:
                try:
                    return check(case, Path(folder))
                except (RUNNER.Failure, subprocess.TimeoutExpired) as failure:
                    return f"{case['name']}: {failure}"

        self.assertTrue(cases)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            failures = [failure for failure in pool.map(failure_of, cases) if failure]
        if failures:
            self.fail("\n".join(failures))

    def check_on(self, stack):
        self.check_all(CASES, lambda case, folder:
                       RUNNER.run_case(case, FOLDER, SHEAF, stack, folder / "root"))

    def test_default_stack(self):
        self.check_on(None)

    def test_one_thread(self):
        self.check_on(STACKS / "one_thread.json")

    def test_composing_stack(self):
        self.check_on(STACKS / "composing.json")

    def test_programs_survive_text_and_json(self):
        self.check_all([case for case in CASES if "type" in case], check_round_trip)


if __name__ == "__main__":
    unittest.main()
