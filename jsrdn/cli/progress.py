"""Bars on a terminal, and a line now and then in a log file."""

import os
import time
from datetime import timedelta
from typing import Self

import rich.progress
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TaskID, TextColumn, TimeRemainingColumn

from jsrdn.utils.environment import is_distributed
from jsrdn.utils.progress import Progress

LOG_SECONDS = 30  # between progress lines where the output is no terminal
SPEED_SECONDS = 120  # how far back the estimate of the time left looks

# No markup: paths and class names are users' text. Under torchrun, the first process alone prints.
_QUIET = is_distributed() and os.environ["RANK"] != "0"
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, quiet=_QUIET)


class TerminalProgress(Progress):
    """A bar for each task, for as long as its `with` block lasts."""

    def __init__(self) -> None:
        self._bars = rich.progress.Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            TextColumn("{task.fields[note]}", markup=False),
            console=console,
            disable=not console.is_terminal,
            speed_estimate_period=SPEED_SECONDS,
            refresh_per_second=2,
        )
        self._ids: dict[str, TaskID] = {}
        self._logged = time.monotonic()

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bars.stop()

    def update(self, task: str, done: int, total: int, note: str = "") -> None:
        if task not in self._ids:
            self._ids[task] = self._bars.add_task(task, total=total, completed=done, note=note)
        bar = self._bars.tasks[self._ids[task]]
        if bar.finished and done < total:  # a study's next run
            self._bars.reset(bar.id, completed=done, note=note)
        self._bars.update(bar.id, completed=done, total=total, note=note)
        if not console.is_terminal and time.monotonic() - self._logged > LOG_SECONDS:
            self._logged = time.monotonic()
            left = "?" if bar.time_remaining is None else timedelta(seconds=round(bar.time_remaining))
            self.say(f"{task} {done}/{total}, {left} left, {note}")

    def say(self, message: str) -> None:
        console.print(message)
