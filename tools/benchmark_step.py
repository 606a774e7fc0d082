#!/usr/bin/env python
"""Times joint training steps on the tuned path against plain fp32, and profiles the tuned one."""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from jsrdn.cli.arguments import CONFIG_HELP, SHARED, positive_int
from jsrdn.cli.runs import settings_from
from jsrdn.config.schema import Settings
from jsrdn.datasets.crops import RandomCrops
from jsrdn.datasets.sources import read_sources
from jsrdn.deploy.hardware import Hardware
from jsrdn.engine.optimizers import build_optimizers
from jsrdn.engine.setup import build_trainer
from jsrdn.engine.trainer import Trainer
from jsrdn.structures import Sample
from jsrdn.utils.allocator import keep_freed_memory

UNTIMED_STEPS = 5
Step = Callable[[Sequence[Sample]], object]


def make_step(trainer: Trainer, settings: Settings) -> Step:
    optimizers = build_optimizers(trainer.train().parts(), settings.optimizers)
    return lambda batch: trainer.train_step(batch, optimizers)


def without_channels_last(trainer: Trainer) -> Trainer:
    trainer.to(memory_format=torch.contiguous_format)
    # Batches arrive channels-last, and convolutions would follow them.
    for layer in trainer.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    return trainer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path, help=CONFIG_HELP)
    for option in ("--data", "--cfg-options"):
        parser.add_argument(option, **SHARED[option])
    parser.add_argument("--steps", type=positive_int, default=30)
    args = parser.parse_args()
    settings = settings_from(args, {})
    data, tuned = (
        read_sources(settings.data, bool(settings.model.detector)),
        Hardware.choose(settings.runtime),
    )
    fp32 = Hardware(tuned.device, "fp32")
    keep_freed_memory()
    trainers = {
        "tuned": build_trainer(settings, data.classes, tuned, data.bands),
        "fp32, channels-last": build_trainer(settings, data.classes, fp32, data.bands),
        "plain fp32": without_channels_last(build_trainer(settings, data.classes, fp32, data.bands)),
    }
    steps = {name: make_step(trainer, settings) for name, trainer in trainers.items()}
    size, count = settings.data.batch_size, UNTIMED_STEPS + args.steps
    scale = trainers["tuned"].deployed.sr.scale
    crops = RandomCrops(data.split("train"), settings.data, scale, settings.seed, size * count)

    seconds: dict[str, list[float]] = {name: [] for name in [*steps, "loading a batch"]}
    for number in range(count):
        start = time.perf_counter()
        batch = [crops[number * size + index] for index in range(size)]
        seconds["loading a batch"].append(time.perf_counter() - start)
        for name, step in steps.items():  # in turns, so that a busy moment falls on all alike
            start = time.perf_counter()
            step(batch)
            if tuned.device == "cuda":
                torch.cuda.synchronize()
            seconds[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(times[UNTIMED_STEPS:]) for name, times in seconds.items()}
    print(f"{tuned}; median of {args.steps} steps")
    for name, median in medians.items():
        print(f"{name:22} {1000 * median:8.1f} ms  {median / medians['tuned']:5.2f} × tuned")

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        for _ in range(10):
            steps["tuned"](batch)
    events = sorted(profile.key_averages(), key=lambda event: -event.self_cpu_time_total)
    total = sum(event.self_cpu_time_total for event in events)
    print("Shares of the tuned step's CPU time:")
    for event in events[:10]:
        print(f"{event.key:44} {event.self_cpu_time_total / total:6.1%}")


if __name__ == "__main__":
    main()
