"""A ResNet's blocks in 8-bit integers, which an x86 processor convolves twice as fast as fp32."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from jsrdn.datasets.generated import draw_scene
from jsrdn.models.detection import DetectorBridge, TimmBackbone
from jsrdn.structures import to_tensor

NETWORKS = ("resnet18", "resnet34")
# Batch norm knows each channel's mean and deviation on the training data, so no calibration set is needed.
DEVIATIONS = 8
LEVELS = 255
# Without VNNI, pairs of products are summed in 16 bits, which weights of a full 8 bits would overflow.
WEIGHT_LEVELS = 63
SIGNED = (2.0, 128)  # the scale and zero of a shortcut, which has passed no ReLU
TOLERANCE = 0.1  # of a map's norm
TRIAL_SIDE = 192


@torch.no_grad()
def quantise(detector: DetectorBridge) -> bool:
    """Gives the detector an int8 backbone, for prediction only, if its maps of a trial scene stay close.

    They don't if batch norm's statistics say little about the maps, as after a very short training.
    """
    backbone = detector.net.backbone
    has_kernels = torch.backends.mkldnn.is_available() and torch.cpu._is_avx2_supported()
    if not (has_kernels and detector.net.with_neck and _is_plain_resnet(backbone)):
        return False
    scene = detector.normalised(to_tensor([draw_scene(np.random.default_rng(0), TRIAL_SIDE)[0]]))
    fast = Int8ResNet(backbone)
    levels = zip(fast(scene), backbone(scene), strict=True)
    if close := all((new - old).norm() <= TOLERANCE * old.norm() for new, old in levels):
        detector.net.backbone = fast
    return close


def _is_plain_resnet(backbone: nn.Module) -> bool:
    """Not with frozen batch norm, whose statistics are of other images."""
    if type(backbone) is not TimmBackbone or backbone.options or backbone.freeze_norm:
        return False
    body: Any = backbone.body
    return backbone.network.partition(".")[0] in NETWORKS and "act1" not in body.return_layers


def _step(norms: list[Any]) -> Tensor:
    """For each channel of the sum of these layers' outputs, the value of one level."""
    mean = sum(norm.bias.clamp(min=0) for norm in norms)
    variance = sum(n.weight**2 * n.running_var / (n.running_var + n.eps) for n in norms)
    return ((mean + DEVIATIONS * variance**0.5) / LEVELS).clamp(min=1e-8)


def _rounded(weight: Tensor) -> Tensor:
    """By largest remainders, which keeps each kernel's sum: on smooth ground, the sum is all that counts."""
    taps = weight.flatten(2)
    remainders = taps - taps.floor()
    ranks = remainders.argsort(dim=2, descending=True, stable=True).argsort(dim=2)
    return (taps.floor() + (ranks < remainders.sum(2, keepdim=True).round())).view_as(weight)


class _Convolution:
    """With its batch norm, from levels of one step to levels of another."""

    def __init__(self, conv: nn.Conv2d, norm: nn.BatchNorm2d, before: Tensor, after: Tensor) -> None:
        fused = fuse_conv_bn_eval(conv, norm)
        assert fused.bias is not None
        weight = fused.weight * before.view(1, -1, 1, 1) / after.view(-1, 1, 1, 1)
        scales = (weight.abs().amax((1, 2, 3)) / WEIGHT_LEVELS).clamp(min=1e-12)
        whole = _rounded(weight / scales.view(-1, 1, 1, 1)).to(torch.int8).contiguous()
        geometry = (conv.stride, conv.padding, conv.dilation, conv.groups)
        self.kernel = (
            torch.ops.onednn.qconv_prepack(whole, scales, 1.0, 0, *geometry),
            scales,
            torch.zeros(len(scales), dtype=torch.long),
        )
        self.rest = (fused.bias / after, *geometry)

    def rectified(self, maps: Tensor) -> Tensor:
        return torch.ops.onednn.qconv2d_pointwise(
            maps, 1.0, 0, *self.kernel, *self.rest, 1.0, 0, None, "relu", [], ""
        )

    def signed(self, maps: Tensor) -> Tensor:
        return torch.ops.onednn.qconv2d_pointwise(
            maps, 1.0, 0, *self.kernel, *self.rest, *SIGNED, None, "none", [], ""
        )

    def added(self, maps: Tensor, shortcut: Tensor, coding: tuple[float, int]) -> Tensor:
        """Rectifies the sum, which it writes over `shortcut`."""
        given = (maps, 1.0, 0, *self.kernel, shortcut, *self.rest)
        return torch.ops.onednn.qconv2d_pointwise.binary(
            *given, 1.0, 0, None, *coding, "sum", 1.0, "relu", [], ""
        )


class _Block:
    """A BasicBlock of timm."""

    def __init__(self, block: Any, before: Tensor, after: Tensor) -> None:
        between = _step([block.bn1])
        self.first = _Convolution(block.conv1, block.bn1, before, between)
        self.second = _Convolution(block.conv2, block.bn2, between, after)
        down = block.downsample
        self.shortcut = _Convolution(down[0], down[1], before, after) if down else None

    def __call__(self, maps: Tensor) -> Tensor:
        inner = self.first.rectified(maps)
        if self.shortcut:
            return self.second.added(inner, self.shortcut.signed(maps), SIGNED)
        return self.second.added(inner, maps, (1.0, 0))


class Int8ResNet(nn.Module):
    """The first convolution stays in floats, so that the image is not rounded."""

    def __init__(self, backbone: TimmBackbone) -> None:
        super().__init__()
        body: Any = backbone.body
        self.stem = nn.Sequential(fuse_conv_bn_eval(body.conv1, body.bn1), body.maxpool)
        stages = {name: stage for name, stage in body.items() if name.startswith("layer")}
        # A stage's blocks add to one map, so they share its step.
        steps = [
            _step([stage[0].downsample[1] if stage[0].downsample else body.bn1, *(b.bn2 for b in stage)])
            for stage in stages.values()
        ]
        self.first_step = before = steps[0]
        self.stages = []
        for (name, stage), step in zip(stages.items(), steps, strict=True):
            blocks = [_Block(block, step if index else before, step) for index, block in enumerate(stage)]
            self.stages.append((blocks, step if name in body.return_layers else None))
            before = step

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        levels = self.stem(image) / self.first_step.view(-1, 1, 1)
        maps, outputs = levels.round_().clamp_(0, LEVELS).to(torch.uint8), []
        for blocks, step in self.stages:
            for block in blocks:
                maps = block(maps)
            if step is not None:
                outputs.append(maps.float().mul_(step.view(-1, 1, 1)))
        return tuple(outputs)
