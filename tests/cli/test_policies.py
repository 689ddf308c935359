"""The executors `timeout`, `retry`, `limit`, `log` and `cache`, under `sheaf run` and `train`."""

import json
import unittest
from datetime import datetime

import numpy as np

from cluster import LOCAL, ClusterTest, remote
from support import ROOT, strict_json

NAMES = "timeout", "retry", "limit", "log", "cache"
REST = ["resolving", "federating", *LOCAL]
ENDLESS = "sequence_sum(sequence_repeat(sequence_range(2), 2000000000))"
PRIVATE = [{"name": "dp", "clip": 0.3, "noise_multiplier": 1.1, "delta": 1e-5}]


def entry(name, **options):
    return {"executor": name, **options}


class Policies(ClusterTest):
    def run_on(self, entries, program="1 + 1"):
        (self.folder / "program.sheaf").write_text(program)
        return self.sheaf("run", "program.sheaf", *self.stack(entries))

    def lines(self):
        return list(map(strict_json, (self.folder / "calls.jsonl").read_text().splitlines()))

    def test_each_example_trains_the_same_bits(self):
        self.share_rows(clients=5, rows=40)
        self.job["rounds"] = 3
        expected = self.train()
        for name in NAMES:
            with self.subTest(name):
                found = self.train("--stack", ROOT / f"examples/stacks/{name}.json")
                for key, tensor in expected.items():
                    np.testing.assert_array_equal(found[key], tensor)

    def test_a_cache_never_repeats_noise(self):
        self.job["aggregator"] = PRIVATE
        self.job["rounds"] = 2
        self.job["client"]["optimizer"]["learning_rate"] = 1e-9
        stack = self.stack(["cache", "resolving", "federating", "cache", *LOCAL])
        first, second = self.train(*stack), self.train(*stack)
        self.assertFalse(any(np.array_equal(first[key], second[key]) for key in first))

    def test_timeout_ends_a_run_here_or_at_a_worker(self):
        for rest in REST, remote(self.serve().address):
            done = self.run_on([entry("timeout", seconds=0.2), *rest], ENDLESS)
            self.assertEqual(done.returncode, 1, done.stderr)
            self.assertIn("deadline", done.stderr)

    def test_log_appends_a_line_a_call(self):
        stack = [entry("log", path="calls.jsonl", label="top"), *REST]
        self.assertEqual(self.run_on(stack).stdout.strip(), "2")
        self.assertIn("private", self.run_on(stack, 'data("file:private.json", int32)').stderr)
        self.assertEqual([line["outcome"] for line in self.lines()], ["ok", "invalid"])
        for line in self.lines():
            self.assertEqual(list(line), ["time", "label", "outcome", "seconds"])
            datetime.strptime(line["time"], "%Y-%m-%dT%H:%M:%S.%fZ")
        self.assertNotIn("private", json.dumps(self.lines()))

    def test_log_without_a_path_prints_its_lines(self):
        self.assertEqual(json.loads(self.run_on(["log", *REST]).stderr)["outcome"], "ok")

    def test_a_full_disk_fails_no_call(self):
        self.assertEqual(self.run_on([entry("log", path="/dev/full"), *REST]).stdout.strip(), "2")

    def busy_worker(self):
        """It takes one call, and refuses all later ones."""
        return remote(self.serve(stack=[entry("limit", calls_per_second=1e-5, queue=0),
                                        *REST]).address)

    def test_retry_sees_a_workers_errors(self):
        stack = [entry("retry", delay_seconds=0), entry("log", path="calls.jsonl"),
                 *self.busy_worker()]
        self.assertEqual(self.run_on(stack).stdout.strip(), "2")
        self.assertIn("attempt 3 of 3", self.run_on(stack).stderr)
        self.assertEqual([line["outcome"] for line in self.lines()], ["ok"] + 3 * ["busy"])

    def test_retry_repeats_a_round_unless_it_is_private(self):
        self.job["rounds"] = 2
        del self.job["data"]["test"]
        for aggregator, attempts in (None, 3), (PRIVATE, 1):
            if aggregator:
                self.job["aggregator"] = aggregator
            limit = entry("limit", calls_per_second=1e-5, burst=2, queue=0)
            done = self.attempt(*self.stack([entry("retry", delay_seconds=0),
                                             entry("log", path="calls.jsonl"), limit, *REST]))
            self.assertIn("the `limit` executor is full", done.stderr)
            self.assertEqual([line["outcome"] for line in self.lines()].count("busy"), attempts)
            (self.folder / "calls.jsonl").unlink()

    def test_bad_options_name_their_place(self):
        for bad, *parts in [("timeout", "stack[0]", '"seconds"'),
                            (entry("timeout", seconds=0), "stack[0].seconds"),
                            (entry("retry", atempts=2), "attempts"),
                            ("limit", "stack[0]", '"concurrency"'),
                            (entry("limit", concurrency=1, burst=2), "stack[0].burst"),
                            (entry("log", path="no/such"), "stack[0].path", "No such file"),
                            (entry("log", label='"'), "stack[0].label"),
                            (entry("cache", bytes="many"), "stack[0].bytes")]:
            with self.subTest(bad):
                self.assert_refused(self.run_on([bad, *REST]), "stack.json", *parts)


if __name__ == "__main__":
    unittest.main()
