"""`sheaf run` and `sheaf train` on stacks that reach a worker."""

import importlib.util
import json
import shutil
import struct
import subprocess
import unittest

import numpy as np

from workers import (ENDLESS, ISOLATED, LOCAL, ROOT, SHEAF, WorkerTest, can_isolate, composing,
                     has_ipv6, make_certificates, remote)

CASES = ROOT / "tests" / "cases"
MEAN = "(x: {float32}@CLIENTS -> federated_mean(x))"


def stacks(address):
    """Each place where a remote executor can stand."""
    entry = remote(address)
    return {
        "alone": [entry],
        "children": composing(entry, entry),
        "clients": ["resolving", {"executor": "federating", "clients": [entry]}, *LOCAL],
        "below": ["resolving", "federating", entry],
    }


def weights_in(path):
    content = path.read_bytes()
    return np.frombuffer(content[8 + struct.unpack_from("<Q", content)[0]:], np.float32)


class Programs(WorkerTest):
    def test_cases(self):
        """Every sixth case on each kind of stack, and a different sixth on each."""
        specification = importlib.util.spec_from_file_location("case_runner", CASES / "run.py")
        runner = importlib.util.module_from_spec(specification)
        specification.loader.exec_module(runner)
        cases = [json.loads(line) for path in sorted(CASES.glob("*.jsonl"))
                 for line in path.read_bytes().splitlines()]
        root, stack_file = self.site / "root", self.folder / "stack.json"
        root.mkdir()
        served = ["resolving", "federating", "resolving", "sequence",
                  {"executor": "data", "root": "root"}, "eager"]
        (self.site / "served.json").write_text(json.dumps({"stack": served}))
        worker = self.worker("--stack", "served.json")
        for first, (name, stack) in enumerate(stacks(worker.address).items()):
            stack_file.write_text(json.dumps({"stack": stack}))
            for case in cases[first::6]:
                shutil.rmtree(root)
                untyped = {key: value for key, value in case.items() if key != "type"}
                with self.subTest(stack=name, case=case["name"]):
                    runner.run_case(case if "error" in case else untyped, CASES, SHEAF,
                                    str(stack_file), root)

    def test_data_is_the_workers_own(self):
        for folder, number in (self.site, 1.0), (self.folder, 100.0):
            (folder / "x.json").write_text(json.dumps(number))
            (folder / "pair.json").write_text(json.dumps({"a": number, "b": 2 * number}))
        stack = [remote(self.worker().address)]
        self.assertEqual(self.result_of(stack, MEAN, [{"$data": "file:x.json"}, 3]), 2)
        self.assertEqual(self.result_of(stack, "(p: <a=float32, b=float32> -> p.b)",
                                        {"$data": "file:pair.json"}), 2)
        self.assertEqual(self.result_of(["data", *stack], MEAN, [{"$data": "file:x.json"}]), 100)
        for path in "../caller/x.json", str(self.folder / "x.json"):
            self.assert_fails(self.start_run(stack, MEAN, [{"$data": f"file:{path}"}]), 2, "root")

    def test_a_worker_can_have_workers(self):
        inner = stacks(self.worker().address)["children"]
        (self.site / "tree.json").write_text(json.dumps({"stack": inner}))
        outer = stacks(self.worker("--stack", "tree.json").address)["children"]
        self.assertEqual(self.result_of(outer, MEAN, [1, 2, 3, 4, 10]), 4)

    def test_a_broadcast_crosses_once_and_members_stay(self):
        worker, size = self.worker(), 400_000
        np.save(self.folder / "w.npy", np.ones(size // 4, np.float32))
        program = """let type W = float32[100000] in (w: W@SERVER, x: {float32}@CLIENTS ->
          let shared = federated_broadcast(w),
              scaled = federated_map((w: W, x: float32 -> w * x), federated_zip(<shared, x>)),
              total = federated_sum(federated_map((v: W -> v), scaled)),
              first = federated_broadcast(federated_map((v: W -> max(v)), total))
          in federated_sum(federated_map((w: W, v: W, t: float32 -> max(w + v) + t),
                                         federated_zip(<shared, scaled, first>))))"""
        argument = {"w": {"$data": "file:w.npy"}, "x": [1] * 8}
        proxy = self.proxy(worker.port)
        self.assertEqual(self.result_of(composing(remote(proxy.address)), program, argument), 80)
        self.assertEqual((proxy.sent // size, proxy.received // size), (1, 1))

        one_pass = """(w: float32[100000]@SERVER, x: {float32}@CLIENTS -> federated_sum(
          federated_map((w: float32[100000], x: float32 -> max(w * x)),
                        federated_zip(<federated_broadcast(w), x>))))"""
        proxy = self.proxy(worker.port)
        self.assertEqual(
            self.result_of(stacks(proxy.address)["clients"], one_pass, argument, "--threads", 3), 8)
        self.assertEqual((proxy.sent // size, proxy.connections), (1, 1))

    def test_training_gives_the_same_weights_and_sends_little(self):
        random = np.random.default_rng(0)
        x = random.normal(size=(400, 100)).astype(np.float32)
        np.savez(self.folder / "data.npz", x=x, y=(x[:, 0] > 0).astype(np.int32))
        source = {"format": "npz", "path": "data.npz"}
        (self.folder / "job.json").write_text(json.dumps({
            "rounds": 30, "evaluate_every": 10, "cohort": {"size": 3, "sampling": "poisson"},
            "data": {"train": source, "test": source, "partition": {"kind": "iid", "clients": 8}},
            # The bins of a test's AUC would outweigh these few rows.
            "model": {"input": [100], "layers": [{"type": "dense", "units": 2}], "metrics": [],
                      "loss": "sparse_categorical_crossentropy"},
            "client": {"optimizer": {"name": "sgd", "learning_rate": 0.1}, "batch_size": 16}}))
        self.output_of(self.start("train", "job.json", "--out", "local"))
        expected = weights_in(self.folder / "local" / "model.safetensors")
        worker = self.worker()
        for name in stacks(worker.address):
            proxy = self.proxy(worker.port)
            with self.subTest(stack=name):
                stack = stacks(proxy.address)[name]
                self.output_of(self.start("train", "job.json", "--out", name, stack=stack))
                np.testing.assert_allclose(weights_in(self.folder / name / "model.safetensors"),
                                           expected, atol=1e-5)
                # Sending the rows each round would take 13 times the data; programs add to both.
                self.assertLess(proxy.sent, 7 * x.nbytes)


class Addresses(WorkerTest):
    def test_a_name(self):
        worker = self.worker(listen="localhost:0")
        self.assertEqual(worker.address, f"localhost:{worker.port}")
        for host in "localhost", "127.0.0.1":
            self.assertEqual(self.result_of([remote(f"{host}:{worker.port}")], "1 + 2"), 3)

    @unittest.skipUnless(has_ipv6(), "this machine has no ::1")
    def test_ipv6_and_ipv6_against_ipv4(self):
        port = self.closed_port()
        worker = self.worker(listen=f"[::1]:{port}")
        self.assertEqual(self.result_of([remote(worker.address)], "1 + 2"), 3)
        self.assert_fails(self.start_run([remote(f"127.0.0.1:{port}", connect_seconds=1)], "1 + 2"),
                          1, f"127.0.0.1:{port}: no connection within 1 s: connection refused")

    @unittest.skipUnless(can_isolate(), "this machine gives no network namespace")
    def test_beyond_loopback_by_request(self):
        make_certificates(self.site, "worker=localhost")
        secure = ["--tls-certificate", "worker.pem", "--tls-key", "worker.key"]
        with self.assertRaisesRegex(AssertionError, "did not start.*--tls-authority.*--insecure"):
            self.worker(*secure, listen="0.0.0.0:0", launcher=ISOLATED)
        for options in (["--insecure"], [*secure, "--insecure"],
                        [*secure, "--tls-authority", "authority.pem"]):
            worker = self.worker(*options, listen="0.0.0.0:0", launcher=ISOLATED)
            self.assertEqual(worker.address, f"0.0.0.0:{worker.port}")

    @unittest.skipUnless(can_isolate(), "this machine gives no network namespace")
    def test_a_caller_sends_nothing_in_the_clear_beyond_loopback_unless_told_to(self):
        setup = ("PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && "
                 'ip address add 192.0.2.1 dev lo && exec "$@"')
        worker = self.worker("--insecure", listen="0.0.0.0:0",
                             launcher=[*ISOLATED, "sh", "-c", setup, "-"])

        def call(host, **options):
            stack = {"stack": [remote(f"{host}:{worker.port}", **options)]}
            (self.folder / "stack.json").write_text(json.dumps(stack))
            return subprocess.run(
                ["nsenter", "-t", str(worker.process.pid), "-U", "-n", "--preserve-credentials",
                 SHEAF, "run", "-", "--stack", self.folder / "stack.json"],
                input="1 + 2", capture_output=True, text=True)

        self.assertIn('unencrypted: give this `remote` "tls", or "insecure"',
                      call("192.0.2.1").stderr)
        self.assertEqual(call("192.0.2.1", insecure=True).stdout, "3\n")
        self.assertEqual(call("0.0.0.0").stdout, "3\n")

    def test_bad_entries(self):
        for entry, complaint in [
            ("remote", '"address"'),
            ({"executor": "remote"}, "address"),
            (remote("::1:7000"), "[::1]:7000"),
            (remote("localhost:70000"), "HOST:PORT"),
            (remote("localhost:0"), "port"),
            (remote("localhost:1", conect_seconds=1), "connect_seconds"),
            (remote("localhost:1", keepalive_seconds=0), "keepalive_seconds"),
            (remote("localhost:1", tls={"authority": "absent.pem"}), "absent.pem"),
            (remote("localhost:1", tls={"key": "stack.json"}), "together"),
        ]:
            with self.subTest(entry=entry):
                self.assert_fails(self.start_run([entry], "1"), 2, "stack.json", complaint)

    def test_bad_places_to_listen(self):
        for options, status, complaint in [
            ([], 2, "--listen"),
            (["--listen", "7000"], 2, "HOST:PORT"),
            (["--listen", "127.0.0.1:0", "stray"], 2, "stray"),
            (["--listen", "127.0.0.1:0", "--root", "absent"], 2, "absent: no such"),
            (["--listen", "0.0.0.0:0"], 2, "--insecure"),
            (["--listen", "[::]:0"], 2, "--insecure"),
            (["--listen", self.worker().address], 1, "address already in use"),
        ]:
            with self.subTest(options=options):
                self.assert_fails(self.start("serve", *options), status, complaint)


class Limits(WorkerTest):
    def test_a_message_in_many_chunks_and_one_above_the_limit(self):
        worker = self.worker("--max-message-bytes", 6_000_000)
        stack = ["data", remote(worker.address)]
        program = "(x: int32[?] -> <sum(x - 1), size(x)>)"
        numbers = np.arange(1_400_000, dtype=np.int32) % 1001
        np.save(self.folder / "fits.npy", numbers)
        np.save(self.folder / "large.npy", np.zeros(1_500_000, np.int32))
        self.assert_fails(self.start_run(stack, program, {"$data": "file:large.npy"}), 1,
                          worker.address, "above the limit of 6000000 bytes")
        self.assertEqual(self.result_of(stack, program, {"$data": "file:fits.npy"}),
                         [int((numbers - 1).sum()), len(numbers)])

    def test_memory_clients_and_time(self):
        worker = self.worker("--max-memory-bytes", 1_000_000, "--max-clients", 10,
                             "--max-call-seconds", 1)
        stack = [remote(worker.address)]
        count = "federated_sum(federated_value_at_clients(1))"
        self.assert_fails(self.start_run(stack, "zeros(float32[1000000]) + 1.0"), 1,
                          "budget is 1000000")
        self.assert_fails(self.start_run(stack, count, None, "--clients", 11), 2, "limit of 10")
        self.assert_fails(self.start_run(stack, ENDLESS), 1, "limit for a call is 1 s")
        self.assertEqual(self.result_of(stack, count, None, "--clients", 10), 10)

    def test_loops_are_held_to_the_steps_that_they_take(self):
        stack = [remote(self.worker("--max-loop-steps", 100).address)]
        huge = "const(int64, 9000000000000000000)"
        for name, program in {
            "iterate": "iterate(STEPS, 0, (x: int32, i: int32 -> x + 1))",
            "while_loop":
                f"while_loop({huge}, 0, (x: int32 -> less(x, STEPS)), (x: int32 -> x + 1))",
            "sequence_range": "sequence_sum(sequence_map((i: int64 -> 1), "
                              f"sequence_take(sequence_range({huge}), STEPS)))",
            "sequence_repeat": "sequence_sum(sequence_take(sequence_repeat(sequence_map("
                               f"(i: int32 -> 1), sequence_range(1)), {huge}), STEPS))",
        }.items():
            with self.subTest(name):
                self.assertEqual(self.result_of(stack, program.replace("STEPS", "100")), 100)
                self.assert_fails(self.start_run(stack, program.replace("STEPS", "101")), 1,
                                  f"{name}: goes beyond the limit of 100 steps")

    def test_a_loop_counts_the_steps_of_those_within_it_but_not_of_other_clients(self):
        stack = [remote(self.worker("--max-loop-steps", 100).address)]
        ten = "iterate(10, x, (y: int32, j: int32 -> y + 1))"
        for program in (f"iterate(STEPS, 0, (x: int32, i: int32 -> {ten}))",
                        f"while_loop(1000, 0, (x: int32 -> less(x, 10 * STEPS)), "
                        f"(x: int32 -> {ten}))",
                        f"sequence_reduce(sequence_range(STEPS), 0, (x: int32, i: int32 -> {ten}))",
                        "sequence_sum(sequence_repeat(sequence_map((i: int32 -> 1), "
                        "sequence_range(10)), STEPS))"):
            with self.subTest(program):
                self.assertEqual(self.result_of(stack, program.replace("STEPS", "10")), 100)
                self.assert_fails(self.start_run(stack, program.replace("STEPS", "11")), 1,
                                  "100 steps for a loop and those within it")
        each = f"federated_sum(federated_map((x: int32 -> {ten}), federated_value_at_clients(0)))"
        self.assertEqual(self.result_of(stack, each, None, "--clients", 5000), 50000)

    def test_a_program_is_held_to_the_budget_as_it_is_inlined(self):
        stack = [remote(self.worker("--max-memory-bytes", 1_000_000).address)]

        def doubling(times):
            steps = "".join(f"f{i + 1} = (x: int32 -> f{i}(f{i}(x))), " for i in range(times))
            return f"let f0 = (x: int32 -> x + 1), {steps[:-2]} in (x: int32 -> f{times}(x))"

        self.assert_fails(self.start_run(stack, doubling(14), 0), 1, "calls inlined",
                          "budget is 1000000")
        for _ in range(3):  # each takes half of it, and gives that back
            self.assertEqual(self.result_of(stack, doubling(12), 0), 4096)

    def test_one_tensor_many_times_is_held_to_the_budget(self):
        stack = [remote(self.worker("--max-memory-bytes", 1_000_000).address)]
        many = "sequence_repeat(given, 20000)"
        for program in (
            f"sequence_sum(sequence_reverse(sequence_repeat({many}, 50000)))",  # as it is held
            f"sequence_repeat({many}, 50000)",  # as it is read
            many,  # as its reply is drafted
        ):
            with self.subTest(program):
                self.assert_fails(self.start_run(stack, f"(given: int32* -> {program})", [0]), 1,
                                  "budget is 1000000")
        self.assertEqual(
            self.result_of(stack, "(given: int32* -> sequence_repeat(given, 1000))", [7]),
            [7] * 1000)


class Approval(WorkerTest):
    PROGRAM = """(start: float32@SERVER, x: {float32}@CLIENTS ->
                   <start, federated_sum(x)>)"""
    SECRET = {"$data": "file:secret.json"}

    def setUp(self):
        super().setUp()
        (self.site / "secret.json").write_text("1234.5")
        (self.site / "approved").write_text("# none yet\n")
        self.served = self.worker("--approved", "approved", "--record", "programs")
        self.stack = [remote(self.served.address)]

    def approve_all(self):
        with open(self.site / "approved", "w") as approved:
            subprocess.run(["sha256sum", *(self.site / "programs").iterdir()], stdout=approved,
                           check=True)

    def test_reading_and_approving_a_program(self):
        argument = {"start": 1, "x": [self.SECRET, 0.5]}
        for stack in self.stack, composing(*self.stack):
            before = set((self.site / "programs").iterdir())
            refusal = self.assert_fails(self.start_run(stack, self.PROGRAM, argument), 2,
                                        "has not approved")
            [program] = set((self.site / "programs").iterdir()) - before
            self.assertIn(program.stem, refusal)
            self.assertIn(program.stem, self.served.messages())
            self.assertIn("@CLIENTS", self.output_of(self.start("check", program)))
            self.approve_all()
            self.assert_fails(self.start_run(stack, self.PROGRAM, argument), 2, "use of data")
            if stack is self.stack:
                [use] = (self.site / "programs").glob("*.json")
                self.assertEqual(json.loads(use.read_text()),
                                 {"program": program.stem, "as": "argument.x",
                                  "uri": "file:secret.json", "type": "float32"})
            self.approve_all()
            self.assertEqual(self.result_of(stack, self.PROGRAM, argument), [1, 1235])
        self.assert_fails(self.start_run(self.stack, self.PROGRAM.replace("sum", "max"), argument),
                          2, "has not approved")

    def test_no_other_way_to_the_data(self):
        self.assert_fails(self.start_run(self.stack, self.PROGRAM, {"start": 1, "x": [1]}), 2)
        self.approve_all()
        for program, argument, complaint in [
            (self.PROGRAM, {"start": self.SECRET, "x": [1]}, "only for approved programs"),
            (self.PROGRAM, {"start": 1, "x": [self.SECRET]}, "has not approved the use of data"),
            ("(x: <float32> -> 0)", self.SECRET, "only for approved programs"),
            ('data("file:secret.json", float32)', None, "has not approved"),
        ]:
            with self.subTest(program=program):
                self.assert_fails(self.start_run(self.stack, program, argument), 2, complaint)

    def test_errors_do_not_quote_the_data(self):
        (self.site / "secret.json").write_text("1e999")
        argument = {"start": 1, "x": [self.SECRET]}
        for subject in "program", "use of data":
            self.assert_fails(self.start_run(self.stack, self.PROGRAM, argument), 2, subject)
            self.approve_all()
        told = self.assert_fails(self.start_run(self.stack, self.PROGRAM, argument), 2, "operator")
        self.assertNotIn("1e999", told)
        self.assertIn("1e999", self.served.messages())

    def rehearse(self, runs, shape=lambda entry: [entry]):
        stack = shape(remote(self.worker("--record", "programs").address))
        for run in runs:
            self.result_of(stack, *run)
        self.approve_all()

    def test_a_program_gets_only_the_data_that_it_was_approved_with(self):
        (self.site / "public.json").write_text("2")
        public = {"$data": "file:public.json"}
        exact = "(x: {float32}@CLIENTS -> federated_sum(x))"
        coarse = exact.replace("(x))", "(federated_map((v: float32 -> sign(v)), x)))")
        second = "(a: {float32}@CLIENTS, b: {float32}@CLIENTS -> federated_sum(b))"
        inner = "(x: {<a=float32, b=float32>}@CLIENTS -> federated_sum(x.b))"
        allowed = [(exact, [public]), (second, [[self.SECRET], [public]]),
                   (inner, [[self.SECRET, public]]), (coarse, [self.SECRET, self.SECRET])]
        self.rehearse(allowed)
        for run in allowed:
            self.assertEqual(self.result_of(self.stack, *run), 2)
        for run in [(exact, [self.SECRET]), (exact, [public, self.SECRET]),
                    (second, [[public], [self.SECRET]]), (inner, [[public, self.SECRET]])]:
            with self.subTest(run):
                self.assert_fails(self.start_run(self.stack, *run), 2, "not approved the use")

    def test_data_that_an_earlier_pass_left_needs_approval_too(self):
        (self.site / "public.json").write_text("2")
        public = {"$data": "file:public.json"}
        first = """(x: {float32}@CLIENTS -> let y = federated_map((v: float32 -> v * v), x) in
                   federated_sum(federated_map((own: float32, all: float32 -> %s),
                   federated_zip(<y, federated_broadcast(federated_sum(y))>))))"""
        exact, coarse = first % "own + all", first % "sign(own + all)"
        self.rehearse([(exact, [public]), (coarse, [self.SECRET])], composing)
        stack = composing(*self.stack)
        self.assertEqual(self.result_of(stack, exact, [public]), 8)
        self.assertEqual(self.result_of(stack, coarse, [self.SECRET]), 1)
        before = set((self.site / "programs").iterdir())
        self.assert_fails(self.start_run(stack, exact, [self.SECRET]), 2, "not approved the use")
        [use] = set((self.site / "programs").iterdir()) - before
        self.assertRegex(json.loads(use.read_text())["through"], r"^result\S* of [0-9a-f]{64}$")

    def test_a_list_from_the_first_release_must_be_recorded_again(self):
        digest = "0123456789abcdef" * 4
        (self.site / "approved").write_text(f"{digest}  programs/{digest}.json\n")
        self.assert_fails(self.start("serve", "--listen", "127.0.0.1:0", "--approved",
                                     self.site / "approved"), 2, "approved:1", "record again")

    def test_a_broken_list_approves_nothing(self):
        self.assert_fails(self.start_run(self.stack, "1 + 2"), 2)
        self.approve_all()
        with open(self.site / "approved", "a") as approved:
            approved.write("program.sheaf\n")
        self.assert_fails(self.start_run(self.stack, "1 + 2"), 2, "has not approved",
                          "--record DIR", "--approved")
        self.assertIn("approved:2: expected a SHA-256 hash", self.served.messages())
        self.assert_fails(self.start("serve", "--listen", "127.0.0.1:0", "--approved",
                                     self.site / "approved"), 2, "approved:2")


if __name__ == "__main__":
    unittest.main()
