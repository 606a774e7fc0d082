"""The seam between the pipeline and whatever runs the networks."""

from typing import Protocol

import numpy as np
from pydantic import BaseModel, Field

from jsrdn.structures import Detections


class TileGeometry(BaseModel):
    """What the networks need of a tile, so that their result does not depend on it."""

    sr_margin: int | None = Field(ge=0, le=1024)  # input pixels; None if the network pools globally
    detector_margin: int = Field(ge=0, le=1024)  # SR pixels; 0 without a detector
    grid: int = Field(ge=1, le=4096)  # tiles start on multiples of this many SR pixels


class Backend(Protocol):
    """Runs a model's two networks. Images are N×H×W×C float32 arrays, nominally in 0–1."""

    geometry: TileGeometry
    precision: str
    batch_pixels: int  # how many SR pixels are best given at once
    callers: int  # and by how many threads

    def enlarge(self, images: np.ndarray) -> np.ndarray:
        """Returns the SR images, not clipped."""

    def detect(self, images: np.ndarray, min_score: float) -> list[Detections]:
        """Returns each image's boxes after NMS, in its own pixels."""
