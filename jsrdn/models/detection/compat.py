"""Patches that let MMDetection run on mmcv-lite, which has no compiled ops."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, NoReturn

import torch
import torchvision
from torch import Tensor

from jsrdn.errors import UserError

EXTENSION = "mmcv._ext"


def _focal_loss(logits: Tensor, labels: Tensor, weight: Tensor, gamma: float, alpha: float) -> Tensor:
    # The label one past the last class is the background.
    targets = torch.nn.functional.one_hot(labels, logits.shape[1] + 1)[:, :-1].to(logits.dtype)
    loss = torchvision.ops.sigmoid_focal_loss(logits, targets, alpha, gamma)
    return loss * weight[labels, None] if weight.numel() else loss


class _Extension(ModuleType):
    """The functions of mmcv's extension that common detectors call, with mmcv's signatures."""

    @staticmethod
    def nms(boxes: Tensor, scores: Tensor, iou_threshold: float, offset: int) -> Tensor:
        corners = boxes.float() + torch.tensor([0, 0, offset, offset], device=boxes.device)
        return torchvision.ops.nms(corners, scores.float(), iou_threshold)

    @staticmethod
    def sigmoid_focal_loss_forward(
        logits: Tensor, labels: Tensor, weight: Tensor, output: Tensor, gamma: float, alpha: float
    ) -> None:
        output.copy_(_focal_loss(logits, labels, weight, gamma, alpha))

    @staticmethod
    def sigmoid_focal_loss_backward(
        logits: Tensor, labels: Tensor, weight: Tensor, gradient: Tensor, gamma: float, alpha: float
    ) -> None:
        with torch.enable_grad():
            leaf = logits.detach().requires_grad_()
            gradient.copy_(
                torch.autograd.grad(_focal_loss(leaf, labels, weight, gamma, alpha).sum(), leaf)[0]
            )

    def __getattr__(self, op: str) -> Callable[..., NoReturn]:
        if op.startswith("__"):
            raise AttributeError(op)

        # mmcv looks up every op on import, so only a call may fail.
        def missing(*args: Any, **kwargs: Any) -> NoReturn:
            raise UserError(
                f"This model needs the compiled op '{op}', which mmcv-lite lacks. "
                "Install mmcv 2.1.0 in its place, or configure the model without that op."
            )

        return missing


def _roi_align(
    features: Tensor, rois: Tensor, size: tuple[int, int], scale: float, ratio: int, mode: str, aligned: bool
) -> Tensor:
    if mode != "avg":
        sys.modules[EXTENSION].roi_align_max()
    return torchvision.ops.roi_align(features, rois, size, scale, ratio, aligned)


def _supply_mmcv_ops() -> None:
    """Does nothing where compiled mmcv is installed."""
    if EXTENSION in sys.modules or importlib.util.find_spec(EXTENSION):
        return
    extension = _Extension(EXTENSION)
    extension.__spec__ = ModuleSpec(EXTENSION, loader=None)
    sys.modules[EXTENSION] = extension
    # As if every RoIAlign had use_torchvision=True, so that stock detector configs work unchanged.
    vars(importlib.import_module("mmcv.ops.roi_align"))["roi_align"] = _roi_align


def import_mmdetection() -> None:
    """Registers MMDetection's detectors. Call before anything imports `mmdet.models`."""
    _supply_mmcv_ops()
    models = importlib.import_module("mmdet.models")
    models.SSDHead.loss_cls = None  # prediction in 3.3.0 reads it, and this head never sets it
