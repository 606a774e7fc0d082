"""Bars on a terminal, and a line now and then in a log file."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from jsrdn import ranks
from jsrdn.cli.display import console
from jsrdn.config import Schedule

LOG_SECONDS = 30  # between progress lines where the output is no terminal
SPEED_SECONDS = 120  # how far back the estimate of the time left looks


class LogLines:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def is_due(self) -> bool:
        if due := not console.is_terminal and time.monotonic() - self._last > LOG_SECONDS:
            self._last = time.monotonic()
        return due


def progress_bar() -> Progress:
    return Progress(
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


@contextmanager
def scene_progress(name: str) -> Iterator[Callable[[int, int], None]]:
    """Yields what takes the tiles done and their total. In a log file, it prints a line now and then."""
    log = LogLines()

    def update(done: int, total: int) -> None:
        progress.update(task, completed=done, total=total, note="tiles")
        if log.is_due():
            console.print(f"{name}: tile {done} of {total}")

    with progress_bar() as progress:
        task = progress.add_task(name, total=None, note="reading")
        yield update


class ProgressHook(Hook):
    """A bar for each phase, since their steps differ in length. In a log file, a line now and then."""

    priority = "LOW"

    def __init__(self, progress: Progress, schedule: Schedule) -> None:
        self.progress = progress
        self.phases = {
            False: ("warm-up", 0, schedule.warmup_iters),
            True: ("joint", schedule.warmup_iters, schedule.iters),
        }
        self.tasks: dict[bool, Any] = {}
        self.log = LogLines()

    def before_train(self, runner: Runner) -> None:
        times = f"{ranks.count()} × " if ranks.count() > 1 else ""
        console.print(
            f"Training on {times}{runner.model.hardware}: steps {runner.iter} to {runner.max_iters}"
        )

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        if (joint := runner.model.joint) not in self.tasks:
            name, first, end = self.phases[joint]
            self.tasks[joint] = self.progress.add_task(
                name, total=end - first, completed=runner.iter - first, note=""
            )

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        note = f"loss {outputs['loss/total']:.3f}"
        self.progress.update(self.tasks[runner.model.joint], advance=1, note=note)
        if self.log.is_due():
            task = self.progress.tasks[-1]
            left = "?" if task.time_remaining is None else timedelta(seconds=round(task.time_remaining))
            console.print(f"{task.description} {task.completed:.0f}/{task.total:.0f}, {left} left, {note}")

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        shown = [name for name in ("AP", "AP50", "PSNR", "PSNR_bicubic") if name in (metrics or {})]
        console.print(
            f"val at step {runner.iter}: " + ", ".join(f"{n} {(metrics or {})[n]:.2f}" for n in shown)
        )
