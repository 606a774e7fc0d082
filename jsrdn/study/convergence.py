"""Telling whether an SR network was still improving when its time ran out."""

from pathlib import Path
from typing import Any

import numpy as np
from mmengine.hooks import Hook
from mmengine.runner import Runner

from jsrdn.config.schema import Settings
from jsrdn.datasets.crops import plain_crops
from jsrdn.datasets.records import Record
from jsrdn.models.tensors import enlarge_pixels, to_tensor
from jsrdn.structures import Sample
from jsrdn.utils.files import read_json, write_json

CROPS = 32
MIN_GAIN = 0.1  # dB over bicubic
LATE_SHARE = 0.05


def has_converged(warmup_gain: float, final_gain: float) -> bool:
    """Whether a network has left bicubic behind, and won next to nothing of that after the warm-up."""
    best = max(warmup_gain, final_gain)
    return best >= MIN_GAIN and final_gain - warmup_gain <= LATE_SHARE * best


def _squared_error(image: np.ndarray, sample: Sample) -> float:
    errors = (to_tensor([image]) - to_tensor([sample.hr])).square().sum(dim=(0, 1))
    return float(errors.numpy()[sample.valid].sum())


class GainHook(Hook):
    """Keeps the dB over bicubic at the end of each phase, on crops of val: all of it would take too long."""

    def __init__(self, path: Path, settings: Settings, records: list[Record]) -> None:
        self.path, self.records = path, records
        self.crops = settings.data
        self.phase_ends = {settings.schedule.warmup_iters: "warmup", settings.schedule.iters: "final"}
        self.gains: dict[str, float] = read_json(path) if path.exists() else {}

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if phase := self.phase_ends.get(runner.iter + 1):
            model = runner.model.eval().deployed
            errors = np.full(2, 1e-5)  # so that blank ground gives 0 dB
            for sample in plain_crops(self.records, self.crops, model.sr.scale, CROPS):
                with runner.model.hardware.autocast():
                    images = enlarge_pixels(sample.lr, model.sr.scale), model([sample.lr])[0].image
                errors += [_squared_error(image, sample) for image in images]
            runner.model.train()
            self.gains[phase] = float(10 * np.log10(errors[0] / errors[1]))
            write_json(self.path, self.gains)

    @property
    def converged(self) -> bool:
        return has_converged(self.gains.get("warmup", 0), self.gains.get("final", 0))
