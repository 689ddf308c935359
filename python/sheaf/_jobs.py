"""A job that holds Python's objects, as one that Sheaf can read."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from sheaf import _native, _sources
from sheaf._stacks import FilePath, to_json
from sheaf._values import Array


class Job:
    """Data in memory becomes `uri` sources."""

    def __init__(self, job: FilePath | Mapping[str, Any] | None, keys: Mapping[str, Any],
                 folder: Path) -> None:
        self._path = None if job is None or isinstance(job, Mapping) else os.fsencode(job)
        self._keys = {**job, **keys} if isinstance(job, Mapping) else dict(keys)
        self.values: dict[str, _native.Value] = {}
        self._keys = {key: self._replace_sources(key, part) for key, part in self._keys.items()}

    def _replace_sources(self, place: str, part: Any) -> Any:
        if place == "data" and isinstance(part, Mapping):
            return {key: self._replace_sources(f"data.{key}", inner) for key, inner in part.items()}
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
        yield

    def trained_model(self, weights: dict[str, Array]) -> Any:
        return None
