"""What a worker keeps from its callers: the data that an error would quote, and its other files."""

import json
import os
import shutil
import unittest

from workers import LOCAL, WorkerTest, composing, make_certificates, remote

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

    def test_a_refusal_is_told_through_two_workers(self):
        (self.site / "approved").write_text("")
        for options, part in [(("--approved", "approved"), "has not approved the program"),
                              (("--max-clients", 1), "raise its --max-clients")]:
            outer = self.worker_on(composing(remote(self.worker(*options).address)))
            run = self.start_run([remote(outer.address)], FAULTS["a range"][0], MEMBERS * 2)
            self.assert_fails(run, 2, part)

    def test_a_worker_withholds_what_its_own_worker_quotes_back(self):
        inner = self.worker()
        outer = self.worker_on(["data", remote(inner.address)])
        self.assert_withheld([remote(outer.address)], outer, *FAULTS["an index"])

    def test_a_child_does_not_open_the_workers_memory(self):
        worker = self.worker_on(["resolving", {"executor": "composing", "children": [
            ["resolving", "federating", *LOCAL]]}, *LOCAL])
        self.assert_fails(self.start_run([remote(worker.address)], FAULTS["a range"][0],
                                         [{"$data": "child:0/memory:rows"}]), 2, "not open")


class Files(WorkerTest):
    READ = 'data("file:seven.json", int32)'

    def setUp(self):
        super().setUp()
        for folder, number in (self.site, 7), (self.site / "a", 8), (self.site / "b", 9):
            folder.mkdir(exist_ok=True)
            (folder / "seven.json").write_text(str(number))

    def stack_with(self, **data):
        entries = ["resolving", "federating", {"executor": "data", **data}, "eager"]
        (self.site / "stack.json").write_text(json.dumps({"stack": entries}))
        return "--stack", "stack.json"

    def test_only_a_root_that_is_named_is_served(self):
        for options in (), self.stack_with():
            stack = [remote(self.worker(*options, root=None).address)]
            for program in self.READ, 'data("examples:{}#survey", str)':
                self.assert_fails(self.start_run(stack, program), 2, "serves no files", "--root")
        for data, root, expected in ({}, "a", 8), ({"root": "b"}, None, 9), ({"root": "b"}, "a", 9):
            worker = self.worker(*self.stack_with(**data), root=root)
            self.assertEqual(self.result_of([remote(worker.address)], self.READ), expected)

    def test_workers_without_a_root_are_sent_the_rows_and_say_nothing(self):
        rows = "".join(f"{i},{i % 2}\n" for i in range(20))
        (self.folder / "rows.csv").write_text("x,y\n" + rows)
        shutil.copy(self.folder / "rows.csv", self.site)
        (self.folder / "job.json").write_text(json.dumps({
            "rounds": 2, "client": {"optimizer": {"name": "sgd"}, "batch_size": 5},
            "data": {"train": {"format": "csv", "path": "rows.csv", "label": "y"},
                     "partition": {"kind": "iid", "clients": 4}},
            "model": {"input": [1], "layers": [{"type": "dense", "units": 1}],
                      "loss": "binary_crossentropy"}}))
        inner = self.worker(root=None)
        tree = {"stack": composing(remote(inner.address))}
        (self.site / "tree.json").write_text(json.dumps(tree))
        outer = self.worker("--stack", "tree.json", root=None)
        self.output_of(self.start("train", "job.json", "--out", "out",
                                  stack=composing(remote(inner.address), remote(outer.address))))
        self.assertEqual((inner.messages(), outer.messages()), ("", ""))

    def test_keys_are_not_served_by_any_name(self):
        make_certificates(self.site, "worker=127.0.0.1", "caller")
        key = self.site / "worker.key"
        os.link(key, self.site / "hard.csv")
        os.symlink(key, self.site / "soft.csv")
        certificate = (self.site / "worker.pem").read_text()
        (self.site / "both.csv").write_text(certificate + key.read_text())
        worker = self.worker("--tls-certificate", "worker.pem", "--tls-key", "worker.key")
        stack = [remote(worker.address, tls={"authority": str(self.site / "authority.pem")})]
        read = 'data("file:{}?format=csv", str*)'.format
        self.assertIn("-----END CERTIFICATE-----", self.result_of(stack, read("worker.pem")))
        for name in "worker.key", "caller.key", "hard.csv", "soft.csv", "both.csv":
            order = json.dumps({"input": [1], "output": [1], "data": {
                "train": {"format": "csv", "path": name, "label": "y"},
                "partition": {"kind": "iid", "clients": 1}}})
            for program in read(name), f'data({json.dumps(f"examples:{order}#survey")}, str)':
                with self.subTest(program):
                    self.assert_fails(self.start_run(stack, program), 2, "holds a private key")
        (self.site / "long.key").write_text("#\n" * 40000 + key.read_text())
        self.assert_fails(self.start("serve", "--listen", "127.0.0.1:0", "--tls-certificate",
                                     self.site / "worker.pem", "--tls-key", self.site / "long.key"),
                          2, "a file of its own")


if __name__ == "__main__":
    unittest.main()
