"""docs/limits.md: large inputs run, and those past a limit are refused, under caps on CPU time,
memory and stack. Time is never measured, but work that grows with the square would meet the cap.

With SHEAF_FULL_SIZE=1, every long input has 100,000 items, which takes minutes and gigabytes.
"""

import json
import os
import resource
import unittest

import bulk
from support import SANITIZED, CommandTest

FULL_SIZE = bool(os.environ.get("SHEAF_FULL_SIZE"))
MANY = 2000 if SANITIZED else 100_000
SOME = MANY if FULL_SIZE else 500
FEW = SOME // 5  # of what takes so many nodes that 100,000 would pass their limit
DEEP = 1000


def cap():
    """Sanitizers need far more of all three."""
    seconds, memory = (100, 12 << 30) if FULL_SIZE else (15, 1 << 30)
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        resource.setrlimit(resource.RLIMIT_STACK, (2 << 20, 2 << 20))


class LimitsTest(CommandTest):
    def attempt(self, make, count):
        arguments, files = make(count)
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        threads = [] if arguments[0] == "check" else ["--threads", 2]
        return self.sheaf(*arguments, *threads, preexec_fn=cap)

    def output(self, make, count):
        result = self.attempt(make, count)
        self.assertEqual(result.returncode, 0, f"{make.__name__}: {result.stderr[-500:]}")
        return result.stdout

    def assert_results(self, count, expected, *makers):
        for make in makers:
            self.assertEqual(json.loads(self.output(make, count)), expected, make.__name__)

    def assert_refusals(self, count, part, *makers):
        for make in makers:
            result = self.attempt(make, count)
            self.assertEqual(result.returncode, 2, f"{make.__name__}: {result.stderr[-500:]}")
            self.assertIn(part, result.stderr, make.__name__)

    def test_long_programs_run(self):
        self.assert_results(MANY, MANY, bulk.chain_of_lets, bulk.many_aliases)
        self.assert_results(SOME, SOME, bulk.lets_of_one_name, bulk.lets_within_lets, bulk.long_sum,
                            bulk.federated_lets, bulk.federated_passes, bulk.many_functions)
        self.assert_results(SOME, SOME + 1, bulk.gradient_of_lets)
        self.assert_results(SOME, 1, bulk.deep_negation)

    def test_large_programs_are_written_and_read_back(self):
        for make, count in [(bulk.chain_of_lets, SOME), (bulk.long_sum, SOME),
                            (bulk.struct_by_name, SOME), (bulk.many_functions, SOME),
                            (bulk.many_captures, SOME), (bulk.deep_struct, DEEP),
                            (bulk.deep_functions, 300), (bulk.deep_calls, DEEP)]:
            wanted, options = self.output(make, count), make(count)[0][2:]
            text, stored = (self.succeed("check", "p.sheaf", "--emit", form, preexec_fn=cap).stdout
                            for form in ("text", "json"))
            for name, content in [("q.sheaf", text), ("q.json", stored),
                                  ("q.pb", bulk.field(1000, stored))]:
                found = self.output(lambda _: (["run", name, *options], {name: content}), count)
                self.assertTrue(found == wanted, f"{make.__name__} as {name}")

    def test_long_messages_run(self):
        self.assert_results(MANY, 1, bulk.many_locals)
        self.assert_results(SOME, 1, bulk.many_graph_nodes, bulk.many_graph_functions,
                            bulk.chain_of_locals, bulk.wide_local)
        self.assert_results(SOME, SOME + 1, bulk.chain_of_graph_nodes)
        self.assert_results(60, 1, bulk.deep_graph_calls)
        self.assert_refusals(100, "the limit of 64", bulk.deep_graph_calls)

    def test_wide_structs_run(self):
        self.assert_results(MANY, {f"g{i}": i + 1 for i in range(MANY)}, bulk.struct_by_name)
        self.assert_results(SOME, {f"f{i}": i for i in range(SOME)}, bulk.wide_mean)
        self.assert_results(SOME, {f"f{i}": 1 for i in range(SOME)}, bulk.gradient_of_fields)
        self.assert_results(FEW, list(range(FEW)), bulk.federated_sums)
        self.assert_results(SOME, 0, bulk.many_parameters)
        self.assert_results(SOME, [SOME], bulk.many_captures)

    def test_a_large_type_may_be_used_at_every_step(self):
        for make in (bulk.calls_on_wide_struct, bulk.calls_on_doubled_type):
            self.assertTrue(self.output(make, MANY).endswith(",n0=int32> -> int32)\n"))

    def test_long_jobs_train(self):
        for make in (bulk.many_layers, bulk.many_weights, bulk.many_stages, bulk.many_boundaries,
                     bulk.many_columns, bulk.many_named_columns, bulk.many_users):
            self.output(make, FEW if make in (bulk.many_weights, bulk.many_stages) else SOME)
            line = json.loads((self.folder / "out/metrics.jsonl").read_text())
            self.assertEqual((line["clients"], line["dropped"]), (1, 0), make.__name__)
        self.assert_refusals(MANY, 'unknown key "key0"', bulk.many_keys)
        self.assert_refusals(4 * MANY, 'two columns are called "c"', bulk.columns_of_one_name)
        self.assert_refusals(1025, "at most 1024 items", bulk.many_personal_layers)
        self.assert_refusals(SOME, "the file lacks it", bulk.many_tensors)
        self.assert_refusals(4097, "the limit of 4096", bulk.many_children)
        self.assert_results(4096 if FULL_SIZE else 50, 1, bulk.many_children)

    def test_nesting_up_to_the_limit_runs(self):
        for make in (bulk.deep_struct, bulk.deep_sequence, bulk.deep_by_lets, bulk.deep_sum):
            self.assertEqual(self.output(make, DEEP), "[" * DEEP + "1" + "]" * DEEP + "\n")
        self.assert_results(DEEP, 1, bulk.deep_brackets, bulk.deep_functions, bulk.deep_stack,
                            bulk.deep_locals, bulk.deep_stored_functions)
        self.assert_results(DEEP, DEEP, bulk.deep_calls, bulk.deep_pipeline)
        self.assert_results(300, 300, bulk.deep_loops)
        self.assert_results(300, 1, bulk.deep_children)

    def test_deeper_nesting_is_refused(self):
        self.assert_refusals(100_000, "the limit of 1024 levels", bulk.deep_brackets,
                             bulk.deep_struct, bulk.deep_sequence, bulk.deep_functions,
                             bulk.deep_message)
        self.assert_refusals(2000, "the limit of 1024 levels", bulk.deep_by_lets, bulk.deep_calls,
                             bulk.deep_pipeline, bulk.deep_locals, bulk.deep_stored_type,
                             bulk.deep_stored_struct, bulk.deep_stored_functions)
        self.assert_refusals(100_000, "the limit of 2048 levels", bulk.deep_job, bulk.deep_stored,
                             bulk.deep_children)
        self.assert_refusals(100_000, "the limit of 16", bulk.deep_tensor, bulk.deep_literal,
                             bulk.deep_leaf)
        self.assert_refusals(100_000, "expected a number", bulk.deep_argument)
        self.assert_refusals(2000, "at most 1024 items", bulk.deep_stack)

    def test_what_doubles_at_each_step_is_refused(self):
        self.assert_refusals(60, "the limit of 4194304 parts", bulk.doubling_type,
                             bulk.doubling_value, bulk.doubling_locals, bulk.doubling_stored_type,
                             bulk.doubling_stored_value)
        self.assert_refusals(60, "the limit of 4194304 nodes", bulk.doubling_idle_calls,
                             *[bulk.doubling_calls, bulk.doubling_graph_calls] * FULL_SIZE)

    def test_huge_numbers_are_refused(self):
        self.assert_refusals(1 << 29, "the limit of 1099511627776 bytes", bulk.huge_tensor)
        self.assert_refusals(1 << 29, "the limit of 268435456", bulk.many_clients)

    def test_lying_sizes_are_refused(self):
        self.assert_refusals(4000, "the limit of 256 times its size", bulk.npz_bomb)
        self.assert_refusals(4000, "declares 129 bytes", bulk.npy_with_a_tail)

    @unittest.skipIf(SANITIZED, "each fills hundreds of megabytes")
    def test_bombs_are_refused(self):
        self.assert_refusals(4000, "the limit of 256 times its size", bulk.idx_bomb,
                             *[bulk.npy_bomb, bulk.leaf_bomb] * FULL_SIZE)
        self.assert_refusals(4000, "the limit of 16 MiB", bulk.csv_bomb)
        self.assert_refusals(4000, "the limit of 4194304 cells", bulk.csv_of_commas)
        self.assert_refusals(4000, "the limit of 4194304 parts", bulk.checkpoint_bomb)
