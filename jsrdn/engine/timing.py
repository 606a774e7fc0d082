"""How long work takes on this machine."""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner

from jsrdn.config.schema import Schedule, Settings
from jsrdn.datasets.crops import RandomCrops
from jsrdn.datasets.records import SplitData
from jsrdn.deploy.hardware import Hardware
from jsrdn.engine.optimizers import build_optimizers, lr_factor
from jsrdn.engine.setup import build_trainer, steps_of
from jsrdn.utils.allocator import keep_freed_memory
from jsrdn.utils.files import read_json, write_json

MAX_REPEATS = 20
ENOUGH_SECONDS = 3.0


class StepTimer(Hook):
    """Keeps each phase's median step time in a file. A median survives pauses and resuming."""

    priority = "LOW"

    def __init__(self, path: Path, interval: int) -> None:
        self.path, self.interval = path, interval
        self.medians: dict[str, float] = read_json(path) if path.exists() else {}
        self.times: dict[str, list[float]] = defaultdict(list)

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        self.start = time.perf_counter()

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        self.times["joint" if runner.model.joint else "warmup"].append(time.perf_counter() - self.start)
        if self.every_n_train_iters(runner, self.interval) or self.is_last_train_iter(runner):
            self.medians |= {phase: statistics.median(times) for phase, times in self.times.items()}
            write_json(self.path, self.medians)

    def seconds(self, schedule: Schedule) -> float:
        steps = {"warmup": schedule.warmup_iters, "joint": schedule.joint_iters}
        return sum(steps[phase] * median for phase, median in self.medians.items())


def estimate_training_seconds(settings: Settings, data: SplitData) -> float:
    """Times a few steps of each phase on a model that is then thrown away."""
    schedule, batch = settings.schedule, settings.data.batch_size
    trainer = build_trainer(settings, data.classes, Hardware.choose(settings.runtime), data.bands).train()
    keep_freed_memory()
    optimizers = build_optimizers(trainer.parts(), settings.optimizers)
    for name, wrapper in optimizers.items():
        for group in wrapper.optimizer.param_groups:
            group["lr"] *= lr_factor(schedule, name, 0)
    crops = RandomCrops(data.split("train"), settings.data, trainer.deployed.sr.scale, settings.seed, batch)
    samples = [crops[index] for index in range(batch)]
    steps = steps_of(settings, trainer.sr_learns)
    warmup = len(range(steps.start, schedule.warmup_iters))
    total = 0.0
    for trainer.joint, count in ((False, warmup), (True, len(steps) - warmup)):
        if count:
            total += count * median_seconds(lambda: trainer.train_step(samples, optimizers))
    return total


def median_seconds(work: Callable[[], object]) -> float:
    """`work` must read its result, so that it waits for a GPU."""
    work()  # the first call chooses kernels and allocates memory
    times: list[float] = []
    while len(times) < MAX_REPEATS and sum(times) < ENOUGH_SECONDS:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)
