"""Normalization against NumPy, and its fused float32 forms against the plain float64 ones."""

import json

import numpy as np

from support import CommandTest

SPELLED_GROUPS = """
  let groups = reshape_like(x, blank(stack(size(x, 0), size(x, [1, 2]), 2,
                                           floor_divide(size(x, 3), 2), 0))),
      centred = groups - expand_dims(mean(groups, [1, 3]), [1, 3])
  in reshape_like(centred / sqrt(expand_dims(mean(square(centred), [1, 3]), [1, 3]) + 1e-5), x)
     * gamma + beta"""


def standardized(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


class NormalizationTest(CommandTest):
    def draw(self, shape, mean=0):
        random = np.random.default_rng(1)
        sizes = {"x": shape, "z": shape, "gamma": shape[-1:], "beta": shape[-1:]}
        return {name: (random.normal(size=size) + mean * (name == "x")).astype("f").astype("d")
                for name, size in sizes.items()}

    def compute(self, body, given, dtype="float32"):
        fields = ", ".join(f"{name}={dtype}[{','.join('?' * x.ndim)}]" for name, x in given.items())
        (self.folder / "p.sheaf").write_text(f"let type P = <{fields}> in (p: P -> {body})")
        result = self.sheaf("run", "p.sheaf", "--arg", "-",
                            stdin=json.dumps({name: x.tolist() for name, x in given.items()}))
        self.assertEqual(result.returncode, 0, result.stderr)
        return json.loads(result.stdout)

    def test_values_with_small_and_large_means(self):
        for mean in 0, 1e6:
            given = self.draw((3, 4, 5, 6), mean)
            x, gamma, beta = given["x"], given["gamma"], given["beta"]
            groups = standardized(x.reshape(3, 20, 2, 3), (1, 3)).reshape(x.shape)
            cases = {
                "layer_norm(p.x, p.gamma, p.beta)": standardized(x, -1) * gamma + beta,
                "layer_norm(p.x, 1, 0, 0.5, [0, 1, 2])": standardized(x, (0, 1, 2), 0.5),
                "layer_norm(p.x, 2, p.z, 0, [0, 2])": standardized(x, (0, 2), 0) * 2 + given["z"],
                "group_norm(p.x, 2, p.gamma, p.beta)": groups * gamma + beta,
                "rms_norm(p.x, p.gamma, 0.1)":
                    x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.1) * gamma}
            for dtype, tolerance in ("float32", 5e-6), ("float64", 1e-8):
                found = self.compute(f"<{', '.join(cases)}>", given, dtype)
                for (text, wanted), result in zip(cases.items(), found):
                    np.testing.assert_allclose(result, wanted, atol=tolerance, err_msg=text)

    def test_moments_beside_a_normalization(self):
        given = self.draw((3, 4, 5, 6), 1000)
        x = given["x"]
        for axes in [0, 1, 2], [3], [1, 3]:
            parts = ["sum(relu(c / sqrt(v + 1e-5) * p.gamma))", "m", "v",
                     "mean(square(p.x - 2), A)"]
            wanted = [np.maximum(standardized(x, tuple(axes)) * given["gamma"], 0).sum(),
                      x.mean(tuple(axes), keepdims=True), x.var(tuple(axes), keepdims=True),
                      ((x - 2) ** 2).mean(tuple(axes))]
            for order in 1, -1:
                body = ("let m = expand_dims(mean(p.x, A), A), c = p.x - m, v = expand_dims("
                        f"mean(c * c, A), A) in <{', '.join(parts[::order])}>")
                found = self.compute(body.replace("A", str(axes)), given)
                for result, expected in zip(found[::order], wanted):
                    np.testing.assert_allclose(result, expected, rtol=1e-5, err_msg=body)

    def test_an_infinite_sum_beside_a_normalization(self):
        given = self.draw((2, 3))
        for axis in 0, 1:
            body = (f"let x = p.x + [[1.0, 0, 0], [0, 0, 0]] / [[0.0, 1, 1], [1, 1, 1]] in"
                    f" <sum(layer_norm(x, 1, 0, 0.1, {axis})), sum(x, {axis})>")
            total, sums = self.compute(body, given)
            self.assertEqual((total, sums[0]), ("NaN", "Infinity"))
            np.testing.assert_allclose(sums[1:], given["x"].sum(axis)[1:], rtol=1e-5)

    def test_a_sum_like_bools_beside_a_gradient(self):
        given = self.draw((5, 8))
        body = ("<sum(normalize_gradient(p.z, p.x, -1, 0.1, true)),"
                " sum_like(p.z, less(p.gamma, 0))>")
        np.testing.assert_allclose(self.compute(body, given)[1], given["z"].sum(0), rtol=1e-5)

    def test_fused_passes(self):
        group, layer = "group_norm(x, 2, gamma, beta)", "layer_norm(x, gamma, beta)"
        for shape in (3, 4, 5, 18), (2, 1, 1, 8):
            given = self.draw(shape)
            for y in [f"relu({group})", f"relu(z + {group})", f"maximum({layer}, 0) * z",
                      SPELLED_GROUPS, "layer_norm(x * z, gamma, beta, 0.1, [0, 1, 2])",
                      "rms_norm(x, gamma) + x", "layer_norm(x, 1, beta)",
                      "layer_norm(x, z, beta) * gamma", "mean(layer_norm(x * z, gamma, beta), 1)",
                      "relu(group_norm(x * x, 1, gamma, beta) + group_norm(z * x, 2, beta, gamma))",
                      "let y = normalize(x, -1, mean(z * z), true) in y * gamma + y * beta + y",
                      "let y = layer_norm(sin(x), gamma, beta) in relu(y) * layer_norm(y, 2, z)"]:
                body = ("let f = (p: P -> let x = p.x, z = p.z, gamma = p.gamma, beta = p.beta"
                        f" in sum(sin({y}))), g = grad(f)(p) in <f(p), g.beta, g.gamma, g.z, ")
                for ending in "g.x>", "g.x * 2>":
                    with self.subTest(y, shape=shape, ending=ending):
                        for found, wanted in zip(self.compute(body + ending, given),
                                                 self.compute(body + ending, given, "float64")):
                            np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=2e-4)
