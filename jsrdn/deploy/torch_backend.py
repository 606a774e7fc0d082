"""A torch model behind the pipeline: for GPUs, validation, and every model that has no graphs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from jsrdn import Device, Precision
from jsrdn.config.schema import Runtime
from jsrdn.deploy.hardware import Hardware
from jsrdn.inference.predictor import Predictor
from jsrdn.models.model_file import ModelFile
from jsrdn.models.sr_detector import SRDetector
from jsrdn.structures import Detections

BATCH_PIXELS = {"cpu": 1024**2, "cuda": 4096**2}


class TorchBackend:
    """`model` is in eval mode, on the hardware's device."""

    callers = 1  # torch's choice of a GPU holds only for the thread that made it

    def __init__(self, model: SRDetector, hardware: Hardware) -> None:
        self.model, self.hardware, self.geometry = model, hardware, model.geometry
        self.precision, self.batch_pixels = hardware.precision, BATCH_PIXELS[hardware.device]
        self._lock = threading.Lock()  # each call sets the detector's threshold and caps

    def enlarge(self, images: np.ndarray) -> np.ndarray:
        with self._running(images) as batch:
            return self.model.sr(batch).image.permute(0, 2, 3, 1).cpu().numpy()

    def detect(self, images: np.ndarray, min_score: float) -> list[Detections]:
        with self._running(images) as batch:
            return self.model.detect(batch, min_score)

    @contextmanager
    def _running(self, images: np.ndarray) -> Iterator[Tensor]:
        try:
            with self._lock, torch.no_grad(), self.hardware.autocast():
                yield torch.from_numpy(images).to(self.hardware.device).permute(0, 3, 1, 2)
        except torch.OutOfMemoryError as error:
            raise MemoryError from error


def load_predictor(path: Path, device: Device, precision: Precision) -> Predictor:
    hardware, file = Hardware.choose(Runtime(device=device, precision=precision)), ModelFile.read(path)
    return Predictor(TorchBackend(hardware.place(file.build()), hardware), file.description, path)
