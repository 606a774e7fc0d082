"""Backbones: any timm network, and a plain one that is a fraction of their cost."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from torch import Tensor, nn

from jsrdn.models.layers import normed_conv
from jsrdn.models.pretrained import create_network, load_pretrained
from jsrdn.registry import MODELS


@MODELS.register_module()
class TimmBackbone(nn.Module):
    """`pretrained` is True to download ImageNet weights, the path of a file, or False.

    Unlike MMDetection's backbones, it fails on weights that don't fit. `freeze_norm` keeps batch
    norm's statistics, for batches too small to estimate them. `options` go to timm.
    """

    def __init__(
        self,
        network: str,
        out_indices: Sequence[int],
        pretrained: bool | str = True,
        freeze_norm: bool = False,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.network, self.pretrained, self.options = network, pretrained, options or {}
        self.freeze_norm = freeze_norm and bool(pretrained)  # from scratch there are no statistics to keep
        self.body = create_network(network, features_only=True, out_indices=out_indices, **self.options)

    def init_weights(self) -> None:
        if self.pretrained:
            load_pretrained(self.body, self.network, self.pretrained, "model.detector.backbone")

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.freeze_norm:
            for module in self.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()
        return self

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.body(image))


@MODELS.register_module()
class PlainBackbone(nn.Module):
    """Stages at strides of 4, 8, 16 and so on. Each has a strided convolution and `depths` more.

    Without skip connections or pooling, every layer stays one convolution when it is deployed.
    """

    def __init__(self, widths: Sequence[int], depths: Sequence[int], out_indices: Sequence[int]) -> None:
        super().__init__()
        self.out_indices, self.stages = out_indices, nn.ModuleList()
        for index, (width, depth) in enumerate(zip(widths, depths, strict=True)):
            first = normed_conv(widths[index - 1], width, 3, 2) if index else normed_conv(3, width, 4, 4)
            convs = [first, *(normed_conv(width, width) for _ in range(depth))]
            self.stages.append(nn.Sequential(*(part for conv in convs for part in (*conv, nn.ReLU(True)))))

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        levels = [image := stage(image) for stage in self.stages]
        return tuple(levels[index] for index in self.out_indices)
