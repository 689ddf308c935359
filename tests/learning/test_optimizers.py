"""Optimizers and aggregator stages, against NumPy."""

import unittest

import numpy as np

import layers
from fedavg import Sgd, differentiate
from jobs import JobTest, layer


def adagrad(state, w, g, initial_preconditioner_value=0.1, epsilon=1e-7):
    state["v"] = state.get("v", initial_preconditioner_value) + g * g
    return g / np.sqrt(state["v"] + epsilon)


def rmsprop(state, w, g, decay=0.9, epsilon=1e-7):
    state["v"] = decay * state.get("v", 0) + (1 - decay) * g * g
    return g / (np.sqrt(state["v"]) + epsilon)


def corrected(state, g, beta_1, beta_2, epsilon):
    t = state["t"] = state.get("t", 0) + 1
    state["m"] = beta_1 * state.get("m", 0) + (1 - beta_1) * g
    correction = np.sqrt(1 - beta_2 ** t) / (1 - beta_1 ** t)
    return correction * state["m"] / (np.sqrt(state["v"]) + epsilon)


def adam(state, w, g, beta_1=0.9, beta_2=0.999, epsilon=1e-7):
    state["v"] = beta_2 * state.get("v", 0) + (1 - beta_2) * g * g
    return corrected(state, g, beta_1, beta_2, epsilon)


def adamw(state, w, g, weight_decay=0.004, **options):
    return adam(state, w, g, **options) + weight_decay * w


def yogi(state, w, g, beta_1=0.9, beta_2=0.999, epsilon=1e-3, initial_preconditioner_value=1e-6):
    v = state.get("v", initial_preconditioner_value)
    state["v"] = v + (1 - beta_2) * np.sign(g * g - v) * g * g
    return corrected(state, g, beta_1, beta_2, epsilon)


CASES = [
    *((direction, {}) for direction in (adagrad, rmsprop, adam, adamw, yogi)),
    (adagrad, {"initial_preconditioner_value": 0.5, "epsilon": 0.1}),
    (rmsprop, {"decay": 0.5, "epsilon": 0.1}),
    (adamw, {"beta_1": 0, "beta_2": 0.7, "epsilon": 0.1, "weight_decay": 0.3}),
    (yogi, {"beta_1": 0.5, "beta_2": 0.7, "epsilon": 0.1, "initial_preconditioner_value": 0.02}),
]


class OptimizerTest(JobTest):
    def setUp(self):
        super().setUp()
        self.first = {}
        layers.forward(self.model, self.first, self.x)
        self.start_from(self.first)

    def gradients(self, weights, rows=slice(None)):
        return differentiate(self.model, weights, self.x[rows], self.y[rows])[1]

    def test_each_optimizer_on_either_side(self):
        """Under SGD at a rate of 1 on the other side, both take the same three steps."""
        plain = self.job["client"]["optimizer"]
        for direction, options in CASES:
            weights, states = self.first, {name: {} for name in self.first}
            for _ in range(3):
                weights = {name: weights[name] - 0.1 * direction(states[name], weights[name], g,
                                                                 **options)
                           for name, g in self.gradients(weights).items()}
            optimizer = {"name": direction.__name__, "learning_rate": 0.1, **options}
            for client, epochs, server in [(optimizer, 3, plain), (plain, 1, optimizer)]:
                with self.subTest(optimizer, epochs=epochs):
                    self.job["client"] |= {"optimizer": client, "epochs": epochs}
                    self.job |= {"server": {"optimizer": server}, "rounds": 3 // epochs}
                    self.assert_weights(self.train(), weights)

    def test_weight_decay_joins_the_clipped_gradient(self):
        def each(bound):
            return lambda g: {name: x * min(1, bound / np.linalg.norm(x)) for name, x in g.items()}

        def whole(g):
            norm = np.sqrt(sum(np.square(x).sum() for x in g.values()))
            return {name: x * min(1, 0.1 / norm) for name, x in g.items()}

        for options, clip in [
            ({"clipvalue": 0.05}, lambda g: {name: x.clip(-0.05, 0.05) for name, x in g.items()}),
            ({"clipnorm": 0.3}, each(0.3)), ({"global_clipnorm": 0.1}, whole),
        ]:
            weights, sgd = self.first, Sgd("sgd", 0.5, momentum=0.9)
            for _ in range(3):
                weights = sgd.step(weights, {name: g + 0.1 * weights[name] for name, g
                                             in clip(self.gradients(weights)).items()})
            with self.subTest(options):
                self.job["client"] |= {"epochs": 3, "optimizer": {
                    "name": "sgd", "learning_rate": 0.5, "momentum": 0.9, "weight_decay": 0.1,
                    **options}}
                self.assert_weights(self.train(), weights)

    def test_schedules_on_either_side(self):
        plain, decay = self.job["client"]["optimizer"], {"initial": 1, "decay_rounds": 2}
        self.job["rounds"] = 5
        for schedule, rates in [
            ({"schedule": "linear", **decay, "final": 0.2}, [1, 0.6, 0.2, 0.2, 0.2]),
            ({"schedule": "cosine", **decay, "decay_rounds": 3}, [1, 0.75, 0.25, 0, 0]),
            ({"schedule": "linear", **decay, "warmup_rounds": 2}, [1 / 3, 2 / 3, 1, 0.5, 0]),
            ({"schedule": "exponential", **decay, "decay_rate": 0.25}, 0.5 ** np.arange(5)),
            ({"schedule": "exponential", **decay, "decay_rate": 0.5, "staircase": True},
             [1, 1, 0.5, 0.5, 0.25]),
            ({"schedule": "inverse_sqrt", **decay}, (1 + np.arange(5) / 2) ** -0.5),
            ({"schedule": "piecewise", "boundaries": [1, 3], "values": [1, 0.3, 0.1]},
             [1, 0.3, 0.3, 0.1, 0.1]),
        ]:
            weights = self.first
            for rate in rates:
                weights = Sgd("sgd", rate).step(weights, self.gradients(weights))
            optimizer = {"name": "sgd", "learning_rate": schedule}
            for client, server in [(optimizer, plain), (plain, optimizer)]:
                with self.subTest(schedule, at_server=client is plain):
                    self.job["client"]["optimizer"] = client
                    self.job["server"] = {"optimizer": server}
                    self.assert_weights(self.train(), weights)

    def test_stages(self):
        updates = [self.gradients(self.first, slice(i, i + 2)) for i in (0, 2, 4)]
        flat = np.array([np.concatenate([g.ravel() for g in update.values()])
                         for update in updates])
        norms, peaks = np.linalg.norm(flat, axis=1), abs(flat).max(1)
        clip, zero = np.sort(norms)[:2].mean(), np.sort(peaks)[1:].mean()
        self.job["data"]["partition"]["clients"] = 3
        self.job["aggregator"] = [{"name": "zero", "norm": zero}, {"name": "clip", "norm": clip}]
        factors = (peaks <= zero) * np.minimum(1, clip / norms) / 3
        self.assert_weights(self.train(), {
            name: w - sum(factor * update[name] for factor, update in zip(factors, updates))
            for name, w in self.first.items()})

    def test_statistics_and_frozen_weights_bypass_stages_and_optimizers(self):
        self.model["layers"] = [layer("batch_normalization", momentum=0, name="norm"),
                                layer("dense", units=3, trainable=False, name="frozen")]
        start = {}
        layers.forward(self.model, start, self.x)
        start["frozen/bias"][0] = -0.0
        self.start_from(start)
        self.x[:3], self.x[3:] = 0, 10
        self.write_data()
        self.job["data"]["partition"]["clients"] = 2
        decaying = {"name": "adamw", "learning_rate": 0.5, "weight_decay": 0.5}
        self.job["client"]["optimizer"] = decaying
        self.job |= {"server": {"optimizer": decaying}, "aggregator": [{"name": "clip", "norm": 1}]}
        weights = self.train()
        np.testing.assert_allclose(weights["norm/moving_mean"], 5, rtol=1e-6)
        np.testing.assert_equal(weights["norm/moving_variance"], 0)
        for name in ("frozen/kernel", "frozen/bias"):
            self.assertEqual(weights[name].tobytes(), start[name].astype(np.float32).tobytes())

    def test_bad_settings(self):
        for setting, *parts in [
            ('server.optimizer={"name": "adam"}', "learning_rate"),
            ('server.optimizer={"name": "adam", "learning_rate": 1, "beta_2": 1}', "beta_2"),
            ('server.optimizer={"name": "yogi", "learning_rate": 1, "epsilon": -1}', "epsilon"),
            ('server.optimizer={"name": "adam", "learning_rate": 1, "decay": 0}', '"decay"'),
            ('client.optimizer.learning_rate={"schedule": "cosine"}', "initial"),
            ('client.optimizer.learning_rate={"schedule": "piecewise", "boundaries": [2, 2],'
             ' "values": [1, 1, 1]}', "boundaries[1]", "from 3"),
            ("client.optimizer.clipnorm=0", "clipnorm"),
            ('aggregator=[{"name": "clip"}]', "aggregator[0]", "norm"),
            ('aggregator=[{"name": "zero", "norm": 0}]', "aggregator[0].norm"),
        ]:
            with self.subTest(setting):
                self.assert_refused(self.attempt("--set", setting), *parts)


if __name__ == "__main__":
    unittest.main()
