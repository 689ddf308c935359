"""What an operator sets from outside: "$env", "$schema", `check --stack` and `--timeout`."""

import json
import os
import socket
import unittest

from cluster import LOCAL, remote
from jobs import JobTest
from support import ROOT, CommandTest

SECRET = {"$env": "SECRET"}


class StackTest(CommandTest):
    def on_stack(self, document, *command, **variables):
        (self.folder / "stack.json").write_text(json.dumps(document))
        return self.sheaf(*(command or ["check"]), "--stack", "stack.json",
                          env=os.environ | variables)

    def run_on(self, document, program, **variables):
        (self.folder / "p.sheaf").write_text(program)
        return self.on_stack(document, "run", "p.sheaf", **variables)

    def closed_address(self):
        bound = self.enterContext(socket.socket())
        bound.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{bound.getsockname()[1]}"

    def test_values_of_every_kind(self):
        (self.folder / "2024").mkdir()
        (self.folder / "2024/x.json").write_text("41")
        data = {"executor": "data", "root": {"$env": "ROOT", "as": "string"}}
        document = {"$schema": "stack.schema.json", "threads": {"$env": "THREADS"},
                    "stack": ["resolving", {"$env": "ENTRY"}, data, {"$env": "LAST"}]}
        result = self.run_on(document, 'data("file:x.json", int32) + 1', THREADS="3", ROOT="2024",
                             ENTRY='{"executor": "sequence"}', LAST="eager")
        self.assertEqual(result.stdout, "42\n", result.stderr)

    def test_a_bad_reference_is_named(self):
        for reference, part in [
            ({"$env": "UNSET_IN_TESTS"}, "variable UNSET_IN_TESTS is not set"),
            ({"$env": "BYTES"}, "variable BYTES is not UTF-8"),
            ({"$env": 3}, "expected a string"),
            ({"$env": ""}, "name of an environment variable"),
            ({"$env": "A", "as": "strng"}, 'did you mean "string"'),
            ({"$env": "A", "default": 1}, 'unknown key "default"'),
        ]:
            result = self.on_stack({"stack": [{"executor": "data", "root": reference}]},
                                   BYTES="\udcff")
            self.assert_refused(result, "stack.json: stack[0].root", part)

    def test_refusals_leave_the_value_out(self):
        documents = ({"threads": SECRET}, {"stack": [SECRET]}, {"stack": remote(SECRET)},
                     {"stack": [{"executor": "data", "root": SECRET}, "eager"]})
        for value in "qz77", "qz77" * 60, "qz77 a\nqz77\"", "qz77." * 60, "77123456", "77.5":
            for document in documents:
                result = self.on_stack(document, SECRET=value)
                self.assert_refused(result, "stack.json", "$SECRET")
                self.assertNotIn("77", result.stderr)

    def test_so_does_a_plugin_that_fails(self):
        result = self.on_stack({"plugins": [{"plugin": SECRET}]}, SECRET="qz77")
        self.assert_refused(result, "plugins[0]", "$SECRET")
        self.assertNotIn("qz77", result.stderr)

    def test_a_short_value_leaves_other_words_alone(self):
        result = self.on_stack({"threads": {"$env": "N"}, "stack": [{"$env": "S"}, 1]},
                               N="1", S="sizing")
        self.assert_refused(result, "stack[1]: expected")

    def test_a_failed_call_leaves_the_value_out(self):
        address = self.closed_address()
        result = self.run_on({"stack": remote(SECRET, connect_seconds=0.1)}, "1 + 1",
                             SECRET=address)
        self.assertEqual(result.returncode, 1)
        self.assertIn("$SECRET", result.stderr)
        self.assertNotIn(address, result.stderr)

    def test_a_lost_child_leaves_the_value_out(self):
        address = self.closed_address()
        children = [["resolving", "federating", *LOCAL], remote(SECRET, connect_seconds=0.1)]
        stack = ["resolving", {"executor": "composing", "children": children, "quorum": 1}, *LOCAL]
        (self.folder / "p.sheaf").write_text("federated_sum(federated_value_at_clients(1))")
        result = self.on_stack({"stack": stack}, "run", "p.sheaf", "--clients", 4, SECRET=address)
        self.assertRegex(result.stderr, r"lost child 1.*\$SECRET")
        self.assertNotIn(address, result.stderr)

    def test_check(self):
        for stack in ["sizing", *LOCAL], remote(self.closed_address()):
            result = self.on_stack({"stack": stack})
            self.assertEqual((result.returncode, result.stdout, result.stderr),
                             (0, "the stack is valid\n", ""))
        self.assert_refused(self.on_stack({"stack": ["eagre"]}), "stack[0]", "eager")
        self.assert_refused(self.on_stack({"$schema": 1}), "$schema", "a string")
        self.assert_refused(self.on_stack({}, "check", "--emit", "json"), "needs PROGRAM")
        self.assert_refused(self.sheaf("check"), "needs PROGRAM", "--stack")
        program = ROOT / "examples/programs/histogram.sheaf"
        self.assertEqual(self.on_stack({}, "check", program).stdout,
                         self.succeed("check", program).stdout)

    def test_a_run_times_out(self):
        (self.folder / "p.sheaf").write_text("1 + 1")
        waits = {"stack": remote(self.closed_address(), connect_seconds=1000)}
        result = self.on_stack(waits, "run", "p.sheaf", "--timeout", "0.2")
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn("deadline", result.stderr)
        self.assertEqual(self.succeed("run", "p.sheaf", "--timeout", 1000).stdout, "2\n")
        for bad in "0", "-1", "5s", "nan", "1.2.3", ".", "9" * 30:
            self.assert_refused(self.sheaf("run", "p.sheaf", f"--timeout={bad}"), "--timeout", bad)


class TrainingTest(JobTest):
    def test_a_timeout_keeps_the_last_round(self):
        self.job["rounds"] = 10**9
        result = self.attempt("--timeout", 2)
        self.assertEqual(result.returncode, 1, result.stderr)
        finished = len(self.metrics())
        self.assertIn(f"the model of round {finished}, from which --resume", result.stderr)
        self.assertTrue((self.folder / "out/report.html").exists())
        self.job["rounds"] = finished + 1
        self.assertEqual(self.command("train", "--out", "out", "--resume").returncode, 0)
        self.assertEqual(self.command("train", "--out", "whole").returncode, 0)
        self.assertEqual((self.folder / "out/model.safetensors").read_bytes(),
                         (self.folder / "whole/model.safetensors").read_bytes())

    def test_a_schema_is_no_change(self):
        self.train()
        for rounds, more in (2, {"$schema": "a.json"}), (3, {"$schema": "b.json"}), (4, {}):
            self.job.pop("$schema", None)
            self.job |= {"rounds": rounds, **more}
            result = self.command("train", "--out", "out", "--resume")
            self.assertEqual((result.returncode, len(self.metrics())), (0, rounds), result.stderr)


if __name__ == "__main__":
    unittest.main()
