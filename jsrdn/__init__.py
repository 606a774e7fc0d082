"""Joint super-resolution and small-object detection for overhead imagery."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from jsrdn.errors import UserError

if TYPE_CHECKING:
    from jsrdn.inference.predictor import Predictor

__all__ = ["UserError", "load"]

__version__ = "0.8.0"

# albumentations otherwise asks the network for a newer version when it is imported.
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")


def load(
    path: str | os.PathLike[str] | None = None,
    *,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto",
) -> "Predictor":
    """A model file or a checkpoint, ready to `predict`. By default, the shipped vehicle model."""
    # Here, so that importing the package doesn't import torch.
    from jsrdn.config import Runtime
    from jsrdn.inference.predictor import Predictor
    from jsrdn.models.model_file import SHIPPED_FILE

    return Predictor(
        SHIPPED_FILE if path is None else Path(path), Runtime(device=device, precision=precision)
    )
