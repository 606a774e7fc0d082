"""The contract that every SR network keeps."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn

from jsrdn.errors import UserError
from jsrdn.registry import build
from jsrdn.structures import SROutput


class SRNetwork(nn.Module):
    """Takes a float32 batch in 0–1 and returns an `SROutput` that is `scale` times larger.

    `margin` is the context, in LR pixels, beyond which the input changes the output by less than a
    grey level. It is None for a network that pools globally.
    """

    makes_edges = False

    def __init__(self, scale: int, bands: int, margin: int | None) -> None:
        super().__init__()
        if not isinstance(scale, int) or scale < 1:
            raise ValueError(f"scale must be a whole number from 1 up, not {scale!r}")
        self.scale, self.bands, self.margin = scale, bands, margin

    def ideal(self, hr: Tensor) -> SROutput:
        """What a perfect network would return, which is what the losses compare with."""
        return SROutput(hr, hr)


def build_sr(config: Mapping[str, Any], where: str) -> SRNetwork:
    network = build(config, where)
    if not isinstance(network, SRNetwork):
        raise UserError(
            f"Config key '{where}' is no SR network. Use a subclass of SRNetwork, such as RRDBNet."
        )
    return network
