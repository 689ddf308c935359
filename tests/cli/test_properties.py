"""Seeded random programs give one result on every stack, and survive text and JSON.

SHEAF_PROGRAMS sets how many are tried.
"""

import json
import os
import tempfile
import unittest
from pathlib import Path

from random_programs import random_program
from support import SANITIZED, SHEAF
from test_cases import RUNNER, STACKS, check_round_trip

PROGRAMS = int(os.environ.get("SHEAF_PROGRAMS", 6 if SANITIZED else 40))


class Properties(unittest.TestCase):
    def check_program(self, text, argument, expected, folder):
        def run(program, *options):
            return RUNNER.call([SHEAF, "run", program, "--arg", "argument.json", *options], folder)

        (folder / "argument.json").write_text(json.dumps(argument))
        check_round_trip({"program": text}, folder)
        alone = run("program.sheaf", "--threads", "1")
        self.assertTrue(RUNNER.same(json.loads(alone), expected), f"{alone:.500} {expected}"[:999])
        self.assertEqual(run("copy.sheaf", "--threads", "2"), alone)
        self.assertEqual(run("copy.json", "--threads", "5"), alone)
        self.assertEqual(run("program.sheaf", "--stack", STACKS / "sizing.json"), alone)
        composed = run("program.sheaf", "--stack", STACKS / "composing.json")
        self.assertTrue(RUNNER.same(json.loads(composed), expected), f"{composed:.500}")

    def test_random_programs(self):
        for seed in range(PROGRAMS):
            with self.subTest(seed=seed), tempfile.TemporaryDirectory() as folder:
                self.check_program(*random_program(seed), Path(folder))


if __name__ == "__main__":
    unittest.main()
