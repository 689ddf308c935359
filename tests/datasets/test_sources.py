"""Each kind of source, in a job and as a URI."""

import gzip
import json
import unittest

import numpy as np

from support import strict_json, write_idx
from tables import HEADER, ROWS, TableTest, encoded, table

SITES = ["Köln", "Lima", "Oslo"]
BY_SITE = sorted(ROWS, key=lambda row: row[0])


def rows_of(site):
    return [row for row in ROWS if row[0] == site]


def leaf(sites):
    users = {site: {"y": [row[4] for row in rows_of(site)], "x": encoded(rows_of(site)).tolist()}
             for site in reversed(sites)}
    return json.dumps({"hierarchies": ['"]'], "users": sites, "user_data": users})


class JobSourcesTest(TableTest):
    def setUp(self):
        super().setUp()
        self.job |= {"rounds": 2, "cohort": {"size": 2, "sampling": "round_robin"}}

    def write_folder(self):
        self.write(table(rows_of("Köln")), "clients/Köln.csv")
        self.write(table([row[::-1] for row in rows_of("Lima")], HEADER[::-1], ";"),
                   "clients/Lima.CSV")
        self.write(gzip.compress(table(rows_of("Oslo")).encode()), "clients/Oslo.csv.gz")
        for other in ("README.txt", "._Lima.csv"):
            self.write(b"\0", f"clients/{other}")
        self.data["train"] = {"format": "csv", "path": "clients", "label": "sick",
                              "features": HEADER[1:4]}

    def test_a_folder_is_a_table_in_parts(self):
        self.data["test"] = {"fraction": 0.3}
        self.write(table(BY_SITE))
        expected, tested = self.train(), self.metrics()[-1]["test"]
        self.write_folder()
        self.assert_weights(self.train(), expected)
        self.assertAlmostEqual(self.metrics()[-1]["test"]["loss"], tested["loss"], places=5)
        self.write(table([]), "clients/A.csv")
        self.assertIn("at 4 clients (least 0,", self.inspect())
        self.write(table(ROWS), "clients/Oslo.csv")
        self.assert_refused(self.attempt(), '"Oslo"', "twice")

    def test_a_client_is_read_only_when_it_takes_part(self):
        self.write_folder()
        self.data |= {"standardize": False, "classes": ["no", "yes"],
                      "categorical": {"kind": ["a", "b", "c"]}}
        self.write(table([["", "tall", "a", 1, "no"]]), "clients/Rome.csv")
        self.job["cohort"]["size"] = 1
        self.job["evaluate_every"] = 0
        self.attempt()
        self.assertEqual([line["train"]["examples"] for line in self.metrics()], [3, 1])
        for result, status in (self.attempt("--set", "rounds=4"), 1), (self.command("inspect"), 2):
            self.assertEqual(result.returncode, status)
            self.assertIn('clients/Rome.csv: row 2, column "größe"', result.stderr)

    def test_the_other_formats_agree(self):
        expected = self.train_on_arrays(encoded(BY_SITE), BY_SITE)
        self.write(gzip.compress(table(BY_SITE, delimiter="\t").encode()), "data.tsv.gz")
        self.write("\ufeff" + leaf(SITES), "leaf.json")
        self.write(leaf(SITES[:2]), "leaf/part_2.json")
        self.write(gzip.compress(leaf(SITES[2:]).encode()), "leaf/part_10.json.gz")
        (self.folder / "npz").mkdir()
        for site in SITES:
            np.savez(self.folder / f"npz/{site}.npz", x=encoded(rows_of(site)),
                     y=[row[4] for row in rows_of(site)])
        for source in (self.source | {"format": "tsv", "path": "data.tsv.gz"},
                       {"format": "leaf", "path": "leaf.json"}, {"format": "leaf", "path": "leaf"},
                       {"format": "npz", "path": "npz"}):
            with self.subTest(source):
                self.data |= {"train": source, "standardize": source["format"] == "tsv"}
                self.assert_weights(self.train(), expected)

    def test_bad_leaf(self):
        self.data["train"] = {"format": "leaf", "path": "leaf.json"}
        for text, *parts in [
            (leaf(SITES)[:-9], "cut off"),
            ("{}", "no users"),
            (leaf(SITES).replace('"Lima",', '"Rome",'), '"Rome" is not in'),
            ('{"user_data": {"a": {"x": [[1], [1, 2]], "y": [0, 1]}}}', 'user "a"', "example 1"),
            ('{"user_data": {"a": {"x": [[1]]}}}', 'no "y"'),
            ('{"user_data": {"a": {"x": ' + "[" * 99 + "]" * 99 + "}}}", "limit"),
        ]:
            with self.subTest(parts):
                self.write(text, "leaf.json")
                self.assert_refused(self.attempt(), "leaf.json", *parts)

    def test_every_dtype_byte_order_and_layout(self):
        x, y = self.rng.integers(0, 2, (6, 5)), np.arange(6) % 2
        self.job["data"] = {"train": {"format": "npy", "x": "x.npy", "y": "y.npy"},
                            "partition": {"kind": "contiguous", "clients": 2}}
        np.save(self.folder / "x.npy", x)
        np.save(self.folder / "y.npy", y)
        expected = self.train()
        for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 g m8[s] M8[D]".split():
            with self.subTest(code):
                little, big = np.dtype(code).newbyteorder("<"), np.dtype(code).newbyteorder(">")
                np.save(self.folder / "x.npy", np.asfortranarray(x.astype(little).astype(big)))
                np.save(self.folder / "y.npy", y.astype(little))
                self.assert_weights(self.train(), expected)
        np.save(self.folder / "x.npy", x.astype(object))
        self.assert_refused(self.attempt(), "x.npy", "pickles")

    def test_sites_agree_on_one_encoding(self):
        self.write(table(BY_SITE * 5))
        expected = self.train()
        self.write(table((rows_of("Köln") + rows_of("Lima")) * 5), "west.csv")
        self.write(table([row[:0:-1] for row in rows_of("Oslo") * 5], HEADER[:0:-1]), "north.csv")
        north = {"format": "csv", "path": "north.csv", "label": "sick"}
        self.data["sites"] = {"west": {"train": self.source | {"path": "west.csv"}},
                              "north": {"train": north}}
        self.assert_weights(self.train(), expected)
        self.assertIn("west/0 15 yes 67%, no 33% west/1 5 no 100% north 10 no", self.inspect())
        self.write(table([[1, 2, 3, "no"]], HEADER[1:]), "north.csv")
        self.assert_refused(self.attempt(), "data.sites.north", '"kind"', "numbers here")
        north["path"] = "../north.csv"
        self.assert_refused(self.attempt(), "data.sites.north", "leaves the data root")


class UriTest(TableTest):
    def fetch(self, uri, kind):
        return self.sheaf("run", "-", stdin=f"data({json.dumps('file:' + uri)}, {kind})")

    def test_the_type_says_how_to_read(self):
        self.write("a,b,c\n9007199254740993,0.1,TRUE\n-1,1e-300,0\n", "exact.txt")
        self.write(leaf(SITES), "leaf.json")
        self.write_data(client=[7, 8, 7, 8, 8, 7])
        write_idx(self.folder / "y.idx.gz", self.y.astype(np.uint8))
        np.save(self.folder / "y.npy", self.y)
        for uri, kind, expected in [
            ("data.csv", "<SICK=str,income=float64>*",
             [{"SICK": row[4], "income": row[3]} for row in ROWS]),
            ("data.csv?client=site#K%C3%B6ln", "<kind=str[?]>", {"kind": ["b", "c", "a"]}),
            ("data.csv?label=sick&features=income,größe&rows=1", "<x=float32[2],y=str>*",
             [{"x": [1200, 1.5], "y": "no"}]),
            ("data.csv?batch=4", "<kind=str[?]>*", [{"kind": [*"baca"]}, {"kind": [*"ba"]}]),
            ("exact.txt?format=csv", "<int64,float64,bool>*",
             [[9007199254740993, 0.1, True], [-1, 1e-300, False]]),
            ("data.npz#8", "<y=int32>*", [{"y": 1}, {"y": 0}, {"y": 1}]),
            ("y.idx.gz", "uint8[6]", self.y.tolist()),
            ("y.npy", "float32*", self.y.tolist()),
            ("leaf.json#Oslo", "<y=str[?]>", {"y": ["yes", "no"]}),
        ]:
            with self.subTest(uri):
                result = self.fetch(uri, kind)
                self.assertEqual(result.returncode, 0, result.stderr)
                self.assertEqual(strict_json(result.stdout), expected)

    def test_clients_fetch_their_own_rows(self):
        self.write("(rows: {<income=float64>*}@CLIENTS -> federated_map("
                   "(own: <income=float64>* -> sequence_sum(own).income), rows))", "sum.sheaf")
        argument = [{"$data": f"file:data.csv?client=site#{site}"} for site in SITES * 20]
        result = self.succeed("run", "sum.sheaf", "--arg", "-", stdin=json.dumps(argument))
        self.assertEqual(strict_json(result.stdout), [24200, 5, 1980.5] * 20)

    def test_refusals(self):
        self.write("1,,3\n4,5,6\n7,8,9\n", "gap.csv")
        (self.folder / "link.csv").symlink_to(self.folder.parent)
        for uri, kind, *parts in [
            ("data.csv", "<income=int32>*", 'row 3, column "income"', "980.5"),
            ("data.csv", "<incom=float32>*", 'no column "incom"'),
            ("data.csv", "float32[2]*", "takes 2 columns", "5 are left"),
            ("gap.csv", "float32[3]*", "row 1, column 2", "empty"),
            ("data.csv", "<kind=str>", "cannot give"),
            ("data.csv", "<kind=str[2]>", "str[6]"),
            ("data.csv#Oslo", "<kind=str>*", "client=COLUMN"),
            ("data.csv?client=site#Rome", "<kind=str>*", '"Köln", "Oslo", "Lima"'),
            ("data.csv?clinet=site", "<kind=str>*", 'did you mean "client"'),
            ("data.csv?format=uri", "<kind=str>*", "path"),
            ("data.csv?client", "<kind=str>*", "no value"),
            ("data.npz", "<x=float32[3]>*", "float32[6,4]"),
            ("../data.csv", "<kind=str>*", "leaves the data root"),
            ("link.csv", "<kind=str>*", "leaves the data root"),
        ]:
            with self.subTest(uri):
                self.assert_refused(self.fetch(uri, kind), uri, *parts)


if __name__ == "__main__":
    unittest.main()
