"""`sheaf init` writes jobs that train, and the walk-through does what it shows."""

import json
import re
import shlex
import unittest

import numpy as np

from support import ROOT, strict_json, write_idx
from tables import TableTest, table


class WalkThroughTest(TableTest):
    def test_its_commands_print_what_it_shows(self):
        (self.folder / "examples").symlink_to(ROOT / "examples")
        blocks = re.findall(r"```(\w*)\n(.*?)```", (ROOT / "docs/walkthrough.md").read_text(), re.S)
        printed = {"": (ROOT / "examples/tables/visits.csv").read_text()}
        for language, text in blocks:
            for line in text.replace("\\\n", "").splitlines() if language else []:
                words = shlex.split(line)[1:]
                result = self.succeed(*words)
                printed[words[0]] = result.stdout or result.stderr
            if not language:
                self.assertIn(text, list(printed.values())[-1])
        self.assertEqual(list(printed), ["", "init", "inspect", "train", "eval", "predict"])
        self.assertGreater(strict_json(printed["eval"])["accuracy"], 0.8)


class InitTest(TableTest):
    def draft(self, *options):
        """Returns the last test metrics of the job that it writes."""
        result = self.succeed("init", *options)
        self.job, self.notes = strict_json(result.stdout), result.stderr
        self.train()
        return self.metrics()[-1]["test"]

    def test_a_regression_far_from_unit_scale(self):
        area, zone = self.rng.uniform(30, 200, 400).round(1), self.rng.integers(0, 2, 400)
        price = 2000 * area + 90000 * zone + 50000
        rows = [[i, p, f"2024-01-{i % 28 + 1}" + "0" * (i // 28), a, "NS"[z], "", f"no. {i}"]
                for i, (p, a, z) in enumerate(zip(price, area, zone))]
        text = table(rows, ["", "Price", "date", "area", "zone", "unused", "street"], ";")
        self.write(("Sales\n\n" + text.replace(".", ",")).encode("utf-16"))
        self.assertLess(self.draft("data.csv", "--label", "price")["loss"], 0.02 * price.var())
        self.assertEqual(self.job["data"]["train"]["features"], ["area", "zone"])
        for part in ('"date" is left out', '"unused" is left out', '"street" is left out',
                     "regression", "names no clients"):
            self.assertIn(part, self.notes)

    def test_a_folder_without_headers(self):
        for client in range(4):
            x = self.normal(40, 2)
            self.write(table(np.c_[x, np.sign(x[:, 0])].tolist(), []), f"clients/{client}.csv")
        self.assertGreater(self.draft("clients")["accuracy"], 0.85)
        self.assertEqual(self.job["data"]["classes"], [-1, 1])
        self.assertEqual(self.predict("3,0\n-3,0\n"), [1, -1])

    def test_arrays(self):
        y = np.arange(300) % 3
        x = (np.eye(4)[y].reshape(-1, 2, 2) * 200).astype(np.uint8)
        self.write_data(x=x, y=np.array(["a", "b", "c"])[y], client=np.arange(300) // 100)
        write_idx(self.folder / "train-images-idx3-ubyte.gz", x)
        write_idx(self.folder / "train-labels-idx1-ubyte.gz", y.astype(np.uint8))
        users = {name: {"x": x[:99].tolist(), "y": y[:99].tolist()} for name in "ab"}
        self.write(json.dumps({"user_data": users}), "leaf.json")
        for name in ("data.npz", "train-images-idx3-ubyte.gz", "leaf.json"):
            with self.subTest(name):
                self.assertEqual(self.draft(name)["accuracy"], 1)

    def test_out_is_a_new_file_that_finds_its_data(self):
        (self.folder / "jobs").mkdir()
        self.succeed("init", "data.csv", "--out", "jobs/job.json")
        self.assertIn("6 examples at 3 clients", self.succeed("inspect", "jobs/job.json").stdout)
        result = self.sheaf("init", "data.csv", "--out", "data.csv")
        self.assertEqual((result.returncode, (self.folder / "data.csv").read_text()), (2, table()))

    def write_export(self, **columns):
        """Each column repeats its cells for 60 rows."""
        rows = [[cells[i % len(cells)] for cells in columns.values()] for i in range(60)]
        self.write(table(rows, list(columns), cell=lambda cell: f'"{cell}"'))

    def test_columns_that_are_no_features_nor_the_label(self):
        self.write_export(**{"Nr.": range(60), "VisitID": range(60), "LIPID": range(60)},
                          day=["01.03.2024", "02.03.2024"], share=["5%", "12%"],
                          band=["18-25", "65+", "<18"], sick=[10, 20, 30],
                          remark=[f"seen\nby {i}" for i in range(60)], saved=["2024-03-01"],
                          state=["checked"])
        self.draft("data.csv")
        source = self.job["data"]["train"]
        self.assertEqual((source["label"], source["features"]),
                         ("sick", ["LIPID", "band", "state"]))
        self.assertIn('"share" is left out: its numbers have a percent', self.notes)

    def test_prices_are_not_classes(self):
        self.write_export(x=range(60), price=[f"${i * 137:,}" for i in range(60)])
        self.assert_refused(self.sheaf("init", "data.csv", "--label", "price"), "currency sign")

    def test_na_is_not_a_class(self):
        self.write_export(x=range(60), pain=["None", "some", "NA"])
        self.draft("data.csv")
        self.assertEqual(self.job["data"]["classes"], ["None", "some"])
        self.assertIn('"NA" are dropped', self.notes)
        self.assertIn("dropped for an empty cell: 20", self.inspect())

    def test_spellings_that_may_be_one_are_pointed_out(self):
        self.write_export(site=["007", "7"], town=["Oslo", "oslo ", "Rome"], rooms=[1, 2, "many"],
                          code=["01", "1", "A", "B", "C"], label=["yes", "no", "Yes"])
        self.draft("data.csv")
        self.assertIn('"rooms" has text in 20 cells', self.notes)
        for text in (self.notes, self.inspect()):
            self.assertCountEqual(
                map(sorted, re.findall(r'"(\w+)" and "(\w+)" count as two', text)),
                [["007", "7"], ["Oslo", "oslo"], ["01", "1"], ["Yes", "yes"]])

    def test_a_first_row_of_whole_numbers_and_a_label_is_data(self):
        rows = [[i, i % 7, "ab"[i % 2]] for i in range(9)]
        for header, label in [([], "3"), ([2023, 2024, "kind"], "kind")]:
            self.write(table(rows, header))
            job = strict_json(self.succeed("init", "data.csv").stdout)
            self.assertEqual(job["data"]["train"]["label"], label)

    def test_refusals(self):
        self.assert_refused(self.sheaf("init", "data.csv", "--label", "sik"), 'mean "sick"')
        self.assert_refused(self.sheaf("init", "absent.csv"), "absent.csv", "no such file")
        self.assert_refused(self.sheaf("init", "data.csv", "--label", "nope"), 'one of "site", ')
        self.assert_refused(self.sheaf("init", "data.npz", "--label", "y"), "leave out the label")
        self.write("a,b\n1,0.5e308\n2,-1.5e308\n3,0.25\n")
        self.assert_refused(self.sheaf("init", "data.csv", "--label", "b"), "too large for float32")
        self.write("a;b\n1.234;0\n7;1\n")
        self.assert_refused(self.sheaf("init", "data.csv"), "ambiguous", "--source 'decimal=")
        self.assertIn('"decimal": "."',
                      self.succeed("init", "data.csv", "--source", 'decimal="."').stdout)


if __name__ == "__main__":
    unittest.main()
