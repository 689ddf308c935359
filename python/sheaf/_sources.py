"""Arrays and data frames as the values that a job's `uri` source and a predictor read."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from sheaf import _native
from sheaf._errors import InvalidError
from sheaf._values import DTYPES, STR, Array, Mismatch, as_array, tensor

_NUMBERS = int, float, np.number, np.bool_


def _is_missing(cell: Any) -> bool:
    try:
        return cell is None or bool(cell != cell)
    except TypeError:  # pandas's NA is neither equal nor unequal to itself
        return True
    except ValueError:
        return False


def _text(cell: Any) -> str | bytes:
    if isinstance(cell, (str, bytes)):
        return cell
    if _is_missing(cell):
        return ""
    return str(int(cell) if isinstance(cell, (bool, np.bool_)) else cell)


def _array(thing: Any) -> Array:
    """With the dtype that comes naturally: lists of numbers are numbers."""
    array = as_array(thing)
    if array.dtype.kind == "O" and all(isinstance(item, _NUMBERS) for item in array.flat):
        return np.array(array.tolist())
    return array


def _column(cells: Any) -> Array:
    """A column that is not all numbers is text, as in a CSV file, where it may spell numbers."""
    array = _array(cells if hasattr(cells, "shape") else np.array(cells, object))
    if array.dtype.kind in "biuf":
        return array
    return np.array([_text(cell) for cell in array.flat], object).reshape(array.shape)


def _dtype(array: Array) -> int:
    if array.dtype.kind in "OUS":
        return STR
    if array.dtype.name not in DTYPES:
        raise Mismatch(f"Sheaf has no dtype for {array.dtype.name}")
    return DTYPES.index(array.dtype.name)


def _struct(things: Mapping[str, Any], read: Any) -> tuple[_native.Value, str]:
    """A struct of tensors, and its type in the notation."""
    values, types = [], []
    for name, thing in things.items():
        try:
            array = read(thing)
            values.append(tensor(array, dtype := _dtype(array)))
        except Mismatch as error:
            raise error.within(f".{name}") from None
        sizes = ",".join(["?", *map(str, array.shape[1:])])
        types.append(f"{json.dumps(name, ensure_ascii=False)}={DTYPES[dtype]}"
                     + (f"[{sizes}]" if array.ndim else ""))
    return _native.collection(None, values, list(things)), f"<{','.join(types)}>"


def _is_table(thing: Any) -> bool:
    return isinstance(thing, Mapping) or hasattr(thing, "columns")


def _table(frame: Any) -> tuple[_native.Value, str]:
    if not _is_table(frame):
        raise Mismatch(f"expected a data frame or a dict of columns, found {type(frame).__name__}")
    names = list(frame if isinstance(frame, Mapping)
                 else frame.column_names if hasattr(type(frame), "column_names") else frame.columns)
    columns = {str(name): frame[name] for name in names}
    if len(columns) < len(names):
        raise Mismatch("two columns have one name; rename one")
    return _struct(columns, _column)


def _features(x: Any) -> Array:
    """Several inputs take each example's numbers in turn."""
    if not isinstance(x, tuple):
        array = _array(x)
        return array[:, None] if array.ndim == 1 else array
    parts = [_array(part) for part in x]
    if len({part.shape[:1] for part in parts}) != 1 or not parts[0].ndim:
        raise Mismatch(f"the inputs must have as many rows, but are {[p.shape for p in parts]}")
    joined = [part.reshape(len(part), math.prod(part.shape[1:])) for part in parts]
    return np.concatenate(joined, axis=1)


def is_in_memory(source: Any) -> bool:
    return isinstance(source, Mapping) and "format" not in source and bool(
        {"table", "x"} & source.keys())


def expect_source(source: Any, place: str) -> None:
    if not isinstance(source, Mapping):
        raise InvalidError(f'{place}: expected a dict, such as {{"x": ARRAY, "y": ARRAY}} or '
                           f'{{"table": FRAME, "label": NAME}}, found {type(source).__name__}')


def input_shapes(source: Any) -> list[tuple[int, ...]] | None:
    """The shape of an example of each input, if the source is arrays."""
    if not is_in_memory(source) or "x" not in source:
        return None
    x = source["x"]
    return [tuple(np.shape(part)[1:]) or (1,) for part in (x if isinstance(x, tuple) else [x])]


def describe(source: Mapping[str, Any], place: str) -> tuple[dict[str, Any], _native.Value]:
    """The `uri` source for one that is in memory, and the value to publish as `place`."""
    keys = dict(source)
    try:
        if "table" in keys:
            value, text = _table(keys.pop("table"))
        else:
            arrays = {name: keys.pop(name) for name in ("x", "y", "client") if name in keys}
            if "x" in arrays:
                arrays["x"] = _features(arrays["x"])
            value, text = _struct(arrays, _array)
    except Mismatch as error:
        raise InvalidError(str(error.within(place))) from None
    return {"format": "uri", "uri": f"memory:{place}", "type": text, **keys}, value


def rows(thing: Any) -> _native.Value:
    """Rows to predict for."""
    try:
        if _is_table(thing):
            return _table(thing)[0]
        array = _features(thing)
        return tensor(array, _dtype(array))
    except Mismatch as error:
        raise InvalidError(str(error.within("rows"))) from None
