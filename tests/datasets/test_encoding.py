"""Classes, categories, gaps and moments: learned, declared, saved, and used to predict."""

import csv
import json
import unittest

import numpy as np

from fedavg import softmax
from jobs import layer
from support import strict_json, write_safetensors
from tables import HEADER, ROWS, TableTest, encoded, table

GAPS = [["Oslo", np.nan, "a", 7, "no"], ["Lima", 4, "", 70, "yes"]]
DECLARED = {"classes": ["no", "yes"], "categorical": {"kind": ["a", "b", "c"]},
            "moments": {"größe": {"mean": 1, "deviation": 2},
                        "income": {"mean": 100, "deviation": 1000}}}


class LearningTest(TableTest):
    def test_it_is_what_numpy_makes(self):
        self.assert_weights(self.train(), self.train_on_arrays(encoded()))

    def test_what_is_saved(self):
        self.train()
        saved, sizes = self.saved_encoding(), [row[1] for row in ROWS]
        self.assertEqual((saved["features"], saved["classes"], saved["categorical"]),
                         (HEADER[1:4], ["no", "yes"], {"kind": ["a", "b", "c"]}))
        np.testing.assert_allclose(list(saved["moments"]["größe"].values()),
                                   [np.mean(sizes), np.std(sizes)], rtol=1e-14)

    def test_moments_are_federated_and_exact(self):
        x = np.column_stack([1e6 + self.rng.integers(0, 3, 999), np.full(999, 0.1),
                             self.normal(999, 3)]).astype(np.float32)
        self.write_data(x=x, y=np.arange(999) % 2)
        self.data |= {"train": {"format": "npz", "path": "data.npz"},
                      "partition": {"kind": "iid", "clients": 37}}
        found = []
        for threads in (1, 3):
            self.train("--threads", threads)
            moments = self.saved_encoding()["moments"].values()
            found.append([list(each.values()) for each in moments])
        self.assertEqual(*found)
        deviations = np.where(np.arange(5) == 1, 1, x.std(0, dtype=float))
        np.testing.assert_allclose(found[0], np.c_[x.mean(0, dtype=float), deviations], rtol=1e-9)
        self.write('{"stack": ["resolving", "sequence", "data", "eager"]}', "stack.json")
        self.assert_refused(self.command("inspect", "--stack", "stack.json"), "federating")

    def test_each_policy_for_gaps(self):
        unusable = [["", 1, "a", 1, "no"], ["Rome", 1, "a", 1, ""]]
        self.write(table(ROWS + GAPS + unusable).replace("nan", ""))
        zeroed = [*ROWS, ["Oslo", 0, "a", 7, "no"], GAPS[1]]
        for policy, rows in [("drop", ROWS), ("mean", ROWS + GAPS), ("zero", zeroed)]:
            with self.subTest(policy):
                self.data["missing"] = policy
                self.assertIn(f"dropped for an empty cell: {10 - len(rows)}", self.inspect())
                self.assert_weights(self.train(), self.train_on_arrays(encoded(rows, rows), rows))

    def test_privacy_needs_everything_declared(self):
        self.job["aggregator"] = [{"name": "dp", "clip": 1, "noise_multiplier": 1, "delta": 1e-5}]
        self.job["cohort"] = {"size": 2, "sampling": "poisson"}
        for key, declaration in DECLARED.items():
            self.assert_refused(self.attempt(), "differential privacy", f'"{key}"')
            self.data[key] = declaration
        self.train()
        self.assertLessEqual(DECLARED.items(), self.saved_encoding().items())

    def test_declarations_are_checked(self):
        for change, *parts in [
            ({"classes": ["no", "maybe"]}, 'row 3, column "sick"', '"yes" is none of the classes'),
            ({"classes": ["no", "no"]}, "data.classes[1]", "twice"),
            ({"categorical": {"kind": ["a", "b"]}}, 'row 4, column "kind"', "data.unknown"),
            ({"categorical": ["knid"]}, 'no column "knid"'),
            ({"categorical": ["site"]}, "not a feature"),
            ({"divide_by": 2}, "data.standardize"),
            ({"missing": "skip"}, "error, drop, zero, mean"),
            ({"test": {"fraction": 1}}, "data.test.fraction"),
            ({"test": {"fraction": 1e-9}}, "data.test", "none"),
            ({"test": self.source | {"features": ["kind"]}}, '"features" differs'),
            ({"train": self.source | {"features": ["kind", "Sick"]}}, "the label and a feature"),
        ]:
            with self.subTest(change):
                self.job["data"] = self.data | change
                self.assert_refused(self.attempt(), *parts)

    def test_a_fraction_is_held_out_of_each_client(self):
        """Each row has a category of its own, whose weights move only if it is trained on."""
        self.write(table([[f"s{i % 2}", f"k{i}", i, "no" if i % 3 else "yes"] for i in range(40)],
                         ["site", "kind", "x", "sick"]))
        self.data["test"] = {"fraction": 0.25}
        self.model |= {"input": [41], "layers": [layer("dense", units=2,
                                                       kernel_initializer="zeros")]}
        held = []
        for seed in (0, 1):
            moved = self.train("--set", f"seed={seed}")["dense_0/kernel"][:40].any(1)
            self.assertEqual((moved[::2].sum(), moved[1::2].sum()), (15, 15))
            self.assertAlmostEqual(self.saved_encoding()["moments"]["x"]["mean"],
                                   np.flatnonzero(moved).mean())
            tested = strict_json(self.use_model("eval", "--set", "seed=2").stdout)
            self.assertEqual((tested, tested["examples"]), (self.metrics()[-1]["test"], 10))
            held.append(moved.tolist())
        self.assertNotEqual(*held)

    def test_a_model_does_not_give_away_the_seed_of_its_noise(self):
        self.write_data(x=self.normal(40, 5), y=np.arange(40) % 2)
        self.job["data"] = {"train": {"format": "npz", "path": "data.npz"},
                            "test": {"fraction": 0.25}, "partition": {"kind": "iid", "clients": 2}}
        for seeded in False, True:
            self.job["client"]["dp"] = {"clip": 1, "sampling_rate": 0.1, "epsilon": 3,
                                        "delta": 1e-5, "seeded": seeded}
            self.train()
            model = (self.folder / "out/model.safetensors").read_bytes()
            self.assertEqual(b"sheaf.split_seed" in model, not seeded)

    def test_test_clients_are_matched_by_name(self):
        self.write(table([ROWS[3], ["Rome", *ROWS[0][1:]], ROWS[0], ROWS[3]]), "test.csv")
        self.data["test"] = self.source | {"path": "test.csv"}
        self.job |= {"evaluation": {"by_client": True}, "client_metrics": True}
        self.train()
        self.assertEqual([(each["id"], each["name"], each["examples"])
                          for each in self.metrics()[0]["per_client_test"]],
                         [(2, "Lima", 2), (3, "Rome", 1), (0, "Köln", 1)])


class PredictingTest(TableTest):
    def probabilities(self, weights, rows):
        return softmax(encoded(rows) @ weights["dense_0/kernel"] + weights["dense_0/bias"])

    def test_raw_rows_need_no_training_data(self):
        expected = self.probabilities(self.train(), ROWS)
        (self.folder / "data.csv").rename(self.folder / "test.csv")
        labels = [["no", "yes"][best] for best in expected.argmax(1)]
        for text in (table(), table([row[3:0:-1] for row in ROWS], HEADER[3:0:-1], ";")):
            self.assertEqual(self.predict(text), labels)
        self.assertEqual(self.predict(table(), "--csv"), ["prediction", *map(json.dumps, labels)])
        found = self.predict(table(ROWS[:1]), "--probabilities")[0]
        np.testing.assert_allclose([found["no"], found["yes"]], expected[0], rtol=1e-5)
        self.data["test"] = self.source | {"path": "test.csv"}
        self.assertAlmostEqual(strict_json(self.use_model("eval").stdout)["accuracy"],
                               np.mean([row[4] == label for row, label in zip(ROWS, labels)]))
        self.assert_refused(self.use_model("predict", "--input", "-", stdin="[1,2,3,4,5]"),
                            "categorical")

    def test_saved_weights_find_their_columns_in_any_order(self):
        self.data["test"] = self.source
        self.train()
        (self.folder / "out/model.safetensors").rename(self.folder / "start.safetensors")
        self.model["weights"] = "start.safetensors"
        found = []
        for step in (1, -1):
            self.write(table([row[::step] for row in ROWS], HEADER[::step]))
            found.append([self.command("eval", "--weights", "start.safetensors").stdout,
                          self.train()])
        self.assertIn("loss", found[0][0])
        np.testing.assert_equal(*found)

    def test_features_keep_their_listed_order_without_a_header(self):
        self.source["features"] = ["income", "kind", "größe"]
        self.data["test"] = self.source
        self.train()
        expected = self.metrics()[-1]["test"], self.predict(table(), "--probabilities")
        self.write(table(header=[]))
        self.source |= {"header": False, "client": "1", "label": "5", "features": ["4", "3", "2"]}
        self.train()
        self.assertEqual(self.metrics()[-1]["test"], expected[0])
        for text in (table(header=[]), table([row[3:0:-1] for row in ROWS], [])):
            self.assertEqual(self.predict(text, "--probabilities"), expected[1])

    def use_arrays(self, **data):
        self.write_data(x=self.normal(6, 2), y=["no", "yes"] * 3, client=[0] * 6)
        self.job["data"] = {"train": {"format": "npz", "path": "data.npz"}} | data
        self.model["input"] = [2]

    def test_no_row_passes_for_a_header_of_numbers(self):
        rows = [[5, 6], [2, 1], [1, 2], [7, 8]]
        self.model["input"] = [2]
        self.write(table([row[:2] + row[3:] for row in ROWS], ["site", 1, 2, "sick"]))
        for headers in ([[], [1, 2]], [[], ["a", "b"]]):
            self.train()
            expected = self.predict(json.dumps(rows), "--probabilities")
            for header in headers:
                self.assertEqual(self.predict(table(rows, header), "--probabilities"), expected)
            self.use_arrays(standardize=True)
        self.assert_refused(self.use_model("predict", "--input", "-", stdin="a,b,c\n1,2,3\n"),
                            "3 columns", "2 features")

    def test_a_model_of_arrays_goes_on_with_a_table(self):
        self.use_arrays()
        self.train()
        (self.folder / "out/model.safetensors").rename(self.folder / "start.safetensors")
        self.model["weights"] = "start.safetensors"
        self.source["features"] = ["größe", "income"]
        self.job["data"] = {"train": self.source, "test": self.source}
        self.train()
        self.assertEqual(self.saved_encoding()["features"], self.source["features"])
        expected = self.predict(table(), "--probabilities")
        self.use_arrays()
        self.assertEqual(self.predict(table(), "--probabilities"), expected)

    def test_a_model_without_an_encoding(self):
        weights = self.train()
        expected = self.predict(table(ROWS[:2]), "--probabilities")
        write_safetensors(self.folder / "out/model.safetensors", weights)
        self.assertEqual(self.predict(table(ROWS[:2]), "--probabilities"), expected)
        (self.folder / "data.csv").unlink()
        self.assert_refused(self.use_model("predict", "--input", "-", stdin=table()), "declare")

    def test_gaps_and_strangers(self):
        weights = self.train()
        rows = [GAPS[0], ["", 1, "z", 1, ""]]
        for row, part in zip(rows, ("data.missing", "data.unknown")):
            self.assert_refused(self.use_model("predict", "--input", "-", stdin=table([row])),
                                "<stdin>", "row 2", part)
        self.data |= {"missing": "mean", "unknown": "ignore"}
        found = self.predict(table(rows), "--probabilities")
        np.testing.assert_allclose([list(each.values()) for each in found],
                                   self.probabilities(weights, rows), rtol=1e-5)
        self.data["missing"] = "drop"
        self.assertEqual(self.predict(table(rows), "--probabilities"), [None, found[1]])
        self.assertEqual(self.predict(table(rows), "--csv")[:2], ["prediction", '""'])

    def train_copier(self, labels, **data):
        """A model that gives label i for the i-th unit vector. Returns those as a table."""
        names = [f"x{i}" for i in range(len(labels))]
        rows = np.eye(len(labels), dtype=int).tolist()
        self.write(table([["a", *row, '"%s"' % str(label).replace('"', '""')]
                          for row, label in zip(rows, labels)], ["site", *names, "sick"]))
        self.job["data"] = {"train": self.source} | data
        self.model |= {"input": [len(labels)], "layers": [
            layer("dense", units=len(labels), kernel_initializer="zeros", use_bias=False)]}
        self.train()
        return table(rows, names)

    def test_labels_that_are_numbers(self):
        text = self.train_copier(["7.0", -1, 2.5], classes=[-1, 2.5, 7])
        self.assertEqual(self.predict(text), [7, -1, 2.5])
        self.assertEqual(self.predict(text.split("\n", 1)[1]), [7, -1, 2.5])
        self.assertEqual(self.predict("[0, 1, 0]"), [-1])
        del self.job["data"]["classes"]
        self.assert_refused(self.attempt(), "row 2", "out of range", "data.classes")

    def test_no_label_becomes_a_formula(self):
        labels = ["=1+1", "+A1", "-2+3", "@SUM(A1)", 'a",=b']
        text = self.train_copier(labels)
        self.assertEqual(self.predict(text), labels)
        guarded = ["'" + label for label in labels[:4]] + labels[4:]
        self.assertEqual([*csv.reader(self.predict(text, "--csv"))][1:], [[x] for x in guarded])
        self.assertCountEqual(next(csv.reader(self.predict(text, "--csv", "--probabilities"))),
                              guarded)
        lines = self.use_model("predict", "--input", "-", stdin=text).stdout.splitlines()
        self.assertEqual([row[0][0] for row in csv.reader(lines)], list("\\\\\\\\a"))

    def test_a_long_input_is_answered_as_it_is_read(self):
        self.model |= {"input": [200], "layers": [layer("dense", units=2)]}
        names, row = [f"x{i}" for i in range(200)], ",".join("1" * 200)
        self.write(table([["a", row, "no"], ["a", row, "yes"]], ["site", *names, "sick"]))
        self.train()
        for text, part in [(table([[row]] * 6000, names) + "?\n", "row 6002"),
                           (f"[{row}]\n" * 6000 + "?\n", "line 6001")]:
            result = self.use_model("predict", "--input", "-", stdin=text)
            self.assertEqual(result.returncode, 2)
            self.assertIn(part, result.stderr)
            self.assertGreater(len(result.stdout.splitlines()), 2000)

    def test_a_personal_model_is_asked_for_by_name(self):
        self.model["layers"] = [layer("dense", units=3), layer("dense", units=2)]
        self.job["client"]["personal"] = ["dense_1"]
        self.train()
        self.assertNotEqual(*(self.predict(table(), "--probabilities", "--client", name)
                              for name in ("Oslo", "Lima")))
        for options, part in [([], "name the client"), (["--client", "Rome"], '"Köln", "Oslo"')]:
            self.assert_refused(self.use_model("predict", "--input", "data.csv", *options), part)

    def test_personal_layers_follow_their_names_when_the_rows_are_reordered(self):
        self.model["layers"] = [layer("dense", units=3), layer("dense", units=2)]
        self.job["client"]["personal"] = ["dense_1"]
        self.data["test"] = self.source
        self.train()
        expected = self.predict(table(), "--probabilities", "--client", "Oslo")
        self.write(table(ROWS[1:] + ROWS[:1]))
        self.assertEqual(self.predict(table(), "--probabilities", "--client", "Oslo"), expected)
        self.assertAlmostEqual(strict_json(self.use_model("eval").stdout)["loss"],
                               self.metrics()[-1]["test"]["loss"], places=5)


if __name__ == "__main__":
    unittest.main()
