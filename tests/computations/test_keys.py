"""Each use of `entropy:` is a new key, and a key that has a name is one key."""

import json

import numpy as np

from cluster import ClusterTest, in_process, remote
from support import ROOT

PRELUDE = """let
  draw = ( -> secret_normal_like(data("entropy:", uint8[32]), const(float64, 0))),
  noisy = (x: float64 -> x + draw()),
  zero = const(float64, 0),
  zeros3 = sequence_rows(zeros(float64[3])),
  at_server = federated_value_at_server(zero),
  at_clients = federated_value_at_clients(zero)
in """
KEY = 'data("entropy:", uint8[32])'


def numbers(value):
    return [n for part in value for n in numbers(part)] if isinstance(value, list) else [value]


class KeysTest(ClusterTest):
    def each_result(self, body, *stacks):
        """The program's numbers as it was written, and once it has been stored in each form."""
        (self.folder / "p.sheaf").write_text(PRELUDE + body)
        for form, name in ("text", "copy.sheaf"), ("json", "copy.json"):
            (self.folder / name).write_text(self.succeed("check", "p.sheaf", "--emit", form).stdout)
        runs = [("p.sheaf",), ("copy.sheaf",), ("copy.json",), *(("p.sheaf", *s) for s in stacks)]
        return [numbers(json.loads(self.succeed("run", *run, "--clients", 3).stdout))
                for run in runs]

    def assert_distinct(self, body, count, *stacks):
        with self.subTest(body):
            for found in self.each_result(body, *stacks):
                self.assertEqual(len(set(found)), count, found)

    def test_each_use_is_a_new_key(self):
        for body, count in [
                (f"<secret_normal_like({KEY}, zero), secret_normal_like({KEY}, zero)>", 2),
                ("<noisy(zero), noisy(zero), draw()>", 3),
                ("(f: ( -> float64) -> <f(), f()>)(draw)", 2),
                ("(s: <f=( -> float64)> -> let g = ( -> s.f()) in <g(), g()>)(<f=draw>)", 2),
                ("let f = cond(true, ( -> draw), ( -> draw)) in <f(), f()>", 2),
                ("<cond(true, draw, draw), cond(true, draw, draw)>", 2),
                ("<sequence_map(noisy, zeros3), sequence_map(noisy, zeros3)>", 6),
                ("sequence_map((x: float64 -> <draw(), sequence_map(noisy, zeros3)>), zeros3)", 12),
                ("iterate(2, <zero, zero>, (s: <float64,float64>, i: int32 -> <s[1], draw()>))", 2),
                ("sequence_reduce(zeros3, <zero, zero>, "
                 "(s: <float64,float64>, x: float64 -> <s[1], draw()>))", 2),
                ("sequence_scan(zeros3, zero, (s: float64, x: float64 -> <s, draw()>))", 3),
                ("scan(arange(3), zero, (s: float64, i: int32 -> <s, draw()>)).outputs", 3),
                ("while_loop(9, <zero, zero>, (s: <float64,float64> -> equal(s[0], 0)), "
                 "(s: <float64,float64> -> <s[1], draw()>))", 2),
                ("let g = grad((w: float64 -> w * draw())) in <g(zero), g(zero)>", 2)]:
            self.assert_distinct(body, count)

    def test_each_map_and_client_has_its_own(self):
        workers = [remote(self.serve(name, stack=in_process(".")).address) for name in "ab"]
        stacks = ("--stack", ROOT / "examples/stacks/composing.json"), self.composing(workers)
        for body, count in [
                ("<federated_map(noisy, at_server), federated_map(noisy, at_server)>", 2),
                ("<federated_map(noisy, at_clients), federated_map(noisy, at_clients)>", 6),
                ("<federated_eval_at_clients(draw), federated_eval_at_clients(draw)>", 6),
                ("<federated_sum(federated_map(noisy, at_clients)), "
                 "federated_sum(federated_map(noisy, at_clients))>", 2),
                ("iterate(2, <at_server, at_server>, (s: <float64@SERVER,float64@SERVER>, "
                 "i: int32 -> <s[1], federated_map(noisy, at_server)>))", 2),
                ("let x = federated_eval_at_clients(draw), top = federated_max(x), y = "
                 "federated_map((a: float64, b: float64 -> maximum(a, b)), federated_zip(<x, "
                 "federated_broadcast(top)>)) in <top, federated_max(y), x>", 3),
                (f"let k = {KEY}, f = (x: float64 -> secret_normal_like(k, x)) in "
                 "<federated_map(f, at_server), federated_map(f, at_clients)>", 1)]:
            self.assert_distinct(body, count, *stacks)

    def test_a_name_is_one_value(self):
        for body, count in [
                (f"let k = {KEY} in <secret_normal_like(k, zero), secret_normal_like(k, zero)>", 1),
                ("let x = draw() in <x, x>", 1),
                ("let s = sequence_map(noisy, zeros3) in <s, sequence_reverse(s)>", 3)]:
            self.assert_distinct(body, count)
        for intrinsic, first in ("sequence_filter", 0), ("sequence_take_while", -2):
            body = (f"let s = {intrinsic}((i: int32 -> greater(draw(), {first})), "
                    "sequence_range(200)) in sequence_sum(s) - sequence_sum(sequence_reverse(s))")
            self.assertEqual(self.each_result(body), [[0]] * 3)

    def test_a_gradient_sees_the_draws_of_its_forward_pass(self):
        """With f(w) = w * noise and w = 1, exp(f) has the gradient noise * exp(noise). The weight
        v shows exp(noise) itself."""
        for f in ["p.w * draw()",
                  "cond(greater(p.w, 0), ( -> p.w * draw()), ( -> zero))",
                  "sequence_sum(sequence_map((x: float64 -> p.w * draw()), zeros3))",
                  "sequence_sum(sequence_map((x: float64 -> x * draw()), "
                  "sequence_map((x: float64 -> p.w), zeros3)))",
                  "sequence_sum(sequence_map((x: float64 -> p.w * x), outside))",
                  "sequence_reduce(zeros3, p.w, (s: float64, x: float64 -> s * draw()))",
                  "sequence_sum(sequence_scan(zeros3, p.w, "
                  "(s: float64, x: float64 -> <s * draw(), s>)))",
                  "scan(arange(3), p.w, (s: float64, i: int32 -> <s * draw(), s>)).state",
                  "iterate(1 + 2, p.w, (s: float64, i: int32 -> s * draw()))"]:
            body = ("let outside = sequence_map(noisy, zeros3), g = grad((p: <w=float64,v=float64> "
                    f"-> p.v * exp({f})))(<w=zero + 1, v=zero + 1>) in <g.w, g.v>")
            for of_w, of_v in self.each_result(body):
                np.testing.assert_allclose(of_w, np.log(of_v) * of_v, rtol=1e-9, atol=1e-12,
                                           err_msg=f)
