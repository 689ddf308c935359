"""Running a job, and what it leaves."""

from __future__ import annotations

import contextlib
import html
import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from sheaf import _native, _sources
from sheaf._errors import Error, InvalidError
from sheaf._futures import NAP_SECONDS, Future
from sheaf._jobs import Job
from sheaf._progress import Progress
from sheaf._stacks import FilePath, Stack, milliseconds, or_default
from sheaf._values import Array, to_python

Line = dict[str, Any]
Result = TypeVar("Result")


def _read_metrics(text: str) -> Line:
    def with_floats(fields: Line) -> Line:
        return {key: float(field) if key != "name" and field in ("NaN", "Infinity", "-Infinity")
                else field for key, field in fields.items()}

    line: Line = json.loads(text, object_hook=with_floats)
    return line


def _flatten(line: Line, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, field in line.items():
        if isinstance(field, dict):
            yield from _flatten(field, f"{prefix}{key}.")
        elif not isinstance(field, list):
            yield prefix + key, field


class Run:
    """What `train` gives. A notebook shows its report."""

    metrics: list[Line]
    """The line of metrics.jsonl of each round, those from before a resume included."""
    weights: dict[str, Array]
    """Those of the last round, by name. They are read-only."""
    best_weights: dict[str, Array] | None
    """For a job with `best`, those of the round that tested best, unless it preceded a resume."""
    model: Any
    """The PyTorch module, trained in place; or the new parameters of a JAX function."""
    report: str
    """The text of report.html."""

    def __init__(self, training: _native.Training, stack: Stack) -> None:
        self._training, self._stack = training, stack
        self._predictors: dict[tuple[bool, str | None], _native.Predictor] = {}
        self.metrics, self.weights, self.best_weights = [], {}, None
        self.model, self.report = None, ""

    @property
    def history(self) -> dict[str, list[Any]]:
        """The metrics as columns, such as "test.loss", with NaN for a round that has none."""
        rows = [dict(_flatten(line)) for line in self.metrics]
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: [row.get(name, np.nan) for row in rows] for name in names}

    def evaluate(self) -> Line:
        """The metrics of the weights on the job's test data."""
        self._stack._executor()
        context = _native.context()
        metrics = Future(_native.start_evaluation(self._training, context), context,
                         _native.value_to_json, self._stack).result()
        return _read_metrics(metrics)

    def predict(self, rows: Any, *, probabilities: bool = False,
                client: str | int | None = None) -> list[Any]:
        """A prediction for each raw row of an array or a table; None where data.missing drops it.

        With client.personal, `client` is the name or id of the client whose model it is.
        """
        self._stack._executor()
        options = bool(probabilities), None if client is None else str(client)
        if options not in self._predictors:
            self._predictors = {options: _native.predictor(self._training, *options)}
        context = _native.context()
        pending = _native.predict(self._predictors[options], context, _sources.rows(rows))
        return [None if row is None else to_python(row)
                for row in Future(pending, context, _native.open_list, self._stack).result()]

    def save(self, path: FilePath) -> None:
        """Writes the weights and the data's encoding as a safetensors file."""
        _native.save(self._training, os.fsencode(path))

    def __repr__(self) -> str:
        return f"<sheaf.Run of {len(self.metrics)} rounds>"

    def _repr_html_(self) -> str | None:
        if not self.report:
            return None
        # The frame keeps the report's styles from the notebook's.
        return (f'<iframe sandbox srcdoc="{html.escape(self.report)}" title="Sheaf\'s report" '
                'style="width: 100%; height: 720px; border: 0"></iframe>')


class _Rounds:
    """Drives an output. Its functions block, so another thread calls them, and this one is free
    to take a Ctrl-C."""

    def __init__(self, run: Run, context: _native.Context, folder: Path, earlier: int) -> None:
        self._run, self._context, self._folder = run, context, folder
        self._output: Any = _native.open_output(run._training, os.fsencode(folder), earlier)
        self._thread = ThreadPoolExecutor(1, "sheaf")
        self.resumed = _native.output_rounds(self._output)
        self._read_lines()

    def _call(self, function: Callable[[_native.Output, _native.Context], Result]) -> Result:
        outcome = self._thread.submit(lambda: function(self._output, self._context))
        try:
            while not outcome.done():
                wait([outcome], NAP_SECONDS)
        except BaseException:
            _native.cancel(self._context)
            raise
        return outcome.result()

    def _read_lines(self) -> None:
        """Those of an earlier run, or of a round that ended as it was interrupted."""
        known, rounds = len(self._run.metrics), _native.output_rounds(self._output)
        if known < rounds:
            lines = (self._folder / "metrics.jsonl").read_bytes().splitlines()[known:rounds]
            self._run.metrics += [_read_metrics(line.decode()) for line in lines]

    def next(self) -> Line:
        line = _read_metrics(_native.value_to_json(self._call(_native.next_round)))
        self._run.metrics.append(line)
        if line.get("best", {}).get("round") == line["round"]:
            self._run.best_weights = to_python(_native.weights(self._run._training))
        return line

    def finish(self, failed: bool) -> None:
        if failed:  # the stack may be what failed, so the report is not to wait for it
            _native.cancel(self._context)
        try:
            self._call(_native.finish_output)
            self._read_lines()
            if self._run.metrics or not failed:
                self._run.report = (self._folder / "report.html").read_text("utf-8")
        finally:
            self._thread.shutdown()
            self._output = None  # a traceback may keep this object, but not the folder's lock


def _start(job: Job, stack: Stack, context: _native.Context) -> tuple[_native.Job, Run]:
    """The names in memory are the same for every job, since --resume compares them."""
    executor, checked = stack._executor(), job.check(stack._ops)
    with stack._publishing:
        try:
            for name, value in job.values.items():
                _native.publish(stack._runtime, name, value)
            run = Future(_native.start_training(checked, executor, context), context,
                         lambda training: Run(training, stack), stack).result()
        finally:
            for name in job.values:
                _native.publish(stack._runtime, name, None)
    return checked, run


def train(job: FilePath | Mapping[str, Any] | None = None, *, out: FilePath | None = None,
          resume: bool = False, overwrite: bool = False, stack: Stack | None = None,
          on_round: Callable[[Line], object] | None = None, progress: bool = True,
          timeout: float | None = None, **keys: Any) -> Run:
    """Runs a job: a job file, or a dict of its keys. `keys` add to those, or replace them.

    `out`, `resume`, `overwrite` and `timeout` are the options of `sheaf train`. Without `out`,
    no file is left. `on_round` gets each round's metrics. However the run ends, `out` and a
    PyTorch module have the weights of the last round that finished.
    """
    if resume and overwrite:
        raise InvalidError("give either resume or overwrite, not both")
    if out is None and (resume or overwrite):
        raise InvalidError("resume and overwrite need out, the folder of the run")
    stack = or_default(stack)
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sheaf-"))
                      if out is None else out)
        prepared = Job(job, keys, folder)
        context = _native.context(-1, milliseconds(timeout))
        with prepared.model_files(resume, overwrite):
            checked, run = _start(prepared, stack, context)
            rounds = _Rounds(run, context, folder, 2 if resume else 1 if overwrite else 0)
        failed = True
        try:
            bar = progress and Progress(_native.job_summary(checked), rounds.resumed,
                                        _native.job_rounds(checked))
            with contextlib.closing(bar) if bar else contextlib.nullcontext():
                while _native.rounds_left(run._training):
                    line = rounds.next()
                    if bar:
                        bar.advance(line)
                    if on_round:
                        on_round(line)
            failed = False
        finally:
            try:
                with contextlib.suppress(Error) if failed else contextlib.nullcontext():
                    rounds.finish(failed)
            finally:
                run.weights = to_python(_native.weights(run._training))
                run.model = prepared.trained_model(run.weights)
    return run
