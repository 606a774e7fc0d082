#!/usr/bin/env python
"""Kills a training run again and again, and checks that it ends as an unbroken one does. Unix only."""

import argparse
import json
import multiprocessing
import os
import random
import signal
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout, suppress
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import TemporaryDirectory

from safetensors import safe_open

from jsrdn import cli
from jsrdn.config.loading import load_settings
from jsrdn.datasets.generated import write_scenes
from jsrdn.engine.checkpoint import CHECKPOINT, FINAL
from jsrdn.inference.model_format import METADATA_KEY
from jsrdn.models.model_file import ModelFile

SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT)
DEFAULT_RUN = ["jsrdn_demo.py", "--iters", "200", "--cfg-options", "schedule.checkpoint_interval=3"]
POLL_SECONDS = 0.002


def _train(arguments: list[str], folder: Path) -> None:
    os.setsid()  # a terminal or a scheduler signals the loader processes too
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    with folder.with_suffix(".log").open("a") as log, redirect_stdout(log), redirect_stderr(log):
        status = cli.main(["train", *arguments, "--work-dir", str(folder), "--resume"])
    sys.exit(status)


def start(arguments: list[str], folder: Path) -> BaseProcess:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["jsrdn.cli.train", "torch._dynamo"])
    process = context.Process(target=_train, args=(arguments, folder))
    process.start()
    return process


def finish(process: BaseProcess, folder: Path, *allowed: int) -> None:
    process.join()
    if process.exitcode not in allowed:
        sys.exit(f"Training ended with status {process.exitcode}:\n{folder.with_suffix('.log').read_text()}")


def saved_step(folder: Path) -> int:
    if not (folder / CHECKPOINT).exists():
        return 0
    with safe_open(folder / CHECKPOINT, "np") as file:
        return int(json.loads(file.metadata()[METADATA_KEY])["training"]["step"])


def wait_for(condition: Callable[[], bool], process: BaseProcess) -> None:
    while process.is_alive() and not condition():
        time.sleep(POLL_SECONDS)


def kill(arguments: list[str], folder: Path, step: int, delay: float | None, number: int) -> str:
    """Sends the signal `delay` seconds after `step` has been saved, or else during the next save."""
    partial = folder / f".{CHECKPOINT}.partial"
    partial.unlink(missing_ok=True)
    step = max(step, saved_step(folder) + 1)  # or it might die before it has loaded
    process = start(arguments, folder)
    wait_for(lambda: saved_step(folder) >= step, process)
    if delay is None:
        wait_for(partial.exists, process)
    else:
        time.sleep(delay)
    before, was_running = saved_step(folder), process.is_alive()
    with suppress(ProcessLookupError):
        os.killpg(process.pid or -1, number)
    finish(process, folder, 0, -number, cli.SIGNALLED + number)
    ModelFile.read(folder / CHECKPOINT)
    if (after := saved_step(folder)) < before:
        sys.exit(f"The checkpoint went back from step {before} to {after}.")
    if not was_running:
        sys.exit("The run ended before its last kill. Give it more --iters, or fewer --kills.")
    moment = ", half saved" if partial.exists() else ""
    return f"{signal.Signals(number).name} after step {before}{moment}: the checkpoint has step {after}"


def check(arguments: list[str], kills: int, seed: int, scratch: Path) -> None:
    whole, broken, rng = scratch / "unbroken", scratch / "killed", random.Random(seed)
    began = time.monotonic()
    finish(start(arguments, whole), whole, 0)
    schedule = load_settings(whole / "resolved_config.py").schedule
    step_seconds = (time.monotonic() - began) / schedule.iters
    # One kill is at the change of phase, and room is left for the steps that pass before a kill lands.
    steps = [schedule.warmup_iters, *(rng.randrange(schedule.iters * 3 // 4) for _ in range(kills - 1))]
    for turn, step in enumerate(sorted(steps)):
        at_change, in_save = step == schedule.warmup_iters, turn % 3 == 0
        delay = 0.0 if at_change else None if in_save else rng.uniform(0, min(step_seconds, 0.3))
        print(kill(arguments, broken, step, delay, SIGNALS[turn % len(SIGNALS)]), flush=True)
    finish(start(arguments, broken), broken, 0)
    for name in (FINAL, CHECKPOINT, "val_metrics.json"):
        if (whole / name).read_bytes() != (broken / name).read_bytes():
            sys.exit(f"{name} differs from the unbroken run's.")
    print(f"After {kills} kills, model, checkpoint and scores are the unbroken run's, byte for byte.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="of the moments")
    parser.add_argument(
        "run", nargs=argparse.REMAINDER, help="for jsrdn train (default: the demo, shortened)"
    )
    args = parser.parse_args()
    with TemporaryDirectory(prefix="jsrdn-") as scratch:
        if not args.run:
            write_scenes(Path(scratch, "scenes"), {"train": 8, "val": 2})
            args.run = [*DEFAULT_RUN, "runtime.device=cpu", "--data", f"{scratch}/scenes"]
        check(args.run, args.kills, args.seed, Path(scratch))


if __name__ == "__main__":
    main()
