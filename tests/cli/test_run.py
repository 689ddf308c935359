"""The options, streams and exit statuses of `sheaf run` and `sheaf check`."""

import json
import unittest

from support import CommandTest

WITHOUT_GRADIENT = "(x: float32[2] -> sum(sequence_sum(sequence_batch(sequence_rows(x), 2))))"


class Run(CommandTest):
    def setUp(self):
        super().setUp()
        (self.folder / "double.sheaf").write_text("(x: int32 -> 2 * x)")
        (self.folder / "seven.json").write_text("7")

    def output(self, words, given=""):
        done = self.sheaf(*words.split(), stdin=given)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout

    def assert_fails(self, status, message, words, given=""):
        done = self.sheaf(*words.split(), stdin=given)
        self.assertEqual((done.returncode, done.stdout), (status, ""), done.stderr)
        self.assertIn(message, done.stderr)

    def traced(self):
        events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
        return {event["name"] for event in events}

    def test_a_trace_shows_the_stages_of_a_call(self):
        self.assertEqual(self.output("run double.sheaf --arg seven.json --trace trace.json"),
                         "14\n")
        self.assertLessEqual({"thread_name", "argument ingestion", "kernel", "result packing"},
                             self.traced())

    def test_a_trace_is_written_after_a_failure(self):
        self.assert_fails(1, "no clients", "run - --clients 0 --trace trace.json",
                          "federated_mean(federated_value_at_clients(1.0))")
        self.assertIn("thread_name", self.traced())

    def test_a_trace_that_cannot_be_written_fails_the_command(self):
        (self.folder / "taken").mkdir()
        done = self.sheaf("run", "double.sheaf", "--arg", "seven.json", "--trace", "taken")
        self.assertEqual(done.returncode, 1)
        self.assertIn("taken", done.stderr)

    def test_standard_input_holds_any_one_file(self):
        stored = self.output("check double.sheaf --emit json")
        self.assertEqual(self.output("run - --arg seven.json", stored), "14\n")
        self.assertEqual(self.output("run - --arg seven.json", "(x: int32 -> -x)"), "-7\n")
        self.assertEqual(self.output("run double.sheaf --arg -", "4"), "8\n")
        self.assert_fails(2, "only one file", "run - --arg -")

    def test_content_decides_the_form_under_another_extension(self):
        (self.folder / "stored").write_text(self.output("check double.sheaf --emit json"))
        (self.folder / "plain.txt").write_text(self.output("check stored --emit text"))
        self.assertEqual(self.output("check plain.txt"), "(int32 -> int32)\n")
        self.assert_fails(2, "seven.json: expected an object", "check seven.json")

    def test_data_lies_beside_a_stack_file_that_keeps_the_default_stack(self):
        (self.folder / "site").mkdir()
        (self.folder / "site/stack.json").write_text('{"threads": 1}')
        (self.folder / "site/seven.json").write_text("77")
        program = 'data("file:seven.json", int32)'
        self.assertEqual(self.output("run -", program), "7\n")
        self.assertEqual(self.output("run - --stack site/stack.json", program), "77\n")

    def test_bad_usage(self):
        self.assert_fails(2, "--arg is missing", "run double.sheaf")
        self.assert_fails(2, "takes no argument", "run - --arg seven.json", "( -> 1)")
        self.assert_fails(2, "takes no argument", "run - --arg seven.json", "1")
        self.assert_fails(2, "--clients: expected a whole number", "run - --clients many", "1")
        self.assert_fails(2, "expected json or text", "check double.sheaf --emit yaml")
        self.assert_fails(2, "absent.sheaf: no such file", "run absent.sheaf")
        self.assert_fails(2, "model.pb: no such file", "check model.pb")

    def test_a_function_is_no_result(self):
        self.assert_fails(2, "function", "run -", "( -> (x: int32 -> x))")
        self.assert_fails(2, "function", "run -", "<1, (x: int32 -> x)>")

    def test_a_failure_while_running_exits_with_one(self):
        self.assert_fails(1, "no clients", "run - --clients 0",
                          "federated_mean(federated_value_at_clients(1.0))")

    def test_an_error_shows_its_line(self):
        (self.folder / "typo.sheaf").write_text("let rate = 1\nin\trat + 1\n")
        self.assert_fails(2, "sheaf: typo.sheaf:2:4: unknown name rat; did you mean rate?\n"
                             "  in\trat + 1\n"
                             "    \t^\n", "check typo.sheaf")

    def test_check_refuses_what_inlining_reveals(self):
        self.assert_fails(2, "sequence_batch", "check -", f"grad({WITHOUT_GRADIENT})")

    def test_what_inlining_reveals_has_a_place(self):
        rows = f"let f = {WITHOUT_GRADIENT},\n"
        self.assert_fails(2, "<stdin>:2:5: grad: ", "check -", rows + "g = grad(f) in g")
        self.assert_fails(2, "<stdin>:3:6: grad: ", "check -",
                          rows + "d = (h: (float32[2] -> float32) -> grad(h))\nin d(f)")
        self.assert_fails(2, "<stdin>:2:4: iterate: ", "check -",
                          "let s = federated_value_at_server(1)\n"
                          "in iterate(-1, s, (s: int32@SERVER, i: int32 -> s))")

    def test_an_unused_gradient_does_not_take_the_blame(self):
        self.assert_fails(2, "<stdin>: iterate: ", "check -",
                          f"let g = grad({WITHOUT_GRADIENT}) in "
                          "iterate(-1, federated_value_at_server(1), "
                          "(s: int32@SERVER, i: int32 -> s))")


if __name__ == "__main__":
    unittest.main()
