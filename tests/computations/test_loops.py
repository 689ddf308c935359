"""`scan`, and the gradients of loops against finite differences."""

import json
import re
import unittest

from support import CommandTest

# Expressions of x[4,2,3], w[3,3] and h[2,3]. The steps' sizes are known, and then left open.
PRELUDE = """let type H = float64[2,3], type Any = float64[?,?],
    type P = <x=float64[4,2,3], w=float64[3,3], h=H>,
    f = (p: P -> let x = p.x, w = p.w, h = p.h, rows = sequence_rows(x),
        cell = (s: H, r: H -> let next = tanh(matmul(s, w) + r) in <next, next * s>),
        blend = (s: H, r: H -> sin(s) * r),
        y = (%s) in sum(sin(y) * random_normal_like(1, y))),
    along = (g: P -> sum(g.x * random_normal_like(2, g.x)) + sum(g.w * random_normal_like(3, g.w))
        + sum(g.h * random_normal_like(4, g.h))),
    slope = (p: P -> along(grad(f)(p))),"""
CHECK = """
    like = <x=zeros(float64[4,2,3]), w=zeros(float64[3,3]), h=zeros(float64[2,3])>,
    draw = (a: int32, b: int32, c: int32 -> <x=random_normal_like(a, like.x),
        w=random_normal_like(b, like.w), h=random_normal_like(c, like.h)>),
    at = draw(5, 6, 7) * 0.5, step = draw(2, 3, 4) * 1e-6
    in <<slope(at), (f(at + step) - f(at - step)) / 2e-6>%s>"""
SECOND = ", <along(grad(slope)(at)), (slope(at + step) - slope(at - step)) / 2e-6>"

SCANS = [
    "scan(x, h, cell).outputs",
    "scan(x, h, cell, true).state",
    "let r = scan(x, h, cell, less(sum(w), 99)) in r.outputs * r.state",
    "scan(scan(x, h, cell).outputs, h * h, cell, true).outputs",
    "scan(ones_like(x), ones_like(h), cell).outputs",
    "scan(x, <>, (s: <>, r: H -> <s, r>)).outputs",
    "scan(x, h, (s: H, r: H -> <s, w>)).outputs",
    "scan(arange(5), h, (s: H, i: int32 -> <2 * s, <>>)).state",
    "scan(slice(x, [0, 0, 0], [0, -1, -1]), h, cell).state + "
    "sum(scan(slice(x, [0, 0, 0], [0, -1, -1]), h, cell).outputs)",
    # Products that leave the loop: of the rows, and with matrices that are computed.
    "scan(x, h, (s: H, r: H -> let next = sigmoid(matmul(sin(r), w) + sum(w, 0) + "
    "matmul(s, transpose(w * w)) * matmul_transpose_b(s, w)) in <next, matmul(next, w)>)).outputs",
    "scan([[2, 0], [1, 1]], h, (s: H, i: int32[2] -> <cos(s + matmul(gather(w, i), w)), s>)).state",
    "scan(sum(x, 1), sum(h, 0), (s: float64[3], r: float64[3] -> "
    "<tanh(matmul(w, s) + matmul(r, w) + matmul(s, w)), s>)).outputs",
    "scan(x, h, (s: H, r: H -> "
    "<tanh(matmul(concatenate(r, s, 1), concatenate(w, -w, 0))), r>)).state",
    "scan(<x, arange_like(x, 0)>, <s=h, n=0>, (a: <s=H, n=int32>, b: <H, int64> -> "
    "<<s=cond(equal(a.n, 1), ( -> a.s * b[0]), ( -> matmul(a.s, w))), n=a.n + 1>, "
    "<a.n, gather(x, 3 - b[1]) * a.s>>)).outputs[1]",
    "scan(x, h, (s: H, r: H -> let inner = scan(x * r, s, cell) in <inner.state, inner.outputs>))"
    ".outputs",
    "scan([1, 3, 2], h, (s: H, n: int32 -> <s * sum(exp(gather(sum(w, 0), arange(n)))), s>)).state",
    "cond(less(sum(w), 99), ( -> scan(x, h, cell).state), ( -> h))",
]

SEQUENCES = [
    "sequence_sum(rows)",
    "sequence_sum(sequence_scan(rows, h, cell))",
    "sequence_reduce(sequence_scan(sequence_rows(ones_like(x)), h, cell), h, blend)",
    "sequence_reduce(sequence_scan(sequence_map((r: H -> r * h), sequence_scan(rows, h, cell)), "
    "-h, cell), h, blend)",
    "sequence_sum(sequence_scan(sequence_range(3), h, (s: H, i: int32 -> cell(s, gather(x, i)))))",
    "sequence_reduce(sequence_take(sequence_scan(sequence_reverse(rows), h, cell), 3), h, blend)",
    "sequence_reduce(sequence_repeat(sequence_shuffle(rows, 3), 2), h, blend)",
    "sequence_sum(sequence_map(blend, sequence_zip(sequence_scan(rows, h, cell), rows)))",
    "sequence_reduce(sequence_take(sequence_scan(rows, h, cell), 0), h, blend)",
    "let s = sequence_scan(rows, h, cell) "
    "in cond(less(sum(w), 99), ( -> sequence_sum(s)), ( -> h))",
    "sequence_sum(sequence_scan(rows, h, (s: Any, r: H -> "
    "<concatenate(s * s, r, 0), sum(s)>)))",
    "scan(x, h, (s: H, r: H -> <sequence_reduce(rows, s * r, blend), s>)).state",
]


class LoopsTest(CommandTest):
    def evaluate(self, program):
        return json.loads(self.succeed("run", "-", stdin=program).stdout)

    def check(self, expression, more):
        known = PRELUDE % expression
        left_open = re.sub(r"float64\[[\d,]+\]", lambda m: re.sub(r"\d(?=[,\]])", "?", m[0]), known)
        batch_open = known.replace("H = float64[2", "H = float64[?").replace("[4,2,3]", "[?,?,3]")
        for prelude in (known, batch_open, left_open):
            with self.subTest(prelude):
                for exact, measured in self.evaluate(prelude + CHECK % more):
                    self.assertAlmostEqual(exact, measured, delta=1e-5 * (1 + abs(measured)))

    def test_a_scan_has_gradients_of_two_orders(self):
        for expression in SCANS:
            self.check(expression, SECOND)

    def test_gradients_pass_through_sequences(self):
        for expression in SEQUENCES:
            self.check(expression, "")

    def test_outputs_lie_beside_their_rows(self):
        step = "(s: int32, r: <str, int32> -> <s + r[1], <s, equal(r[0], \"b\")>>)"
        rows = '<["a", "b", "c"], [1, 2, 3]>'
        self.assertEqual(
            self.evaluate(f"<scan({rows}, 0, {step}), scan({rows}, 0, {step}, true)>"),
            [{"state": 6, "outputs": [[0, 1, 3], [False, True, False]]},
             {"state": 6, "outputs": [[5, 3, 0], [False, True, False]]}])

    def test_scans_that_start_alike_keep_their_own_steps(self):
        scans = ", ".join(f"scan([1, 2, 3], 1, (s: int32, r: int32 -> <{state}, {output}>)).outputs"
                          for state, output in [("s + r", "s"), ("s * r", "s"), ("s + r", "-s")])
        self.assertEqual(self.evaluate(f"<{scans}>"), [[1, 2, 4], [1, 1, 2], [-1, -2, -4]])

    def test_float32_agrees_with_float64_at_any_size(self):
        def gradient(dtype, batch, depth, width):
            def draw(seed, *sizes):
                return f"cast(random_normal({seed}, {list(sizes)}) / 9, {dtype})"
            return f"""grad((w: {dtype}[{depth},{width}] -> sum(square(scan(
                {draw(1, 9, batch, width)}, {draw(2, batch, depth)}, (s: {dtype}[?,{depth}],
                r: {dtype}[?,{width}] -> let y = tanh(matmul(s, w) + r)
                in <sin(matmul_transpose_b(y, w)) / 9, y>)).outputs))))({draw(3, depth, width)})"""
        for sizes in [(1, 16, 16), (2, 3, 67), (4, 64, 256), (5, 530, 17),
                      (13, 97, 75), (125, 41, 90)]:
            error, size = self.evaluate(
                f"let a = {gradient('float32', *sizes)}, b = {gradient('float64', *sizes)} "
                "in <max(abs(cast(a, float64) - b)), max(abs(b))>")
            self.assertLess(error, 1e-5 * size, sizes)

    def test_a_long_loop_takes_linear_time(self):
        step = "(s: float32[8], r: float32[8] -> <s + r, s>)"
        for loss in (f"scan(x, zeros(float32[8]), {step}).outputs",
                     f"sequence_sum(sequence_scan(sequence_rows(x), zeros(float32[8]), {step}))"):
            self.assertEqual(self.evaluate(
                f"gather(grad((x: float32[?,8] -> sum({loss})))"
                "(broadcast_to(1.0, [100000, 8])), 0)"),
                [99999] * 8)

    def test_failures_name_their_cause(self):
        rows, step = "arange(sum([1, 2]))", "(s: float32, r: float32 -> <s * r, s>)"
        scanned = f"sequence_scan(sequence_rows(x), 1.0, {step})"
        for program, message in [
            (f"scan(<{rows}, [1, 2]>, 0, (s: int32, r: <int32, int32> -> <s, s>))",
             "scan: one tensor has 3 rows, another 2"),
            (f"scan({rows}, 0, (s: int32, r: int32 -> <s, arange(r)>))",
             "scan: an output must keep its shape, but changes from int32[0] to int32[1]"),
            (f"scan({rows}, [1], (s: int32[?], r: int32 -> <concatenate(s, s, 0), r>))",
             "scan: the state must keep its shape"),
            (f"grad((x: float32[2] -> sequence_sum(sequence_reverse({scanned}))))([1.0, 2.0])",
             "sequence_reverse after a sequence_scan; use scan"),
        ]:
            done = self.sheaf("run", "-", stdin=program)
            self.assertNotEqual(done.returncode, 0)
            self.assertIn(message, done.stderr)


if __name__ == "__main__":
    unittest.main()
