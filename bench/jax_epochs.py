"""Times a client's epoch under jax.jit and imported, on one core: jax_epochs.py SHEAF [NAME...].

Sheaf's time is the difference between a run of many epochs and a run of one, in CPU seconds, so it
leaves out loading and compiling, as JAX's does. JAX's is the better of a scan and a jitted step in
a Python loop, since XLA runs some ops, such as convolutions, far more slowly inside a loop."""
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

EPOCHS = 4
Array = Any  # JAX is imported only once the process is on one core
Shape = tuple[int, ...]
Weights = list[Array]
Model = Callable[[Weights, Array], Array]


def mlp(p: Weights, x: Array) -> Array:
    for w, b in zip(p[:4:2], p[1:4:2]):
        x = jax.nn.relu(x @ w + b)
    return x @ p[4] + p[5]


def cnn(p: Weights, x: Array) -> Array:
    for k, b in zip(p[:4:2], p[1:4:2]):
        x = lax.conv_general_dilated(x, k, (1, 1), "SAME",
                                     dimension_numbers=("NHWC", "HWIO", "NHWC"))
        x = lax.reduce_window(jax.nn.relu(x + b), -np.inf, lax.max, *[(1, 2, 2, 1)] * 2, "VALID")
    return jax.nn.relu(x.reshape(len(x), -1) @ p[4] + p[5]) @ p[6]


def transformer(p: Weights, tokens: Array) -> Array:
    def norm(x: Array) -> Array:
        return (x - x.mean(-1, keepdims=True)) * lax.rsqrt(x.var(-1, keepdims=True) + 1e-5)
    x = p[0][tokens]
    for q, k, v, o, up, down in (p[2:8], p[8:]):
        q, k, v = ((norm(x) @ w).reshape(*tokens.shape, 4, -1) for w in (q, k, v))
        x += jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape) @ o
        x += jax.nn.gelu(norm(x) @ up) @ down
    return norm(x) @ p[1]


# The weights' shapes, and those of an epoch's inputs and labels.
MODELS: dict[Model, tuple[Sequence[Shape], Shape, Shape]] = {
    mlp: ([(784, 200), (200,), (200, 200), (200,), (200, 10), (10,)], (300, 20, 784), (300, 20)),
    cnn: ([(5, 5, 1, 32), (32,), (5, 5, 32, 64), (64,), (3136, 512), (512,), (512, 10)],
          (10, 20, 28, 28, 1), (10, 20)),
    transformer: ([(256, 128), (128, 256)] + 2 * (4 * [(128, 128)] + [(128, 512), (512, 128)]),
                  (6, 16, 64), (6, 16, 64)),
}


def training(model: Model, shapes: Sequence[Shape], inputs: Shape,
             labels: Shape) -> tuple[Any, Callable[[int], Array]]:
    """Gives the scan, lowered, and the Python loop. Each takes a number of epochs."""
    def noise(shape: Shape) -> Array:
        return (jnp.arange(np.prod(shape)) * 7919 % 1009).reshape(shape)

    def loss(p: Weights, x: Array, y: Array) -> Array:
        return -jnp.take_along_axis(jax.nn.log_softmax(model(p, x)), y[..., None], -1).mean()

    def step(p: Weights, batch: tuple[Array, Array]) -> tuple[Weights, Array]:
        value, gradient = jax.value_and_grad(loss)(p, *batch)
        return [w - 0.01 * g for w, g in zip(p, gradient)], value

    def make_start() -> tuple[Weights, tuple[Array, Array]]:
        data = noise(inputs) % 256 if model is transformer else noise(inputs) / 1009
        return [(noise(shape) / 1009 - 0.5) / 10 for shape in shapes], (data, noise(labels) % 10)

    start = jax.jit(make_start)

    def scanned(epochs: int) -> Array:
        p, data = start()
        first = p, jnp.zeros(inputs[0])
        return lax.fori_loop(0, epochs, lambda _, s: lax.scan(step, s[0], data), first)[1].mean()

    batches = list(zip(*start()[1]))
    jitted_step = jax.jit(step, donate_argnums=0)

    def looped(epochs: int) -> Array:
        p, values = start()[0], []
        for batch in batches * epochs:
            p, value = jitted_step(p, batch)
            values.append(value)
        jax.block_until_ready(p)
        return np.mean(values[-len(batches):])
    return jax.jit(scanned).lower(1), looped


def spent() -> float:
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def per_epoch(run: Callable[[int], Any]) -> tuple[float, float]:
    times = [spent()]
    for epochs in (1, 1 + EPOCHS):
        loss = float(run(epochs))
        times.append(spent())
    return (times[2] - 2 * times[1] + times[0]) / EPOCHS, loss


if __name__ == "__main__":
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    import jax
    from jax import lax, numpy as jnp
    for model in (m for m in MODELS if m.__name__ in (sys.argv[2:] or [m.__name__])):
        lowered, looped = training(model, *MODELS[model])
        compiled = lowered.compile()
        float(compiled(1) + looped(1))
        scan, loop = per_epoch(compiled), per_epoch(looped)
        theirs = min(scan, loop)
        with tempfile.NamedTemporaryFile(suffix=".hlo.pb") as file:
            file.write(lowered.compiler_ir("hlo").as_serialized_hlo_module_proto())
            file.flush()
            ours = per_epoch(lambda n: subprocess.check_output(
                [sys.argv[1], "run", file.name, "--arg", "-"], input=f"[{n}]", text=True))
        print(f"{model.__name__}: JAX {scan[0]:.4f} s as a scan and {loop[0]:.4f} s as a loop, "
              f"Sheaf {ours[0]:.4f} s, {theirs[0] / ours[0]:.2f} times as fast; "
              f"losses {theirs[1]:.4f} and {ours[1]:.4f}", flush=True)
