"""What the first release stored means the same in every later one. So nothing in samples/ is ever
written again: what is new gets a file of its own."""

import json
import math
from pathlib import Path

from support import CommandTest

FOLDER = Path(__file__).resolve().parent
FIRST = FOLDER / "samples/version_1"


def alike(found, wanted):
    """Kernels round differently from one processor to the next."""
    if isinstance(wanted, float):
        return isinstance(found, float) and math.isclose(found, wanted, rel_tol=1e-5)
    if isinstance(wanted, dict):
        return list(found) == list(wanted) and alike([*found.values()], [*wanted.values()])
    if isinstance(wanted, list):
        return len(found) == len(wanted) and all(map(alike, found, wanted))
    return found == wanted


class SamplesTest(CommandTest):
    def assert_result(self, program, *options):
        argument = program.with_suffix(".arg.json")
        options += ("--arg", argument) * argument.exists()
        found = json.loads(self.succeed("run", program, *options).stdout)
        wanted = json.loads(program.with_suffix(".result.json").read_text())
        self.assertTrue(alike(found, wanted), f"{program}: {found}")

    def test_programs_give_what_they_gave(self):
        for name in ("ops.sheaf", "ops.json", "intrinsics.sheaf", "intrinsics.json",
                     "constants.sheaf", "constants.json", "bytes.json"):
            self.assert_result(FIRST / name)

    def test_later_builtins_give_what_they_gave(self):
        for result in sorted(FOLDER.glob("samples/later/*.result.json")):
            self.assert_result(result.with_name(result.name.replace(".result", "")))

    def test_values_and_stacks_mean_what_they_meant(self):
        self.assert_result(FIRST / "values.sheaf", "--stack", FIRST / "stack.json")
