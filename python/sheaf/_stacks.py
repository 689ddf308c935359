"""A runtime with its stack of executors."""

from __future__ import annotations

import json
import math
import operator
import os
import threading
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from sheaf import _native
from sheaf._errors import CancelledError, InvalidError

FilePath = str | os.PathLike[str]


def _plain(thing: object) -> object:
    if isinstance(thing, os.PathLike):
        return os.fspath(thing)
    if isinstance(thing, (np.generic, np.ndarray)):
        return thing.tolist()
    if isinstance(thing, Mapping):
        return dict(thing)
    raise TypeError(f"a {type(thing).__name__} has no place here")


def to_json(thing: object, what: str) -> str:
    try:
        return json.dumps(thing, default=_plain, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InvalidError(f"{what}: {error}") from None


def count(name: str, number: int | None, least: int, default: int) -> int:
    if number is None:
        return default
    if operator.index(number) < least:
        raise InvalidError(f"{name}: expected at least {least}, found {number}")
    return number


def milliseconds(timeout: float | None) -> int:
    if timeout is None:
        return 0
    if not timeout > 0:
        raise InvalidError(f"timeout: expected a positive number of seconds, found {timeout}")
    return math.ceil(min(timeout * 1000, 2.0 ** 52))


def _stop(runtime: _native.Runtime, process: int) -> None:
    if os.getpid() == process:
        _native.stop(runtime)


class Stack:
    """Threads, and the executors that run on them. Any thread may use one.

    `config` is a stack file or a dict of its keys; without one it is the default stack.
    """

    _default: Stack | None = None
    _default_lock = threading.Lock()

    def __init__(self, config: FilePath | Mapping[str, Any] | None = None, *,
                 threads: int | None = None) -> None:
        text = to_json(config, "the stack") if isinstance(config, Mapping) else None
        path = None if config is None or isinstance(config, Mapping) else os.fsencode(config)
        if path and b"\0" in path:
            raise InvalidError("the stack file's name has a NUL")
        self._runtime, self._top, self._ops = _native.start(path, text,
                                                            count("threads", threads, 1, 0))
        self._process = os.getpid()
        self._stop = weakref.finalize(self, _stop, self._runtime, self._process)
        self._publishing = threading.Lock()

    def close(self) -> None:
        """Cancels its work, and ends its threads. Results stay valid."""
        self._stop()

    def __enter__(self) -> Stack:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _executor(self) -> _native.Executor:
        if os.getpid() != self._process:
            raise InvalidError("the stack's threads are in the process that this one was forked "
                               "from; make a new sheaf.Stack here")
        if not self._stop.alive:
            raise CancelledError("the stack is closed")
        return self._top


def or_default(stack: Stack | None) -> Stack:
    if stack is not None:
        if not isinstance(stack, Stack):
            raise TypeError(f"stack: expected a sheaf.Stack, found {type(stack).__name__}")
        return stack
    with Stack._default_lock:
        if Stack._default is None:
            Stack._default = Stack()
        return Stack._default


def _forget_default() -> None:
    Stack._default, Stack._default_lock = None, threading.Lock()


os.register_at_fork(after_in_child=_forget_default)
