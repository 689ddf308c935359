"""Training from npz files."""

import io
import struct
import unittest
import zipfile

import numpy as np

from jobs import JobTest


class NpzTest(JobTest):
    def test_layouts_and_compression_change_nothing(self):
        self.x = self.x.astype(np.float16).astype(np.float32)
        self.write_data()
        expected = self.train()
        for x in (self.x.astype(">f8"), np.asfortranarray(self.x), self.x.astype(np.float16)):
            np.savez_compressed(self.folder / "data.npz", x=x, y=self.y[:, None], unused=[None])
            np.testing.assert_equal(self.train(), expected)

    def test_clients_are_numbered_as_they_first_appear(self):
        del self.job["data"]["partition"]
        self.job |= {"rounds": 3, "cohort": {"size": 1, "sampling": "round_robin"}}
        self.job["client"]["batch_size"] = 1
        order = np.array([0, 1, 0, 2, 0, 1])
        rows = np.argsort(order, kind="stable")
        self.write_data(x=self.x[rows], y=self.y[rows], client=order[rows])
        expected = self.train()
        for client in (2 ** 62 - order, np.array(["é", "", "éa"])[order],
                       np.array([0.0, 0.5, -0.0, -7, 0.0, 0.5])):
            self.write_data(client=client)
            np.testing.assert_equal(self.train(), expected)
            self.assertEqual([line["train"]["examples"] for line in self.metrics()], [3, 2, 1])
        self.assert_refused(self.attempt("--set", "cohort.size=4"), "cohort.size", "the 3 clients")

    def test_either_a_partition_or_clients(self):
        self.assert_refused(self.attempt("--set", "data.partition=null"), "data.partition",
                            "names no clients")
        self.write_data(client=self.y)
        self.assert_refused(self.attempt(), "data.partition", "names the client")

    def test_bad_arrays(self):
        for arrays, *parts in [
            ({"x": self.x.astype(str)}, "real numbers", "str[6,4]"),
            ({"x": self.x.astype(complex)}, "real numbers"),
            ({"y": self.y.astype(object)}, 'array "y"', "pickles"),
            ({"y": self.y[:5]}, "6 examples", "5"),
            ({"x": 1}, "no examples"),
            ({"client": [1, 2]}, "each of the 6 examples", "int64[2]"),
            ({"client": [1, 2, np.nan, 4, 5, 6]}, "row 2: client NaN"),
        ]:
            with self.subTest(parts):
                self.write_data(**arrays)
                self.assert_refused(self.attempt(), "data.npz", *parts)

    def test_bad_archives(self):
        def archive(member, name="x.npy", method=zipfile.ZIP_STORED, declared=None):
            with zipfile.ZipFile(content := io.BytesIO(), "w", method) as file:
                file.writestr(name, member)
            content = bytearray(content.getvalue())
            if declared:
                struct.pack_into("<I", content, content.index(b"PK\1\2") + 24, declared)
            return bytes(content)

        np.save(npy := io.BytesIO(), self.x)
        npy = npy.getvalue()
        for content, part in [
            (archive(npy)[:-30], "cut off"),
            (npy, "not an npz file"),
            (archive(npy, "z.npy"), 'no array "x"'),
            (archive(npy[:-1]), "cut off"),
            (archive(b"text"), "not an npy file"),
            (archive(npy + bytes(10 ** 7), method=zipfile.ZIP_DEFLATED), "too long"),
            (archive(npy + b"more", method=zipfile.ZIP_DEFLATED, declared=len(npy)), '"x"'),
            (archive(npy[:-4], method=zipfile.ZIP_DEFLATED, declared=len(npy)), '"x"'),
            (archive(npy, declared=2 ** 31), "more than the file holds"),
            (archive(npy).replace(npy[-4:], bytes(4)), "CRC"),
            (archive(npy, method=zipfile.ZIP_BZIP2), "neither stored nor deflated"),
        ]:
            with self.subTest(part):
                (self.folder / "data.npz").write_bytes(content)
                self.assert_refused(self.attempt(), "data.train.path", "data.npz", part)
        (self.folder / "data.npz").unlink()
        self.assert_refused(self.attempt(), "data.npz", "no such file")


if __name__ == "__main__":
    unittest.main()
