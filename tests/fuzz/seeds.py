"""What each target starts from: the project's own samples, and the words in its parsers."""

import gzip
import importlib
import io
import json
import re
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np

from slices import integer, slices, wrap

ROOT = Path(__file__).resolve().parents[2]


def files(*patterns):
    return [path for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def cases():
    return [json.loads(line) for path in files("tests/cases/*.jsonl")
            for line in path.read_text().splitlines()]


def line(document):
    return json.dumps(document, separators=(",", ":")).encode() + b"\n"


def documents():
    """The JSON objects of the examples and of the manual, where some lack their braces."""
    texts = [path.read_text() for path in files("examples/**/*.json", "bench/**/*.json")]
    for page in files("docs/*.md"):
        texts += re.findall(r"```json\n(.*?)```", page.read_text(), re.DOTALL)
    for text in texts:
        for attempt in (text, "{" + text + "}"):
            try:
                document = json.loads(attempt)
            except ValueError:
                continue
            if isinstance(document, dict):
                yield document


def table_rows(name):
    """The text that a C test puts around its cases, and then the first cell of each case."""
    strings = r'((?:"(?:[^"\\\n]|\\.)*"\s*)+)'
    source = (ROOT / "tests/computations" / name).read_text()
    found = [re.search(r"\[\] =\s*" + strings, source)[1], *re.findall(r"\{" + strings, source)]
    return [b"".join(re.findall(rb'"((?:[^"\\]|\\.)*)"', text.encode())).replace(b'\\"', b'"')
            for text in found]


def with_bindings(prelude, expression):
    """Only those that it uses, for the others would draw most of the mutations."""
    for binding in reversed(re.split(rb", (?=\w+ = )", prelude[len("let "):-len(" in ")])):
        if binding.split()[0] in re.findall(rb"\w+", expression):
            expression = b"let " + binding + b" in " + expression
    return expression


def notation(sheaf):
    prelude, *rows = table_rows("test_ops.c")
    yield from (with_bindings(prelude, row) for row in rows)
    frame, *rows = table_rows("test_type_rules.c")
    yield from (frame.replace(b"%s", row) for row in rows)
    yield from (case["program"].encode() for case in cases())
    yield from (path.read_bytes() for path in files("examples/**/*.sheaf"))


def values(sheaf):
    for entry in json.loads((ROOT / "tests/serialization/wire/index.json").read_text()):
        if "value" in entry:
            yield entry["compact"].encode() + b"\n" + line(entry["value"])
    for case in cases():
        if "result" in case and "type" in case:
            result = re.sub(r"^\(.* -> (.*)\)$", r"\1", case["type"])
            yield result.encode() + b"\n" + line(case["result"])
    yield b"<a=str,b=float16[?]>\n" + '{"a": "é\\ud83d\\ude00", "b": [1e-7]}'.encode("utf-16")
    yield from (b"float32[?,3]\n" + npy(array) for array in sample_arrays())


def stored(sheaf):
    yield from (line(document) for document in documents() if "format" in document)
    for program in notation(sheaf):
        done = subprocess.run([sheaf, "check", "-", "--emit", "json"], input=program,
                              capture_output=True)
        if not done.returncode:
            yield line(json.loads(done.stdout))


def job(sheaf):
    """Each part of each job, in a small one that fits the target's rows."""
    base = json.loads((ROOT / "tests/fuzz/inputs/job/plain").read_text())
    programs = {path.name: path.read_bytes() for path in files("examples/**/*.sheaf")}
    for document in documents():
        for key in document.keys() & {*base, "aggregator", "algorithm", "cohort", "evaluation"}:
            text = line(base | {key: document[key]})
            named = re.search(rb"\w+\.sheaf", text)
            yield (re.sub(rb'"[^"]*\.sheaf"', b'"part.sheaf"', text)
                   + (programs.get(named[0].decode(), b"") if named else b""))


def stack(sheaf):
    return (line(document) for document in documents() if "stack" in document)


def weights(sheaf):
    for path in files("tests/jobs/**/*.safetensors", "tests/jobs/**/checkpoint"):
        whole = path.read_bytes()
        content = whole[20:-12] if path.name == "checkpoint" else whole
        end = 8 + struct.unpack_from("<Q", content)[0]
        yield from (whole, line(json.loads(content[8:end])) + content[end:])


def sample_arrays():
    numbers = np.arange(6).reshape(2, 3) % 3
    yield from (numbers.astype(code) for code in ("<f4", ">f8", "<f2", "u1", ">i2", "?", "<c8"))
    yield from (np.asfortranarray(numbers), numbers[0], np.array(1), np.zeros((0, 3)))
    yield from (np.array(["é", "yes"]), np.array([b"no", b""]), np.array(["a"], ">U2"))


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def npz(method, **members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, array in members.items():
            archive.writestr(zipfile.ZipInfo(name + ".npy"), npy(array), method)
    return file.getvalue()


def read_every_way(count, contents):
    return (bytes([ord("a") + way]) + content for content in contents for way in range(count))


def arrays(sheaf):
    x, y = np.ones((2, 3), np.float32), np.array([0, 1])
    contents = [npy(array) for array in sample_arrays()] + [npy(x, (2, 0)), npy(x, (3, 0))]
    contents += [struct.pack(">HBBII", 0, code, 2, 2, 3) + bytes(6 * size)
                 for code, size in ((8, 1), (11, 2), (13, 4))]
    contents += [gzip.compress(content, mtime=0) for content in (contents[0], contents[-1])]
    for labels in (y, np.array(["no", "yes"])):
        contents += [npz(method, x=x, y=labels, client=labels)
                     for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)]
    return read_every_way(8, contents + [(ROOT / "tests/jobs/format-1/data.npz").read_bytes()])


def csv(sheaf):
    tables = ["a,b,c,y\n1,2.5,3,no\n0,-1e3,7,yes\n", "site,a,b,c,y\r\np,1,2,3,0\r\nq,0,NA,,1\r\n",
              'Größe\n\nA;b;c;y\n1;"1.234,5";3;"ja, ""so"""\n0;2,5;1 000;nein\n',
              "sep=|\na|b|y\nred|1|0\nblue|2|1\n", "0\t1\t2\t3\n1\t4\t5\t6\n"]
    contents = [table.encode(charset) for table in tables
                for charset in ("utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-32-be")]
    return read_every_way(8, contents + [gzip.compress(contents[0], mtime=0)])


def leaf(sheaf):
    users = [{"p": {"x": [[1, 2.5, 3], [0, 0, 1e-3]], "y": [0, 1]}, "q": {"x": [], "y": []}},
             {"p": {"x": ["abc", "dé\n"], "y": ["d", "e"]}}]
    contents = [line({"users": list(data), "num_samples": [2], "user_data": data})
                for data in users]
    contents += [b"[[1,2,3],[4,5,6]]\n[7,8,9]\n", gzip.compress(contents[0], mtime=0)]
    return read_every_way(4, contents)


def protobuf(sheaf):
    for path in files("tests/serialization/wire/*.pb"):
        yield from (path.read_bytes(), wrap(2, path.read_bytes()))
    yield from (path.read_bytes() for path in files("tests/serialization/wire/older/*.pb"))
    columns = (wrap(2, tensor_type(dtype, -1)) for dtype in (7, 3))
    yield wrap(4, wrap(2, wrap(2, wrap(1, *columns)))
               + wrap(3, (ROOT / "tests/importers/ops/sent.graphdef").read_bytes()))


def hlo(sheaf):
    yield from (path.read_bytes() for path in files("tests/importers/xla/*.hlo.pb"))


def graph(sheaf):
    yield from (path.read_bytes() for path in files("tests/importers/tff/*.pb"))
    for path in files("tests/importers/ops/*.pb"):
        yield from slices(path.read_bytes())
    bare = wrap(15, (ROOT / "tests/importers/ops/training.graphdef").read_bytes())
    for names in (wrap(1, b"x", b"y:0") + wrap(2, b"loss") + wrap(3, b"step"), wrap(2, b"w"),
                  wrap(1, b"x") + wrap(2, b"Sum") + wrap(4, b"w/Assign")):
        yield bare + names


def onnx(sheaf):
    sys.path.append(str(ROOT / "tests/importers"))
    yield from (case[0] for case in importlib.import_module("onnx_cases").CASES)


def grpc(sheaf):
    frame, chunk = b"\0\0\0\0\3abc", b"\0\0\0\0\5\n\3abc"
    yield from (b"\2" + header + b"\n" + frame
                for header in (b"100m", b"a%20b%C3", b"[::1]:80", b"localhost:0"))
    yield b"\0" + b"6\n" + 2 * chunk


def tensor_type(dtype, *sizes):
    return wrap(4, integer(1, dtype) + b"".join(integer(2, size % 2**64) for size in sizes))


def link(sheaf):
    """Field numbers are those of transports/service/worker.proto."""
    def request(call, argument, function=b"", whole=0):
        terms = integer(1, 1) + integer(2, 3) + integer(5, 1000) + integer(6, 1)
        return wrap(1, integer(2, call) + wrap(3, terms) + wrap(4, *[function] * bool(function))
                    + wrap(5, argument) + integer(6, whole))

    wire = {path.name: path.read_bytes() for path in files("tests/serialization/wire/*.pb")}
    leaf, kept, forget = wrap(4, integer(1, 1)), integer(3, 9), wrap(1, integer(1, 1, 9))
    for name, argument in wire.items():
        if name.endswith(".arg.pb"):
            function = integer(1, 9) + wrap(2, wire[name.replace(".arg", "")])
            yield (request(1, wrap(2, argument), function) + request(2, leaf, whole=1)
                   + request(3, wrap(2, argument), kept, whole=1) + forget)
    scalar, matrix = wrap(2, wire["01_scalar_int32.pb"]), wrap(2, wire["02_matrix_content.pb"])
    clients = wrap(7, wrap(1, wrap(2, wrap(1, b"clients"))) + wrap(3, tensor_type(3)))
    table = wrap(1, tensor_type(1, -1, 3)) + integer(2, 2) + integer(3, 1)
    for item in (wrap(5, wrap(1, b"a", b"")) + wrap(9, scalar, matrix),
                 wrap(6, tensor_type(3)) + wrap(9, scalar, scalar),
                 wrap(7, clients) + wrap(9, scalar, scalar, scalar),
                 wrap(7, clients) + wrap(9, scalar, scalar, wrap(10, b"file:a")),
                 integer(1, 9) + wrap(8, table) + wrap(9, matrix)):
        yield request(1, item) + request(2, leaf, whole=1)
    failure = integer(1, 2) + wrap(2, b"why") + integer(3, 1) + wrap(4, b"child")
    yield from (wrap(2, wrap(number, failure) + integer(3, lacks) + integer(6, 99))
                for number in (2, 4, 5) for lacks in (0, 1))


def words(*patterns):
    """Short string literals, which include every keyword, key and op of these sources."""
    found = {word for path in files(*patterns)
             for word in re.findall(r'"([\w@$:/.<>=|*+-]{1,32})"', path.read_text(), re.ASCII)}
    return sorted(word for word in found if not word.endswith(".h"))
