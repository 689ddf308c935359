"""Results that come later, for a thread or for asyncio."""

from __future__ import annotations

import itertools
import math
import time
import weakref
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any

from sheaf import _native
from sheaf._errors import Error, from_status

if TYPE_CHECKING:
    import asyncio

# A signal that another thread receives does not end a wait, so each wait is short.
NAP_SECONDS = 0.05


class Future:
    """Work that is under way. Wait for it with `result`, or await it.

    Ctrl-C during the wait cancels the work, and so does cancelling the task that awaits it.
    """

    def __init__(self, pending: _native.Pending, context: _native.Context,
                 read: Callable[[Any], Any], stack: object) -> None:
        self._pending, self._context, self._read = pending, context, read
        self._stack = stack  # a stack that nothing refers to is closed

    def done(self) -> bool:
        return _native.settles(self._pending, 0)

    def cancel(self) -> None:
        """Ends the work soon, with CancelledError. It does nothing once the work is done."""
        _native.cancel(self._context)

    def result(self, timeout: float | None = None) -> Any:
        """Waits. After `timeout` seconds it raises TimeoutError, and the work goes on."""
        left = math.inf if timeout is None else timeout
        end = time.monotonic() + left
        try:
            while not (is_done := _native.settles(self._pending, min(left, NAP_SECONDS))):
                if (left := end - time.monotonic()) <= 0:
                    break
        except BaseException:
            self.cancel()
            raise
        if not is_done:
            raise TimeoutError(f"there is no result after {timeout} seconds")
        return self._read(_native.outcome(self._pending))

    @property
    def failures(self) -> dict[int, Error]:
        """The error of each client that the call has gone on without, by its position."""
        found = {}
        for index in itertools.count():
            if not (failure := _native.failure(self._context, index)):
                break
            found[failure[0]] = from_status(*failure[1:])
        return found

    def __await__(self) -> Generator[Any, None, Any]:
        if not self.done():
            try:
                yield from _Inbox.of_running_loop().wait(self._pending).__await__()
            except BaseException:
                self.cancel()
                raise
        return self.result()


class _Inbox:
    """Wakes the tasks of one event loop, through one descriptor. It is closed with its loop."""

    _of_loop: weakref.WeakKeyDictionary[object, _Inbox] = weakref.WeakKeyDictionary()

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._inbox, descriptor = _native.inbox()
        self._tokens = itertools.count()
        self._waiting: dict[int, asyncio.Event] = {}
        self._settled: list[int] = []
        loop.add_reader(descriptor, self._wake)

    @classmethod
    def of_running_loop(cls) -> _Inbox:
        import asyncio  # it is slow to import, and most programs do without it

        loop = asyncio.get_running_loop()
        if loop not in cls._of_loop:
            cls._of_loop[loop] = cls(loop)
        return cls._of_loop[loop]

    async def wait(self, pending: _native.Pending) -> None:
        import asyncio

        token = next(self._tokens)
        self._waiting[token] = asyncio.Event()
        try:
            _native.watch(self._inbox, pending, self._settled, token)
            await self._waiting[token].wait()
        finally:
            del self._waiting[token]

    def _wake(self) -> None:
        _native.drain(self._inbox)
        for token in self._settled:
            if token in self._waiting:
                self._waiting[token].set()
        self._settled.clear()
