"""What every plug-in for a SQL database must do. A subclass supplies the database."""

import json
import random
from collections import Counter

from cluster import ClusterTest, remote

SALES = "<city=str[?], amount=float64[?]>"
BY_CITY = f"""(shards: {{{SALES}*}}@CLIENTS ->
    let totals = federated_map((shard: {SALES}* -> sequence_sum_by_key(shard)), shards)
    in federated_sum_by_key(totals.keys, totals.values))"""


def references(*uris):
    return [{"$data": uri} for uri in uris]


class DatabaseTest(ClusterTest):
    """A subclass sets `entry`, whose scheme is `db`, and has `execute(sql)`. `parameter` is how
    its SQL refers to the first argument."""

    def fill(self):
        chance = random.Random(3)
        self.rows = [(chance.choice(["north", "south", "a/b c"]),
                      chance.choice(["Oslo", "Łódź", "", "Lyon"]), chance.randrange(100) / 4)
                     for _ in range(5000)]
        self.execute("CREATE TABLE sales (region TEXT, city TEXT, amount DOUBLE PRECISION);"
                     "CREATE TABLE secrets (city TEXT, amount DOUBLE PRECISION);"
                     "INSERT INTO sales VALUES " + ",".join(map(repr, self.rows)))
        self.entry |= {"scheme": "db", "tables": ["sales"], "queries": {
            "region": f"SELECT city, amount FROM sales WHERE region = {self.parameter}"}}

    def words(self, program, argument):
        (self.folder / "program.sheaf").write_text(program)
        (self.folder / "argument.json").write_text(json.dumps(argument))
        (self.folder / "plugins.json").write_text(json.dumps({"plugins": [self.entry]}))
        return ["run", "program.sheaf", "--arg", "argument.json", "--stack", "plugins.json"]

    def by_city(self, *uris):
        return self.sheaf(*self.words(BY_CITY, references(*uris)))

    def query(self, sql, columns):
        self.entry["queries"]["own"] = sql
        return self.sheaf(*self.words(f"(rows: <{columns}>* -> rows)", {"$data": "db:own"}))

    def assert_totals(self, result, *regions):
        totals = Counter()
        for region, city, amount in self.rows:
            if region in regions:
                totals[city] += amount
        self.assertEqual(result.returncode, 0, result.stderr)
        found = json.loads(result.stdout)
        self.assertEqual(dict(zip(found["keys"], found["values"])), dict(totals))

    def test_a_table_and_a_query(self):
        self.assert_totals(self.by_city("db:sales"), "north", "south", "a/b c")
        self.assert_totals(self.by_city("db:region/north", "db:region/a%2Fb%20c", "db:region/x"),
                           "north", "a/b c")

    def test_many_small_shards(self):
        self.entry["queries"]["few"] = ("SELECT city, sum(amount) AS amount FROM sales"
                                        f" WHERE region = {self.parameter} GROUP BY city")
        self.assert_totals(self.by_city(*(f"db:few/x{n}" for n in range(300)), "db:few/north"),
                           "north")

    def train(self, **source):
        job = {"rounds": 2, "data": {"train": {"label": "amount", **source}},
               "model": {"input": [3], "layers": [{"type": "dense", "units": 1}],
                         "loss": "mean_squared_error"},
               "client": {"optimizer": {"name": "sgd", "learning_rate": 0.01}, "batch_size": 64}}
        (self.folder / "job.json").write_text(json.dumps(job))
        (self.folder / "plugins.json").write_text(json.dumps({"plugins": [self.entry]}))
        return self.sheaf("train", "job.json", "--stack", "plugins.json", "--out", "out",
                          "--overwrite")

    def weights(self, **source):
        result = self.train(**source)
        self.assertEqual(result.returncode, 0, result.stderr)
        return (self.folder / "out/model.safetensors").read_bytes()

    def test_a_job_trains_as_on_a_file_of_the_same_rows(self):
        self.execute("DELETE FROM sales WHERE city = ''")
        regions = ["north", "south"]
        (self.folder / "rows.csv").write_text("region,city,amount\n" + "".join(
            f"{region},{city},{amount}\n" for wanted in regions
            for region, city, amount in self.rows if region == wanted and city), encoding="utf-8")
        source = {"format": "uri", "type": f"{SALES}*"}
        uris = [f"db:region/{region}" for region in regions]
        self.assertEqual(self.weights(uri=[*uris, "db:region/none"], **source),
                         self.weights(format="csv", path="rows.csv", client="region"))
        self.weights(uri="db:sales", format="uri", client="region",
                     type="<region=str[?], city=str[?], amount=float64[?]>*")
        self.assert_refused(self.train(uri=uris * 2, **source), "uri[2]", "twice")
        self.assert_refused(self.train(uri=[uris[0], uris[0] + " "], **source), "twice")
        self.assert_refused(self.train(uri=uris, client="city", **source), "leave out")
        self.assert_refused(self.train(uri=["db:region/none"], **source), "no examples")

    def test_nulls_can_be_missing_values(self):
        self.entry["nulls"] = "missing"
        result = self.query("SELECT NULL AS a, NULL AS b", "a=float32[?], b=str[?]")
        self.assertEqual(json.loads(result.stdout), [{"a": ["NaN"], "b": [""]}])
        self.assert_refused(self.query("SELECT NULL AS a", "a=int32[?]"), "float or str")

    def test_few_connections_serve_many_shards(self):
        self.entry["connections"] = 1
        self.assert_totals(self.by_city("db:region/north", *["db:region/x"] * 20,
                                        "db:region/south"), "north", "south")

    def test_a_client_stack_caches_the_rows_that_fit(self):
        worker = self.serve(plugins=[self.entry], stack=[
            "resolving", "federating", {"executor": "cache", "bytes": 100_000}, "resolving",
            "sequence", "data", "eager"])
        stack = self.composing([remote(worker.address)])

        def ask(uri, program=BY_CITY):
            return self.sheaf(*self.words(program, references(uri))[:-2], *stack)

        self.assert_totals(ask("db:region/north"), "north")
        self.assert_totals(ask("db:sales"), "north", "south", "a/b c")
        self.execute("DELETE FROM sales")
        other = BY_CITY.replace("by_key(shard)", "by_key(sequence_take(shard, 99))")
        self.assert_totals(ask("db:region/north", other), "north")
        self.assert_totals(ask("db:sales", other))

    def test_a_callers_text_never_becomes_sql(self):
        self.assert_totals(self.by_city("db:region/north' OR ''='", "db:region/south"), "south")
        for uri in "db:secrets", 'db:sales";DROP TABLE sales':
            self.assert_refused(self.by_city(uri), "lists no table or query")
        self.assert_refused(self.query("SELECT * FROM sales", '"1 AS x, *"=str[?]'), "no column")

    def test_bad_uris(self):
        for uri, cause in [("db:region/%zz", "hexadecimal"), ("db:region/%00", "hexadecimal"),
                           ("db:region/%4", "hexadecimal"), ("db:file#sales", "FILE#"),
                           ("db:", "expected db:NAME"), ("db://sales", "no slash"),
                           ("db:region" + "/x" * 17, "at most 16")]:
            self.assert_refused(self.by_city(uri), cause)
        for uri in "db:region", "db:region/a/b", "db:sales/a":
            self.assert_refused(self.by_city(uri), uri)

    def test_each_dtype(self):
        result = self.query("SELECT 1 = 1 AS a, -7 AS b, 9007199254740993 AS c, 0.5 AS d, 3 AS e",
                            "e=float64[?], a=bool[?], b=int32[?], c=int64[?], d=float32[?]")
        self.assertEqual(json.loads(result.stdout),
                         [{"a": [True], "b": [-7], "c": [2**53 + 1], "d": [0.5], "e": [3]}])

    def test_a_cell_is_never_converted_to_what_it_is_not(self):
        for cell, dtype, cause in [("NULL", "float64", "NULL"), ("'12'", "int64", "text"),
                                   ("1.5", "int64", "real"), ("2147483648", "int32", "whole"),
                                   ("2", "bool", "whole"), ("1e300", "float32", "cannot hold"),
                                   ("1", "str", "whole")]:
            self.assert_refused(self.query(f"SELECT {cell} AS x", f"x={dtype}[?]"),
                                'row 1, column "x"', cause)
        self.assert_refused(self.query("SELECT 1 AS x, 2 AS x", "x=int64[?]"), "more than one")
        self.assert_refused(self.query("SELECT 1 AS x", "x=int64"), "batches of named columns")

    def test_a_query_cannot_write(self):
        result = self.query("DELETE FROM sales RETURNING city", "city=str[?]")
        self.assertRegex(result.stderr, "read-?only")
        self.assert_totals(self.by_city("db:region/north"), "north")

    def test_bad_entries(self):
        good = self.entry
        for change, cause in [({"table": []}, 'unknown key "table"'), ({"database": 1}, "database"),
                              ({"tables": ['a"b']}, "only letters"), ({"tables": "x"}, "tables"),
                              ({"tables": ["region"]}, "twice"), ({"scheme": "a:b"}, "scheme"),
                              ({"tables": [], "queries": {}}, "list what may be read"),
                              ({"nulls": 0}, "nulls"), ({"connections": 0}, "connections"),
                              ({"plugin": "op.so"}, "./op.so"),
                              ({"plugin": "./absent.so"}, "absent.so"),
                              ({"plugin": "nothing"}, "libsheaf-nothing-plugin.so")]:
            self.entry = good | change
            self.assert_refused(self.by_city("db:sales"), "plugins.json: plugins[0]", cause)

    def test_two_entries_cannot_share_a_scheme(self):
        for change in {"tables": ["secrets"]}, {"scheme": "file"}:
            (self.folder / "two.json").write_text(
                json.dumps({"plugins": [self.entry, self.entry | change]}))
            self.assert_refused(self.sheaf("check", "--stack", "two.json"), "plugins[1]", "in use")

    def test_a_worker_reads_its_own_database(self):
        worker = self.serve(plugins=[self.entry])
        words = self.words(BY_CITY, references("db:region/north", "db:region/south"))[:-2]
        self.assert_totals(self.sheaf(*words, *self.composing([remote(worker.address)])),
                           "north", "south")
