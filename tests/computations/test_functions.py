"""Tensor functions against NumPy, on seeded shapes that include sizes of 0 and 1."""

import json
import unittest

import numpy as np

from support import CommandTest

NUMBERS = ["int8", "uint16", "int32", "uint64", "float32", "float64"]
CASES = 60


class FunctionsTest(CommandTest):
    """Each test adds expressions with their expected results to one program, which runs last."""

    def setUp(self):
        super().setUp()
        self.random = np.random.default_rng(7)
        self.cases = []

    def tearDown(self):
        program = "<" + ",\n".join(expression for expression, _ in self.cases) + ">"
        done = self.succeed("run", "-", stdin=program)
        for (expression, expected), found in zip(self.cases, json.loads(done.stdout), strict=True):
            self.assertEqual(found, [list(expected.shape), expected.ravel().tolist()], expression)

    def expect(self, expected, name, *operands):
        call = f"{name}({', '.join(map(self.spell, operands))})"
        self.cases.append((f"(let y = {call} in <shape(y), reshape(y, -1)>)", np.asarray(expected)))

    def spell(self, operand):
        array = operand if isinstance(operand, np.ndarray) else np.asarray(operand, "int32")
        sizes = str(list(array.shape)) if array.ndim else ""
        return f"const({array.dtype}{sizes}, {json.dumps(array.tolist())})"

    def shape(self, least_rank, most_rank=5):
        rank = self.random.integers(least_rank, most_rank + 1)
        return self.random.choice([0, 1, 2, 3, 5], rank, p=[0.06, 0.24, 0.3, 0.3, 0.1]).tolist()

    def tensor(self, shape, dtype=None):
        """Small whole numbers, so that floats add up exactly and ties are common."""
        integers = np.asarray(self.random.integers(-4, 5, shape))
        return integers.astype(dtype or self.random.choice(NUMBERS))

    def tensors_with_an_axis(self):
        for _ in range(CASES):
            x = self.tensor(self.shape(1))
            yield x, int(self.random.integers(-x.ndim, x.ndim))

    def squashed(self, shape):
        """A shape that broadcasts to `shape`."""
        kept = shape[self.random.integers(len(shape) + 1):]
        return [size if self.random.random() < 0.6 else 1 for size in kept]

    def test_reductions(self):
        for x, axis in self.tensors_with_an_axis():
            axes = tuple(self.random.permutation(x.ndim)[:self.random.integers(x.ndim + 1)])
            self.expect(x.sum(axes, x.dtype), "sum", x, axes)
            self.expect(np.all(x != 0, axes), "all", x != 0, axes)
            self.expect(x.cumsum(axis, x.dtype), "cumsum", x, axis)
            if x.size:
                self.expect(x.max(axes), "max", x, axes)
                self.expect(x.argmin(axis), "argmin", x, axis)

    def test_sum_like_undoes_a_broadcast(self):
        for _ in range(CASES):
            shape = self.shape(0)
            like = self.tensor(self.squashed(shape), "int32")
            repeats = np.prod(shape, dtype="int32") // max(like.size, 1)
            self.expect(like * repeats, "sum_like", np.broadcast_to(like, shape), like)

    def test_products(self):
        for _ in range(CASES):
            stack, (rows, depth, columns) = self.shape(0, 3), self.shape(3, 3)
            a = self.tensor(self.squashed(stack) + [rows, depth])
            b = self.tensor(self.squashed(stack) + [depth, columns], a.dtype.name)
            vector = self.tensor([depth], a.dtype.name)
            self.expect(a @ b, "matmul", a, b)
            self.expect(a @ vector, "matmul", a, vector)
            self.expect(vector @ b, "matmul", vector, b)
            self.expect(a @ b, "matmul_transpose_a", a.swapaxes(-1, -2), b)
            self.expect(a @ b, "matmul_transpose_b", a, b.swapaxes(-1, -2))

    def test_layouts(self):
        for x, axis in self.tensors_with_an_axis():
            order = self.random.permutation(x.ndim).tolist()
            other = x.repeat(self.random.integers(3), axis)
            self.expect(x.transpose(order), "transpose", x, order)
            self.expect(np.flip(x, order[::2]), "flip", x, order[::2])
            self.expect(np.concatenate([x, other, x], axis), "concatenate", x, other, x, axis)
            self.expect(np.stack([x, x * x], axis), "stack", x, x * x, axis)

    def test_windows(self):
        for x, _ in self.tensors_with_an_axis():
            widths = self.random.integers(0, 2, (x.ndim, 2))
            padded = np.pad(x, widths)
            self.expect(padded, "pad", x, widths)
            self.expect(x, "slice", padded, widths[:, 0], x.shape)

    def test_strides(self):
        for x, _ in self.tensors_with_an_axis():
            if x.size:
                starts = [int(self.random.integers(size)) for size in x.shape]
                strides = self.random.choice([-3, -1, 1, 2], x.ndim).tolist()
                window = tuple(slice(start, None, step) for start, step in zip(starts, strides))
                spread = np.zeros_like(x)
                spread[window] = x[window]
                self.expect(x[window], "slice", x, starts, [-1] * x.ndim, strides)
                self.expect(spread, "pad_like", x[window], starts, x, strides)

    def test_the_largest(self):
        for dtype in ("float32", "int16"):
            for size, k in ((1, 1), (14, 1), (15, 1), (200, 5), (200, 90), (40, 40)):
                x = self.random.integers(-30, 30, (3, size)).astype(dtype)
                x[0].sort()
                self.expect(np.argsort(-x, kind="stable")[:, :k], "argtop_k", x, k)

    def test_indexes(self):
        for x, axis in self.tensors_with_an_axis():
            if x.shape[axis]:
                indices = np.asarray(self.random.integers(0, x.shape[axis], self.shape(0, 2)))
                taken, added = np.asarray(x.take(indices, axis)), x.copy()
                np.add.at(added, (slice(None),) * (axis % x.ndim) + (indices,), taken)
                self.expect(taken, "gather", x, indices, axis)
                self.expect(added, "scatter_add", x, indices, taken, axis)

    def test_sorting(self):
        long_lines = [(self.tensor([size, 2]), 0) for size in (12, 13, 25, 333)]
        for x, axis in long_lines + list(self.tensors_with_an_axis()):
            self.expect(np.sort(x, axis), "sort", x, axis)
            self.expect(np.argsort(x, axis, kind="stable"), "argsort", x, axis)


if __name__ == "__main__":
    unittest.main()
