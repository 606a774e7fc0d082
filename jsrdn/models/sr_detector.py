"""The model that is deployed: LR in, a sharper image and boxes out."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from jsrdn.errors import UserError
from jsrdn.inference.backends.base import TileGeometry
from jsrdn.models.detection import DetectorBridge
from jsrdn.models.sr.base import build_sr
from jsrdn.models.tensors import to_pixels, to_tensor
from jsrdn.registry import MODELS, with_bands
from jsrdn.structures import RGB, Bands, Detections, Objects, Prediction

TRIAL_SIDE = 64  # the detector's pixels


@MODELS.register_module()
class SRDetector(nn.Module):
    """Without a detector, it is an SR network alone."""

    anchor: Tensor

    def __init__(
        self,
        sr: Mapping[str, Any],
        detector: Mapping[str, Any] | None,
        classes: Sequence[str],
        bands: Bands = RGB,
    ) -> None:
        super().__init__()
        self.parts = {"sr": sr, "detector": detector}
        self.classes, self.bands = list(classes), bands
        # First, so that under one seed every ablation starts from the same detector.
        self.detector = None if detector is None else DetectorBridge(detector, len(self.classes))
        self.sr = build_sr(with_bands(sr, len(bands)), "model.sr")
        if self.sr.bands != len(bands):
            raise UserError(
                f"The images have {len(bands)} bands, but model.sr has bands={self.sr.bands}. "
                "Remove that key, or give your network a 'bands' argument."
            )
        # It moves with the model, which may have no weights to tell its device.
        self.register_buffer("anchor", torch.zeros(0), persistent=False)

    @property
    def geometry(self) -> TileGeometry:
        grid = math.lcm(self.sr.scale, self.detector.stride * self.sr.detector_step if self.detector else 1)
        margin = self.detector.margin if self.detector else 0
        return TileGeometry(sr_margin=self.sr.margin, detector_margin=margin, grid=grid)

    def detector_input(self, images: Tensor) -> Tensor:
        return images[..., :: self.sr.detector_step, :: self.sr.detector_step]

    def detection_losses(self, images: Tensor, objects: Sequence[Objects]) -> dict[str, Tensor]:
        assert self.detector is not None
        step = self.sr.detector_step
        scaled = [labelled.scaled(1 / step, 1 / step) for labelled in objects]
        return self.detector.losses(self.detector_input(images), scaled)

    def detect(self, images: Tensor, min_score: float = 0.0) -> list[Detections]:
        """The boxes in a batch of the SR network's images, in their pixels."""
        assert self.detector is not None
        found = self.detector.detect(self.detector_input(images), min_score)
        return [each.moved(self.sr.detector_step) for each in found]

    def dry_run(self) -> None:
        """Raises whatever parts that don't fit each other would raise on the first image."""
        side = -(-TRIAL_SIDE * self.sr.detector_step // self.sr.scale)
        self([np.zeros((side, side, len(self.bands)), np.float32)])

    @torch.no_grad()
    def forward(self, lr: list[np.ndarray], detect: bool = True) -> list[Prediction]:
        """Takes pixel arrays of one size, on the scale of `bands`."""
        output = self.sr(to_tensor(lr, self.anchor.device))
        detections = self.detect(output.image) if detect and self.detector else None
        return [
            Prediction(
                to_pixels(image, lr[index]),
                None if output.edges is None else output.edges[index].permute(1, 2, 0).cpu().numpy(),
                None if detections is None else detections[index],
            )
            for index, image in enumerate(output.image)
        ]
