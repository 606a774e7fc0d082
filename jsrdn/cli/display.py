"""What the commands print: tables and progress."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table

from jsrdn import ranks
from jsrdn.cli.launch import is_follower
from jsrdn.config import DataSettings, Schedule
from jsrdn.datasets.records import DataSet, Pairing, Record
from jsrdn.evaluation.false_alarms import FALSE_ALARM_SCORES
from jsrdn.evaluation.image_quality import IMAGE_SCORES
from jsrdn.structures import RGB

# No markup: paths and class names are users' text.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, quiet=is_follower())

SHOWN_PAIRS = 10
LOG_SECONDS = 30  # between progress lines where the output is no terminal
SPEED_SECONDS = 120  # how far back the estimate of the time left looks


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
    last_line = time.monotonic()

    def update(done: int, total: int) -> None:
        nonlocal last_line
        progress.update(task, completed=done, total=total, note="tiles")
        if not console.is_terminal and time.monotonic() - last_line > LOG_SECONDS:
            last_line = time.monotonic()
            console.print(f"{name}: tile {done} of {total}")

    with progress_bar() as progress:
        task = progress.add_task(name, total=None, note="reading")
        yield update


def print_data(data: DataSet, settings: DataSettings) -> None:
    classes = f"; classes: {', '.join(data.classes)}" if data.classes else ""
    console.print(f"{data.root}: {data.layout}{classes}")
    for name, records in data.splits.items():
        console.print(f"  {name}: {size_of(records, data)}")
    if settings.overfit:
        console.print(
            "  data.overfit is set: val is the training images, so its scores show only that the model learns"
        )
    if data.bands != RGB:
        ranges = ", ".join(f"{low:.4g} to {high:.4g}" for low, high in data.bands.value_range)
        console.print(f"  bands: {len(data.bands)}, scaled to 0–1 from {ranges}")
        rgb = ", ".join(str(band + 1) for band in data.bands.rgb)
        console.print(
            f"  the perceptual loss, LPIPS and pictures see bands {rgb} as red, green, blue (data.rgb_bands)"
        )
    print_pairings(data.pairings)


def size_of(records: list[Record], data: DataSet) -> str:
    if data.classes:
        boxes, scenes = sum(r.objects.count for r in records), len({r.scene for r in records})
        return f"{len(records)} images, {boxes} boxes, {scenes} scenes"
    pixels = sum(record.bounds.width * record.bounds.height for record in records)
    kind = "area" if any(record.region for record in records) else "image"
    return f"{len(records)} {kind}{'s' * (len(records) != 1)}, {pixels:,} pixels"


def print_pairings(pairings: list[Pairing]) -> None:
    """Those that were left out, then the largest shifts."""
    ranked = sorted(pairings, key=lambda p: -math.hypot(*p.correction.shift) if p.correction else -math.inf)
    for hr, lr, scale, found in ranked[:SHOWN_PAIRS]:
        if found is None:
            console.print(f"  {hr} and {lr} show no detail in common: left out")
            continue
        gain, offset = (
            ", ".join(f"{value:.4g}" for value in values) for values in (found.gain, found.offset)
        )
        x, y = found.shift
        console.print(
            f"  {hr}, ×{scale}: shift x {x:+.2f}, y {y:+.2f} LR pixels; gain {gain}; offset {offset}"
        )
    if len(ranked) > SHOWN_PAIRS:
        left_out = sum(pairing.correction is None for pairing in ranked)
        console.print(f"  alignment.json has all {len(ranked)} pairs, of which {left_out} are left out")


def print_metrics(title: str, metrics: dict[str, float]) -> None:
    table = Table(title=title, min_width=len(title))
    table.add_column("metric")
    for heading in ("model", "bicubic"):
        table.add_column(heading, justify="right")
    if "AP" in metrics:
        for name in ("AP", "AP50", "AP75"):
            table.add_row(name, f"{metrics[name]:.1f}")
        for name in ("precision", "recall", "F1"):
            table.add_row(f"{name} at score ≥ {metrics['score_threshold']:.2f}", f"{metrics[name]:.1f}")
    for name, words in FALSE_ALARM_SCORES.items():
        if name in metrics:
            table.add_row(words, f"{metrics[name]:.0f}")
    for name, score in IMAGE_SCORES.items():
        if name in metrics:
            values = (metrics.get(key, math.nan) for key in (name, f"{name}_bicubic"))
            table.add_row(
                name + " (lower is better)" * score.lower_is_better,
                *(f"{value:.{score.digits}f}" for value in values),
            )
    console.print(table)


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
        self.last_line = time.monotonic()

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
        if not console.is_terminal and time.monotonic() - self.last_line > LOG_SECONDS:
            self.last_line, task = time.monotonic(), self.progress.tasks[-1]
            left = "?" if task.time_remaining is None else timedelta(seconds=round(task.time_remaining))
            console.print(f"{task.description} {task.completed:.0f}/{task.total:.0f}, {left} left, {note}")

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        shown = [name for name in ("AP", "AP50", "PSNR", "PSNR_bicubic") if name in (metrics or {})]
        console.print(
            f"val at step {runner.iter}: " + ", ".join(f"{n} {(metrics or {})[n]:.2f}" for n in shown)
        )
