"""Runs each of examples/programs on each of examples/stacks, against NumPy."""

import json
import unittest

import numpy as np

from support import ROOT, CommandTest

PROGRAMS = ROOT / "examples" / "programs"


def pooled(clients, key):
    return [row for client in clients for row in client[key]]


def mean(clients):
    return np.concatenate(clients).mean()


def mean_and_variance(clients):
    readings = np.concatenate(clients)
    return {"mean": readings.mean(), "variance": readings.var()}


def histogram(argument):
    bins = [-np.inf, *argument["edges"], np.inf]
    return np.histogram(np.concatenate(argument["values"]), bins)[0]


def group_by(clients):
    cities, amounts = np.array(pooled(clients, "city")), np.array(pooled(clients, "amount"))
    groups = {city: amounts[cities == city] for city in sorted(set(cities))}
    return {"city": list(groups), "rows": [len(group) for group in groups.values()],
            "total": [group.sum() for group in groups.values()],
            "average": [group.mean() for group in groups.values()]}


def k_means(argument):
    centres = np.array(argument["centres"])
    points = np.array([point for client in argument["points"] for point in client])
    for _ in range(3):
        nearest = np.linalg.norm(points[:, None] - centres, axis=2).argmin(1)
        for centre in set(nearest):
            centres[centre] = points[nearest == centre].mean(0)
    return centres


def linear_regression(clients):
    x, y = np.array(pooled(clients, "x")), np.array(pooled(clients, "y"))
    weights = np.linalg.lstsq(np.column_stack([x, np.ones(len(y))]), y, rcond=None)[0]
    return {"slopes": weights[:2], "intercept": weights[2]}


def descend(layers, pixels, labels):
    """One step of SGD on a list of (kernel, bias), by backpropagation."""
    inputs = [pixels / 255]
    for kernel, bias in layers[:-1]:
        inputs.append(np.maximum(inputs[-1] @ kernel + bias, 0))
    odds = np.exp(inputs[-1] @ layers[-1][0] + layers[-1][1])
    error = (odds / odds.sum(1, keepdims=True) - np.eye(odds.shape[1])[labels]) / len(labels)
    stepped = []
    for (kernel, bias), x in zip(reversed(layers), reversed(inputs)):
        stepped.insert(0, (kernel - 0.05 * x.T @ error, bias - 0.05 * error.sum(0)))
        error = (error @ kernel.T) * (x > 0)
    return stepped


def fedavg(argument):
    trained = []
    for client in argument["examples"]:
        layers = [(np.array(layer["kernel"]), np.array(layer["bias"]))
                  for layer in argument["w"].values()]
        for row in range(0, len(client["y"]), 10):
            batch = slice(row, row + 10)
            layers = descend(layers, np.array(client["x"][batch]), client["y"][batch])
        trained.append(layers)
    weights = [len(client["y"]) for client in argument["examples"]]
    return {name: {part: np.average([layers[i][j] for layers in trained], 0, weights)
                   for j, part in enumerate(["kernel", "bias"])}
            for i, name in enumerate(argument["w"])}


REFERENCES = {function.__name__: function for function in
              [mean, mean_and_variance, histogram, group_by, k_means, linear_regression, fedavg]}


class Examples(CommandTest):
    def assert_close(self, found, expected):
        if isinstance(expected, dict):
            self.assertEqual(list(found), list(expected))
            for key in expected:
                self.assert_close(found[key], expected[key])
        elif np.asarray(expected).dtype.kind == "f":
            self.assertEqual(np.shape(found), np.shape(expected))
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)
        else:
            self.assertEqual(found, list(expected))

    def test_every_program_has_a_reference(self):
        self.assertEqual({path.stem for path in PROGRAMS.glob("*.sheaf")}, set(REFERENCES))

    def test_results(self):
        for name, reference in REFERENCES.items():
            argument = PROGRAMS / f"{name}.argument.json"
            expected = reference(json.loads(argument.read_text()))
            with self.subTest(name):
                shown = json.loads((PROGRAMS / f"{name}.result.json").read_text())
                self.assert_close(shown, expected)
            for stack in (ROOT / "examples" / "stacks").glob("*.json"):
                with self.subTest(name, stack=stack.name):
                    done = self.succeed("run", PROGRAMS / f"{name}.sheaf", "--arg", argument,
                                        "--stack", stack)
                    self.assert_close(json.loads(done.stdout), expected)


if __name__ == "__main__":
    unittest.main()
