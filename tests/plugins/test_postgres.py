"""The PostgreSQL plug-in, against a real server on a private socket."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import databases
from cluster import remote
from support import SHEAF, TIMEOUT

TOOLS = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
OWNER = {"user": "nobody"} if os.getuid() == 0 else {}  # the server refuses to run as root
ASLEEP = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
CONNECTED = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'sheaf'"


class PostgresTest(databases.DatabaseTest):
    parameter = "$1"

    @classmethod
    def setUpClass(cls):
        cls.home = Path(tempfile.mkdtemp(dir="/tmp"))  # a short path that its owner can reach
        cls.addClassCleanup(shutil.rmtree, cls.home)
        if OWNER:
            shutil.chown(cls.home, **OWNER)
        subprocess.run([TOOLS / "initdb", "--no-sync", "--auth=trust", "--username=test",
                        "--encoding=UTF8", "--locale=C", "data"], cwd=cls.home, check=True,
                       stdout=subprocess.DEVNULL, **OWNER)
        cls.database = f"host={cls.home} user=test dbname=postgres"
        cls.start_server()
        cls.addClassCleanup(cls.stop_server)

    @classmethod
    def start_server(cls):
        cls.server = subprocess.Popen([TOOLS / "postgres", "-D", "data", "-k", cls.home, "-h", "",
                                       "-F"], cwd=cls.home, stderr=subprocess.DEVNULL, **OWNER)
        while subprocess.call([TOOLS / "pg_isready", "--quiet", "--dbname", cls.database]):
            assert cls.server.poll() is None
            time.sleep(0.02)

    @classmethod
    def stop_server(cls):
        cls.server.send_signal(signal.SIGINT)
        cls.server.wait(TIMEOUT)

    def setUp(self):
        super().setUp()
        self.entry = {"plugin": str(Path(SHEAF).with_name("libsheaf-postgres-plugin.so")),
                      "database": self.database}
        self.execute("SET client_min_messages = warning; DROP TABLE IF EXISTS sales, secrets")
        self.fill()
        self.entry["queries"]["slow"] = "SELECT 'x' AS city, 1 AS amount FROM pg_sleep(1000)"

    def execute(self, sql):
        return subprocess.check_output(
            [TOOLS / "psql", "-XqtA", "--set=ON_ERROR_STOP=1", self.database], input=sql,
            encoding="utf-8", env=os.environ | {"PGCLIENTENCODING": "UTF8"}).strip()

    def await_count(self, sql, count):
        deadline = time.monotonic() + TIMEOUT
        while self.execute(sql) != str(count):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    def start_slow_query(self, *stack):
        words = self.words(databases.BY_CITY, databases.references("db:slow"))
        process = self.start(*(words[:-2] if stack else words), *stack, stderr=subprocess.PIPE,
                             text=True)
        self.await_count(ASLEEP, 1)
        return process

    def test_a_caller_that_hangs_up_or_runs_out_of_time_ends_its_query(self):
        stack = self.composing([remote(self.serve(plugins=[self.entry]).address)])
        caller = self.start_slow_query(*stack)
        caller.kill()
        caller.communicate()
        self.await_count(CONNECTED, 0)
        caller = self.start_slow_query(*stack, "--timeout", "2")
        self.assertIn("deadline", caller.communicate(timeout=TIMEOUT)[1])
        self.await_count(CONNECTED, 0)

    def test_a_database_that_goes_away_and_comes_back(self):
        stack = self.composing([remote(self.serve(plugins=[self.entry]).address)])
        process = self.start_slow_query()
        self.stop_server()
        try:
            self.assertIn("db:slow", process.communicate(timeout=TIMEOUT)[1])
            self.assertEqual(process.returncode, 1)
            words = self.words(databases.BY_CITY, databases.references("db:region/north"))[:-2]
            self.assertEqual(self.sheaf(*words, *stack).returncode, 1)
        finally:
            self.start_server()
        self.assert_totals(self.sheaf(*words, *stack), "north")

    def test_clients_queries_run_at_once(self):
        self.entry["queries"]["slow"] += " WHERE $1 <> ''"
        words = self.words(databases.BY_CITY,
                           databases.references(*(f"db:slow/{n}" for n in range(10))))
        process = self.start(*words, "--threads", "1")
        self.await_count(ASLEEP, 10)
        process.kill()
        self.await_count(CONNECTED, 0)

    def test_scans_wait_for_a_free_connection(self):
        self.entry["connections"] = 2
        self.entry["queries"]["count"] = (CONNECTED.replace("(*)", "(*) AS n")
                                          + " AND pg_sleep(0.02) IS NOT NULL")
        program = f"(x: <{','.join(['<n=int64[?]>*'] * 10)}> -> x)"
        result = self.succeed(*self.words(program, databases.references(*["db:count"] * 10)))
        self.assertEqual(max(rows[0]["n"][0] for rows in json.loads(result.stdout)), 2)

    def test_a_connection_serves_the_next_scan_without_its_settings(self):
        self.entry["queries"] |= {
            "set": "SELECT pg_backend_pid() AS pid, set_config('app.tenant', 'a', false) AS own",
            "get": "SELECT pg_backend_pid() AS pid, coalesce(current_setting('app.tenant', true),"
                   " '') AS own"}
        rows = "<pid=int64[?], own=str[?]>"
        pid = f"(b: {rows} -> <pid=sum(b.pid), set=sum(cast(equal(b.own, \"a\"), int32))>)"
        scan = f"sequence_sum(sequence_map({pid}, data(\"db:%s\", {rows}*)))"
        program = f"(x: int32 -> let a = {scan % 'set'} in <a, cond(equal(a.set, 1), " \
                  f"( -> {scan % 'get'}), ( -> a))>)"
        first, second = json.loads(self.succeed(*self.words(program, 0)).stdout)
        self.assertEqual((first["set"], second), (1, {"pid": first["pid"], "set": 0}))

    def test_an_idle_connection_that_the_server_closed_is_replaced(self):
        stack = self.composing([remote(self.serve(plugins=[self.entry]).address)])
        words = self.words(databases.BY_CITY, databases.references("db:region/north"))[:-2]
        for _ in range(2):
            self.assert_totals(self.sheaf(*words, *stack), "north")
            self.execute(CONNECTED.replace("*", "pg_terminate_backend(pid)"))
        self.assert_totals(self.sheaf(*words, *stack), "north")
        self.await_count(CONNECTED, 0)

    def test_a_server_that_never_answers_is_left_at_the_deadline(self):
        with socket.create_server(("127.0.0.1", 0)) as mute:
            self.entry["database"] = f"host=127.0.0.1 port={mute.getsockname()[1]}"
            words = self.words(databases.BY_CITY, databases.references("db:sales"))
            result = self.sheaf(*words, "--timeout", "0.3")
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertIn("deadline", result.stderr)

    def test_an_endless_result_is_read_only_as_far_as_it_is_needed(self):
        self.entry["queries"]["all"] = "SELECT generate_series(1, 1e15::bigint) AS n"
        program = ("(rows: <n=int64[?]>* -> sequence_sum(sequence_map("
                   "(batch: <n=int64[?]> -> sum(batch.n)), sequence_take(rows, 2))))")
        result = self.succeed(*self.words(program, {"$data": "db:all"}))
        self.assertEqual(int(result.stdout), sum(range(2049)))

    def test_numerics(self):
        result = self.query("SELECT 5.00 AS a, 0.1::real AS b, 1e30 AS c, DATE '2024-02-29' AS d",
                            "a=int32[?], b=float32[?], c=float64[?], d=str[?]")
        self.assertEqual(json.loads(result.stdout),
                         [{"a": [5], "b": [0.1], "c": [1e30], "d": ["2024-02-29"]}])
        self.assert_refused(self.query("SELECT 1e999 AS x", "x=float64[?]"), "cannot hold")

    def test_no_error_shows_the_password(self):
        for database in ("postgresql://test:hunter2@[bad", "password=hunter2 hunter2",
                         f"host={self.folder} password=hunter2",
                         "postgresql://127.0.0.1:hunter2/more@127.0.0.1/shop",
                         f"host={self.home} user=test dbname=hunter2"):
            self.entry["database"] = database
            result = self.by_city("db:sales")
            self.assertNotEqual(result.returncode, 0)
            self.assertNotIn("hunter2", result.stderr)
