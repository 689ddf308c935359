"""Long sums and extreme means, against exact arithmetic."""

import json
from fractions import Fraction

import numpy as np

from cluster import ClusterTest, in_process, remote
from support import ROOT, CommandTest

TENTH = float(np.float32(0.1))
MEAN = "(x: {{<{},{}>}}@CLIENTS -> federated_mean(x[0], x[1]))"


def filled(*sizes, value="0.1"):
    return f"broadcast_to({value}, {list(sizes)})"


class Running(CommandTest):
    def attempt_program(self, program, argument=None, *options):
        (self.folder / "p.sheaf").write_text(program)
        options += ("--arg", "-") * (argument is not None)
        return self.sheaf("run", "p.sheaf", *options, stdin=json.dumps(argument))

    def result_of(self, *arguments):
        result = self.attempt_program(*arguments)
        self.assertEqual(result.returncode, 0, result.stderr)
        return json.loads(result.stdout)


class SumsTest(Running):
    def test_long_sums_do_not_drift(self):
        n, zeros, ones = 90000, filled(90000, value=0), filled(90000, value=1.0)
        image, options = filled(1, 300, 300, 1), "[1, 1], [0, 0, 0, 0]"
        for program in [
                f"sum_by_key({zeros}, {filled(n)}).values",
                f"max(cumsum({filled(n)}))",
                f"max(cumsum({filled(2, n, 3)}, 1))",
                f"scatter_add([0.0], {zeros}, {filled(n)})",
                f"grad((w: float32[1] -> sum(gather(w, {zeros}) * 0.1)))([1.0])",
                f"average_pool2d({image}, [300, 300], {options}) * {n}",
                f"conv2d({image}, {filled(300, 300, 1, 2, value=1.0)}, {options})",
                f"matmul({filled(n)}, {ones})",
                f"matmul_transpose_b({filled(2, n)}, {filled(3, n, value=1.0)})",
                f"0.1 - max(log_softmax_gradient({filled(n)}, {filled(n, value=0.0)}))",
                f"grad((w: float32 -> sequence_sum(sequence_map((x: float32 -> x * w), "
                f"sequence_rows({filled(n)})))))(1.0)"]:
            with self.subTest(program):
                np.testing.assert_allclose(self.result_of(program), n * TENTH, rtol=1e-5)

    def test_small_terms_count_after_a_large_one(self):
        for dtype, large in ("float32", 2.0**24), ("float64", 2.0**53):
            results = self.result_of(
                f"(x: {dtype}[?] -> let keys = broadcast_like(0, x) in <max(cumsum(x)), "
                "sum(sum_by_key(keys, x).values), sequence_sum(sequence_rows(x)), "
                f"sum(scatter_add(zeros({dtype}[1]), keys, x))>)", [large] + [1] * 1000)
            self.assertEqual(results, [large + 1000] * 4)

    def test_infinities_stay(self):
        self.assertEqual(self.result_of("(x: float64[3] -> cumsum(x))", [1, "Infinity", 1]),
                         [1, "Infinity", "Infinity"])

    def test_busy_and_quiet_rows_of_one_table(self):
        rng = np.random.default_rng(3)
        indices = rng.permutation(np.repeat([7, 0, 4, 2], [700, 257, 256, 3]))
        table, updates = rng.integers(9, size=(2, 9, 3)), rng.integers(9, size=(2, len(indices), 3))
        sums = np.zeros_like(table)
        np.add.at(sums, (slice(None), indices), updates)
        found = self.result_of(
            "(t: float32[2,9,3], i: int32[?], u: float32[2,?,3] -> "
            "<scatter_add(t, i, u, 1), t - 2 * scatter_add(zeros_like(t), i, u, 1)>)",
            [table.tolist(), indices.tolist(), updates.tolist()])
        np.testing.assert_array_equal(found, [table + sums, table - 2 * sums])

    def test_deep_products_in_every_layout(self):
        rng = np.random.default_rng(4)
        a, b = rng.integers(-3, 4, size=(3, 33001)), rng.integers(-3, 4, size=(33001, 2))
        found = self.result_of(
            "(a: float32[3,?], b: float32[?,2], at: float32[?,3], bt: float32[2,?] -> "
            "<relu(matmul(a, b) + [1.0, 2.0]), 2 * matmul_transpose_a(at, b), "
            "matmul_transpose_b(a, bt), matmul(transpose(at), transpose(bt))>)",
            [x.tolist() for x in (a, b, a.T, b.T)])
        np.testing.assert_array_equal(found,
                                      [np.maximum(a @ b + [1, 2], 0), 2 * a @ b, a @ b, a @ b])

    def test_a_window_of_many_pixels(self):
        rng = np.random.default_rng(5)
        x, w, g = (rng.integers(-3, 4, size=s) for s in [(2, 4101, 2), (4100, 2, 3), (2, 2, 3)])
        found = self.result_of(
            "(x: float32[2,1,?,2], w: float32[1,?,2,3], g: float32[2,1,2,3] -> <relu(conv2d(x, w, "
            "[1, 1], [0, 0, 0, 0]) + [1.0, 2.0, 3.0]), conv2d_input_gradient(g, w, x, [1, 1], "
            "[0, 0, 0, 0])>)", [x[:, None].tolist(), w[None].tolist(), g[:, None].tolist()])
        y = np.stack([np.einsum("ntc,tcf->nf", x[:, i:i + 4100], w) for i in (0, 1)], 1)
        dx = sum(np.pad(np.einsum("nf,tcf->ntc", g[:, i], w), [(0, 0), (i, 1 - i), (0, 0)])
                 for i in (0, 1))
        np.testing.assert_array_equal(found[0], np.maximum(y + [1, 2, 3], 0)[:, None])
        np.testing.assert_array_equal(found[1], dx[:, None])

    def test_large_windows_with_strides_and_padding(self):
        """Whole numbers, so that float32 has to agree with float64 in every bit."""
        for x, kernel, options in [
                ([2, 70, 68, 2], [65, 65, 2, 3], "[2, 1], [0, 0, 0, 0]"),
                ([2, 200, 16, 1], [300, 15, 1, 17], "[3, 1], [250, 160, 1, 0], [2, 1]"),
                ([3, 1, 3000, 2], [1, 4100, 2, 1], "[1, 2], [0, 0, 700, 420]"),
                ([1, 3, 4203, 1], [2, 4200, 1, 2], "[1, 1], [1, 0, 0, 0]")]:
            found, wanted = (self.result_of(
                f"let x = cast(random_integers(1, {x}, 5) - 2, {dtype}), "
                f"w = cast(random_integers(2, {kernel}, 5) - 2, {dtype}), "
                f"y = conv2d(x, w, {options}) in "
                f"<y, conv2d_input_gradient(clip(y, -2, 2), w, x, {options})>")
                for dtype in ("float32", "float64"))
            self.assertEqual(found, wanted)

    def test_the_gradient_of_a_long_sum_of_parts(self):
        for part, wanted in [("gather(w, 1)", [[0, 0], [1, 1]]),
                             ("gather(w, [0, 0], 1)", [[2, 0], [2, 0]]),
                             ("slice(w, [1, 0], [1, 1])", [[0, 0], [1, 0]])]:
            found = self.result_of(
                f"grad((w: float32[?,2] -> sequence_sum(sequence_map((x: float32 -> "
                f"x * sum({part})), sequence_rows({filled(90000)})))))", [[1, 2], [3, 4]])
            np.testing.assert_allclose(found, 90000 * TENTH * np.array(wanted), rtol=1e-6)

    def test_a_kernels_gradient_over_many_windows(self):
        """Whole numbers, so that float32 has to agree with float64 in every bit."""
        for x, g, kernel, options in [
                ([1, 400, 400, 1], [1, 458, 398, 2], [3, 3, 1, 2], "[1, 1], [30, 30, 0, 0]"),
                ([2, 700, 200, 2], [2, 350, 200, 1], [3, 1, 2, 1], "[2, 1], [1, 3, 0, 0], [2, 1]"),
                ([1, 1, 140000, 1], [1, 1, 140000, 3], [1, 3, 1, 3], "[1, 1], [0, 0, 1, 1]"),
                ([1400, 12, 12, 1], [1400, 10, 10, 2], [3, 3, 1, 2], "[1, 1], [0, 0, 0, 0]")]:
            found, wanted = (self.result_of(
                f"conv2d_kernel_gradient(cast(random_integers(1, {x}, 4), {dtype}), "
                f"cast(random_integers(2, {g}, 4), {dtype}), zeros({dtype}{kernel}), {options})")
                for dtype in ("float32", "float64"))
            self.assertEqual(found, wanted)
        tenths = self.result_of(
            f"conv2d_kernel_gradient({filled(1, 502, 502, 1)}, "
            f"{filled(1, 500, 500, 32, value=1.0)}, zeros(float32[3,3,1,32]), "
            "[1, 1], [0, 0, 0, 0])")
        np.testing.assert_allclose(tenths, 250000 * TENTH, rtol=5e-5)

    def test_only_the_total_of_a_key_has_to_fit(self):
        local = "(k: int32[?], v: {}[?] -> sum_by_key(k, v).values)"
        federated = "(x: {{<int32[?],{}[?]>}}@CLIENTS -> federated_sum_by_key(x[0], x[1]).values)"
        for dtype, values, total in [("int8", [127, 127, -127], 127), ("int8", [127, 1], None),
                                     ("int64", [-2**63, -1, 1], -2**63),
                                     ("uint64", [2**64 - 1, 1], None)]:
            rows = [[5] * len(values), values]
            for program, argument in (local, rows), (federated, [rows]):
                result = self.attempt_program(program.format(dtype), argument)
                if total is None:
                    self.assertIn(f"the sum overflows {dtype}", result.stderr)
                else:
                    self.assertEqual(json.loads(result.stdout), [total])


class MeansTest(Running, ClusterTest):
    def assert_mean(self, dtype, pairs, *options, weight_dtype=None):
        kinds = np.dtype(dtype).type, np.dtype(weight_dtype or dtype).type
        rounded = [[float(kind(number)) for kind, number in zip(kinds, pair)] for pair in pairs]
        exact = (sum(Fraction(x) * Fraction(w) for x, w in rounded)
                 / sum(Fraction(w) for _, w in rounded))
        found = self.result_of(MEAN.format(dtype, weight_dtype or dtype), rounded, *options)
        self.assertAlmostEqual(found / float(exact), 1, delta=8 * np.finfo(dtype).eps, msg=pairs)

    def test_extremes_on_every_stack(self):
        workers = [remote(self.serve(name, stack=in_process(".")).address) for name in "ab"]
        for options in (), ("--stack", ROOT / "examples/stacks/composing.json"), \
                self.composing(workers):
            for dtype, huge, tiny in ("float32", 3e38, 1e-25), ("float64", 1.7e308, 1e-200):
                top, least = np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal
                for pairs in ([[0.1, huge], [0.3, huge]], [[tiny, tiny], [3 * tiny, tiny]],
                              [[huge, huge]] * 5, [[1, least], [2, 3 * least]],
                              [[1 / tiny, tiny], [tiny, 1 / tiny], [5, 0]],
                              [[top, 0.1], [top, 0.7], [top, 0.3]], [[1, 0], [3, -1], [2, 3]]):
                    self.assert_mean(dtype, pairs, *options)
            self.assert_mean("float32", [[1, 1e300], [2, 3e300]], *options, weight_dtype="float64")

    def test_a_mean_fits_though_its_sum_does_not(self):
        for dtype, huge in ("float32", 3e38), ("float64", 1.7e308):
            found = self.result_of(f"(x: {{{dtype}[2]}}@CLIENTS -> federated_mean(x))",
                                   [[huge, 1], [huge, 2]] * 300)
            np.testing.assert_allclose(found, [huge, 1.5], rtol=1e-6)

    def test_scaling_changes_no_bit(self):
        x, w = self.normal(2, 50), np.float32([3, 11])
        found = self.result_of(MEAN.format("float32[50]", "float32"),
                               [[row.tolist(), float(weight)] for row, weight in zip(x, w)])
        np.testing.assert_array_equal(np.float32(found), (x[0] * w[0] + x[1] * w[1]) / w.sum())

    def test_a_mean_of_differences(self):
        """Enough clients for blocks, in which a difference is taken as it is added."""
        program = ("(x: {<float32[3],float32[3],float32>}@CLIENTS -> federated_mean(federated_map("
                   "(c: <float32[3],float32[3],float32> -> c[0] - c[1]), x), x[2]))")
        a, b = self.rng.integers(99, size=(2, 600, 3)).astype(float)
        weights = self.rng.integers(1, 9, size=600) * 2.0**80
        a[1], b[1], weights[1] = 2.0**127, -2.0**126, 2.0**-40
        found = self.result_of(program, list(zip(a.tolist(), b.tolist(), weights.tolist())))
        np.testing.assert_allclose(found, weights @ (a - b) / weights.sum(), rtol=1e-5)
        a[0], b[0], weights[0], weights[2:] = 0, 0, 2.0**100, 0
        found = self.result_of(program, list(zip(a.tolist(), b.tolist(), weights.tolist())))
        np.testing.assert_allclose(found, weights @ (a - b) / weights.sum(), rtol=1e-5)

    def test_what_is_not_finite_shows(self):
        program = MEAN.format("float32", "float32")
        self.assertEqual(self.result_of(program, [["Infinity", 1], [1, 1]]), "Infinity")
        self.assertEqual(self.result_of(program, [[1, "Infinity"], [1, 1]]), "NaN")
        self.assertEqual(self.result_of(program, [[3e38, 2], [-3e38, -1]]), "Infinity")
