"""A job that holds Python's objects, as one that Sheaf can read."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol

from sheaf import _native, _sources
from sheaf._errors import InvalidError
from sheaf._stacks import FilePath, to_json
from sheaf._values import Array


class Export(Protocol):
    """Another framework's model as a file."""

    key: str
    """The key of the job's model that names the file."""
    keys: dict[str, Any]
    """Its other keys."""
    file_name: str
    content: bytes

    def differs_only_in_weights(self, content: bytes) -> bool:
        """Whether an earlier export is of the same model."""

    def with_weights(self, weights: dict[str, Array]) -> Any:
        """The trained model, in its framework's terms."""


def _export(model: Any, source: Any) -> Export | None:
    if not isinstance(model, Mapping):
        raise InvalidError('model: expected a dict, such as {"torch": MODULE, "loss": NAME}, '
                           f"found {type(model).__name__}")
    shapes = [tuple(model["input"])] if "input" in model else _sources.input_shapes(source)
    if "torch" in model:
        from sheaf import _torch
        return _torch.Export(dict(model), shapes)
    return None


class Job:
    """Data in memory becomes `uri` sources, and another framework's model a file in `folder`."""

    def __init__(self, job: FilePath | Mapping[str, Any] | None, keys: Mapping[str, Any],
                 folder: Path) -> None:
        self._path = None if job is None or isinstance(job, Mapping) else os.fsencode(job)
        self.values: dict[str, _native.Value] = {}
        self._source: Any = None
        keys = {**job, **keys} if isinstance(job, Mapping) else keys
        self._keys = {key: self._replace_sources(key, part) for key, part in keys.items()}
        self._export = _export(keys["model"], self._source) if "model" in keys else None
        if self._export:
            self._file = folder.resolve() / self._export.file_name
            self._keys["model"] = {self._export.key: self._file, **self._export.keys}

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
    def model_file(self, resume: bool) -> Iterator[None]:
        """Writes the export for a run to start from, and takes it back if the run is refused."""
        if not self._export:
            yield
            return
        earlier = self._file.read_bytes() if self._file.exists() else None
        # A script that is run again has other starting weights, which the checkpoint replaces.
        if (earlier and resume and self._file.with_name("checkpoint").exists()
                and self._export.differs_only_in_weights(earlier)):
            yield
            return
        self._file.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._file.write_bytes(self._export.content)
            yield
        except BaseException:
            if earlier is None:
                self._file.unlink(missing_ok=True)
            else:
                self._file.write_bytes(earlier)
            raise

    def trained_model(self, weights: dict[str, Array]) -> Any:
        return self._export.with_weights(weights) if self._export else None
