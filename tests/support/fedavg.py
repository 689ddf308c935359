"""Federated averaging in float64 NumPy, with gradients worked out by hand.

It takes jobs that leave nothing to chance: contiguous clients, in turn, without shuffling.
"""

import numpy as np


def softmax(z):
    exponentials = np.exp(z - z.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


# Each function, and its input's gradient given its output and that output's gradient.
ACTIVATIONS = {
    "linear": (lambda z: z, lambda a, g: g),
    "relu": (lambda z: np.maximum(z, 0), lambda a, g: g * (a > 0)),
    "sigmoid": (lambda z: 1 / (1 + np.exp(-z)), lambda a, g: g * a * (1 - a)),
    "tanh": (np.tanh, lambda a, g: g * (1 - a * a)),
    "softmax": (softmax, lambda a, g: a * (g - (g * a).sum(-1, keepdims=True))),
}
FOLDED = {"sparse_categorical_crossentropy": "softmax", "binary_crossentropy": "sigmoid"}


def steps(model):
    """Yields each layer's name, options and activation."""
    for index, layer in enumerate(model["layers"]):
        activation = "softmax" if layer["type"] == "softmax" else layer.get("activation")
        if index == len(model["layers"]) - 1 and activation == FOLDED.get(model["loss"]):
            activation = None
        yield layer.get("name", f"{layer['type']}_{index}"), layer, activation or "linear"


def reshaped(layer, x):
    shape = {"flatten": [-1], "reshape": layer.get("target_shape")}.get(layer["type"])
    return x.reshape(len(x), *shape) if shape else x


def random_weights(model, rng):
    weights, x = {}, np.zeros([1, *model["input"]])
    for name, layer, _ in steps(model):
        x = reshaped(layer, x)
        if layer["type"] == "dense":
            weights[f"{name}/kernel"] = rng.uniform(-0.5, 0.5, (x.shape[-1], layer["units"]))
            if layer.get("use_bias", True):
                weights[f"{name}/bias"] = rng.uniform(-0.1, 0.1, layer["units"])
            x = x @ weights[f"{name}/kernel"]
    return {name: tensor.astype(np.float32) for name, tensor in weights.items()}


def compare(loss, z, y):
    """Returns the batch's mean metrics, and the gradient of its loss."""
    if loss == "sparse_categorical_crossentropy":
        wanted = np.arange(z.shape[-1]) == y.reshape(*z.shape[:-1], 1)
        metrics = {"loss": -np.log(softmax(z)[wanted]).mean(),
                   "accuracy": (z.argmax(-1) == wanted.argmax(-1)).mean()}
        return metrics, (softmax(z) - wanted) / y.size
    y = y.reshape(z.shape)
    if loss == "binary_crossentropy":
        metrics = {"loss": (np.logaddexp(0, z) - z * y).mean(),
                   "accuracy": ((z > 0) == (y > 0.5)).mean()}
        return metrics, (1 / (1 + np.exp(-z)) - y) / y.size
    return {"loss": np.square(z - y).mean()}, 2 * (z - y) / y.size


def differentiate(model, weights, x, y):
    tape, gradients = [], {}
    for name, layer, activation in steps(model):
        z = reshaped(layer, x)
        if layer["type"] == "dense":
            z = z @ weights[f"{name}/kernel"] + weights.get(f"{name}/bias", 0)
        tape.append((name, activation, x, ACTIVATIONS[activation][0](z)))
        x = tape[-1][-1]
    metrics, g = compare(model["loss"], x, y)
    for name, activation, x, a in reversed(tape):
        g = ACTIVATIONS[activation][1](a, g)
        if f"{name}/kernel" in weights:
            rows = g.reshape(-1, g.shape[-1])
            gradients[f"{name}/kernel"] = x.reshape(len(rows), -1).T @ rows
            gradients[f"{name}/bias"] = rows.sum(0)
            g = g @ weights[f"{name}/kernel"].T
        g = g.reshape(x.shape)
    return metrics, gradients


class Sgd:
    def __init__(self, name, learning_rate=0.01, momentum=0, nesterov=False):
        self.rate, self.momentum, self.nesterov = learning_rate, momentum, nesterov
        self.velocity = {}

    def step(self, weights, gradients):
        stepped = {}
        for name, w in weights.items():
            v = self.velocity[name] = self.momentum * self.velocity.get(name, 0) + gradients[name]
            direction = gradients[name] + self.momentum * v if self.nesterov else v
            stepped[name] = w - self.rate * direction
        return stepped


def summarize(seen):
    examples = sum(size for size, _ in seen)
    means = {key: sum(size * metrics[key] for size, metrics in seen) / examples
             for key in (seen[0][1] if seen else [])}
    return {"examples": examples, **means}


def run_client(job, server, x, y):
    client, weights, seen = job["client"], server, []
    optimizer = Sgd(**client["optimizer"])
    for _ in range(client.get("epochs", 1)):
        for first in range(0, len(x), client["batch_size"]):
            batch = slice(first, first + client["batch_size"])
            metrics, gradients = differentiate(job["model"], weights, x[batch], y[batch])
            seen.append((len(x[batch]), metrics))
            weights = optimizer.step(weights, gradients)
    return len(x), {name: weights[name] - server[name] for name in server}, seen


@np.errstate(all="ignore")
def train(job, weights, examples, test):
    """Returns the final weights, and each round's metrics."""
    (x, y), (test_x, test_y) = (
        (x.reshape(len(x), *job["model"]["input"]).astype(float) / job["data"].get("divide_by", 1),
         y) for x, y in (examples, test))
    weights = {name: tensor.astype(float) for name, tensor in weights.items()}
    optimizer = Sgd(**job.get("server", {}).get("optimizer", {"name": "sgd", "learning_rate": 1}))
    clients, size, lines = job["data"]["partition"]["clients"], job["cohort"]["size"], []
    for number in range(job["rounds"]):
        cohort = [(number * size + j) % clients for j in range(size)]
        shares = [slice(i * len(x) // clients, (i + 1) * len(x) // clients) for i in cohort]
        reports = [run_client(job, weights, x[share], y[share]) for share in shares]
        kept = [(count, update, seen) for count, update, seen in reports
                if count and all(np.isfinite(tensor).all() for tensor in update.values())]
        if kept:
            total = sum(count for count, _, _ in kept)
            weights = optimizer.step(weights, {
                name: -sum(count * update[name] for count, update, _ in kept) / total
                for name in weights})
        lines.append({"round": number + 1, "clients": size, "dropped": size - len(kept),
                      "train": summarize([batch for _, _, seen in kept for batch in seen])})
        every = job.get("evaluate_every", 1)
        if every and (number + 1) % every == 0:
            metrics, _ = differentiate(job["model"], weights, test_x, test_y)
            lines[-1]["test"] = {"examples": len(test_x), **metrics}
    return weights, lines
