"""The headers and the shared libraries, against the lists in packaging/abi/.

A release may add lines, and raise the sizeof of a struct that can grow. Any other change takes a
new major version.
"""

import os
import re
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SHEAF", ROOT / "build" / "sheaf")).resolve().parent
HEADERS = sorted((ROOT / "include" / "sheaf").glob("*.h"))
CODE = re.sub(r"/\*.*?\*/", "", "".join(map(Path.read_text, HEADERS)), flags=re.DOTALL)
VERSION = re.search(r'#define SHEAF_VERSION "(.*)"', CODE)[1]
LIBRARIES = ["libsheaf", "libsheaf-learning", "libsheaf-remote"]


def listed(name):
    return (ROOT / "packaging" / "abi" / name).read_text().splitlines()


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def measures():
    """Yields C expressions for every number that a caller's compiler takes from the headers."""
    yield from re.findall(r"#define (SHEAF_\w+) \(?-?\d", CODE)
    for members in re.findall(r"typedef enum \w+ \{(.*?)\}", CODE, re.DOTALL):
        yield from re.findall(r"SHEAF_\w+", members)
    for name, fields in re.findall(r"typedef struct (\w+) \{(.*?)\}", CODE, re.DOTALL):
        plain = re.sub(r"\(\*(\w+)\)\(.*?\);", r"\1;", fields, flags=re.DOTALL)
        for field in re.findall(r"(\w+)(?:\[\w+\])?[,;]", plain):
            yield f"offsetof({name}, {field})"
        yield f"sizeof({name})"


def layout():
    lines = [f'#include "{header}"' for header in HEADERS] + ["#include <stdio.h>"]
    prints = [f'printf("{measure} %ld\\n", (long){measure});' for measure in measures()]
    with tempfile.TemporaryDirectory() as folder:
        output_of("cc", f"-I{ROOT}/include", "-x", "c", "-", "-o", f"{folder}/layout",
                  input="\n".join([*lines, "int main(void) {", *prints, "}"]))
        return output_of(f"{folder}/layout").splitlines()


class AbiTest(unittest.TestCase):
    maxDiff = None

    def test_each_library_exports_its_list(self):
        for name in LIBRARIES:
            exports = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols",
                                BUILD / f"{name}.so.{VERSION}").split()
            self.assertCountEqual([symbol for symbol in exports if "sheaf_private_" not in symbol],
                                  listed(f"{name}.symbols"), name)

    def test_the_headers_declare_the_lists(self):
        self.assertCountEqual(re.findall(r"^SHEAF_API[^;(]*?(\w+)\(", CODE, re.MULTILINE),
                              [symbol.split("@")[0] for name in LIBRARIES
                               for symbol in listed(f"{name}.symbols") if "@" in symbol])

    def test_the_sonames_have_the_major_version(self):
        for name in LIBRARIES:
            self.assertIn(f"soname: [{name}.so.{VERSION.split('.')[0]}]",
                          output_of("readelf", "-d", BUILD / f"{name}.so.{VERSION}",
                                    env={**os.environ, "LC_ALL": "C"}))

    @unittest.skipUnless(struct.calcsize("P") == 8, "the layout is listed for 64-bit machines")
    def test_constants_and_fields_are_where_they_were(self):
        self.assertCountEqual(layout(), listed("layout"))
