"""What TensorFlow's stateful random ops draw: RANDOM in expressions.py. The bounds are so wide that
a correct generator fails one far less than once in a million runs."""

import json
import math
import unittest
from pathlib import Path

import numpy as np

from support import ROOT, CommandTest

PROGRAM = Path(__file__).resolve().parent / "tff" / "random.pb"
normal_below = np.vectorize(lambda x: (1 + math.erf(x / math.sqrt(2))) / 2)


class Draws(CommandTest):
    def draws(self, program=PROGRAM, argument=0, *options):
        return json.loads(self.succeed("run", program, "--arg", "-", *options,
                                       stdin=json.dumps(argument)).stdout)

    def assert_uniform(self, sample):
        """Kolmogorov and Smirnov's test, and that neighbours are not correlated."""
        ranks = (np.arange(len(sample)) + 0.5) / len(sample)
        self.assertLess(np.abs(np.sort(sample) - ranks).max(), 3.5 / math.sqrt(len(sample)))
        self.assertLess(abs(np.corrcoef(sample[1:], sample[:-1])[0, 1]), 7 / math.sqrt(len(sample)))

    def assert_shares(self, sample, shares):
        self.assertEqual(set(sample), set(shares))
        for value, share in shares.items():
            self.assertAlmostEqual(sample.count(value) / len(sample), share,
                                   delta=7 * math.sqrt(share * (1 - share) / len(sample)))

    def assert_distinct(self, rows):
        self.assertEqual(len(set(map(json.dumps, rows))), len(rows))

    def test_distributions(self):
        drawn = self.draws()
        for sample in drawn["uniform"] + drawn["seeded"]:
            self.assert_uniform(sample)
            self.assertTrue(0 <= min(sample) and max(sample) < 1)
        for sample in drawn["normal"]:
            self.assert_uniform(normal_below(sample))
            self.assertGreater(np.abs(sample).max(), 2.5)
        for sample in drawn["truncated"]:
            self.assert_uniform((normal_below(sample) - normal_below(-2))
                                / (1 - 2 * normal_below(-2)))
            self.assertLess(np.abs(sample).max(), 2)
        for sample in drawn["integers"]:
            self.assert_shares(sample, dict.fromkeys(range(-2, 3), 0.2))
        self.assert_shares(drawn["categorical"][0], {0: 0.25, 2: 0.75})
        self.assert_shares(drawn["dropout"][0], {0: 0.75, 4: 0.25})
        self.assert_shares(drawn["first_of_a_buffer"][0], dict.fromkeys(range(4), 0.25))

    def test_nodes_steps_and_epochs_differ(self):
        drawn = self.draws()
        self.assert_distinct(drawn["uniform"])
        self.assert_distinct(sum(drawn["steps"], []))
        orders = sum(drawn["epochs"], drawn["permutation"])
        self.assert_distinct(orders + [first for first, _ in drawn["same_epochs"]])
        for order in orders:
            self.assertEqual(sorted(order), list(range(30)))
        for first, second in drawn["same_epochs"]:
            self.assertEqual(first, second)

    def test_calls_and_clients_differ(self):
        text = self.succeed("check", PROGRAM, "--emit", "text").stdout
        (self.folder / "p.sheaf").write_text(
            f"let f = {text} in (p: {{int32}}@CLIENTS -> <federated_map(f, p), <f(0), f(0)>>)")
        runs = [self.draws(), self.draws()]
        for options in [], ["--stack", ROOT / "examples/stacks/composing.json"]:
            runs += sum(self.draws("p.sheaf", [0] * 3, *options), [])
        for name in runs[0]:
            self.assert_distinct([run[name] for run in runs])


if __name__ == "__main__":
    unittest.main()
