"""A base for tests of jobs whose data is a table."""

import json
import struct

import numpy as np

from jobs import JobTest, layer
from support import strict_json

HEADER = ["site", "größe", "kind", "income", "sick"]
ROWS = [["Köln", 1.5, "b", 1200, "no"], ["Oslo", -0.25, "a", 980.5, "yes"],
        ["Köln", 2.0, "c", 23000, "yes"], ["Lima", 0.125, "a", 5, "no"],
        ["Oslo", 3.0, "b", 1000, "no"], ["Köln", -7.5, "a", 0, "yes"]]


def table(rows=ROWS, header=HEADER, delimiter=",", cell=str):
    return "".join(delimiter.join(map(cell, row)) + "\n" for row in [header, *rows])


def encoded(rows=ROWS, reference=ROWS):
    """The model's inputs for `rows`, with the moments of `reference`."""
    numbers = np.array([[row[1], row[3]] for row in rows], float)
    known = np.array([[row[1], row[3]] for row in reference], float)
    numbers = np.nan_to_num((numbers - np.nanmean(known, 0)) / np.nanstd(known, 0))
    kinds = [[row[2] == kind for kind in "abc"] for row in rows]
    return np.column_stack([numbers[:, 0], kinds, numbers[:, 1]]).astype(np.float32)


class TableTest(JobTest):
    """Three clients train a classifier on standardized numbers and one categorical column."""

    def setUp(self):
        super().setUp()
        self.source = {"format": "csv", "path": "data.csv", "label": "sick", "client": "site"}
        self.data = self.job["data"] = {"train": self.source, "standardize": True}
        self.model |= {"input": [5], "layers": [layer("dense", units=2)]}
        self.job["client"]["batch_size"] = 2
        self.write(table())

    def write(self, content, name="data.csv"):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)

    def train_on_arrays(self, x, rows=ROWS):
        """What the same job gives on examples that NumPy has encoded."""
        self.write_data(x=x, y=[row[4] == "yes" for row in rows], client=[row[0] for row in rows])
        return self.train("--set", 'data={"train": {"format": "npz", "path": "data.npz"}}')

    def saved_encoding(self):
        content = (self.folder / "out/model.safetensors").read_bytes()
        header = json.loads(content[8:8 + struct.unpack_from("<Q", content)[0]])
        return json.loads(header["__metadata__"]["sheaf.encoding"])

    def use_model(self, name, *options, **more):
        return self.command(name, "--weights", "out/model.safetensors", *options, **more)

    def predict(self, text, *options):
        result = self.use_model("predict", "--input", "-", *options, stdin=text)
        self.assertEqual(result.returncode, 0, result.stderr)
        lines = result.stdout.splitlines()
        return lines if "--csv" in options else list(map(strict_json, lines))

    def inspect(self):
        result = self.command("inspect")
        self.assertEqual(result.returncode, 0, result.stderr)
        return " ".join(result.stdout.split())
