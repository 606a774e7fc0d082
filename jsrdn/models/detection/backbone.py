"""Any timm network as a detector's backbone."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from torch import Tensor, nn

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
