"""MMEngine's Runner and loops, where their defaults don't suit."""

import errno
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine.logging import MMLogger
from mmengine.runner import BaseLoop, IterBasedTrainLoop, Runner
from torch import nn

from jsrdn.datasets.records import Record
from jsrdn.engine import distributed
from jsrdn.engine.testing import score_records
from jsrdn.evaluation.metric import Evaluator, summarise
from jsrdn.utils.signals import Stopped, defer_signals


class QuietRunner(Runner):
    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        """The full log goes to its file; the terminal is left to the progress bar."""
        logger = super().build_logger(*args, **kwargs)
        for handler in logger.handlers:
            if not isinstance(handler, logging.FileHandler):
                handler.setLevel(logging.WARNING if distributed.is_main_process() else logging.ERROR)
        return logger

    def train(self) -> nn.Module:
        """On a full disk, the log and TensorBoard's thread would bury our message under their tracebacks."""
        report, raises = threading.excepthook, logging.raiseExceptions

        def unless_of_the_disk(failure: threading.ExceptHookArgs) -> None:
            if getattr(failure.exc_value, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
                report(failure)

        threading.excepthook, logging.raiseExceptions = unless_of_the_disk, False
        try:
            return super().train()
        finally:
            threading.excepthook, logging.raiseExceptions = report, raises

    def wrap_model(self, model_wrapper_cfg: Any, model: nn.Module) -> nn.Module:
        """The model is on its device already; the Runner would move it to any that it finds."""
        return model

    def dump_config(self) -> None:
        """The Runner is given objects, not a config. `train` writes the real one."""


class ResumingLoop(IterBasedTrainLoop):
    """Starts at step `first` without replaying batches: the data loader starts there too.

    `save` writes a checkpoint and returns its path. It is called every `save_interval` steps, on a signal,
    and before each validation, which a signal may therefore cut short.
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: Any,
        first: int,
        max_iters: int,
        val_interval: int,
        save_interval: int,
        save: Callable[[Runner], Path],
    ) -> None:
        super().__init__(runner, dataloader, max_iters, val_interval=val_interval)
        self._iter, self.save_interval, self.save = first, save_interval, save

    def run(self) -> nn.Module:
        runner = self.runner
        runner.call_hook("before_train")
        runner.call_hook("before_train_epoch")  # the whole run is one epoch
        with closing(iter(self.dataloader)) as batches:
            while True:
                # With no step left, too: a run may be stopped between its last step and its last file.
                next_pause = (self._iter // self.val_interval + 1) * self.val_interval
                self._train_until(min(next_pause, self._max_iters), batches)
                distributed.broadcast_buffers(runner.model)
                if runner.val_loop:
                    runner.val_loop.run()
                if self._iter >= self._max_iters:
                    break
        runner.call_hook("after_train_epoch")
        runner.call_hook("after_train")
        return runner.model

    def _train_until(self, last: int, batches: Iterator[Any]) -> None:
        self.runner.model.train()
        with defer_signals() as caught:
            while self._iter < last:
                self.run_iter(next(batches))
                if is_due := self._iter % self.save_interval == 0 or self._iter == last:
                    path = self.save(self.runner)
                # The processes get a signal at different moments, and must stop after the same step.
                if number := max(distributed.all_gather(max(caught, default=0))):
                    path = path if is_due else self.save(self.runner)
                    raise Stopped(number, f"Step {self._iter} is saved in {path}. Go on with --resume.")
        if caught:
            raise Stopped(caught[0])


class ValidationLoop(BaseLoop):
    """MMEngine's feeds batches to the model. Here `evaluator` takes each record through the pipeline."""

    def __init__(
        self, runner: Runner, dataloader: list[Record], evaluator: Evaluator, threshold: float | None
    ) -> None:
        """Without a `threshold`, the one with the best F1 is chosen."""
        super().__init__(runner, dataloader)
        self.scorer, self.threshold = evaluator, threshold

    def run(self) -> dict[str, float]:
        runner = self.runner
        runner.call_hook("before_val")
        runner.call_hook("before_val_epoch")
        trainer = runner.model.eval()
        labels = self.scorer.labels if trainer.detecting else None
        metrics = summarise(
            self.dataloader, score_records(replace(self.scorer, labels=labels)), self.threshold
        )
        runner.call_hook("after_val_epoch", metrics=metrics)
        runner.call_hook("after_val")
        return metrics
