"""The round of an LSTM or transformer job with a jitted JAX step: jax_rival.py JOB.json ROUNDS.

It starts from start.safetensors beside the job. The caller pins it to one core.
"""

import sys
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from safetensors.numpy import load_file

from common import learning_rate, print_seconds, read

Weights = dict[str, Array]


def dense(w: Weights, name: str, h: Array) -> Array:
    return h @ w[f"{name}/kernel"] + w[f"{name}/bias"]


def lstm_layer(w: Weights, name: str, inputs: Array) -> Array:
    def cell(state: tuple[Array, Array], projected: Array) -> tuple[tuple[Array, Array], Array]:
        i, f, g, o = jnp.split(projected + state[0] @ w[f"{name}/recurrent_kernel"], 4, -1)
        c = jax.nn.sigmoid(f) * state[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    zeros = jnp.zeros((inputs.shape[1], 256))
    return jax.lax.scan(cell, (zeros, zeros), dense(w, name, inputs))[1]


def lstm(w: Weights, x: Array) -> Array:
    h = lstm_layer(w, "l1", lstm_layer(w, "l0", w["embedding/embeddings"][x.T]))
    return dense(w, "head", h.swapaxes(0, 1))


def norm(w: Weights, name: str, h: Array) -> Array:
    centred = h - h.mean(-1, keepdims=True)
    return (
        centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * w[f"{name}/gamma"]
        + w[f"{name}/beta"]
    )


def transformer(w: Weights, x: Array) -> Array:
    lora = "head/kernel" in w
    heads, activation = (4, jax.nn.gelu) if lora else (8, jax.nn.relu)
    h = w["tokens"][x] + w["positions"]
    for layer in ("l0", "l1", "l2"):
        q, k, v = (dense(w, f"{layer}/{part}", h) for part in "qkv")
        if lora:
            q += h @ w[f"{layer}/lora_q/a"] @ w[f"{layer}/lora_q/b"]
            v += h @ w[f"{layer}/lora_v/a"] @ w[f"{layer}/lora_v/b"]
        q, k, v = (t.reshape(*x.shape, heads, -1).swapaxes(1, 2) for t in (q, k, v))
        scores = jnp.where(jnp.tri(x.shape[1], dtype=bool), q @ k.mT / q.shape[-1] ** 0.5, -1e9)
        mixed = (jax.nn.softmax(scores) @ v).swapaxes(1, 2).reshape(h.shape)
        h = norm(w, f"{layer}/n1", h + dense(w, f"{layer}/o", mixed))
        h = norm(
            w, f"{layer}/n2", h + dense(w, f"{layer}/down", activation(dense(w, f"{layer}/up", h)))
        )
    return dense(w, "head", h.mean(1)) if lora else h @ w["tokens"].T


def main(path: Path, rounds: int) -> None:
    job, x, y = read(path)
    forward, rate = lstm if "layers" in job["model"] else transformer, learning_rate(job)
    server = {
        name: jnp.asarray(array)
        for name, array in load_file(path.with_name("start.safetensors")).items()
    }
    settings = job["model"].get("tensors", {})
    frozen = {
        name: server.pop(name) for name in settings if not settings[name].get("trainable", True)
    }
    clients = np.split(np.arange(len(x)), job["data"]["partition"]["clients"])
    random = np.random.default_rng(0)

    def loss(w: Weights, fixed: Weights, x: Array, y: Array) -> Array:
        losses = -jnp.take_along_axis(jax.nn.log_softmax(forward(w | fixed, x)), y[..., None], -1)[
            ..., 0
        ]
        return losses.mean(where=y != 0) if "update" in job["client"] else losses.mean()

    @partial(jax.jit, donate_argnums=0)
    def step(w: Weights, fixed: Weights, x: Array, y: Array) -> Weights:
        gradients = jax.grad(loss)(w, fixed, x, y)
        return {name: w[name] - rate * gradients[name] for name in w}

    copy = jax.jit(lambda w: jax.tree.map(jnp.copy, w))
    mean = jax.jit(lambda ws: jax.tree.map(lambda *leaves: sum(leaves) / len(leaves), *ws))

    def one_round() -> None:
        trained = []
        for rows in clients:
            w = copy(server)
            for batch in random.permutation(rows).reshape(-1, job["client"]["batch_size"]):
                w = step(w, frozen, x[batch], y[batch])
            trained.append(w)
        server.update(jax.block_until_ready(mean(trained)))

    print_seconds(one_round, rounds)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
