"""A number in a data file is exact until it has the dtype that the model takes it in."""

import json
import unittest

import numpy as np

from cluster import ClusterTest, in_process, remote
from jobs import layer
from support import strict_json
from tables import TableTest, table

BIG = [2**62 + 1, 2**63 - 1, 2**53 + 1, 123456781, 0]
TIMES = 1_700_000_000 + np.arange(12)


def digits(dtype, x):
    """A program's expression for the last four digits of an input."""
    return f"cast(remainder({x}, cast(10000, {dtype})), float32)"


class ExactTest(TableTest, ClusterTest):
    """The model's output is what it was given, times a weight of 1 that does not train."""

    def use_program(self, x, output, inputs=1):
        self.write(f"(weights: <w=float32[1]>, x: {x} -> weights.w * ({output}))", "model.sheaf")
        self.job["model"] = {"input": [inputs], "program": "model.sheaf",
                             "loss": "mean_squared_error",
                             "tensors": {"w": {"initializer": "ones"}}}
        self.job["client"]["optimizer"]["learning_rate"] = 1e-30
        self.data.update(standardize=False, test=self.source)

    def write_rows(self, rows, labels, names=("id",), name="data.csv"):
        self.write(table([["a", *row, label] for row, label in zip(rows, labels, strict=True)],
                         ["site", *names, "sick"]), name)

    def assert_fits(self, *options):
        """The outputs equal the labels in training and in the test, so in `eval` too."""
        self.train(*options)
        line = self.metrics()[0]
        self.assertEqual((line["train"]["loss"], line["test"]["loss"]), (0, 0))
        self.assertEqual(strict_json(self.use_model("eval", *options).stdout), line["test"])


class IntegerInputsTest(ExactTest):
    def test_every_integer_dtype_gets_all_its_digits(self):
        for dtype, ids in [("int64", BIG), ("uint64", [2**64 - 1, 2**63 + 7]),
                           ("int32", [2**31 - 1, 16777217]), ("uint32", [2**32 - 1]),
                           ("int16", [32767])]:
            with self.subTest(dtype):
                self.use_program(f"{dtype}[?,1]", digits(dtype, "x"))
                self.write_rows([[id] for id in ids], [id % 10000 for id in ids])
                self.assert_fits()
                for header in "id\n", "":
                    self.assertEqual(self.predict(header + "".join(f"{id}\n" for id in ids)),
                                     [[id % 10000] for id in ids])

    def test_a_dropped_input_is_no_error_where_integers_are_standardized(self):
        self.use_program("uint8[?,1]", "cast(x, float32)")
        self.data.update(standardize=True, missing="drop",
                         moments={"id": {"mean": 1, "deviation": 0.5}})
        self.write_rows([[2]], [2])
        self.assert_fits()
        self.assertEqual(self.predict("id\n2\nNA\n3\n"), [[2], None, [4]])

    def use_mixed_program(self):
        self.use_program("<f=float32[?,3], id=int64[?,1], g=float64[?,1], u=uint64[?,1]>",
                         f"{digits('int64', 'x.id')} + {digits('uint64', 'x.u')} + "
                         "reshape(sum(x.f, 1), [-1, 1]) + cast(x.g - 1e12, float32)", 6)
        self.rows = [[0.5, "ab"[i % 2], id, 10**12 + 0.25, 2**64 - 1 - i]
                     for i, id in enumerate([*BIG, -(2**63), -(2**60) - 3] * 2)]
        self.labels = [id % 10000 + u % 10000 + 1.75
                       for _, _, id, _, u in self.rows]
        self.names = "f", "kind", "id", "g", "u"
        self.write_rows(self.rows, self.labels, self.names)

    def test_long_integers_beside_floats_and_categories(self):
        self.use_mixed_program()
        self.assert_fits()
        expected = [[label] for label in self.labels]
        self.assertEqual(self.predict((self.folder / "data.csv").read_text()), expected)

    def test_folders_sites_and_copies(self):
        self.use_mixed_program()
        worker = self.serve(".")
        self.assert_fits(*self.composing({"a": remote(worker.address)}))
        self.write_rows(self.rows, self.labels, self.names, "clients/a.csv")
        del self.source["client"]
        self.source |= {"path": "clients", "features": self.names}
        self.assert_fits()
        self.data["sites"] = {"a": {}}
        self.assert_fits(*self.composing({"a": remote(worker.address)}))

    def test_the_batch_has_one_type_whatever_the_rows(self):
        self.use_program("int64[?,1]", digits("int64", "x"))
        for id in 1, 2**62:
            self.write_rows([[id]], [0])
            self.assertIn("batch: <x=int64[?,1],", self.inspect())

    def test_integers_are_neither_standardized_nor_divided(self):
        self.use_program("<id=int32[?,1], f=float32[?,1]>", f"{digits('int32', 'x.id')} + x.f", 2)
        rows = [[123456781, 8], [123456785, 24]]
        self.data["standardize"] = True
        self.write_rows(rows, [6780, 6786], ["id", "f"])
        self.assert_fits()
        self.data.update(standardize=False, divide_by=8)
        self.write_rows(rows, [6782, 6788], ["id", "f"])
        self.assert_fits()

    def test_what_an_integer_cannot_hold_is_located(self):
        for dtype, cell, cause in [
            ("int64", "1.5", "1.5 is not a whole"), ("int64", "9007199254740993.5", "not a whole"),
            ("int64", 2**63, f"{2**63} is out of range"), ("int64", -(2**63) - 1, "out of range"),
            ("uint64", 2**64, "out of range"), ("uint8", 256, "256 is out of range for uint8"),
            ("uint32", -1, "out of range"), ("int32", "16777216.5", "not a whole"),
            ("int32", "NA", "no mean"),
        ]:
            with self.subTest(cell):
                self.use_program(f"{dtype}[?,1]", "cast(x, float32)")
                self.data["missing"] = "mean"
                self.write(f"site,id,sick\na,1e2,0\n\na,3,\na,{cell},0\n")
                self.assert_refused(self.attempt(), "data.csv", 'row 5, column "id"', cause)

    def test_a_dropped_row_of_an_input_needs_no_integer(self):
        self.use_program("int64[?,1]", digits("int64", "x"))
        self.data["missing"] = "drop"
        self.write_rows([[1]], [1])
        self.train()
        self.assertEqual(self.predict("id,note\n,a\n7,b\n"), [None, [7]])

    def test_leaf_and_arrays(self):
        self.use_program("int64[?,1]", digits("int64", "x"))
        user = {"x": [[id] for id in BIG], "y": [id % 10000 for id in BIG]}
        self.write(json.dumps({"user_data": {"a": user}}), "leaf.json")
        self.data["train"] = self.data["test"] = {"format": "leaf", "path": "leaf.json"}
        self.assert_fits()
        self.write("(user: <x=int64[?,1]> -> user.x)", "program.sheaf")
        self.write('{"$data": "file:leaf.json#a"}', "value.json")
        result = self.succeed("run", "program.sheaf", "--arg", "value.json")
        self.assertEqual(json.loads(result.stdout), user["x"])
        self.data["train"] = self.data["test"] = {"format": "npz", "path": "data.npz"}
        self.write_data(**user, client=[0] * len(BIG))
        self.assert_fits()
        self.write_data(x=[[1], [2.5]], y=[0, 0], client=[0, 0])
        self.assert_refused(self.attempt(), "row 1", "2.5 is not a whole number")

    def test_an_embedding_with_more_rows_than_float32_counts(self):
        size = 2**24 + 2
        self.model |= {"input": [1], "loss": "mean_squared_error", "layers": [
            layer("embedding", input_dim=size, output_dim=1, embeddings_initializer="zeros")]}
        self.job["client"]["optimizer"]["learning_rate"] = 0.5
        self.write_rows([[size - 1], [size - 2]], [4, 8])
        (embeddings,) = self.train().values()
        np.testing.assert_equal(embeddings[-3:, 0], [0, 4, 2])

    def test_a_small_embedding_sees_a_fraction_that_float32_would_lose(self):
        self.model |= {"input": [1], "loss": "mean_squared_error",
                       "layers": [layer("embedding", input_dim=10**6, output_dim=1)]}
        self.write_rows([[1], ["999000.01"]], [0, 0])
        self.assert_refused(self.attempt(), 'row 3, column "id"', "index 999000.01")


class StandardizingTest(ExactTest):
    def setUp(self):
        super().setUp()
        self.use_program("float32[?,1]", "x")
        self.data["standardize"] = True
        self.expected = np.float32((TIMES - TIMES.mean()) / TIMES.std())

    def assert_standardized(self, *options):
        self.train(*options)
        (moments,) = self.saved_encoding()["moments"].values()
        self.assertEqual(moments["mean"], TIMES.mean())
        self.assertAlmostEqual(moments["deviation"], TIMES.std(), places=6)
        self.assertLess(self.metrics()[0]["test"]["loss"], 1e-12)
        self.assertLess(self.metrics()[0]["train"]["loss"], 1e-12)
        found = self.predict("".join(f"[{time}]\n" for time in TIMES))
        np.testing.assert_allclose(np.ravel(found), self.expected, rtol=1e-6)

    def test_a_table(self):
        self.write_rows(TIMES[:, None], self.expected)
        self.assert_standardized()

    def test_sites_and_folders(self):
        for site, part in ("north", slice(5)), ("south", slice(5, None)):
            for name in f"{site}/data.csv", f"clients/{site}.csv":
                self.write_rows(TIMES[part, None], self.expected[part], name=name)
        self.data["sites"] = {"north": {}, "south": {}}
        self.assert_standardized(*self.composing({s: in_process(s) for s in self.data["sites"]}))
        del self.data["sites"], self.source["client"]
        self.source |= {"path": "clients", "features": ["id"]}
        self.assert_standardized()

    def test_arrays_and_leaf(self):
        self.data["train"] = self.data["test"] = {"format": "npz", "path": "data.npz"}
        for dtype in np.int64, np.float64, np.int32:
            self.write_data(x=TIMES.astype(dtype), y=self.expected, client=TIMES % 2)
            self.assert_standardized()
        user = {"x": TIMES.tolist(), "y": self.expected.tolist()}
        self.write(json.dumps({"user_data": {"a": user}}), "leaf.json")
        self.data["train"] = self.data["test"] = {"format": "leaf", "path": "leaf.json"}
        self.assert_standardized()

    def test_a_constant_is_only_centred(self):
        self.write_rows([[0.1]] * 1000, [0] * 1000)
        self.train()
        self.assertEqual(self.saved_encoding()["moments"]["id"]["deviation"], 1)

    def test_a_table_of_many_pages(self):
        times = np.tile(TIMES, 30000)
        self.write_rows(times[:, None].tolist(), np.tile(self.expected, 30000).tolist())
        self.job["client"]["batch_size"] = 10000
        self.data["moments"] = {"id": {"mean": TIMES.mean(), "deviation": TIMES.std()}}
        self.assert_standardized()


class NumberedClassesTest(ExactTest):
    def test_init_and_predict_keep_every_digit(self):
        for labels in [123456781, 123456782], [2**62 + 1, 2**62 + 2]:
            x, y = [-1, 1] * 30, labels * 30
            self.write_rows([[cell] for cell in x], y, ["x"])
            self.write(json.dumps({"user_data": {"a": {"x": x, "y": y}}}), "leaf.json")
            for name in "data.csv", "leaf.json":
                with self.subTest(name):
                    self.job = json.loads(self.succeed("init", name).stdout)
                    self.assertEqual(self.job["data"]["classes"], labels)
                    self.train()
                    self.assertEqual(self.predict("[[1], [-1]]"), labels[::-1])

    def test_init_starts_a_regression_at_the_whole_mean(self):
        self.write_rows([[i] for i in range(41)], range(1700123000, 1700123041), ["x"])
        job = json.loads(self.succeed("init", "data.csv", "--label", "sick").stdout)
        self.assertEqual(job["model"]["layers"][-1]["bias_initializer"]["value"], 1700123020)


if __name__ == "__main__":
    unittest.main()
