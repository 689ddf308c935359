"""`data.missing` treats a NaN in an array as it does an empty cell."""

import json
import unittest

import numpy as np

from support import strict_json
from tables import TableTest


class ArrayGapsTest(TableTest):
    def setUp(self):
        super().setUp()
        self.data = self.job["data"] = {"train": {"format": "npz", "path": "data.npz"}}
        self.model["input"] = [4]
        self.x = self.normal(8, 4)
        self.y = np.array([0, 1, 1, 0, 1, 0, 0, 1], np.float32)
        self.clients = np.array(["only gaps", *"abababa"])
        self.gaps = self.x.copy()
        self.gaps[0, 1] = self.gaps[5, 3] = np.nan

    def train_on(self, x, y, rows=slice(None), **data):
        self.write_data(x=x[rows], y=y[rows], client=self.clients[rows])
        return self.train("--set", f"data={json.dumps(self.data | data)}")

    def test_zero_and_drop(self):
        for dtype in np.float16, np.float32, np.float64:
            x = self.gaps.astype(dtype)
            for standardize in False, True:
                with self.subTest(dtype=dtype, standardize=standardize):
                    self.data["standardize"] = standardize
                    self.assert_weights(self.train_on(x, self.y, missing="zero"),
                                        self.train_on(np.nan_to_num(x), self.y))
                    self.assert_weights(self.train_on(x, self.y, missing="drop"),
                                        self.train_on(x, self.y, [1, 2, 3, 4, 6, 7]))

    def test_a_missing_label_or_client_drops_its_row(self):
        self.clients = np.array([1, 2, np.nan, 1, 2, 1, 2, 1])
        self.y[7] = np.nan
        expected = self.train_on(self.x, self.y, [0, 1, 3, 4, 5, 6])
        for missing in "drop", "zero", "mean":
            self.assert_weights(self.train_on(self.x, self.y, missing=missing), expected)

    def test_a_folder_whose_first_file_has_only_gaps(self):
        expected = self.train_on(self.x, self.y, [1, 2, 3, 4, 6, 7])
        (self.folder / "clients").mkdir()
        for name, rows in ("0", [0]), ("a", [1, 3, 5, 7]), ("b", [2, 4, 6]):
            np.savez(self.folder / f"clients/{name}.npz", x=self.gaps[rows], y=self.y[rows])
        self.data["train"]["path"] = "clients"
        self.data["missing"] = "drop"
        self.assert_weights(self.train(), expected)

    def test_predictions_keep_their_lines(self):
        def predict(x, missing):
            self.data["missing"] = missing
            np.save(self.folder / "input.npy", x)
            result = self.use_model("predict", "--input", "input.npy", "--probabilities")
            self.assertEqual(result.returncode, 0, result.stderr)
            return list(map(strict_json, result.stdout.splitlines()))

        self.train_on(self.x, self.y)
        expected = predict(np.nan_to_num(self.gaps), "error")
        self.assertEqual(predict(self.gaps, "zero"), expected)
        expected[0] = expected[5] = None
        self.assertEqual(predict(self.gaps, "drop"), expected)


if __name__ == "__main__":
    unittest.main()
