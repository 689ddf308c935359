"""Inputs that are long, wide or deep. Each function takes a count, and gives the arguments of a
command and the files that it needs."""

import gzip
import io
import json
import struct
import zipfile
import zlib

import numpy as np


def program(text, argument=None, *options):
    files = {"p.sheaf": text} | ({} if argument is None else {"a.json": argument})
    return ["run", "p.sheaf", *options] + ([] if argument is None else ["--arg", "a.json"]), files


def listed(pattern, count, separator=","):
    return separator.join(pattern.format(i=i, after=i + 1) for i in range(count))


def job(rows="a,y\n1,0\n2,1\n", layers=(), inputs=1, files=(), **keys):
    document = {
        "rounds": 1,
        "data": {"train": {"format": "csv", "path": "rows.csv", "label": "y"},
                 "partition": {"kind": "contiguous", "clients": 1}} | keys.pop("data", {}),
        "model": {"input": [inputs], "layers": [*layers, {"type": "dense", "units": 1}],
                  "loss": "mean_squared_error"} | keys.pop("model", {}),
        "client": {"optimizer": {"name": "sgd", "learning_rate": 0.1}, "batch_size": 2},
    } | keys
    return (["train", "job.json", "--out", "out", "--overwrite"],
            {"job.json": json.dumps(document), "rows.csv": rows} | dict(files))


def stack(entries):
    arguments, files = program("1", None, "--stack", "s.json")
    return arguments, files | {"s.json": '{"threads": 1, "stack": %s}' % entries}


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def nested_message(keys, count):
    """Each of `keys` is a field that holds the next, and the last holds the first again."""
    heads, size = [], 0
    for key in reversed(keys * count):
        heads.append(varint(key << 3 | 2) + varint(size))
        size += len(heads[-1])
    return b"".join(reversed(heads))


def chain_of_lets(count):
    return program(f"(x0: int32 -> let {listed('x{after} = x{i} + 1', count)} in x{count})", "0")


def lets_of_one_name(count):
    return program(f"(x: int32 -> let {listed('x = x + 1', count)} in x)", "0")


def lets_within_lets(count):
    return program(f"(x0: int32 -> {listed('let x{after} = x{i} + 1 in ', count, '')}x{count})",
                   "0")


def long_sum(count):
    return program(f"(x: int32 -> {listed('x', count, ' + ')})", "1")


def federated_lets(count):
    step = "x{after} = federated_map(f, x{i})"
    return program(f"(x0: {{int32}}@CLIENTS -> let f = (x: int32 -> x + 1), {listed(step, count)} "
                   f"in federated_sum(x{count}))", "[0]")


def federated_passes(count):
    step = "x{after} = federated_sum(federated_broadcast(x{i}))"
    return program(f"(x0: int32@SERVER, c: {{int32}}@CLIENTS -> let {listed(step, count)} "
                   f"in x{count})", f"[{count}, [0]]")


def federated_sums(count):
    step = "federated_sum(x.f{i})"
    return program(f"(x: {{<{listed('f{i}=int32', count)}>}}@CLIENTS -> <{listed(step, count)}>)",
                   "[[%s]]" % listed("{i}", count))


def gradient_of_lets(count):
    return program(f"grad((x0: float32 -> let {listed('x{after} = x{i} + x0', count)} "
                   f"in x{count}))", "0")


def many_functions(count):
    step = "f{i} = (x: int32 -> x + {i}), x{after} = f{i}(x{i}) - {i}"
    return program(f"(x0: int32 -> let {listed(step, count)} in x{count})", str(count))


def many_captures(count):
    return program(f"(x: int32, s: int32* -> let {listed('x{i} = x + {i} - {i}', count)} in "
                   f"sequence_map((y: int32 -> y + {listed('x{i}', count, ' + ')}), s))",
                   "[1, [0]]")


def many_aliases(count):
    return program(f"let type T0 = int32, {listed('type T{after} = T{i}', count)} "
                   f"in (x: T{count} -> x)", str(count))


def struct_by_name(count):
    backwards = {f"f{i}": i for i in reversed(range(count))}
    return program(f"(x: <{listed('f{i}=int32', count)}> -> <{listed('g{i}=x.f{i} + 1', count)}>)",
                   json.dumps(backwards))


def many_parameters(count):
    return program(f"({listed('p{i}: int32', count)} -> {listed('p{i}', count, ' - ')})",
                   "[%s]" % listed("0", count))


def wide_mean(count):
    return program(f"(x: {{<{listed('f{i}=float32', count)}>}}@CLIENTS -> federated_mean(x))",
                   "[[{0}], [{0}]]".format(listed("{i}", count)))


def gradient_of_fields(count):
    return program(f"grad((x: <{listed('f{i}=float32', count)}> -> "
                   f"{listed('x.f{i}', count, ' + ')}))", "[%s]" % listed("0", count))


def many_layers(count):
    return job(layers=[{"type": "activation", "activation": "tanh"}] * count)


def many_weights(count):
    return job(layers=[{"type": "dense", "units": 1}] * count)


def many_stages(count):
    return job(aggregator=[{"name": "clip", "norm": 1}] * count)


def many_columns(count):
    return job(rows=f"{listed('c{i}', count)},y\n{listed('0', count)},1\n", inputs=count)


def columns_of_one_name(count):
    return job(rows=f"{listed('c', count)},y\n{listed('0', count)},1\n", inputs=count)


def many_personal_layers(count):
    client = {"optimizer": {"name": "sgd", "learning_rate": 1}, "batch_size": 1,
              "personal": [f"dense_{i}" for i in range(count)]}
    return job(layers=[{"type": "dense", "units": 1}] * count, client=client)


def many_named_columns(count):
    source = {"format": "csv", "path": "rows.csv", "label": "y",
              "features": [f"c{i}" for i in range(count)]}
    return job(rows=f"{listed('c{i}', count)},y\n{listed('0', count)},1\n", inputs=count,
               data={"train": source, "categorical": {f"c{i}": ["0"] for i in range(count)}})


def many_users(count):
    users = {str(i): {"x": [[0]], "y": [0]} for i in range(count)}
    return job(data={"train": {"format": "leaf", "path": "leaf.json"}, "partition": None},
               cohort={"size": 1}, files={"leaf.json": json.dumps({"user_data": users})})


def many_boundaries(count):
    rate = {"schedule": "piecewise", "boundaries": list(range(1, count)), "values": [1] * count}
    return job(server={"optimizer": {"name": "sgd", "learning_rate": rate}})


def many_keys(count):
    return job(**{f"key{i}": i for i in range(count)})


def many_tensors(count):
    entry = {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}
    header = json.dumps({f"t{i}": entry for i in range(count)}).encode()
    return job(model={"weights": "w"}, files={"w": struct.pack("<Q", len(header)) + header})


def many_children(count):
    child = ["resolving", "federating", "eager"]
    return stack(json.dumps(["resolving", {"executor": "composing", "children":
                                           {f"c{i}": child for i in range(count)}}, "eager"]))


def doubling_type(count):
    return program(f"let type T0 = int32, {listed('type T{after} = <T{i}, T{i}>', count)} "
                   f"in (x: T{count} -> 1)", "0")


def doubling_value(count):
    return program(f"let x0 = 1, {listed('x{after} = <x{i}, x{i}>', count)} in x{count}")


def doubling_calls(count):
    step = "f{after} = (x: int32 -> f{i}(f{i}(x)))"
    return program(f"let f0 = (x: int32 -> x + 1), {listed(step, count)} in f{count}", "0")


def doubling_idle_calls(count):
    step = "f{after} = (x: int32 -> f{i}(f{i}(x)))"
    return program(f"let f0 = (x: int32 -> x), {listed(step, count)} in f{count}", "0")


def deep_brackets(count):
    return program("(" * count + "1" + ")" * count)


def deep_negation(count):
    return program(f"(x: int32 -> {'- ' * count}x)", "1")


def deep_struct(count):
    return program(f"(x: {'<' * count}int32{'>' * count} -> x)", "[" * count + "1" + "]" * count)


def deep_sequence(count):
    return program(f"(x: int32{'*' * count} -> x)", "[" * count + "1" + "]" * count)


def deep_by_lets(count):
    return program(f"let x0 = 1, {listed('x{after} = <x{i}>', count)} in x{count}")


def deep_sum(count):
    return program(f"(x: {{{'<' * count}int32{'>' * count}}}@CLIENTS -> federated_sum(x))",
                   "[" + "[" * count + "1" + "]" * count + "]")


def deep_functions(count):
    return program(f"{'( -> ' * count}1{')()' * count}")


def deep_calls(count):
    step = "f{after} = (x: int32 -> f{i}(x) + 1)"
    return program(f"let f0 = (x: int32 -> x), {listed(step, count)} in f{count}", "0")


def deep_loops(count):
    step = "f{after} = (x: int32 -> sequence_reduce(s, x, (a: int32, b: int32 -> f{i}(a) + b)))"
    return program(f"(s: int32* -> let f0 = (x: int32 -> x), {listed(step, count)} "
                   f"in f{count}(0))", "[1]")


def deep_pipeline(count):
    step = "s{after} = sequence_map(f, s{i})"
    return program(f"(s0: int32* -> let f = (x: int32 -> x + 1), {listed(step, count)} "
                   f"in sequence_sum(s{count}))", "[0]")


def deep_tensor(count):
    return program(f"(x: int32[{listed('1', count)}] -> x)", "[" * count + "1" + "]" * count)


def deep_literal(count):
    return program("[" * count + "1" + "]" * count)


def deep_argument(count):
    return program("(x: int32[?] -> x)", "[" * count)


def deep_job(count):
    return ["train", "job.json", "--out", "out"], {"job.json": '{"data":' * count}


def deep_stored(count):
    return ["check", "p.json"], {"p.json": '{"types":' + "[" * count}


def deep_stack(count):
    return stack(json.dumps(["resolving"] * count + ["eager"]))


def deep_children(count):
    return stack('[{"executor": "composing", "children": [' * count + '["federating", "eager"]'
                 + ']}, "eager"]' * count)


def deep_leaf(count):
    text = '{"user_data": {"p": {"y": [0], "x": %s0%s}}}' % ("[" * count, "]" * count)
    return job(data={"train": {"format": "leaf", "path": "leaf.json"}, "partition": None},
               files={"leaf.json": text})


def field(number, *contents):
    contents = [item.encode() if isinstance(item, str) else item for item in contents]
    return b"".join(varint(number << 3 | 2) + varint(len(item)) + item for item in contents)


INT32 = field(4, b"\x08\x03")


def serialized(kind):
    """A Computation of the type (int32 -> int32)."""
    message = field(1, field(1, field(1, INT32) + field(2, INT32))) + kind
    return ["run", "p.pb", "--arg", "a.json"], {"p.pb": message, "a.json": "1"}


def many_locals(count):
    """Each is the parameter, which all the others stand before."""
    parameter = field(6, field(1, "x"))
    block = field(1, *(field(1, f"v{i}") + field(2, parameter) for i in range(count)))
    return serialized(field(4, field(1, "x") + field(2, field(5, block + field(2, parameter)))))


def node(name, op, *inputs, calls=None):
    callee = field(5, field(1, "f") + field(2, field(10, field(1, calls)))) if calls else b""
    return field(1, name) + field(2, op) + field(3, *inputs) + callee


def graph(nodes, functions=()):
    """From the node x to the node y."""
    content = field(1, node("x", "Placeholder"), *nodes) + field(2, field(1, *functions))
    return serialized(field(2, field(1, field(2, content)) + field(2, field(2, field(1, "x:0")))
                            + field(3, field(2, field(1, "y:0")))))


def function(name, nodes, result):
    signature = field(1, name) + field(2, field(1, "x") + b"\x18\x03")
    return (field(1, signature + field(3, field(1, "y") + b"\x18\x03")) + field(3, *nodes)
            + field(4, field(1, "y") + field(2, result)))


def many_graph_nodes(count):
    return graph([node("y", "Identity", "x", *(f"^n{i}" for i in range(count))),
                  *(node(f"n{i}", "Neg", "x") for i in range(count))])


def many_graph_functions(count):
    calls = [node(f"n{i + 1}", "PartitionedCall", f"n{i}", calls=f"f{i}") for i in range(count)]
    return graph([node("n0", "Identity", "x"), *calls, node("y", "Identity", f"n{count}")],
                 [function(f"f{i}", [], "x") for i in range(count)])


def graph_of_calls(count, body):
    functions = [function(f"f{i + 1}", body(f"f{i}"), "b:output:0") for i in range(count)]
    return graph([node("y", "PartitionedCall", "x", calls=f"f{count}")],
                 [function("f0", [], "x"), *functions])


def deep_graph_calls(count):
    return graph_of_calls(count, lambda inner: [node("b", "PartitionedCall", "x", calls=inner)])


def doubling_graph_calls(count):
    return graph_of_calls(count, lambda inner: [
        node("a", "PartitionedCall", "x", calls=inner),
        node("b", "PartitionedCall", "a:output:0", calls=inner)])


def deep_message(count):
    """A call, whose function is a call, and so on."""
    return ["check", "p.pb"], {"p.pb": nested_message([7, 1], count)}


def block(values, result):
    """A function of x whose locals are all called v, so that each hides the last."""
    named = field(1, *(field(1, "v") + field(2, value) for value in values))
    return serialized(field(4, field(1, "x") + field(2, field(5, named + field(2, result)))))


def reference(name):
    return field(6, field(1, name))


def tuple_of(*values):
    return field(8, field(1, *(field(2, value) for value in values)))


def selection(source, index):
    return field(9, field(1, source) + b"\x18" + varint(index))


def chain_of_locals(count):
    step = selection(tuple_of(reference("v")), 0)
    return block([reference("x"), *[step] * count], reference("v"))


def wide_local(count):
    return block([tuple_of(*[reference("x")] * count)], selection(reference("v"), count - 1))


def deep_locals(count):
    return block([reference("x"), *[tuple_of(reference("v"))] * count], reference("x"))


def doubling_locals(count):
    return block([reference("x"), *[tuple_of(*[reference("v")] * 2)] * count], reference("x"))


def chain_of_graph_nodes(count):
    return graph([node("n0", "Identity", "x"), node("y", "Identity", f"n{count}"),
                  *(node(f"n{i + 1}", "AddV2", f"n{i}", "x") for i in range(count))])


def stored(types=(), functions=(), steps=()):
    """Type 0 is int32, and step 0 a 1."""
    document = {"format": "sheaf-computation", "version": 1, "functions": functions,
                "types": [{"kind": "tensor", "dtype": "int32", "shape": []}, *types],
                "steps": [{"form": "literal", "type": 0, "value": "1"}, *steps]}
    return ["run", "p.json"], {"p.json": json.dumps(document)}


def deep_stored_type(count):
    return stored(types=[{"kind": "sequence", "element": i} for i in range(count)])


def deep_stored_struct(count):
    return stored(steps=[{"form": "struct", "operands": [i]} for i in range(count)])


def deep_stored_functions(count):
    def calling(function, at):
        return [{"form": "lambda", "function": function}, {"form": "call", "operands": [at]}]

    return stored(functions=[{"steps": [{"form": "literal", "type": 0, "value": "1"}]},
                             *({"steps": calling(i, 0)} for i in range(count))],
                  steps=calling(count, 1))


def doubling_stored_type(count):
    return stored(types=[{"kind": "struct", "fields": [i, i]} for i in range(count)])


def doubling_stored_value(count):
    return stored(steps=[{"form": "struct", "operands": [i, i]} for i in range(count)])


def calls_on(parameter, argument, types, count):
    """Types that were written apart cannot be compared by their addresses."""
    steps = listed("n{after} = f(x, n{i})", count)
    return ["check", "p.sheaf"], {"p.sheaf": f"""
        let {types}, f = (y: {parameter}, n: int32 -> n + 1)
        in (x: {argument}, n0: int32 -> let {steps} in n{count})"""}


def calls_on_wide_struct(count):
    fields = listed("f{i}=int32", count)
    return calls_on("A", "B", f"type A = <{fields}>, type B = <{fields}>", count)


def calls_on_doubled_type(count):
    types = ", ".join(f"type {name}0 = int32, " + listed(
        f"type {name}{{after}} = <{name}{{i}}, bool, {name}{{i}}>", 16) for name in "AB")
    return calls_on("A16", "B16", types, count)


def huge_tensor(count):
    return program(f"zeros(int8[{count}, {count}])")


def many_clients(count):
    return program("federated_sum(federated_value_at_clients(1))", None, "--clients", count)


MEBIBYTE = 1 << 20


def npy_header(*shape):
    file = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        file, {"descr": "|u1", "fortran_order": False, "shape": shape})
    return file.getvalue()


def gzip_bomb(source, head, mebibytes, filling=b"\0"):
    content = gzip.compress(head) + gzip.compress(filling * MEBIBYTE) * mebibytes
    return job(data={"train": source}, files={"bomb": content})


def idx_bomb(mebibytes):
    return gzip_bomb({"format": "idx", "x": "bomb", "y": "bomb"},
                     struct.pack(">HBBII", 0, 8, 2, mebibytes, MEBIBYTE), mebibytes)


def npy_bomb(mebibytes):
    return gzip_bomb({"format": "npy", "x": "bomb", "y": "bomb"}, npy_header(mebibytes, MEBIBYTE),
                     mebibytes)


def npy_with_a_tail(mebibytes):
    return gzip_bomb({"format": "npy", "x": "bomb", "y": "bomb"}, npy_header(1, 1), mebibytes)


def leaf_bomb(mebibytes):
    return gzip_bomb({"format": "leaf", "path": "bomb"}, b"{", mebibytes, b" ")


def csv_bomb(mebibytes):
    return gzip_bomb({"format": "csv", "path": "bomb", "label": "y"}, b"a,y\n1,0\n", mebibytes,
                     b"1")


def csv_of_commas(mebibytes):
    return gzip_bomb({"format": "csv", "path": "bomb", "label": "y"}, b"a,y\n1,0\n", mebibytes,
                     b",")


def npz_bomb(mebibytes):
    """The member is written as stored, and then declared to be what it is: deflated."""
    def deflated(content):
        deflater = zlib.compressobj(wbits=-15)
        return deflater.compress(content) + deflater.flush(zlib.Z_FULL_FLUSH)

    header, file = npy_header(mebibytes, MEBIBYTE), io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("x.npy", deflated(header) + deflated(bytes(MEBIBYTE)) * mebibytes)
        member = archive.getinfo("x.npy")
        member.compress_type = zipfile.ZIP_DEFLATED
        member.file_size = len(header) + mebibytes * MEBIBYTE
    return job(data={"train": {"format": "npz", "path": "bomb"}}, files={"bomb": file.getvalue()})


def checkpoint_bomb(count):
    """Each byte stands for a struct of a million empty ones."""
    types = [{"kind": "struct", "fields": []},
             *({"kind": "struct", "fields": [i, i]} for i in range(20)),
             {"kind": "sequence", "element": 20}]
    text = json.dumps({"format": "sheaf-type", "version": 1, "types": types, "type": 21}).encode()
    body = b"sheaf-checkpoint" + struct.pack("<IQ", 1, len(text)) + text + b"\1" * count + b"\0"
    arguments, files = job()
    checkpoint = body + struct.pack("<QI", len(body), zlib.crc32(body))
    return arguments[:-1] + ["--resume"], files | {"out/checkpoint": checkpoint}
