"""Writes the modules in xla/, with JAX's results for them. It needs JAX; the tests do not."""
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

FOLDER = Path(__file__).parent / "xla"
RANDOM = np.random.default_rng(0)


def floats(*sizes):
    return RANDOM.normal(size=sizes).astype(np.float32).round(2)


def export(name, function, *arguments):
    module = jax.jit(function, keep_unused=True).lower(*arguments).compiler_ir("hlo")
    (FOLDER / f"{name}.hlo.pb").write_bytes(module.as_serialized_hlo_module_proto())


def mathematics(x, i):
    return (jnp.cbrt(x), jnp.tan(x), jnp.sinh(x), jnp.arcsinh(x), lax.erf(x), lax.round(x * 50),
            (x.astype(jnp.bfloat16) * 3).astype(float), x.astype(jnp.float16).astype(float),
            lax.reduce_precision(x, 3, 2), lax.clz(i), lax.population_count(i), lax.div(i, i - 2),
            (x * 1e10).astype(int), jax.random.uniform(jax.random.key(3), (5,)))


def indexing(x, i):
    return (x[i], x[:, i], x.at[i].add(1), x.at[i].max(x), x.at[i].multiply(x), x.at[1:3, 1].set(7),
            x.at[i].subtract(x), lax.dynamic_update_slice(x, x[:2, :2], (i[0], i[1])),
            *lax.top_k(x, 2), jnp.argsort(-x, 0), jnp.lexsort((x[0], i)), jnp.argmin(x, 0),
            lax.cummax(x, 1), lax.cumsum(x, 0, reverse=True), jnp.bitwise_xor.reduce(i))


def loops(w, xs):
    def total(w):
        return lax.scan(lambda h, x: (jnp.tanh(h @ w + x),) * 2, xs[0], xs, reverse=True)[1].sum()
    return (*jax.value_and_grad(total)(w),
            lax.while_loop(lambda v: v < 50, lambda v: 2 * v, 1 + w[0, 0] ** 2))


def images(x, k):
    def total(x, k):
        y = lax.conv_general_dilated(x, k, (2, 1), "SAME", feature_group_count=2)
        y = lax.reduce_window(y, -jnp.inf, lax.max, (1, 1, 2, 2), (1, 1, 1, 2), "SAME")
        return (lax.reduce_window(y, 0., lax.add, (1, 1, 2, 2), (1,) * 4, "SAME") ** 2).mean()
    return (total(x, k), *jax.grad(total, (0, 1))(x, k))


def forward(params, x):
    return jax.nn.relu(x @ params["hidden"]["kernel"] + params["hidden"]["bias"]) @ params["head"]


def with_dropout(params, x, key, training):
    kept = x * jax.random.bernoulli(key, 0.9, x.shape) / 0.9
    return forward(params, jnp.where(training, kept, x))


def with_noise(shift, x, key):
    return shift + x[:, :1] * jax.random.rademacher(key, (len(x), 1), float)


def with_a_square(shift, x):
    """Treats the rows apart, though with one row the sum has the shape of one that does not."""
    square = jnp.concatenate([x, 2 * x], 1).reshape(2, 2)
    return shift + (square + x.ravel()).reshape(1, 4)[:, 1:2]


def spelled_out(shift, x):
    a, b = (shift + x).T[..., None]
    return (jax.nn.gelu(a, approximate=False) + lax.erfc(a) + jnp.arcsinh(a) + lax.lgamma(b)
            + lax.erf_inv(a / 3))


def main():
    jax.config.update("jax_traceback_in_locations_limit", 0)  # which name this machine's files
    indices, cases = np.int32([2, -1, 2, 9]), {}
    for function, *arguments in [(mathematics, floats(4), indices),
                                 (indexing, floats(4, 4), indices),
                                 (loops, floats(3, 3), floats(5, 3)),
                                 (images, floats(2, 4, 5, 4), floats(2, 2, 3, 2))]:
        export(function.__name__, function, *arguments)
        exact = jax.jit(function, compiler_options={"xla_allow_excess_precision": False})
        cases[function.__name__] = [[np.asarray(item).tolist() for item in items]
                                    for items in (arguments, exact(*arguments))]
    (FOLDER / "cases.json").write_text(json.dumps(cases) + "\n")
    params = {"hidden": {"kernel": floats(2, 16), "bias": floats(16)}, "head": floats(16, 2)}
    export("forward", forward, params, floats(8, 2))
    export("dropout", with_dropout, params, floats(8, 2), jax.random.PRNGKey(0), True)
    export("noise", with_noise, floats(1), floats(1, 2), jax.random.PRNGKey(0))
    export("square", with_a_square, floats(1), floats(1, 2))
    export("refused", lambda x: (jnp.fft.fft(x), jnp.linalg.cholesky(x)), floats(2, 2))
    export("spelled_out", spelled_out, floats(2), floats(4, 2))
    export("misnamed", lambda w, x, train: x * w * train, floats(2), floats(4, 2), True)


if __name__ == "__main__":
    main()
