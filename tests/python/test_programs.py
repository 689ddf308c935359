"""Programs, values, futures and errors, from Python."""

import asyncio
import collections
import gc
import json
import os
import signal
import sqlite3
import threading
import time
import weakref

import numpy as np

from bindings import run_script, sheaf
from cluster import ClusterTest, remote
from support import ROOT, CommandTest

MEAN = ROOT / "examples/programs/mean.sheaf"
ENDLESS = sheaf.parse("""(n: int64 -> sequence_reduce(sequence_range(n), 0.0,
    (total: float32, i: int64 -> cos(total) + cast(i, float32))))""")
FOREVER = 2 ** 60


def identity(type_text):
    return sheaf.parse(f"(x: {type_text} -> x)")


class ValuesTest(CommandTest):
    def test_every_dtype_comes_back(self):
        for name in ("bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 "
                     "float64 complex64 complex128").split():
            given = np.arange(6).reshape(2, 3).astype(name)
            found = identity(f"{name}[?,3]").run(given)
            self.assertEqual((found.dtype, found.tolist()), (given.dtype, given.tolist()))
            self.assertEqual(identity(f"{name}[?,3]").run([]).shape, (0, 3))
            self.assertIs(type(identity(name).run(given[0, 1])), type(given[0, 1]))

    def test_bfloat16_is_float32(self):
        found = identity("bfloat16[?]").run([1 + 2 ** -8, 1 + 3 * 2 ** -8, -2, float("nan")])
        np.testing.assert_array_equal(found, np.float32([1, 1 + 2 ** -6, -2, np.nan]))
        self.assertEqual(identity("bfloat16").run(3), 3)

    def test_strings_keep_their_bytes(self):
        self.assertEqual(identity("str[?]").run(["Łódź", "a\0", b"\xff", ""]).tolist(),
                         ["Łódź", "a\0", "\udcff", ""])
        self.assertEqual(identity("str[1,2]").run(np.array([["a", "bc"]])).tolist(), [["a", "bc"]])
        self.assertEqual(identity("str").run("\udcff"), "\udcff")

    def test_arrays_are_shared_and_results_are_read_only(self):
        given = np.arange(1000, dtype=np.float32)
        found = identity("float32[?]").run(given)
        self.assertTrue(np.shares_memory(given, found))
        self.assertFalse(found.flags.writeable)
        self.assertRaises(ValueError, found.setflags, write=True)

    def test_an_array_lives_as_long_as_sheaf_uses_it(self):
        with sheaf.Stack() as stack:
            given = np.arange(1000.0)
            alive = weakref.ref(given)
            found = identity("float64[?]").run(given, stack=stack)
        del given
        gc.collect()
        self.assertEqual((found[999], alive() is None), (999, False))
        del found
        identity("int32").run(1)
        self.assertIsNone(alive())

    def test_any_layout_is_read(self):
        plain = np.arange(12, dtype=np.int32).reshape(3, 4)
        unaligned = np.frombuffer(b"." + plain.tobytes(), np.int32, offset=1).reshape(3, 4)
        for given in (plain.T, plain[::-1, ::2], plain.astype(">i4"), plain.astype(float),
                      unaligned, np.broadcast_to(plain[0], (2, 4)), list(plain)):
            np.testing.assert_array_equal(identity("int32[?,?]").run(given), given)

    def test_large_integers_are_exact(self):
        self.assertEqual(identity("uint64[?]").run([2 ** 64 - 1, 1]).tolist(), [2 ** 64 - 1, 1])
        self.assertEqual(identity("int64[?]").run([2 ** 62 + 1, 1.0]).tolist(), [2 ** 62 + 1, 1])
        self.assertEqual(identity("float64").run(10 ** 30), 1e30)

    def test_structs_sequences_and_placements(self):
        program = identity("<a=int32, b=<bool,str>, c=int32*, d={int32}@CLIENTS, "
                           "e=<f=int32>@SERVER, g=int32@CLIENTS, h=<>>")
        given = {"a": 1, "b": (True, "x"), "c": [1, 2], "d": [3], "e": {"f": 4}, "g": 5, "h": ()}
        self.assertEqual(program.run(given), given)
        self.assertEqual(program.run(dict(reversed(given.items()))), given)
        self.assertEqual(program.run(list(given.values())), given)
        self.assertEqual(program.run({**given, "c": iter([1, 2]), "d": np.array([3])}), given)
        pair = collections.namedtuple("pair", "b a")(1, 2)
        self.assertEqual(identity("<a=int32,b=int32>").run(pair), {"a": 2, "b": 1})

    def test_a_program_is_a_value(self):
        twice = sheaf.parse("(f: (int32 -> int32), x: int32 -> f(f(x)))")
        self.assertEqual(twice.run([sheaf.parse("(x: int32 -> x * 3)"), 2]), 18)

    def test_data_is_fetched(self):
        np.save(self.folder / "a.npy", np.float32([1, 2, 6]))
        stack = [{"executor": name} for name in ("resolving", "federating", "sequence", "data",
                                                 "eager")]
        stack[3]["root"] = self.folder
        with sheaf.Stack({"stack": stack}) as own:
            program = sheaf.load(MEAN, stack=own)
            self.assertEqual(program.run([sheaf.Data("file:a.npy"), [7]]), 4)
            future = sheaf.parse("(x: {float32[?]}@CLIENTS -> federated_map((v: float32[?] -> "
                                 "sum(v)), x))").submit([sheaf.Data("file:none.npy"), [7]],
                                                        stack=own, tolerated_failures=1)
            self.assertEqual((future.result(), list(future.failures)), ([7], [0]))
            self.assertIn("none.npy", str(future.failures[0]))

    def test_what_does_not_fit_is_refused_with_its_place(self):
        for type_text, given, message in [
            ("<a=<b=int32[?]>*>", {"a": [{"b": [1]}, {"b": [2.5]}]},
             "argument.a[1].b: 2.5 does not fit int32"),
            ("uint8", 256, "256 does not fit uint8"), ("uint64", np.int8(-1), "-1 does not fit"),
            ("int64", 2.0 ** 63, "does not fit int64"), ("int32", np.nan, "nan does not fit"),
            ("float32", 1e300, "does not fit float32"), ("float64", 10 ** 400, "too large"),
            ("float32", 1j, "found complex"), ("bool", 1, "expected bool"),
            ("int32", True, "found bool"), ("float32", "1", "found str"),
            ("float32[?]", [1, None], "expected float32"), ("str", 1, "expected str"),
            ("str[?]", ["a", 1], "expected str"), ("int32[?,?]", [[1], [1, 2]], "length"),
            ("int32[?]", np.ma.array([1, 2], mask=[0, 1]), "masked"),
            ("int32[3]", [1, 2], "int32[3]"), ("<a=int32>", {"b": 1}, "expected the keys ['a']"),
            ("<int32,int32>", [1], "expected 2 fields"), ("str*", "abc", "expected a list"),
            ("{int32}@CLIENTS", 1, "expected a list"), ("int32", None, "argument is missing"),
        ]:
            with self.subTest(type_text), self.assertRaises(sheaf.InvalidError) as caught:
                identity(type_text).run(given)
            self.assertIn(message, str(caught.exception))


class ProgramsTest(ClusterTest):
    def test_it_reads_and_writes_what_the_command_does(self):
        program = sheaf.load(MEAN)
        self.assertEqual(program.type, self.succeed("check", MEAN).stdout.strip())
        (self.folder / "mean.json").write_text(program.to_json())
        for same in sheaf.load(self.folder / "mean.json"), sheaf.parse(program.to_text()):
            self.assertEqual(same.run([[1, 2], [6]]), 3)

    def test_programs_without_an_argument(self):
        count = sheaf.parse("federated_sum(federated_value_at_clients(1))")
        self.assertEqual([count.run(clients=n) for n in (3, 5, 0)], [3, 5, 0])
        self.assertRaisesRegex(sheaf.InvalidError, "takes no argument", count.run, 1)
        self.assertRaisesRegex(sheaf.InvalidError, "clients", count.run, clients=-1)

    def test_errors_have_the_commands_message(self):
        (path := self.folder / "bad.sheaf").write_text("(x: int32 -> x + y)")
        with self.assertRaises(sheaf.InvalidError) as caught:
            sheaf.load(path)
        self.assertEqual(f"sheaf: {caught.exception}\n", self.sheaf("check", path).stderr)
        self.assertRaisesRegex(sheaf.InvalidError, "nowhere", sheaf.Stack, {"nowhere": 1})

    def test_limits(self):
        self.assertRaises(sheaf.DeadlineExceededError, ENDLESS.run, FOREVER, timeout=0.01)
        self.assertRaises(sheaf.OverBudgetError, sheaf.parse("(x: float32[?] -> exp(x))").run,
                          np.zeros(10 ** 6, np.float32), memory_budget=1000)
        self.assertEqual(ENDLESS.run(1), 1)

    def test_a_stack_file_with_a_worker(self):
        path = self.folder / "remote.json"
        path.write_text(json.dumps({"stack": remote(self.serve().address)}))
        with sheaf.Stack(path, threads=1) as stack:
            self.assertEqual(sheaf.load(MEAN).run([[1, 2], [6]], stack=stack), 3)

    def test_a_plugin(self):
        with sqlite3.connect(self.folder / "a.db") as database:
            database.executescript("CREATE TABLE t(n INTEGER); INSERT INTO t VALUES (4), (5);")
        plugin = {"plugin": "sqlite", "database": self.folder / "a.db", "tables": ["t"]}
        with sheaf.Stack({"plugins": [plugin]}) as stack:
            batch, = identity("<n=int64[?]>*").run(sheaf.Data("sqlite:t"), stack=stack)
        self.assertEqual(batch["n"].tolist(), [4, 5])


class FuturesTest(CommandTest):
    def test_waiting_and_cancelling(self):
        future = ENDLESS.submit(FOREVER)
        self.assertRaises(TimeoutError, future.result, 0.01)
        self.assertFalse(future.done())
        threading.Timer(0.01, future.cancel).start()  # it needs the GIL
        self.assertRaises(sheaf.CancelledError, future.result)
        self.assertTrue(future.done())

    def test_ctrl_c_cancels(self):
        future = ENDLESS.submit(FOREVER)
        with self.assertRaises(KeyboardInterrupt):
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            future.result()
        self.assertRaises(sheaf.CancelledError, future.result, 60)

    def test_closing_a_stack_cancels(self):
        with sheaf.Stack() as stack:
            future = ENDLESS.submit(FOREVER, stack=stack)
        self.assertRaises(sheaf.CancelledError, future.result, 60)
        self.assertRaisesRegex(sheaf.CancelledError, "closed", ENDLESS.run, 1, stack=stack)

    def test_asyncio(self):
        mean = sheaf.load(MEAN)

        async def main():
            endless = ENDLESS.submit(FOREVER)
            means = await asyncio.gather(*(mean.submit([[n], [n + 2]]) for n in range(2000)))
            self.assertEqual(means, list(range(1, 2001)))
            with self.assertRaises(TimeoutError):
                await asyncio.wait_for(endless, 0.01)
            with self.assertRaises(sheaf.CancelledError):
                await endless

        asyncio.run(main())
        gc.collect()
        descriptors = len(os.listdir("/proc/self/fd"))
        asyncio.run(main())
        gc.collect()
        self.assertEqual(len(os.listdir("/proc/self/fd")), descriptors)

    def test_threads_share_a_program_and_a_future(self):
        mean, found = sheaf.load(MEAN), []
        shared = ENDLESS.submit(FOREVER)

        def work(n):
            found.extend(mean.run([[n]]) - n for _ in range(200))
            self.assertRaises(sheaf.CancelledError, shared.result)
            found.append(0)

        threads = [threading.Thread(target=work, args=(n,)) for n in range(4)]
        for thread in threads:
            thread.start()
        time.sleep(0.05)
        shared.cancel()
        for thread in threads:
            thread.join()
        self.assertEqual(found, [0] * 804)

    def test_a_fork_and_an_exit_with_work_under_way(self):
        result = run_script(f"""if True:
            import os, sys, sheaf
            stack, program = sheaf.Stack(), sheaf.parse({ENDLESS.to_text()!r})
            program.submit({FOREVER}), program.run(1, stack=stack)
            if not os.fork():
                try:
                    program.run(1, stack=stack)
                except sheaf.InvalidError as error:
                    print("forked" in str(error), program.run(1))
                sys.exit()
            print(os.wait()[1], [name for name in ("torch", "pandas") if name in sys.modules])
            """)
        self.assertEqual((result.returncode, result.stdout), (0, "True 1.0\n0 []\n"), result.stderr)
