"""Joint super-resolution and small-object detection for overhead imagery."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from jsrdn.errors import UserError

if TYPE_CHECKING:
    from jsrdn.inference.predictor import Predictor

__all__ = ["UserError", "load"]

__version__ = "0.14.0"

# On import, ONNX Runtime would otherwise report to its makers, and albumentations ask for a newer version.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "fp32", "bf16", "fp16"]


def load(
    path: str | os.PathLike[str] | None = None, *, device: Device = "auto", precision: Precision = "auto"
) -> "Predictor":
    """Loads a model, whose `predict` method takes scenes.

    On a CPU, the shipped model and exported ones run in ONNX Runtime. Anything else runs in torch, and
    needs the `train` extra.

    Args:
        path: A model file or a checkpoint. By default, the shipped vehicle model.
        device: "auto" takes a GPU if torch is installed and finds one.
        precision: "auto" is the fastest, which in ONNX Runtime has the detector in int8.

    Raises:
        UserError: The file is no usable model, or what it needs is not installed.

    Example:
        result = jsrdn.load().predict("scene.tif")
    """
    # Imported here, so that importing the package stays quick.
    from jsrdn.inference.backends.onnx_runtime import OnnxBackend
    from jsrdn.inference.model_format import SHIPPED_FILE, find_model, read_graphs
    from jsrdn.inference.predictor import Predictor
    from jsrdn.utils.environment import may_have_gpu, needs_train_extra

    for value, choices in ((device, get_args(Device)), (precision, get_args(Precision))):
        if value not in choices:
            raise UserError(f"{value!r} is not one of {', '.join(choices)}.")
    file = find_model(SHIPPED_FILE if path is None else Path(path))
    if (
        device == "cuda"
        or precision in ("bf16", "fp16")
        or (device == "auto" and may_have_gpu() and _has_gpu())
    ):
        needs = needs_train_extra("Prediction on a GPU, or in 16 bits,")
    elif found := read_graphs(file):
        return Predictor(OnnxBackend(file, *found, int8=precision == "auto"), found[0], file)
    else:
        needs = needs_train_extra(f"{file} has no graphs, which `jsrdn export` adds, so it")
    with needs:
        from jsrdn.deploy.torch_backend import load_predictor

        return load_predictor(file, device, precision)


def _has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()
