"""The progress bar of a run."""

from __future__ import annotations

import contextlib
import math
import shutil
import sys
import time
from typing import Any

WIDTH = 20
REDRAW_SECONDS, PLAIN_SECONDS = 0.1, 10


def _write(text: str) -> None:
    with contextlib.suppress(OSError, ValueError, AttributeError):  # training goes on without it
        sys.stderr.write(text)
        sys.stderr.flush()


class Progress:
    """Redraws one line in a terminal or a notebook. Elsewhere it writes a line now and then."""

    def __init__(self, summary: str, finished: int, rounds: int) -> None:
        self._first = self._finished = self._drawn = finished
        self._rounds, self._start, self._shown = rounds, time.monotonic(), -math.inf
        self._in_terminal = bool(sys.stderr and sys.stderr.isatty())
        self._redraws = self._in_terminal or "ipykernel" in sys.modules
        self._figures: dict[str, float] = {}
        self._length = 0
        _write(summary.rstrip("\n") + "\n")

    def advance(self, line: dict[str, Any]) -> None:
        self._finished = line["round"]
        self._figures.update({f"{part} {name}": line[part][name] for part in ("train", "test")
                              for name in ("loss", "accuracy") if name in line.get(part, ())})
        if "epsilon" in line:
            self._figures["epsilon"] = line["epsilon"]
            self._figures.update({name: number for name, number in line.get("privacy", {}).items()
                                  if name == "delta"})
        if time.monotonic() - self._shown >= (REDRAW_SECONDS if self._redraws else PLAIN_SECONDS):
            self._draw()

    def close(self) -> None:
        if self._drawn != self._finished:
            self._draw()
        if self._redraws and self._length:
            _write("\n")

    def _draw(self) -> None:
        self._shown, self._drawn = time.monotonic(), self._finished
        pace = (self._shown - self._start) / (self._finished - self._first)
        minutes, seconds = divmod(round(pace * (self._rounds - self._finished)), 60)
        bar = "#" * (WIDTH * self._finished // self._rounds)
        text = ", ".join([f"[{bar:{WIDTH}}] {self._finished}/{self._rounds}",
                          f"{minutes}:{seconds:02} left",
                          *(f"{name} {number:.4g}" for name, number in self._figures.items())])
        if self._in_terminal:  # a line that wrapped could not be redrawn
            text = text[:shutil.get_terminal_size().columns - 1]
        _write(f"\r{text:{self._length}}" if self._redraws else text + "\n")
        self._length = len(text)
