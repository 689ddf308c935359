"""What the command line's tests share: running the binary, and the files it reads and writes."""

import gzip
import json
import os
import re
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
SHEAF = str(Path(os.environ.get("SHEAF", ROOT / "build" / "sheaf")).resolve())
TIMEOUT = 120
SANITIZED = bool(re.search(b"__[at]san_init", Path(SHEAF).read_bytes()))

IDX_CODES = {"uint8": 8, "int8": 9, "int16": 11, "int32": 12, "float32": 13, "float64": 14}
SAFETENSORS_DTYPES = {"F16": "float16", "F32": "float32", "F64": "float64", "I32": "int32"}


def write_idx(path, array):
    header = struct.pack(f">HBB{array.ndim}I", 0, IDX_CODES[array.dtype.name], array.ndim,
                         *array.shape)
    content = header + array.astype(array.dtype.newbyteorder(">")).tobytes()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


def write_safetensors(path, tensors):
    codes = {name: code for code, name in SAFETENSORS_DTYPES.items()}
    header, body = {}, b""
    for name, tensor in tensors.items():
        header[name] = {"dtype": codes[tensor.dtype.name], "shape": tensor.shape,
                        "data_offsets": [len(body), len(body) + tensor.nbytes]}
        body += tensor.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + body)


def read_safetensors(path):
    content = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    tensors = {}
    header = json.loads(content[8:start])
    header.pop("__metadata__", None)
    for name, entry in header.items():
        first, end = (start + offset for offset in entry["data_offsets"])
        elements = np.frombuffer(content[first:end], SAFETENSORS_DTYPES[entry["dtype"]])
        tensors[name] = elements.reshape(entry["shape"])
    return tensors


def strict_json(text):
    """Unlike json.loads, refuses a bare NaN or Infinity."""
    def refuse(word):
        raise ValueError(f"{word} is not JSON")
    return json.loads(text, parse_constant=refuse)


class CommandTest(unittest.TestCase):
    """Each test has an empty folder, which is also the working directory of its commands."""

    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)

    def sheaf(self, *arguments, stdin="", **options):
        return subprocess.run([SHEAF, *map(str, arguments)], input=stdin, cwd=self.folder,
                              capture_output=True, text=True, timeout=TIMEOUT, **options)

    def start(self, *arguments, **options):
        process = subprocess.Popen([SHEAF, *map(str, arguments)], cwd=self.folder, **options)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def succeed(self, *arguments, **options):
        result = self.sheaf(*arguments, **options)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result

    def assert_refused(self, result, *parts):
        """Bad input: exit status 2, no result, and one line that has each of `parts`."""
        self.assertEqual((result.returncode, result.stdout), (2, ""), result.stderr)
        self.assertEqual(len(result.stderr.splitlines()), 1, result.stderr)
        for part in parts:
            self.assertIn(part, result.stderr)
