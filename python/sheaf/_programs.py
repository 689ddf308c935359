"""Programs: reading them, and running them on a stack."""

from __future__ import annotations

import os
import weakref
from typing import Any

from sheaf import _native, _values
from sheaf._errors import InvalidError
from sheaf._futures import Future
from sheaf._stacks import FilePath, Stack, count, milliseconds, or_default


class Program:
    """A computation whose types have been checked. `load` and `parse` make one."""

    def __init__(self, computation: _native.Computation, stack: Stack | None) -> None:
        self._computation, self._stack = computation, stack
        self._type = _native.program_type(computation)
        kind, _, _, parts = _native.open_type(self._type)
        self._parameter, result = parts if kind == _values.FUNCTION else (None, self._type)
        self._convert = _values.converter(self._parameter) if self._parameter else None
        self._read = _values.reader(result)
        # A function is compiled once for each handle.
        self._handles: weakref.WeakKeyDictionary[Stack, _native.Handle]
        self._handles = weakref.WeakKeyDictionary()

    @property
    def type(self) -> str:
        """Its type, as `sheaf check` prints it."""
        return _native.type_to_text(self._type)

    def to_text(self) -> str:
        return _native.write_program(self._computation, False)

    def to_json(self) -> str:
        return _native.write_program(self._computation, True)

    def __repr__(self) -> str:
        return f"<sheaf.Program {self.type}>"

    def run(self, argument: Any = None, *, stack: Stack | None = None, clients: int | None = None,
            timeout: float | None = None, memory_budget: int | None = None) -> Any:
        """The program's result. `submit` has the options."""
        return self.submit(argument, stack=stack, clients=clients, timeout=timeout,
                           memory_budget=memory_budget).result()

    def submit(self, argument: Any = None, *, stack: Stack | None = None,
               clients: int | None = None, timeout: float | None = None,
               memory_budget: int | None = None, tolerated_failures: int = 0) -> Future:
        """Starts the program. Arrays in `argument` must not change until it is done.

        `clients` is their number, if the argument does not say. `timeout` is in seconds, and
        `memory_budget` in bytes. The result leaves out clients whose failure is tolerated.
        """
        stack = or_default(self._stack if stack is None else stack)
        executor, value = stack._executor(), self._argument(argument)
        function = self._handles.get(stack)
        if function is None:
            function = self._handles[stack] = _native.embed(
                executor, _native.context(), _native.function(self._computation))
        context = _native.context(count("clients", clients, 0, -1), milliseconds(timeout),
                                  count("memory_budget", memory_budget, 1, 0),
                                  count("tolerated_failures", tolerated_failures, 0, 0))
        return Future(_native.call(executor, context, function, value), context,
                      lambda result: self._read(_native.survivors(context, result)), stack)

    def _argument(self, argument: Any) -> _native.Value | None:
        if not self._convert:
            if argument is not None:
                raise InvalidError(f"the program takes no argument: its type is {self.type}")
            return None
        if argument is None:
            raise InvalidError("the argument is missing: the program takes a value of type "
                               + _native.type_to_text(self._parameter))
        try:
            return self._convert(argument)
        except _values.Mismatch as error:
            raise InvalidError(str(error.within("argument"))) from None


def _ops_of(stack: Stack | None) -> _native.Library | None:
    return None if stack is None else or_default(stack)._ops


def load(path: FilePath, *, stack: Stack | None = None) -> Program:
    """Reads and checks any file that `sheaf check` takes.

    The program may use the ops of the plug-ins of `stack`, and runs there by default.
    """
    return Program(_native.load(_ops_of(stack), os.fsencode(path)), stack)


def parse(text: str, *, stack: Stack | None = None) -> Program:
    """The same for a program in the notation."""
    return Program(_native.parse(_ops_of(stack), text), stack)
