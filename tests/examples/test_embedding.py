"""Runs each of the small programs in examples/embedding."""

import json
import unittest

import numpy as np

from support import SOURCES, ExampleTest


class Embedding(ExampleTest):
    def test_minimal(self):
        self.assertEqual(float(self.output_of("minimal")), np.mean([68.5, 70.25, 71.25]))

    def test_event_loop(self):
        self.assertEqual(int(self.output_of("event_loop")), 2 * 1000)

    def test_by_hand(self):
        self.assertEqual(int(self.output_of("by_hand")), 1 + 2 + 3 + 4)

    def test_worker(self):
        self.assertEqual(int(self.output_of("worker")), 1 + 2 + 3)

    def test_linear_regression(self):
        *rounds, weights = map(json.loads, self.output_of("linear_regression").splitlines())
        self.assertEqual({metrics["examples"] for metrics in rounds}, {8 * 5})
        self.assertLess(rounds[-1]["loss"], 1e-4 * rounds[0]["loss"])
        self.assertEqual(weights["non_trainable"], {"c": 1})
        trained = weights["trainable"]
        np.testing.assert_allclose(trained["a"] + [trained["b"]], [2, -1, 3 - 1], atol=0.01)

    def test_custom_executor(self):
        lines = self.output_of("custom_executor", SOURCES / "custom_executor.json").splitlines()
        self.assertEqual(lines, ["6", "6", "refused: the quota of 2 calls is spent"])
        (self.folder / "s.json").write_text('{"stack": [{"executor": "quota"}, "eager"]}')
        self.assert_fails(self.run_example("custom_executor", "s.json"), "calls")

    def test_custom_op(self):
        x = np.array([-1, 0, 2, 800])
        found = json.loads(self.output_of("custom_op"))
        self.assertAlmostEqual(found["loss"], np.logaddexp(0, x).sum())
        self.assertAlmostEqual(found["slope"], (1 / (1 + np.exp(-x))).sum())


if __name__ == "__main__":
    unittest.main()
