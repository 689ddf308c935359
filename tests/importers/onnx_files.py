"""Writes ONNX models as bytes, by their field numbers alone."""

import numpy as np

from messages import field

DTYPES = {name: number for number, name in enumerate(
    "- float32 uint8 int8 uint16 int16 int32 int64 - bool float16 float64 uint32 uint64".split())}


class Graph(bytes):
    """A graph, as the value of an attribute."""


def tensor(name, array, external=None):
    array = np.asarray(array)
    head = field(1, list(array.shape)) + field(2, DTYPES[array.dtype.name]) + field(8, name)
    if external is None:
        return head + field(9, array.tobytes())
    return head + field(13, [field(1, k) + field(2, str(v)) for k, v in external.items()]) + field(
        14, 1)


def attribute(name, value):
    if isinstance(value, np.ndarray):
        return field(1, name) + field(5, tensor("", value)) + field(20, 4)
    is_list = isinstance(value, list)
    kind = {float: 1, int: 2, str: 3, Graph: 5}[type(value[0] if is_list else value)]
    return field(1, name) + field(kind + (6 if is_list else 1), value) + field(
        20, kind + 5 * is_list)


def node(op, inputs, outputs, domain="", **attributes):
    """Names are separated by spaces, and "-" is an input that is left out."""
    return (field(1, [name.strip("-") for name in inputs.split()]) + field(2, outputs.split())
            + field(4, op) + field(5, [attribute(*each) for each in attributes.items()])
            + field(7, domain))


def declared(name, dtype, sizes):
    shape = field(1, [field(2 if isinstance(size, str) else 1, size) for size in sizes])
    return field(1, name) + field(2, field(1, field(1, DTYPES[dtype]) + field(2, shape)))


def graph(nodes, inputs=None, constants=None, outputs="y"):
    """An input is a dtype and then its sizes. A constant is an array, or a tensor's bytes."""
    tensors = [value if isinstance(value, bytes) else tensor(name, value)
               for name, value in (constants or {}).items()]
    return Graph(field(1, nodes) + field(2, "graph") + field(5, tensors)
                 + field(11, [declared(name, given[0], given[1:])
                              for name, given in (inputs or {}).items()])
                 + field(12, [field(1, name) for name in outputs.split()]))


def model(*parts, opset=20, producer="tests", **named):
    return (field(1, 9) + field(2, producer) + field(6, "a doc string")
            + field(7, graph(*parts, **named)) + field(8, field(2, opset)))
