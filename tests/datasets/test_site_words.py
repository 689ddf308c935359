"""What a site tells of its rows: no rare word in its survey, and nothing of them in an error."""

import json
import subprocess
import unittest

from cluster import ClusterTest, in_process, remote
from jobs import layer
from tables import TableTest, table

HEADER = ["age", "town", "sick"]
COMMON = [[30 + i, ["Oslo", "Lima"][i % 2], ["no", "yes"][i // 2 % 2]] for i in range(76)]
SECRET = "Quito"


class SiteTest(TableTest, ClusterTest):
    def setUp(self):
        super().setUp()
        del self.source["client"]
        self.data.update(standardize=False, sites={"a": {}})
        self.model["input"] = [3]
        self.write(table(COMMON, HEADER), "a/data.csv")
        (self.folder / "b").mkdir()
        with (self.folder / "log").open("w") as log:
            worker = self.start("serve", "--listen", "127.0.0.1:0", "--root", "a", "--threads", 1,
                                stdout=subprocess.PIPE, stderr=log, text=True)
        self.addCleanup(worker.stdout.close)
        worker.address = worker.stdout.readline().split()[-1]
        self.link = self.relay(worker)
        self.sites = self.composing({"a": remote(self.link.address), "b": in_process("b")})

    def assert_told(self, *parts, kept=(SECRET,)):
        """The coordinator gets `parts`, and only the site's log has the first of `kept`."""
        logged = len((self.folder / "log").read_bytes())
        result = self.attempt(*self.sites)
        self.assert_refused(result, "data.sites.a", *parts)
        self.assertIn(kept[0].encode(), (self.folder / "log").read_bytes()[logged:])
        self.assertNotRegex(result.stderr, r"row \d")
        for text in kept:
            self.assertNotIn(text.encode(), self.link.replies)


class RareWordsTest(SiteTest):
    def add_rows(self, count, town=SECRET, sick="no", name="a/data.csv"):
        self.write(table(COMMON + [[50, town, sick]] * count, HEADER), name)

    def test_five_rows_are_enough_and_four_are_not(self):
        self.model["input"] = [4]
        self.add_rows(4)
        self.assert_told('column "town"', "data.categorical", '"features"', '"unknown": "ignore"')
        self.add_rows(5)
        self.train(*self.sites)
        self.assertEqual(self.saved_encoding()["categorical"], {"town": ["Lima", "Oslo", SECRET]})

    def test_a_rare_class(self):
        self.model["layers"] = [layer("dense", units=3)]
        self.add_rows(4, "Oslo", SECRET)
        self.assert_told('column "sick"', "data.classes")
        self.data["classes"] = ["no", "yes", SECRET]
        self.train(*self.sites)

    def test_a_word_that_another_site_lists_just_works(self):
        self.model["input"] = [4]
        self.data["sites"]["b"] = {}
        self.add_rows(1)
        self.add_rows(5, name="b/data.csv")
        found = self.train(*self.sites)
        self.assertNotIn(SECRET.encode(), self.link.replies)
        self.data["categorical"] = {"town": ["Lima", "Oslo", SECRET]}
        self.assert_weights(found, self.train(*self.sites))

    def test_a_site_in_this_process_does_not_name_the_word_either(self):
        self.data["sites"] = {"b": {}}
        self.add_rows(1, name="b/data.csv")
        result = self.attempt(*self.sites)
        self.assert_refused(result, 'column "town"', "at least 5")
        self.assertNotIn(SECRET, result.stderr)

    def test_a_column_of_names_can_be_ignored(self):
        self.write(table([[f"{SECRET} {i}", *row] for i, row in enumerate(COMMON)],
                         ["name", *HEADER]), "a/data.csv")
        self.assert_told('column "name"')
        self.data["unknown"] = "ignore"
        self.train(*self.sites)
        self.assertEqual(self.saved_encoding()["categorical"]["name"], [])
        self.assertNotIn(SECRET.encode(), self.link.replies)

    def test_a_column_of_names_keeps_even_a_name_with_many_rows(self):
        self.data["unknown"] = "ignore"
        for rows, listed in (37, []), (38, [SECRET]):
            self.model["input"] = [3 + len(listed)]
            self.write(table([[SECRET if i < rows else f"name {i}", *row]
                              for i, row in enumerate(COMMON)], ["name", *HEADER]), "a/data.csv")
            self.train(*self.sites)
            self.assertEqual(self.saved_encoding()["categorical"]["name"], listed)
            self.assertEqual(SECRET.encode() in self.link.replies, bool(listed))

    def test_the_files_of_a_folder_count_together(self):
        self.source["path"] = "clients"
        self.model["input"] = [4]
        for i in range(5):
            if i == 4:
                self.assert_told("clients", 'column "town"')
            self.add_rows(1, name=f"a/clients/{i}.csv")
        self.train(*self.sites)
        self.assertIn(SECRET, self.saved_encoding()["categorical"]["town"])

    def test_the_labels_of_arrays(self):
        self.data["train"] = {"format": "npz", "path": "data.npz"}
        self.write_data(x=self.normal(11, 3), y=["no", "yes"] * 5 + [SECRET])
        (self.folder / "data.npz").rename(self.folder / "a/data.npz")
        self.assert_told("data.npz", "data.classes")

    def test_an_order_cannot_ask_for_more(self):
        self.add_rows(4)
        order = {"data": {"train": self.source}, "input": [3], "output": [2], "site": False}
        self.write(f"data({json.dumps(f'examples:{json.dumps(order)}#survey')}, str)", "ask.sheaf")
        result = self.succeed("run", "ask.sheaf", *self.stack(remote(self.link.address)))
        survey = json.loads(json.loads(result.stdout))
        self.assertEqual(survey["categorical"], {"town": {"seen": ["Lima", "Oslo"]}})


class ErrorsTest(SiteTest):
    def setUp(self):
        super().setUp()
        self.data.update(classes=["no", "yes"], categorical={"town": ["Lima", "Oslo"]})

    def test_a_bad_row_gives_the_file_the_column_and_the_cause(self):
        for row, kept, *parts in [
            (f"{SECRET},Oslo,no", SECRET, 'column "age"', "not a number", "data.categorical"),
            ("7305e39,Oslo,no", "7305e39", 'column "age"', "too large"),
            ('1.5,Oslo,no\n"7305,19",Oslo,no', "7305,19", 'column "age"', '"decimal"'),
            ("#N/A,Oslo,no", "#N/A", 'column "age"', "data.missing"),
            (",Oslo,no", "row 78", 'column "age"', "empty", "data.missing"),
            (f"1,{SECRET},no", SECRET, 'column "town"', "none of the categories"),
            (f"1,Oslo,{SECRET}", SECRET, 'column "sick"', "data.classes"),
            (f"1,Oslo,no,{SECRET}", "row 78", "more cells", "quotes"),
            (f'1,"{SECRET}', "row 78", "column 2", "never closed"),
            ("1,Total,no", "to 77", "last row", '"rows"'),
            ("1,Łódź,no", "row 78", 'column "town"', "data.train.encoding"),
        ]:
            with self.subTest(row):
                self.write((table(COMMON, HEADER) + row + "\n").encode("cp1250"), "a/data.csv")
                self.assert_told("data.csv", *parts, kept=(kept,))

    def test_a_site_with_its_own_source_is_told_its_own_key(self):
        self.data["sites"]["a"]["train"] = self.source
        self.write(table([[1, "Łódź", "no"]], HEADER).encode("cp1250"), "a/data.csv")
        self.assert_told("data.sites.a.train.encoding", kept=("row 2",))

    def test_a_row_or_a_title_that_is_taken_for_the_header(self):
        rows = table(COMMON, [7305.19, SECRET, "no"])
        for text in rows, f"{SECRET},ward,report\n{rows}":
            self.write(text, "a/data.csv")
            self.assert_told('no column "sick"', '"header"', kept=(SECRET, "7305.19"))
        self.write(rows.encode() + b"1,\xa3,no\n", "a/data.csv")
        self.assert_told("column 2", "not UTF-8")
        self.write(table(COMMON, [SECRET, SECRET, "no"]), "a/data.csv")
        self.source["label"] = "no"
        self.assert_told("two columns")

    def test_a_row_that_happens_to_hold_the_name_of_the_label(self):
        del self.data["categorical"], self.data["classes"]
        for label, rows in ("no", COMMON), ("1", [[*row[:2], 0] for row in COMMON]):
            self.source["label"] = label
            self.write(table(rows, [730519, SECRET, label]), "a/data.csv")
            self.assert_refused(self.attempt(*self.sites), "may be a row of data", '"features"')
            self.assertNotIn(SECRET.encode(), self.link.replies)

    def test_a_client_of_a_folder_is_not_named(self):
        self.source["path"] = "clients"
        self.write(table(COMMON, HEADER), "a/clients/A.csv")
        self.write(table([["x", "Oslo", "no"]], HEADER), f"a/clients/{SECRET}.csv")
        self.assert_told("clients", 'column "age"', "not a number")

    def test_a_private_job_gets_no_count(self):
        self.job["client"]["dp"] = {"clip": 1, "sampling_rate": 0.1, "epsilon": 3, "delta": 1e-5}
        del self.data["categorical"]
        self.assert_refused(self.attempt(*self.sites), "data.sites.a", '{"town": [...]}')
        self.data["train"] = {"format": "npz", "path": "data.npz"}
        for x, y, cause in ((7305, 4), 7305, "shape"), ((7305, 3), 7304, "count of examples"):
            self.write_data(x=self.normal(*x), y=[0] * y)
            (self.folder / "data.npz").rename(self.folder / "a/data.npz")
            self.assert_told(cause, kept=("7305",))

    def test_a_number_that_the_model_refuses(self):
        del self.data["categorical"], self.data["classes"]
        self.model |= {"input": [1], "layers": [layer("embedding", input_dim=9, output_dim=2),
                                                layer("flatten")]}
        for row, *parts in ("730519,1", 'column "id"', "0 to 8"), ("1,730519", '"sick"', "0 to 1"):
            self.write(f"id,sick\n{row}\n", "a/data.csv")
            self.assert_told("data.csv", *parts, kept=("730519",))

    def test_a_partition_that_the_rows_do_not_allow(self):
        del self.data["classes"]
        self.model |= {"layers": [layer("dense", units=1)], "loss": "mean_squared_error"}
        self.write(table([[1, "Oslo", 7305.5]] * 7305, HEADER), "a/data.csv")
        for partition, cause in [
            ({"kind": "dirichlet", "clients": 2, "alpha": 1}, "needs classes"),
            ({"kind": "shards", "clients": 2, "shards_per_client": 4000}, "shards_per_client"),
        ]:
            self.data["partition"] = partition
            self.assert_told("data.partition", cause, kept=("7305",))

    def test_other_features_of_a_folder_are_a_change(self):
        self.source["path"] = "clients"
        self.write(table(COMMON, HEADER), "a/clients/A.csv")
        self.train(*self.sites)
        resume = "train", "--out", "out", "--resume", "--set", "rounds=2", *self.sites
        self.source["features"] = ["town", "age"]
        self.assert_refused(self.command(*resume), "examples have changed")
        self.source["features"] = ["age", "town"]
        self.assertIn("resuming after round 1", self.command(*resume).stderr)

    def test_leaf_and_a_file_of_another_format(self):
        del self.data["categorical"]
        for form, content in [
            ("leaf", {"user_data": {SECRET: {"x": [[1, 2, 3], [1]], "y": [0, 1]}}}),
            ("leaf", {"users": [SECRET], "user_data": {"b": {}}}),
            ("leaf", {"user_data": {SECRET: {"x": [[1, 2, 3]], "y": [{}]}}}),
        ]:
            self.data["train"] = {"format": form, "path": "data.json"}
            self.write(json.dumps(content), "a/data.json")
            self.assert_told("data.json")
        self.data["train"] = {"format": "idx", "x": "data.json", "y": "data.json"}
        self.assert_told("cannot be read as idx", kept=(b'{"us'.hex(),))


if __name__ == "__main__":
    unittest.main()
