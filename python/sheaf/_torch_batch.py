"""Lets an export take any size of batch, although `len(x)` was traced as a constant.

A second export, with one more row, shows which constants came from that.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from sheaf._torch_trace import refusal
from sheaf._values import Array

ROWS = 2  # of an example batch. An axis of one row would broadcast.
FIXED = ("forward does other steps for another size of batch; take sizes from x.shape, and do not "
         "loop over rows")


def constant(name: str, array: Any) -> Any:
    value = numpy_helper.from_array(np.asarray(array))
    return helper.make_node("Constant", [], [name], value=value)


class _Nodes:
    """Those that take the place of one constant."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.nodes: list[Any] = []
        self._rows = self.apply("Gather", self.apply("Shape", "input 0"), np.int64(0))

    def apply(self, op: str, *operands: Any) -> str:
        inputs = []
        for operand in operands:
            inputs.append(operand if isinstance(operand, str) else self._next())
            if not isinstance(operand, str):
                self.nodes.append(constant(inputs[-1], operand))
        self.nodes.append(helper.make_node(op, inputs, [result := self._next()]))
        return result

    def _next(self) -> str:
        return f"{self._name} {len(self.nodes)}"

    def sizes(self, small: Array, large: Array) -> str:
        """Each is the same in both, or a multiple of the rows."""
        if small.dtype != np.int64 or small.shape != large.shape or np.any(
                (small != large) & (small * (ROWS + 1) != large * ROWS)):
            raise refusal(FIXED)
        slope = large - small
        if small.ndim == 1 and np.any(slope == 0):  # so that the other sizes stay known
            parts = [self.sizes(small[i:i + 1], large[i:i + 1]) if slope[i] else small[i:i + 1]
                     for i in range(len(small))]
            result = self.apply("Concat", *parts)
            self.nodes[-1].attribute.append(helper.make_attribute("axis", 0))
            return result
        if np.any(small != slope * ROWS):
            raise refusal(FIXED)
        return self.apply("Mul", self._rows, slope)

    def tensor(self, small: Array, large: Array) -> str:
        """Sizes; or what `zeros`, `expand` or `arange` makes of them."""
        if small.shape == large.shape:
            return self.sizes(small, large)
        shape = self.sizes(np.array(small.shape, np.int64), np.array(large.shape, np.int64))
        row = small[tuple(slice(None if a == b else 1) for a, b in zip(small.shape, large.shape))]
        if np.all(small == row) and np.all(large == row):
            return self.apply("Expand", row, shape)
        if (small.dtype == np.int64 and small.ravel().tolist() == list(range(ROWS))
                and large.ravel().tolist() == list(range(ROWS + 1))):
            positions = self.apply("Range", np.int64(0), self._rows, np.int64(1))
            return self.apply("Reshape", positions, shape)
        raise refusal(FIXED)


def free_batch(graph: Any, larger: Any) -> None:
    if [node.op_type for node in graph.node] != [node.op_type for node in larger.node]:
        raise refusal(FIXED)
    nodes = []
    for node, other in zip(graph.node, larger.node):
        if node.attribute == other.attribute:
            nodes.append(copy.deepcopy(node))
            continue
        if node.op_type != "Constant":
            raise refusal(FIXED)
        instead = _Nodes(node.output[0])
        instead.tensor(*(numpy_helper.to_array(each.attribute[0].t) for each in (node, other)))
        instead.nodes[-1].output[0] = node.output[0]
        nodes += instead.nodes
    del graph.node[:]
    graph.node.extend(nodes)
    for output in graph.output:
        output.type.tensor_type.ClearField("shape")
