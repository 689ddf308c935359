"""A JAX function as an XLA module, and the trained weights in the shape of its parameters."""

from __future__ import annotations

import collections
import hashlib
import inspect
import itertools
import json
import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.extend.core
import numpy as np

from sheaf._errors import InvalidError
from sheaf._values import Array

MODULE, START = "module.hlo.pb", "module.safetensors"
JAX = str(Path(jax.__file__).parent)


def _refusal(text: str) -> InvalidError:
    return InvalidError(f"model.jax: {text}")


def _name(path: tuple[Any, ...]) -> str:
    steps = [re.sub(r"[^\w-]+", "_", str(step).strip("[]'\".<>")) for step in path]
    return "/".join(steps) or "weight"


def _safetensors(tensors: dict[str, Array], metadata: dict[str, str]) -> bytes:
    ends = itertools.accumulate(tensor.nbytes for tensor in tensors.values())
    entries = {
        name: {"dtype": "F32", "shape": tensor.shape, "data_offsets": [end - tensor.nbytes, end]}
        for (name, tensor), end in zip(tensors.items(), ends)}
    header = json.dumps({"__metadata__": metadata, **entries}).encode()
    return b"".join([struct.pack("<Q", len(header)), header,
                     *(tensor.tobytes() for tensor in tensors.values())])


def _check_gradients(jaxpr: Any) -> None:
    """A module has only what is computed. JAX's own rules are for precision, and are equal."""
    for step in jaxpr.eqns:
        place, name = JAX, step.primitive.name
        if name == "stop_gradient" and step.source_info.traceback:
            frames = [frame for frame in step.source_info.traceback.frames
                      if not re.match(re.escape(JAX) + r"/_src/(?!nn|ops|scipy|numpy)",
                                      frame.file_name)]
            place = f"{frames[0].file_name}:{frames[0].line_num}"
        elif name.startswith(("custom_jvp", "custom_vjp")):
            inner = next(iter(jax.extend.core.jaxprs_in_params(step.params)))
            place = inner.debug_info.func_src_info
            if JAX in place:
                continue
        if JAX not in place:
            raise _refusal(f"{place}: {name.removesuffix('_call')} changes the gradient, which a "
                           "module cannot say; to keep parameters as they are, use model.freeze")
        for inner in jax.extend.core.jaxprs_in_params(step.params):
            _check_gradients(inner)


def _find_example(trace: Callable[[Any], object], shapes: list[tuple[int, ...]] | None,
                  rows: int) -> Any:
    """A function does not declare its inputs, so it is tried on floats and on indexes."""
    if not shapes:
        raise _refusal("set model.input to the shape of one example, or model.example to a batch")
    errors = []
    for dtypes in itertools.product([np.float32, np.int32], repeat=len(shapes)):
        parts = [np.zeros((rows, *shape), dtype) for shape, dtype in zip(shapes, dtypes)]
        try:
            trace(example := parts[0] if len(parts) == 1 else tuple(parts))
            return example
        except Exception as error:
            errors.append(error)
    raise _refusal(f"the function fails on examples of shape {', '.join(map(str, shapes))}: "
                   f"{errors[0]}; if that is not its input, set model.input or "
                   "model.example") from errors[0]


class Export:
    """What sheaf._jobs.Export describes."""

    def __init__(self, keys: dict[str, Any], shapes: list[tuple[int, ...]] | None, rows: int,
                 folder: Path) -> None:
        function, example = keys.pop("jax"), keys.pop("example", None)
        if not callable(function) or "params" not in keys:
            raise _refusal('expected a function of (params, x), and its first "params" beside it')
        start = self._take_weights(keys.pop("params"))
        takes = inspect.signature(function).parameters

        def forward(params: Any, x: Any, training: Any, key: Any) -> Any:
            options = {"training": training, "key": key, "rng": key}
            return function(self.with_weights(params), x,
                            **{name: options[name] for name in options if name in takes})

        extras = np.True_, jax.random.key(0, impl="threefry2x32")
        jitted = jax.jit(forward, keep_unused=True)
        if example is None:
            example = _find_example(lambda x: jitted.trace(start, x, *extras), shapes, rows)
        traced = jitted.trace(start, example, *extras)
        _check_gradients(traced.jaxpr.jaxpr)
        lowered = traced.lower(lowering_platforms=("cpu",))
        # The module's bytes have a serial number and the script's lines, and its text has neither.
        self._digest = hashlib.sha256(f"{list(start)}{lowered.as_text()}".encode()).hexdigest()
        self.files = {MODULE: lowered.compiler_ir("hlo").as_serialized_hlo_module_proto(),
                      START: _safetensors(start, {"module": self._digest})}
        parts = jax.tree.leaves(example)
        shape = np.shape(parts[0])[1:] if len(parts) == 1 else [sum(p[0].size for p in parts)]
        self.keys = {"program": folder / MODULE, "weights": folder / START, "input": shape,
                     "tensors": {name: {"trainable": True} for name in start}, **keys}

    def _take_weights(self, params: Any) -> dict[str, Array]:
        """Leaves that are not arrays of floats stay as they are."""
        pairs, self._tree = jax.tree_util.tree_flatten_with_path(params)
        self._leaves = [(_name(path), leaf) for path, leaf in pairs]
        weights = {}
        counts = collections.Counter(name for name, _ in self._leaves)
        for name, leaf in self._leaves:
            if counts[name] > 1:
                raise _refusal(f"two parameters would both be named {name}")
            if hasattr(leaf, "dtype") and jax.numpy.issubdtype(leaf.dtype, np.floating):
                weights[name] = np.asarray(leaf, np.float32)
        return weights

    def differs_only_in_weights(self, earlier: dict[str, bytes]) -> bool:
        return self._digest.encode() in earlier[START]

    def with_weights(self, weights: dict[str, Any]) -> Any:
        return self._tree.unflatten([jax.numpy.asarray(weights[name]) if name in weights else leaf
                                     for name, leaf in self._leaves])
