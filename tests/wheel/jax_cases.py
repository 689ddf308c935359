"""JAX functions, trained by the installed package to the weights of a plain FedAvg loop."""

import collections
import tempfile
import unittest

import jax
import jax.numpy as jnp
import numpy as np

import sheaf

RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(20, 4)).astype(np.float32), RANDOM.integers(3, size=20)
TOKENS = RANDOM.integers(11, size=(20, 5))
Dense = collections.namedtuple("Dense", "kernel bias")


def normal(*shape):
    return jnp.asarray(RANDOM.normal(0, 0.5, shape), jnp.float32)


def train(function, params, x=X, **options):
    return sheaf.train(
        {"rounds": 2,
         "model": {"jax": function, "params": params, "loss": "sparse_categorical_crossentropy"},
         "data": {"train": {"x": x, "y": Y}, "test": {"x": x, "y": Y},
                  "partition": {"kind": "contiguous", "clients": 2}},
         "client": {"optimizer": {"name": "sgd", "learning_rate": 0.1}, "batch_size": 4,
                    "shuffle": False}}, progress=False, **options)


def plain_fedavg(function, params, x):
    @jax.jit
    def step(at, x, y):
        gradient = jax.grad(
            lambda p: -jax.nn.log_softmax(function(p, x))[jnp.arange(len(y)), y].mean())(at)
        return jax.tree.map(lambda p, g: p - 0.1 * g, at, gradient)

    for _ in range(2):
        clients = []
        for rows in np.split(np.arange(20), 2):
            clients.append(params)
            for batch in np.split(rows, [4, 8]):
                clients[-1] = step(clients[-1], jax.tree.map(lambda a: a[batch], x), Y[batch])
        params = jax.tree.map(lambda a, b: (a + b) / 2, *clients)
    return params


def linear(params, x):
    return x @ params


class JaxTest(unittest.TestCase):
    def assert_as_jax(self, function, params, x):
        jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, 1e-4, 1e-5),
                     train(function, params, x).model, plain_fedavg(function, params, x))

    def test_a_tree_of_layers(self):
        def forward(params, x):
            first, last = params["layers"]
            hidden = jax.nn.relu(x @ first.kernel + first.bias) * params["moving_mean"]
            return hidden @ last.kernel + last.bias * params["a.b c"]

        layers = [Dense(normal(4, 6), normal(6)), Dense(normal(6, 3), normal(3))]
        self.assert_as_jax(forward, {"layers": layers, "moving_mean": normal(6), "a.b c": normal()},
                           X)

    def test_a_cnn_whose_relu_meets_zeros(self):
        def forward(params, x):
            h = jax.lax.conv_general_dilated(x, params["kernel"], (1, 1), "SAME",
                                             dimension_numbers=("NHWC", "HWIO", "NHWC"))
            return jax.nn.relu(h + params["bias"]).reshape(len(x), -1) @ params["head"]

        params = {"kernel": normal(2, 2, 1, 2), "bias": jnp.zeros(2), "head": normal(32, 3)}
        images = np.pad(X.reshape(20, 2, 2, 1), [(0, 0), (0, 2), (0, 2), (0, 0)])
        self.assert_as_jax(forward, params, images)

    def test_attention_on_several_inputs(self):
        def forward(params, inputs):
            h = params["words"][inputs[1]]
            h = jax.nn.softmax(h @ h.swapaxes(1, 2)) @ h
            return (jax.nn.gelu(h).mean(1) + inputs[0]) @ params["head"]

        self.assert_as_jax(forward, {"words": normal(11, 4), "head": normal(4, 3)}, (X, TOKENS))

    def test_dropout_is_on_in_training_alone(self):
        def forward(params, x, training, key):
            return jnp.where(training & jax.random.bernoulli(key, 0.5, x.shape), 0, x) @ params

        params = normal(4, 3)
        dropped, whole = train(forward, params), train(linear, params)
        self.assertNotAlmostEqual(dropped.metrics[0]["train"]["loss"],
                                  whole.metrics[0]["train"]["loss"], places=3)
        self.assertEqual(dropped.predict(X), (X @ dropped.model).argmax(1).tolist())

    def test_a_run_resumes_with_other_first_weights(self):
        params = normal(4, 3)
        with tempfile.TemporaryDirectory() as out:
            train(linear, params, rounds=1, out=out)
            with self.assertRaises(sheaf.InvalidError):
                train(lambda p, x: x @ p * 2, params, out=out, resume=True)
            resumed = train(linear, normal(4, 3), out=out, resume=True)
        np.testing.assert_array_equal(resumed.model, train(linear, params).model)

    def test_what_cannot_be_mapped_is_refused_by_name(self):
        @jax.custom_vjp
        def reverse(x):
            return x

        reverse.defvjp(lambda x: (x, None), lambda _, gradient: (-gradient,))
        for function, message in [
            (lambda p, x: x @ jax.lax.stop_gradient(p), r"jax_cases.py:\d+: stop_gradient"),
            (jax.jit(lambda p, x: reverse(x @ p)), "reverse at .*custom_vjp"),
            (lambda p, x: x @ p.T, r"examples of shape \(4,\)"),
        ]:
            with self.subTest(message), self.assertRaisesRegex(sheaf.InvalidError, message):
                train(function, normal(4, 3))
