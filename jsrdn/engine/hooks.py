"""What happens around the training steps: the schedule, saving, and sample pictures."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from jsrdn import ranks
from jsrdn.config import Schedule
from jsrdn.engine.checkpoint import CHECKPOINT, FINAL, save_checkpoint
from jsrdn.engine.optimizers import lr_factor
from jsrdn.files import write_json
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
        # Two-stage detectors sample their proposals at random, and a user's part may use any generator.
        seed = int(np.random.SeedSequence([self.seed, runner.iter, ranks.rank()]).generate_state(1)[0])
        for set_seed in (torch.manual_seed, np.random.seed, random.seed):
            set_seed(seed)


class SaveHook(Hook):
    """Writes the model at the end, with the score threshold that val chose."""

    priority = "VERY_LOW"

    def __init__(self, gsd: float | None, run: Any) -> None:
        self.gsd, self.run, self.threshold = gsd, run, DEFAULT_THRESHOLD
        self.metrics: dict[str, float] = {}

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        self.metrics = metrics or {}
        self.threshold = self.metrics.get("score_threshold", DEFAULT_THRESHOLD)

    def after_train(self, runner: Runner) -> None:
        folder, model = self.checkpoint(runner).parent, runner.model.deployed
        final = ModelFile(folder / FINAL, describe(model, self.gsd, self.threshold), dict(model.state_dict()))
        ranks.on_first(final.write)
        ranks.on_first(lambda: write_json(folder / "val_metrics.json", self.metrics, indent=2))

    def checkpoint(self, runner: Runner) -> Path:
        path, trainer = Path(runner.work_dir, CHECKPOINT), runner.model
        about = describe(trainer.deployed, self.gsd, self.threshold)
        ranks.on_first(
            lambda: save_checkpoint(path, trainer, runner.optim_wrapper, about, runner.iter, self.run)
        )
        return path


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
