"""Federated computations and training on a CPU. The manual is docs/python.md."""

from sheaf._errors import (BusyError, CancelledError, DeadlineExceededError, Error, FailedError,
                           InvalidError, NoMemoryError, OverBudgetError, UnavailableError)
from sheaf._futures import Future
from sheaf._native import version as __version__
from sheaf._programs import Program, load, parse
from sheaf._stacks import Stack
from sheaf._training import Run, train
from sheaf._values import Data

__all__ = ["BusyError", "CancelledError", "Data", "DeadlineExceededError", "Error", "FailedError",
           "Future", "InvalidError", "NoMemoryError", "OverBudgetError", "Program", "Run", "Stack",
           "UnavailableError", "__version__", "load", "parse", "train"]
