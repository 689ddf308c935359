"""The source format `text`, whose rows are bytes that are labelled with the next."""

import gzip
import unittest

import numpy as np

from cluster import ClusterTest, in_process
from jobs import layer

TEXT = "naïve text, with a tail".encode()


class TextTest(ClusterTest):
    def setUp(self):
        super().setUp()
        self.job["data"] = {"train": {"format": "text", "path": "a.txt"},
                            "partition": {"kind": "contiguous", "clients": 1}}
        self.model |= {"input": [5], "layers": [layer("embedding", input_dim=256, output_dim=2),
                                                layer("dense", units=256)]}

    def test_it_trains_as_its_rows_do(self):
        for size, rows in (24, 4), (21, 4), (20, 3), (6, 1):
            codes = np.frombuffer(TEXT, np.uint8)
            self.write_data(x=codes[:5 * rows].reshape(-1, 5),
                            y=codes[1:5 * rows + 1].reshape(-1, 5))
            expected = self.train("--set", 'data.train={"format": "npz", "path": "data.npz"}')
            for content in TEXT[:size], gzip.compress(TEXT[:size]):
                (self.folder / "a.txt").write_bytes(content)
                np.testing.assert_equal(self.train(), expected)

    def test_each_file_of_a_folder_is_a_client(self):
        (self.folder / "texts").mkdir()
        for name, size in ("a.txt", 0), ("b.txt", 11), ("c.txt", 24), ("d.md", 24):
            (self.folder / "texts" / name).write_bytes(TEXT[:size])
        self.job["data"] = {"train": {"format": "text", "path": "texts"}}
        self.train()
        self.assertEqual(self.metrics()[0]["train"]["examples"], 2 + 4)

    def test_a_site_cuts_its_own_text(self):
        (self.folder / "a.txt").write_bytes(TEXT)
        expected = self.train()
        (self.folder / "north").mkdir()
        (self.folder / "a.txt").rename(self.folder / "north/a.txt")
        self.job["data"]["sites"] = {"north": {}}
        self.assert_weights(self.train(*self.composing({"north": in_process("north")})), expected)

    def test_refusals(self):
        self.assert_refused(self.attempt(), "data.train.path", "a.txt", "no such file")
        for content, *parts in [(b"", "no examples"), (b"short", "no examples"),
                                (gzip.compress(TEXT)[:-3], "a.txt")]:
            (self.folder / "a.txt").write_bytes(content)
            self.assert_refused(self.attempt(), *parts)
        (self.folder / "a.txt").write_bytes(TEXT)
        self.assert_refused(self.attempt("--set", "model.layers[0].input_dim=128"), "index 195")
        self.assert_refused(self.attempt("--set", "model.layers[1].units=128"), "195")
        (self.folder / "read.sheaf").write_text(
            'sequence_sum(data("file:a.txt?format=text", int32*))')
        result = self.sheaf("run", "read.sheaf")
        self.assertIn("only a job can read the format text", result.stderr)


if __name__ == "__main__":
    unittest.main()
