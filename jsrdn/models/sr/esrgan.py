"""The generator of ESRGAN and Real-ESRGAN as BasicSR runs it, so that their public weights fit."""

import re
from typing import Any

from torch import Tensor

from jsrdn.errors import UserError
from jsrdn.models.pretrained import read_weights
from jsrdn.models.sr.rrdbnet import RRDBNet
from jsrdn.registry import MODELS

_ENDS = {
    "head": "conv_first",
    "tail.1": "conv_up1",
    "tail.4": "conv_up2",
    "tail.6": "conv_hr",
    "tail.8": "conv_last",
}


def basicsr_name(name: str) -> str:
    """Of a tensor of a ×4 `RRDBNet`."""
    layer, _, kind = name.rpartition(".")
    if dense := re.fullmatch(r"trunk\.(\d+)\.(\d)\.(?:grow\.(\d)|fuse)", layer):
        return f"body.{dense[1]}.rdb{int(dense[2]) + 1}.conv{int(dense[3] or 4) + 1}.{kind}"
    return f"{_ENDS.get(layer, 'conv_body')}.{kind}"


@MODELS.register_module()
class ESRGAN(RRDBNet):
    """`pretrained` is the path of a .pth or .safetensors file with BasicSR's key names."""

    def __init__(
        self,
        scale: int = 4,
        bands: int = 3,
        width: int = 64,
        blocks: int = 23,
        growth: int = 32,
        pretrained: str | None = None,
    ) -> None:
        if scale != 4:
            raise ValueError("ESRGAN's scale is 4; RRDBNet has others")
        super().__init__(scale, bands, width, blocks, growth)
        self.pretrained = pretrained

    def detail(self, centred: Tensor) -> Tensor:
        # A bias could take up the 0.5 but for the border, where the padding is black and not grey.
        return super().detail(centred + 0.5).float() - 0.5

    def load_pretrained(self) -> None:
        if not self.pretrained:
            return
        remedy = "Set the generator's `pretrained` to ESRGAN weights with BasicSR's key names."
        found: Any = read_weights(self.pretrained, remedy)
        found = found.get("params_ema", found.get("params", found))  # the average is the better of the two
        theirs = (
            {str(key).removeprefix("module."): value for key, value in found.items()}
            if isinstance(found, dict)
            else {}
        )
        if "conv_first.weight" not in theirs:
            raise UserError(f"{self.pretrained} has no 'conv_first.weight'. {remedy}")
        ours = {basicsr_name(name): tensor for name, tensor in self.state_dict().items()}
        for name in [*ours, *theirs]:
            if name not in ours or getattr(theirs.get(name), "shape", None) != ours[name].shape:
                raise UserError(
                    f"{self.pretrained} and the generator differ in {name!r:.80}. "
                    "Use ×4 weights, and give the generator their `blocks`, `width` and `growth`."
                )
        self.load_state_dict({name: theirs[basicsr_name(name)] for name in self.state_dict()})
