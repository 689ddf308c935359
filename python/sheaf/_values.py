"""Python's objects as Sheaf's values, and back."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sheaf import _native
from sheaf._errors import InvalidError

Array = NDArray[Any]
Converter = Callable[[Any], "_native.Value"]

# The constants of sheaf/type.h.
TENSOR, STRUCT, SEQUENCE, FUNCTION, FEDERATED = range(5)
AT_CLIENTS = 1
DTYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
          "float16", "bfloat16", "float32", "float64", "complex64", "complex128", "str"]
BFLOAT16, STR = DTYPES.index("bfloat16"), DTYPES.index("str")

# NumPy has no bfloat16, so that is float32 here.
_NUMPY = [np.dtype({"bfloat16": "float32", "str": "object"}.get(name, name)) for name in DTYPES]
_NUMBERS = bool, int, float, complex


@dataclass(frozen=True)
class Data:
    """Stands in an argument for the value at `uri`, which the stack fetches where it is needed."""

    uri: str


class Mismatch(InvalidError):
    """Something that does not fit its type. It gathers its place on the way out."""

    def within(self, step: str) -> Mismatch:
        text = str(self)
        return Mismatch(step + text if text.startswith((".", "[")) else f"{step}: {text}")


def as_array(thing: Any) -> Array:
    """Python's own text and numbers stay objects, since NumPy would drop a string's last NULs, and
    round a large integer that is beside a float."""
    if isinstance(thing, np.ndarray) and np.any(getattr(thing, "mask", False)):
        raise Mismatch("it has masked elements; fill them first")
    try:
        if not isinstance(thing, (list, tuple, str, bytes)):
            return np.asarray(thing)
        if isinstance(thing, (list, tuple)) and thing and hasattr(thing[0], "shape"):
            return np.asarray(thing)
        array = np.array(thing, object)
    except (ValueError, TypeError, RuntimeError) as error:
        raise Mismatch(f"cannot be read as an array: {error}") from None
    if set(map(type, array.flat)) & {list, tuple, np.ndarray}:
        raise Mismatch("its rows are not of one length")
    return array


def _cast(array: Array, dtype: np.dtype[Any]) -> Array:
    """Rounds to a float, as reading JSON does, and refuses any other change."""
    if array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    are_objects = array.dtype.kind == "O"
    for found in set(map(type, array.flat)) if are_objects else [array.dtype.type]:
        kind = np.dtype(found).kind if found in _NUMBERS or issubclass(found, np.generic) else "O"
        if array.size and kind not in {"b": "b", "c": "iufc"}.get(dtype.kind, "iuf"):
            raise Mismatch(f"expected {dtype.name}, found {found.__name__}")
    with np.errstate(all="ignore"):
        if dtype.kind in "iu" and array.size:
            limits = np.iinfo(dtype)
            for end in list(array.flat) if are_objects else [array.min(), array.max()]:
                if not limits.min <= (end.item() if hasattr(end, "item") else end) <= limits.max:
                    raise Mismatch(f"{end} does not fit {dtype.name}")
        elif are_objects and dtype.kind in "fc":
            try:
                array = array.astype(complex if dtype.kind == "c" else float)
            except OverflowError:
                raise Mismatch(f"a number is too large for {dtype.name}") from None
        cast = array.astype(dtype)
        wrong = np.isinf(cast) & np.isfinite(array) if dtype.kind in "fc" else cast != array
    if np.count_nonzero(wrong):
        raise Mismatch(f"{array[wrong].flat[0]} does not fit {dtype.name}")
    return cast


def _encode(item: object) -> bytes:
    if isinstance(item, bytes):
        return item
    if not isinstance(item, str):
        raise Mismatch(f"expected str, found {type(item).__name__}")
    try:
        return item.encode(errors="surrogateescape")
    except UnicodeError as error:
        raise Mismatch(str(error)) from None


def _round_to_bfloat16(array: Array) -> Array:
    bits = (flat := array.reshape(-1)).view(np.uint32)
    rounded = np.where(np.isnan(flat), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    return rounded.astype(np.uint16).reshape(array.shape)


def tensor(array: Array, dtype: int) -> _native.Value:
    """Shares the array's memory if that is contiguous, aligned and of this dtype."""
    if dtype == STR:
        return _native.strings(np.empty(array.shape, bool), [_encode(x) for x in array.flat])
    if array.dtype != _NUMPY[dtype]:
        array = _cast(array, _NUMPY[dtype])
    flags = array.flags
    if not (flags.c_contiguous and flags.aligned):
        array = array.copy()
    return _native.tensor(_round_to_bfloat16(array) if dtype == BFLOAT16 else array, dtype)


def _tensor_converter(dtype: int, sizes: list[int]) -> Converter:
    # Checking a cast takes longer than a small call, and plain numbers are common in those.
    plain: type | None = None
    least = most = 0.0
    if _NUMPY[dtype].kind in "iu":
        plain, least, most = int, np.iinfo(_NUMPY[dtype]).min, np.iinfo(_NUMPY[dtype]).max
    elif _NUMPY[dtype].kind == "f":
        plain, most = float, float(np.finfo(_NUMPY[dtype]).max)
        least = -most

    def is_plain(thing: Any) -> bool:
        if type(thing) is list:
            return bool(thing) and all(type(item) is not list and is_plain(item) for item in thing)
        return plain is not None and type(thing) in (plain, int) and least <= thing <= most

    def convert(thing: Any) -> _native.Value:
        if type(thing) is np.ndarray:
            return tensor(thing, dtype)
        if is_plain(thing):
            return tensor(np.array(thing, _NUMPY[dtype]), dtype)
        array = as_array(thing)
        if array.shape == (0,) and len(sizes) > 1:  # [] is no rows, as it is in JSON
            array = array.reshape([0, *(max(size, 0) for size in sizes[1:])])
        return tensor(array, dtype)

    return convert


def _convert_each(converters: Iterable[Converter], things: Iterable[Any],
                  names: list[str | None]) -> list[_native.Value]:
    values: list[_native.Value] = []
    try:
        for convert, thing in zip(converters, things):
            values.append(convert(thing))
    except Mismatch as error:
        name = names[len(values)] if names else None
        raise error.within(f".{name}" if name else f"[{len(values)}]") from None
    return values


def _items(thing: Any) -> list[Any]:
    if isinstance(thing, (str, bytes, Mapping)) or not np.iterable(thing):
        raise Mismatch(f"expected a list, found {type(thing).__name__}")
    return list(thing)


def _struct_converter(names: list[str | None], converters: list[Converter]) -> Converter:
    keys, is_named = set(names), None not in names

    def convert(thing: Any) -> _native.Value:
        if is_named and hasattr(thing, "_asdict"):
            thing = thing._asdict()
        if is_named and isinstance(thing, (dict, Mapping)):
            if thing.keys() != keys:
                raise Mismatch(f"expected the keys {names}, found {list(thing)}")
            fields = [thing[name] for name in names]
        elif len(fields := _items(thing)) != len(names):
            raise Mismatch(f"expected {len(names)} fields, found {len(fields)}")
        return _native.collection(None, _convert_each(converters, fields, names), names)

    return convert


def _list_converter(of: _native.Type, item: Converter, has_one: bool) -> Converter:
    def convert(thing: Any) -> _native.Value:
        if has_one:
            return _native.collection(of, [item(thing)], [])
        items = thing if type(thing) is list else _items(thing)
        return _native.collection(of, _convert_each([item] * len(items), items, []), [])

    return convert


def _convert_function(thing: Any) -> _native.Value:
    if not hasattr(thing, "_computation"):
        raise Mismatch(f"expected a sheaf.Program, found {type(thing).__name__}")
    return _native.function(thing._computation)


def converter(of: _native.Type) -> Converter:
    """What makes a value of a type. The type is read once, so that a call need not."""
    kind, detail, labels, parts = _native.open_type(of)
    if kind == FUNCTION:
        return _convert_function
    if kind == TENSOR:
        convert = _tensor_converter(detail, labels)
    elif kind == STRUCT:
        convert = _struct_converter(labels, [converter(part) for part in parts])
    else:
        convert = _list_converter(of, converter(parts[0]),
                                  kind == FEDERATED and detail != AT_CLIENTS)
    if kind == FEDERATED:
        return convert
    return lambda thing: _native.reference(thing.uri, of) if type(thing) is Data else convert(thing)


def _array(dtype: int, sizes: list[int], elements: Any) -> Array:
    if dtype == STR:
        return np.array(elements, object).reshape(sizes)
    if dtype == BFLOAT16:
        bits = np.frombuffer(elements, np.uint16).astype(np.uint32) << 16
        return bits.view(np.float32).reshape(sizes)
    return np.ndarray(sizes, _NUMPY[dtype], elements)


def to_python(value: _native.Value) -> Any:
    """Arrays are read-only views of Sheaf's tensors."""
    kind, detail, labels, parts = _native.open_value(value)
    if kind == TENSOR:
        array = _array(detail, labels, parts)
        return array if labels else array[()]
    if kind == FUNCTION:
        raise InvalidError("the result holds a function; call that function in the program")
    items = [to_python(part) for part in parts]
    if kind == STRUCT:
        return dict(zip(labels, items)) if labels and None not in labels else tuple(items)
    return items


def reader(of: _native.Type) -> Callable[[_native.Value], Any]:
    """What to_python does, except that a value that has one member by its type is that member."""
    kind, placement, names, parts = _native.open_type(of)
    if kind == FEDERATED and placement != AT_CLIENTS:
        return lambda value: to_python(_native.open_value(value)[3][0])
    readers = [reader(part) for part in parts] if kind == STRUCT else []
    if all(read is to_python for read in readers):
        return to_python

    def read_struct(value: _native.Value) -> Any:
        items = [read(part) for read, part in zip(readers, _native.open_value(value)[3])]
        return tuple(items) if None in names else dict(zip(names, items))

    return read_struct
