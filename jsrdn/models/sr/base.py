"""The contract that every SR network keeps."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import Tensor, nn

from jsrdn.errors import UserError
from jsrdn.models.tensors import enlarge
from jsrdn.registry import build


class SROutput(NamedTuple):
    """What every SR network returns: N×C×H×W, float32, nominally 0–1."""

    image: Tensor
    coarse: Tensor  # the generator's image, before any edge enhancement
    edges: Tensor | None = None


class SRNetwork(nn.Module):
    """The base class of SR networks. Implement `forward`, from an N×C×H×W float32 batch in 0–1 to an
    `SROutput`, and register the class in `jsrdn.registry.MODELS`. docs/extending.md has an example.

    Args:
        scale: How many times larger the output's sides are.
        bands: The channels of the input and the output.
        margin: The context that a tile needs, in LR pixels: input further away must change the output
            by less than a grey level. None for a network that pools globally.
    """

    makes_edges = False
    detector_step = 1  # the detector sees every pixel of the output, or only every n-th

    def __init__(self, scale: int, bands: int, margin: int | None) -> None:
        super().__init__()
        if not isinstance(scale, int) or scale < 1:
            raise ValueError(f"scale must be a whole number from 1 up, not {scale!r}")
        self.scale, self.bands, self.margin = scale, bands, margin

    def ideal(self, hr: Tensor) -> SROutput:
        """What a perfect network would return, which is what the losses compare with."""
        return SROutput(hr, hr)


class Generator(SRNetwork):
    """The base class of SR networks that output one image. Implement `detail`.

    The arguments are those of `SRNetwork`. With `bicubic_skip` the detail is added to the bicubic image,
    which a short schedule needs. Pass `self.last_gain` as the gain of your last convolution, so that
    training starts from exactly that image.
    """

    def __init__(self, scale: int, bands: int, margin: int | None, bicubic_skip: bool) -> None:
        super().__init__(scale, bands, margin)
        self.bicubic_skip = bicubic_skip
        self.last_gain = 0.0 if bicubic_skip else None

    def detail(self, centred: Tensor) -> Tensor:
        """From the LR image minus 0.5 to an image that is `scale` times larger."""
        raise NotImplementedError

    def forward(self, lr: Tensor) -> SROutput:
        # Centred input learns faster, and bf16 holds it more exactly.
        image = self.detail(lr - 0.5).float() + (enlarge(lr, self.scale) if self.bicubic_skip else 0.5)
        return SROutput(image, image)


def build_sr(config: Mapping[str, Any], where: str) -> SRNetwork:
    network = build(config, where)
    if not isinstance(network, SRNetwork):
        raise UserError(
            f"Config key '{where}' is no SR network. Use a subclass of SRNetwork, such as RRDBNet."
        )
    return network
