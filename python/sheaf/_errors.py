"""An exception for each sheaf_code."""


class Error(Exception):
    """Any of Sheaf's errors. The message names the place and the cause."""


class InvalidError(Error, ValueError):
    """Bad input: a file, a program, an argument, an option."""


class FailedError(Error):
    """Good input that could not be run to its end."""


class NoMemoryError(Error, MemoryError):
    """There was no memory."""


class CancelledError(Error):
    """The work was cancelled, or its stack was closed."""


class DeadlineExceededError(Error, TimeoutError):
    """The work took longer than its timeout."""


class OverBudgetError(Error):
    """A call needed more than its memory budget, or a round more than the target epsilon."""


class BusyError(Error):
    """Refused for lack of room. The same request may succeed later."""


class UnavailableError(Error, ConnectionError):
    """Another process could not be reached, or was lost with what it held."""


_BY_CODE = dict(enumerate([InvalidError, FailedError, NoMemoryError, CancelledError,
                           DeadlineExceededError, OverBudgetError, BusyError, UnavailableError], 1))


def from_status(code: int, message: str) -> Error:
    return _BY_CODE.get(code, Error)(message)
