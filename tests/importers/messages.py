"""Writes TFF's and TensorFlow's messages as bytes, by their field numbers alone."""

import struct

DTYPES = {"float32": 1, "float64": 2, "int32": 3, "uint8": 4, "int16": 5, "int8": 6, "string": 7,
          "int64": 9, "bool": 10, "qint8": 11, "float16": 19, "uint32": 22, "uint64": 23}


def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    """An integer, a float, a string or a message; or a list of them."""
    if isinstance(value, list):
        return b"".join(field(number, item) for item in value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    content = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(content)) + content


def tensor_type(dtype, *sizes):
    return field(4, field(1, DTYPES[dtype]) + field(2, list(sizes)))


def struct_type(fields):
    """`fields` are pairs of a name, which may be empty, and a type."""
    return field(2, field(1, [field(1, name) + field(2, type_) for name, type_ in fields]))


def tensor_binding(name):
    return field(2, field(1, name))


def struct_binding(bindings):
    return field(1, field(1, list(bindings)))


def bound_graph(graph, parameter, result, initializer=""):
    """A Computation. `parameter` and `result` are pairs of a type and a binding."""
    signature = field(1, field(1, parameter[0]) + field(2, result[0]))
    return field(1, signature) + field(2, field(1, field(2, graph)) + field(2, parameter[1])
                                       + field(3, result[1]) + field(4, initializer))
