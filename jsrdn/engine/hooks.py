"""What happens around the training steps: the schedule, saving, and sample pictures."""

import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.hooks import Hook
from mmengine.runner import Runner

from jsrdn.config.schema import Schedule
from jsrdn.engine import distributed
from jsrdn.engine.checkpoint import CHECKPOINT, FINAL, save_checkpoint
from jsrdn.engine.optimizers import lr_factor
from jsrdn.inference.model_format import Description
from jsrdn.models.model_file import ModelFile
from jsrdn.structures import Sample
from jsrdn.utils.files import write_json
from jsrdn.utils.progress import Progress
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
        seed = int(np.random.SeedSequence([self.seed, runner.iter, distributed.rank()]).generate_state(1)[0])
        for set_seed in (torch.manual_seed, np.random.seed, random.seed):
            set_seed(seed)


class SaveHook(Hook):
    """Writes the model at the end, with the score threshold that val chose."""

    priority = "VERY_LOW"

    def __init__(self, description: Description, run: Any) -> None:
        self.description, self.run = description, run
        self.metrics: dict[str, float] = {}

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        self.metrics = metrics or {}
        if "score_threshold" in self.metrics:
            self.description = self.description.model_copy(
                update={"score_threshold": self.metrics["score_threshold"]}
            )

    def after_train(self, runner: Runner) -> None:
        folder, model = self.checkpoint(runner).parent, runner.model.deployed
        final = ModelFile(folder / FINAL, self.description, dict(model.state_dict()))
        distributed.run_on_main(final.write)
        distributed.run_on_main(lambda: write_json(folder / "val_metrics.json", self.metrics, indent=2))

    def checkpoint(self, runner: Runner) -> Path:
        path, trainer = Path(runner.work_dir, CHECKPOINT), runner.model
        distributed.run_on_main(
            lambda: save_checkpoint(
                path, trainer, runner.optim_wrapper, self.description, runner.iter, self.run
            )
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


class ProgressHook(Hook):
    """Reports each phase as a task of its own, since their steps differ in length."""

    priority = "LOW"

    def __init__(self, progress: Progress, schedule: Schedule) -> None:
        self.progress, self.schedule = progress, schedule

    def before_train(self, runner: Runner) -> None:
        times = f"{distributed.world_size()} × " if distributed.world_size() > 1 else ""
        self.progress.say(
            f"Training on {times}{runner.model.hardware}: steps {runner.iter} to {runner.max_iters}"
        )

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        warmup, note = self.schedule.warmup_iters, f"loss {outputs['loss/total']:.3f}"
        if runner.model.joint:
            self.progress.update("joint", runner.iter + 1 - warmup, self.schedule.joint_iters, note)
        else:
            self.progress.update("warm-up", runner.iter + 1, warmup, note)

    def after_val_epoch(self, runner: Runner, metrics: dict[str, float] | None = None) -> None:
        shown = [
            f"{k} {v:.2f}" for k, v in (metrics or {}).items() if k in ("AP", "AP50", "PSNR", "PSNR_bicubic")
        ]
        self.progress.say(f"val at step {runner.iter}: {', '.join(shown)}")
