"""Runs the HTTP example on loopback."""

import json
import re
import socket
import subprocess
import time
import unittest
from collections import Counter
from contextlib import closing
from http.client import HTTPConnection

from support import BINARIES, TIMEOUT, ExampleTest, shards

TOKENS = {"ACME_TOKEN": "first", "GLOBEX_TOKEN": "second",
          "LD_LIBRARY_PATH": str(BINARIES.parent)}  # a sanitizer's dlopen ignores the rpath
ENDLESS = shards("acme/east.db#endless")


class Server(ExampleTest):
    def start(self, *options):
        self.sql("acme/east.db", "CREATE VIEW endless AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL"
                 " SELECT i + 1 FROM n) SELECT 'Oslo' AS city, i AS amount FROM n WHERE i < 0")
        stack = json.loads((self.folder / "stack.json").read_text())
        for entry in stack["plugins"]:
            entry["tables"] += ["endless", "wide"]
        (self.folder / "stack.json").write_text(json.dumps(stack))
        self.server = subprocess.Popen([BINARIES / "server", "-r0", *options, self.folder],
                                       env=TOKENS, text=True,
                                       stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.addCleanup(self.stop)
        line = self.server.stdout.readline()
        self.port = int(re.fullmatch(r"listening on 127\.0\.0\.1:(\d+)\n", line)[1])

    def stop(self):
        """A leak or a race shows here, under the sanitizers."""
        if self.server.returncode is None:
            self.addCleanup(self.server.kill)
            self.server.terminate()
            errors = self.server.communicate(timeout=TIMEOUT)[1]
            self.assertEqual((self.server.returncode, errors), (0, ""))

    def connect(self):
        connection = HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        self.addCleanup(connection.close)
        return connection

    def send(self, argument, name="by_city", token="first", connection=None):
        connection = connection or self.connect()
        connection.request("POST", name if "/" in name else f"/queries/{name}",
                           json.dumps(argument), {"Authorization": f"Bearer {token}"})
        return connection

    def ask(self, *arguments, **options):
        response = self.send(*arguments, **options).getresponse()
        return response.status, json.loads(response.read())

    def statuses(self, raw):
        with socket.create_connection(("127.0.0.1", self.port), TIMEOUT) as caller:
            caller.sendall(raw)
            with caller.makefile("rb") as answers:
                return [int(code) for code in re.findall(rb"HTTP/1.1 (\d+)", answers.read())]

    def metric(self, name):
        connection = self.connect()
        connection.request("GET", "/metrics")
        with closing(connection):
            return int(re.search(rf"\nsheaf_{name} (\d+)\n",
                                 connection.getresponse().read().decode())[1])

    def await_truth(self, holds):
        end = time.monotonic() + TIMEOUT
        while not holds():
            self.assertLess(time.monotonic(), end)
            time.sleep(0.01)

    def await_metric(self, name, value):
        self.await_truth(lambda: self.metric(name) == value)

    def predicts(self, amount, token):
        status, answer = self.ask({"units": 3, "discount": 2}, "/predict", token)
        self.assertIn(status, (200, 503))
        return status == 200 and abs(answer[0] - amount) < 0.5

    def test_each_tenant_trains_its_own_model_while_it_answers(self):
        for shard in "east", "west":
            self.sql(f"globex/{shard}.db", "UPDATE sales SET amount = -amount")
        self.start("-r", "1000000000")
        self.await_truth(lambda: self.predicts(34, "first") and self.predicts(-34, "second"))
        self.assertEqual(self.ask(shards("acme/east.db#sales"))[0], 200)
        self.assertEqual(self.ask({"units": "three"}, "/predict")[0], 400)

    def test_training_goes_on_after_it_finds_the_runtime_full(self):
        self.start("-r", "30", "-c", "1")
        self.await_truth(lambda: self.predicts(34, "first") and self.predicts(34, "second"))
        self.assertGreater(self.metric("calls_refused_total"), 0)

    def test_queries_agree_with_sqlite_on_one_connection(self):
        self.start()
        connection = self.connect()
        connection.connect()
        first_socket, before = connection.sock, self.metric("calls_finished_total")
        for tenant, token in [("acme", "first"), ("globex", "second")]:
            files, totals = [f"{tenant}/east.db", f"{tenant}/west.db"], Counter()
            for file in files:
                sums = self.sql(file, "SELECT city, sum(amount) FROM sales GROUP BY city")
                totals.update(dict(sums))
            own, cities = shards(*(f"{file}#sales" for file in files)), sorted(totals)
            self.assertEqual(self.ask(own, "by_city", token, connection),
                             (200, {"keys": cities, "values": [totals[city] for city in cities]}))
            for city in [*cities, "' OR ''='"]:
                self.assertEqual(self.ask({"city": city, "shards": own}, "in_city", token,
                                          connection), (200, totals[city]))
        self.assertIs(connection.sock, first_socket)
        self.await_metric("calls_finished_total", before + 10)

    def test_tenants_are_kept_apart(self):
        self.start()
        (self.folder / "acme" / "link").symlink_to("../globex")
        (self.folder / "globex" / "rows.json").write_text("[]")
        for uri, cause in [("globex:east.db#sales", "only URIs that start with acme:"),
                           ("globex:none.db#x", "only URIs that start with acme:"),
                           ("file:globex/rows.json", "file:"), ("memory:x", "memory:"),
                           ("acme:../globex/east.db#sales", "beneath the folder"),
                           ("acme:link/east.db#sales", "unable to open")]:
            with self.subTest(uri):
                status, answer = self.ask([{"$data": uri}])
                self.assertEqual(status, 400)
                self.assertIn(cause, answer["error"])
        for token in ["", "firs", "firsT", "first1"]:
            self.assertEqual(self.ask([], token=token)[0], 401)

    def test_bad_requests_are_answered(self):
        self.start()
        table = 'a"\\\r\nX: é'
        status, answer = self.ask(shards(f"acme/east.db#{table}"))
        self.assertEqual(status, 400)
        self.assertIn("lists no table", answer["error"])
        self.assertEqual(self.ask({"not": "a list"})[0], 400)
        self.assertEqual(self.ask([], "/other")[0], 404)
        self.assertEqual(self.ask([], "unknown")[0], 404)
        self.assertEqual(self.ask("x" * 100_000)[0], 413)
        self.assertEqual(self.statuses(b"GET /" + b"x" * 1000 + b" HTTP/1.1\r\n\r\n"), [414])
        self.assertEqual(self.statuses(b"GET / HTTP/1.1\r\n" + b"a: b\r\n" * 20_000), [431])
        self.assertEqual(self.statuses(b"nonsense\r\n\r\n"), [400])

    def test_pipelined_requests_are_answered_in_order(self):
        self.start()
        pair = (b"POST /queries/by_city HTTP/1.1\r\nauthorization: Bearer first\r\n"
                b"Content-Length: 2\r\n\r\n[]GET /nothing HTTP/1.1\r\n\r\n")
        self.assertEqual(self.statuses(pair * 100 + b"GET /metrics HTTP/1.0\r\n\r\n"),
                         [200, 404] * 100 + [200])

    def test_a_slow_call_times_out(self):
        self.start("-t", "50")
        self.assertEqual(self.ask(ENDLESS)[0], 504)

    def test_a_call_over_its_budget_is_refused(self):
        self.start()
        self.sql("globex/east.db", "CREATE VIEW wide AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL"
                 " SELECT i + 1 FROM n WHERE i < 1000)"
                 " SELECT printf('%10000d', i) AS city, i AS amount FROM n")
        status, answer = self.ask(shards("globex/east.db#wide"), token="second")
        self.assertEqual(status, 422)
        self.assertIn("memory budget", answer["error"])
        self.assertEqual(self.ask(shards("globex/east.db#sales"), token="second")[0], 200)

    def test_a_full_runtime_refuses_until_a_caller_hangs_up(self):
        self.start("-c", "1", "-t", "600000")
        slow = self.send(ENDLESS)
        self.await_metric("calls_in_progress", 1)
        self.assertEqual(self.ask([])[0], 503)
        self.await_metric("calls_refused_total", 1)
        slow.close()
        self.await_metric("calls_in_progress", 0)
        self.assertEqual(self.ask([])[0], 200)

    def test_stopping_answers_the_calls_in_flight(self):
        self.start("-t", "600000")
        slow = self.send(ENDLESS)
        self.await_metric("calls_in_progress", 1)
        self.stop()
        self.assertEqual(slow.getresponse().status, 503)

    def test_it_does_not_start_without_what_it_needs(self):
        self.start()
        self.assert_fails(self.run_example("server", ".", env={}), "ACME_TOKEN")
        self.assert_fails(self.run_example("server", "-p", "65536", "."), "usage")
        self.assert_fails(self.run_example("server", "-p", str(self.port), ".", env=TOKENS),
                          "cannot listen")


if __name__ == "__main__":
    unittest.main()
