"""What happens around the training steps: the schedule, saving, and sample pictures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from jsrdn.config import Schedule
from jsrdn.engine.checkpoint import CHECKPOINT, FINAL, save_checkpoint
from jsrdn.engine.optimizers import lr_factor
from jsrdn.models.model_file import ModelFile, describe
from jsrdn.structures import Sample
from jsrdn.visualization.strip import draw_strip

DEFAULT_THRESHOLD = 0.5  # until a validation has chosen one


class ScheduleHook(Hook):
    """Sets the phase, the learning rates and the random state, each from the step number alone."""

    priority = "HIGHEST"

    def __init__(self, schedule: Schedule, seed: int) -> None:
        self.schedule, self.seed = schedule, seed

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        runner.model.joint = runner.iter >= self.schedule.warmup_iters
        for name, wrapper in runner.optim_wrapper.items():
            for group in wrapper.optimizer.param_groups:
                group["lr"] = wrapper.optimizer.defaults["lr"] * lr_factor(self.schedule, name, runner.iter)
        # Two-stage detectors sample their proposals at random.
        torch.manual_seed(int(np.random.SeedSequence([self.seed, runner.iter]).generate_state(1)[0]))


class SaveHook(Hook):
    """Writes checkpoints, and at the end the model with the score threshold that val chose."""

    priority = "VERY_LOW"

    def __init__(self, interval: int, gsd: float | None, run: Any) -> None:
        self.interval, self.gsd, self.run = interval, gsd, run
        self.metrics: dict[str, float] = {}

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        self.metrics = metrics or {}

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if self.every_n_train_iters(runner, self.interval) or self.is_last_train_iter(runner):
            self._save(runner, runner.iter + 1)

    def after_train(self, runner: Runner) -> None:
        self._save(runner, runner.iter, final=True)

    def _save(self, runner: Runner, step: int, final: bool = False) -> None:
        folder, model = Path(runner.work_dir), runner.model.deployed
        description = describe(model, self.gsd, self.metrics.get("score_threshold", DEFAULT_THRESHOLD))
        save_checkpoint(folder / CHECKPOINT, runner.model, runner.optim_wrapper, description, step, self.run)
        if final:
            ModelFile(folder / FINAL, description, dict(model.state_dict())).write()


class SampleHook(Hook):
    """Draws the same few validation crops to TensorBoard after each validation."""

    def __init__(self, samples: Sequence[Sample]) -> None:
        self.samples = samples

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        trainer, threshold = runner.model, (metrics or {}).get("score_threshold", DEFAULT_THRESHOLD)
        with trainer.hardware.autocast():
            predictions = trainer.deployed([sample.lr for sample in self.samples], detect=trainer.detecting)
        strips = [
            draw_strip(*pair, threshold, trainer.deployed.bands)
            for pair in zip(self.samples, predictions, strict=True)
        ]
        runner.visualizer.add_image("val/samples", np.vstack(strips), runner.iter)
