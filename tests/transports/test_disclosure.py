"""What a caller is told when a call fails on a worker's own data."""

import json
import unittest

from workers import LOCAL, WorkerTest, composing, remote

SECRET = "730519"
MEMBERS = [{"$data": "file:secret.json"}]
PICK = "(i: int32 -> gather([1, 2], i))"
FAULTS = {
    "an index": (f"(x: {{int32}}@CLIENTS -> federated_map({PICK}, x))", MEMBERS),
    "a range": ("(x: {int32}@CLIENTS -> federated_secure_sum(x, 5))", MEMBERS),
    "data in the text": (f'{PICK}(data("file:secret.json", int32))', None),
    "a lazy sequence": (f'sequence_map({PICK}, data("file:secret.csv", int32*))', None),
    "a cell": ('data("file:names.csv", <age=int32>*)', None),
    "a value": ('data("file:secret.json", int8)', None),
    "a later pass": (f"""(x: {{int32}}@CLIENTS -> federated_sum(federated_map(
        (own: int32, all: int32 -> {PICK}(2 * own - all)),
        federated_zip(<x, federated_broadcast(federated_sum(x))>))))""", MEMBERS),
}


class Disclosure(WorkerTest):
    def setUp(self):
        super().setUp()
        (self.site / "secret.json").write_text(SECRET)
        (self.site / "secret.csv").write_text(f"number\n{SECRET}\n")
        (self.site / "names.csv").write_text(f"age\n1\nPatient {SECRET}\n")

    def worker_on(self, stack):
        (self.site / "stack.json").write_text(json.dumps({"stack": stack}))
        return self.worker("--stack", "stack.json")

    def assert_withheld(self, stack, worker, program, argument):
        before = len(worker.messages())
        run = self.start_run(stack, program, argument)
        told = run.communicate()[1]
        self.assertIn(run.returncode, (1, 2), told)
        self.assertIn("in its log", told)
        self.assertNotIn(SECRET, told)
        self.assertIn(SECRET, worker.messages()[before:])

    def test_the_cause_goes_to_the_log_and_not_to_the_caller(self):
        worker = self.worker()
        entry = remote(worker.address)
        for name, (program, argument) in FAULTS.items():
            for stack in [[entry], composing(entry)][:2 if argument else 1]:
                with self.subTest(name, stack=stack):
                    self.assert_withheld(stack, worker, program, argument)

    def test_errors_that_quote_no_data_are_told_through_two_workers(self):
        inner = self.worker("--max-loop-steps", 100)
        outer = self.worker_on(composing(remote(inner.address)))
        program = FAULTS["an index"][0]
        loop = program.replace("gather([1, 2], i)", "iterate(i, 0, (s: int32, j: int32 -> s + j))")
        for worker in inner, outer:
            for arguments, status, part in [
                ((program, [int(SECRET)]), 1, SECRET),
                ((program, [{"$data": "file:absent.json"}]), 2, "absent.json: cannot open"),
                ((program, [{"$data": "file:names.csv"}]), 2, "file:names.csv"),
                ((program, [{"$data": "ftp:secret.json"}]), 2, 'unknown URI scheme "ftp"'),
                ((program.replace("int32", "int8"), MEMBERS), 2, "expected int8"),
                ((loop, MEMBERS), 1, "the limit of 100 steps"),
            ]:
                with self.subTest(part, is_outer=worker is outer):
                    self.assert_fails(self.start_run([remote(worker.address)], *arguments), status,
                                      part)

    def test_a_worker_withholds_what_its_own_worker_quotes_back(self):
        inner = self.worker()
        outer = self.worker_on(["data", remote(inner.address)])
        self.assert_withheld([remote(outer.address)], outer, *FAULTS["an index"])

    def test_a_child_does_not_open_the_workers_memory(self):
        worker = self.worker_on(["resolving", {"executor": "composing", "children": [
            ["resolving", "federating", *LOCAL]]}, *LOCAL])
        self.assert_fails(self.start_run([remote(worker.address)], FAULTS["a range"][0],
                                         [{"$data": "child:0/memory:rows"}]), 2, "not open")


if __name__ == "__main__":
    unittest.main()
