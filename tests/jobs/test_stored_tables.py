"""Runs that release 1.0 began resume, though their data is now read otherwise.

As in test_stored.py, the samples must never be made again. Each run stopped after round 2, and
losses.json has rounds 3 and 4 of those whose numbers 1.0 read well enough."""

import json
import shutil
import unittest

import numpy as np

from support import ROOT, CommandTest, strict_json

WESTERN = 'data.train.encoding="windows-1252"'
RARE = ['data.categorical={"town": ["Köln", "Malmö", "Åre"]}',
        'data.classes=["sûr", "égal", "über"]']
UPGRADES = {"western": [WESTERN], "folder": [WESTERN], "rare": [WESTERN, *RARE],
            "sites": ['data.sites.south.train.encoding="windows-1252"'], "embedding": [],
            "arrays": [], "private": [], "times": [], "ids": []}


class StoredTablesTest(CommandTest):
    def setUp(self):
        super().setUp()
        shutil.copytree(ROOT / "tests/jobs/release-1.0/tables", self.folder, dirs_exist_ok=True)
        program = self.folder / "ids.sheaf"
        program.write_bytes(program.read_text("cp1252").encode())

    def resume(self, run, *settings, rounds=4):
        options = [word for text in (f"rounds={rounds}", *settings) for word in ("--set", text)]
        return self.sheaf("train", f"{run}.json", "--out", run, "--resume", *options)

    def replace(self, name, old, new):
        path = self.folder / name
        path.write_bytes(path.read_bytes().replace(old, new, 1))

    def test_each_resumes_and_then_resumes_from_its_new_checkpoint(self):
        losses = json.loads((self.folder / "losses.json").read_text())
        for run, settings in UPGRADES.items():
            with self.subTest(run):
                for rounds in 3, 4:
                    result = self.resume(run, *settings, rounds=rounds)
                    self.assertEqual(result.returncode, 0, result.stderr)
                    self.assertIn(f"resuming after round {rounds - 1}\n", result.stderr)
                lines = (self.folder / run / "metrics.jsonl").read_text().splitlines()
                if run in losses:
                    found = [strict_json(line)["train"]["loss"] for line in lines[2:]]
                    np.testing.assert_allclose(found, losses[run], 1e-5)

    def test_each_is_told_what_to_add(self):
        self.assert_refused(self.resume("western"), "data.train.encoding")
        self.assert_refused(self.resume("folder"), "data.train.encoding")
        self.assert_refused(self.resume("sites"), "data.sites.south.train.encoding")
        self.assert_refused(self.resume("rare", WESTERN), "data.categorical")
        self.assert_refused(self.resume("rare", WESTERN, RARE[0]), "data.classes")

    def test_a_site_gets_an_encoding_by_a_copy_of_the_shared_source(self):
        source = json.loads((self.folder / "rare.json").read_text())["data"]["train"]
        own = json.dumps(source | {"encoding": "windows-1252"})
        result = self.resume("rare", f"data.sites.north.train={own}", *RARE)
        self.assertEqual(result.returncode, 0, result.stderr)

    def test_a_site_that_now_keeps_its_header_resumes_with_its_features(self):
        self.assert_refused(self.resume("smokers"), '"features"')
        result = self.resume("smokers", 'data.train.features=["age", "smoker"]')
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("resuming after round 2\n", result.stderr)

    def test_arrays_whose_gaps_are_now_dropped(self):
        result = self.resume("gaps")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("resuming after round 2\n", result.stderr)
        last = (self.folder / "gaps/metrics.jsonl").read_text().splitlines()[-1]
        self.assertEqual(strict_json(last)["train"]["examples"], 11)

    def test_words_in_another_order_are_a_change(self):
        classes = 'data.classes=["über", "égal"]'
        self.assert_refused(self.resume("western", WESTERN, classes), "examples have changed")
        self.assert_refused(self.resume("folder", WESTERN, classes), "data.classes")
        towns = 'data.categorical={"town": ["Åre", "Köln", "Malmö"]}'
        self.assert_refused(self.resume("rare", WESTERN, RARE[1], towns), "data.categorical.town")

    def test_an_encoding_that_gives_a_folder_other_words_is_a_change(self):
        shutil.copy(self.folder / "folder.json", self.folder / "new.json")
        towns = 'data.train.features=["town"]', "model.input=[2]"
        for rounds, encoding in enumerate(["windows-1252", "iso-8859-9"], 1):
            result = self.resume("new", *towns, f'data.train.encoding="{encoding}"', rounds=rounds)
            self.assertEqual(result.returncode, 0, result.stderr)
        self.assert_refused(self.resume("new", *towns, 'data.train.encoding="koi8-r"'),
                            "examples have changed")

    def test_changed_data_is_noticed(self):
        for name in "western.csv", "clients/a.csv", "plain.csv":
            cells = (self.folder / name).read_bytes().splitlines()[1].split(b",")
            self.replace(name, b",".join(cells[2:6]), b"9.5,1700009000,123459999,6")
        arrays = dict(np.load(self.folder / "arrays.npz"))
        arrays["x"][0, 0] += 1e-3
        np.savez(self.folder / "arrays.npz", **arrays)
        for run in UPGRADES.keys() - {"sites", "rare"}:
            with self.subTest(run):
                self.assert_refused(self.resume(run, *UPGRADES[run]), "examples have changed")

    def test_a_changed_program_is_noticed(self):
        self.replace("ids.sheaf", b"x, 10", b"x, 9")
        self.assert_refused(self.resume("ids"), "ids.sheaf has changed")


if __name__ == "__main__":
    unittest.main()
