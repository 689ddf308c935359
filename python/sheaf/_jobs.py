"""A job that holds Python's objects, as one that Sheaf can read."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from sheaf import _native, _sources
from sheaf._errors import InvalidError
from sheaf._stacks import FilePath, to_json
from sheaf._values import Array

USUAL_BATCH = 32


class Export(Protocol):
    """Another framework's model as files in the run's folder."""

    files: dict[str, bytes]
    keys: dict[str, Any]
    """Those of the job's model."""

    def differs_only_in_weights(self, earlier: dict[str, bytes]) -> bool:
        """Whether the files of an earlier export are of the same model."""

    def with_weights(self, weights: dict[str, Array]) -> Any:
        """The trained model, in its framework's terms."""


def _export(keys: Mapping[str, Any], source: Any, folder: Path) -> Export | None:
    model, client = keys.get("model", {}), keys.get("client")
    if not isinstance(model, Mapping):
        raise InvalidError('model: expected a dict, such as {"torch": MODULE, "loss": NAME}, '
                           f"found {type(model).__name__}")
    if "torch" not in model and "jax" not in model:
        return None
    if "input" in model and np.ndim(model["input"]) != 1:
        raise InvalidError(f"model.input: expected a list of sizes, found {model['input']!r}")
    shapes = _sources.input_shapes(source)
    if "input" in model and len(shapes or ()) < 2:
        shapes = [tuple(model["input"])]
    if "torch" in model:
        from sheaf import _torch
        return _torch.Export(dict(model), shapes, folder)
    from sheaf import _jax
    rows = client.get("batch_size") if isinstance(client, Mapping) else None
    return _jax.Export(dict(model), shapes, rows if isinstance(rows, int) and rows > 0
                       else USUAL_BATCH, folder)


class Job:
    """Data in memory becomes `uri` sources, and another framework's model files in `folder`."""

    def __init__(self, job: FilePath | Mapping[str, Any] | None, keys: Mapping[str, Any],
                 folder: Path) -> None:
        self._path = None if job is None or isinstance(job, Mapping) else os.fsencode(job)
        self.values: dict[str, _native.Value] = {}
        self._source: Any = None
        keys = {**job, **keys} if isinstance(job, Mapping) else keys
        self._keys = {key: self._replace_sources(key, part) for key, part in keys.items()}
        self._folder = folder.resolve()
        self._export = _export(keys, self._source, self._folder)
        if self._export:
            self._keys["model"] = self._export.keys

    def _replace_sources(self, place: str, part: Any) -> Any:
        if place == "data" and isinstance(part, Mapping):
            return {key: self._replace_sources(f"data.{key}", inner) for key, inner in part.items()}
        if place == "data.train":
            self._source = part
        if place in ("data.train", "data.test"):
            _sources.expect_source(part, place)
            if _sources.is_in_memory(part):
                part, self.values[place] = _sources.describe(part, place)
        return part

    def check(self, ops: _native.Library | None) -> _native.Job:
        if self._path is None:
            return _native.parse_job(ops, to_json(self._keys, "job"))
        changes = [f"{key}={to_json(part, key)}" for key, part in self._keys.items()]
        return _native.load_job(ops, self._path, changes)

    @contextlib.contextmanager
    def model_files(self, resume: bool, overwrite: bool) -> Iterator[None]:
        """Writes the export for a run to start from, and takes it back if the run is refused."""
        files = self._export.files if self._export else {}
        earlier = {name: (self._folder / name).read_bytes() for name in files
                   if (self._folder / name).exists()}
        if earlier and not (resume or overwrite):
            raise InvalidError(f"{self._folder / next(iter(earlier))} exists already; choose "
                               "another out, or pass resume or overwrite")
        # A script that is run again has other starting weights, which the checkpoint replaces.
        if not self._export or (resume and (self._folder / "checkpoint").exists()
                                and earlier.keys() == files.keys()
                                and self._export.differs_only_in_weights(earlier)):
            yield
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        try:
            for name, content in files.items():
                (self._folder / name).write_bytes(content)
            yield
        except BaseException:
            for name in files:
                if name in earlier:
                    (self._folder / name).write_bytes(earlier[name])
                else:
                    (self._folder / name).unlink(missing_ok=True)
            raise

    def trained_model(self, weights: dict[str, Array]) -> Any:
        return self._export.with_weights(weights) if self._export else None
