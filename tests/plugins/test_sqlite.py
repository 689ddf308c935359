"""The SQLite plug-in, through the stock command."""

import json
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import databases
from support import SHEAF, TIMEOUT

ENDLESS = ("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)"
           " SELECT 'Oslo' AS city, i AS amount FROM n WHERE i < 0")


class SqliteTest(databases.DatabaseTest):
    parameter = "?"

    def setUp(self):
        super().setUp()
        self.path = self.folder / "shards/one.db"
        self.path.parent.mkdir()
        self.entry = {"plugin": str(Path(SHEAF).with_name("libsheaf-sqlite-plugin.so")),
                      "database": str(self.path)}
        self.fill()

    def execute(self, sql):
        with closing(sqlite3.connect(self.path)) as database:
            database.executescript(sql)

    def test_it_is_found_by_name(self):
        self.entry["plugin"] = "sqlite"
        self.assert_totals(self.by_city("db:region/north"), "north")

    def test_an_argument_that_could_be_a_number_needs_a_type(self):
        def rows(parameter, argument):
            self.entry["queries"]["own"] = (f"SELECT typeof({parameter}) AS city, count(*) AS"
                                            f" amount FROM sales WHERE rowid % 4 = {parameter}")
            return self.by_city(f"db:own/{argument}")

        for name, count in ("integer", 1250), ("real", 1250), ("text", 0):
            self.assertEqual(json.loads(rows(f":{name}_shard", 1).stdout),
                             {"keys": [name], "values": [count]})
        self.assert_refused(rows("?1", 1), "a number or text")
        self.assert_refused(rows(":integer", 1.5), "fits :integer")

    def test_a_folder_of_databases_cannot_be_left(self):
        self.entry["database"] = "shards"
        self.assert_totals(self.by_city("db:one.db#region/north", "db:one.db#region/south"),
                           "north", "south")
        self.path.rename(self.folder / "outside.db")
        self.path.symlink_to("../outside.db")
        (self.folder / "shards/up").symlink_to("..")
        for file in "../outside.db", self.folder / "outside.db", "":
            self.assert_refused(self.by_city(f"db:{file}#sales"), "beneath the folder")
        for file in "one.db", "up/outside.db", "absent.db":
            self.assert_refused(self.by_city(f"db:{file}#sales"), "unable to open")

    def test_ctrl_c_interrupts_a_row_that_never_comes(self):
        self.entry["queries"]["endless"] = ENDLESS
        process = self.start(*self.words(databases.BY_CITY, databases.references("db:endless")),
                             stderr=subprocess.DEVNULL)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        self.assertIn(process.wait(TIMEOUT), (130, -signal.SIGINT))
