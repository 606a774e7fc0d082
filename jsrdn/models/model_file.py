"""The model file: weights and their description in one safetensors file. docs/files.md has the format."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import torch
from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt, PositiveInt, model_validator
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from jsrdn.config import Network, first_difference
from jsrdn.errors import UserError, first_line
from jsrdn.files import written_whole
from jsrdn.models.sr_detector import SRDetector
from jsrdn.models.vetting import bounded_building, refuse_huge_sizes, vetted
from jsrdn.structures import Bands

FORMAT_VERSION = 3  # earlier ones are special cases: 8-bit RGB with classes, and in 1 a detector
METADATA_KEY = "jsrdn"
CHECKSUM_KEY = "checksum"
MAX_SCALE = 64
TRAINING_PREFIX = "training."  # the tensors that only a checkpoint has

SHIPPED = Path("shipped")  # stands for the model in the package, wherever a model file is asked for
SHIPPED_FILE = Path(__file__).parents[1] / "weights" / "vehicles.safetensors"

# Where a run's first weights came from says nothing about the trained model, and may be a private path.
_ORIGIN_KEYS = {"pretrained", "init_cfg"}
# These change how a network is trained or its boxes filtered, not what its weights mean.
_USAGE_KEYS = {"train_cfg", "test_cfg", "freeze_norm"}


class TrainingState(BaseModel):
    step: NonNegativeInt
    run: Any  # what identifies the config and the data
    scaler: dict[str, int | FiniteFloat]


class Description(BaseModel):
    format_version: PositiveInt = FORMAT_VERSION
    sr: dict[str, Any]
    detector: dict[str, Any] | None
    scale: int = Field(ge=1, le=MAX_SCALE)
    bands: int
    value_range: list[tuple[FiniteFloat, FiniteFloat]]  # for each band, the stored values that become 0 and 1
    rgb_bands: tuple[int, int, int] = (1, 2, 3)
    gsd: Annotated[FiniteFloat, Field(gt=0)] | None  # metres an HR pixel
    classes: list[str]
    score_threshold: float = Field(ge=0, le=1)
    training: TrainingState | None = None  # only in a checkpoint

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.value_range) != self.bands or any(low >= high for low, high in self.value_range):
            raise ValueError("value_range needs a low and a higher value for each band")
        if not all(1 <= band <= self.bands for band in self.rgb_bands):
            raise ValueError("rgb_bands names a band that the model lacks")
        if self.detector and not self.classes:
            raise ValueError("a detector needs classes")
        return self


def _without(node: Any, keys: set[str]) -> Any:
    if isinstance(node, Mapping):
        return {key: _without(value, keys) for key, value in node.items() if key not in keys}
    return [_without(value, keys) for value in node] if isinstance(node, list | tuple) else node


def _for_each_class(tensors: dict[str, Tensor], ours: Mapping[str, Tensor], count: int) -> dict[str, Tensor]:
    """Repeats the rows of the layers that have an output for each class."""
    return {
        name: tensor.repeat_interleave(count, 0)
        if tensor.ndim and name in ours and ours[name].shape[:1] == (count * len(tensor),)
        else tensor
        for name, tensor in tensors.items()
    }


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    """safetensors notices a file that was cut short, but not one whose numbers have changed."""
    crc = 0
    for name in sorted(tensors):
        crc = zlib.crc32(
            tensors[name].flatten().view(torch.uint8).numpy().data, zlib.crc32(name.encode(), crc)
        )
    return crc


def _first_not_finite(tensors: Mapping[str, Tensor]) -> str | None:
    return next((name for name, tensor in tensors.items() if not tensor.isfinite().all()), None)


def _kinds(tensors: Mapping[str, Tensor]) -> dict[str, list[object]]:
    """Shapes, and types but for the width of a float."""
    return {
        name: [*tensor.shape, *([] if tensor.is_floating_point() else [str(tensor.dtype)])]
        for name, tensor in tensors.items()
    }


def describe(model: SRDetector, gsd: float | None, score_threshold: float) -> Description:
    return Description(
        **_without(model.parts, _ORIGIN_KEYS),
        scale=model.sr.scale,
        bands=model.sr.bands,
        value_range=list(model.bands.value_range),
        rgb_bands=np.add(model.bands.rgb, 1).tolist(),
        gsd=gsd,
        classes=model.classes,
        score_threshold=score_threshold,
    )


@dataclass(frozen=True)
class ModelFile:
    path: Path
    description: Description
    tensors: dict[str, Tensor]

    @classmethod
    def read(cls, path: Path) -> "ModelFile":
        """Reads numbers and JSON only: nothing in the file is run or built."""
        if path == SHIPPED and not path.is_file():
            path = SHIPPED_FILE
        if not path.is_file():
            raise UserError(
                f"There is no model file {path}. Training writes final.safetensors in its folder."
            )
        try:
            with safe_open(path, framework="pt") as file:
                content = json.loads((file.metadata() or {})[METADATA_KEY])
                if content["format_version"] > FORMAT_VERSION:
                    raise UserError(
                        f"{path} has the newer format {content['format_version']}. Upgrade JSRDN."
                    )
                names = file.keys()
                description, tensors = (
                    Description.model_validate(content),
                    {n: file.get_tensor(n) for n in names},
                )
            if CHECKSUM_KEY in content and content[CHECKSUM_KEY] != _checksum(tensors):
                raise ValueError("its tensors don't match their checksum")
            if name := _first_not_finite(tensors):
                raise ValueError(f"{name!r:.80} is not finite")
        except (SafetensorError, KeyError, RuntimeError, TypeError, ValueError) as error:
            raise UserError(
                f"{path} is damaged or is no JSRDN model file ({first_line(error)}). "
                "Use a .safetensors file that training wrote.\n"
                "For public ESRGAN weights, see variants/from_esrgan.py."
            ) from error
        return cls(path, description, tensors)

    def write(self) -> None:
        tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in self.tensors.items()}
        if name := _first_not_finite(tensors):
            raise UserError(f"'{name}' is not finite, so {self.path} was not saved. Lower the learning rate.")
        content = json.dumps(self.description.model_dump() | {CHECKSUM_KEY: _checksum(tensors)})
        with written_whole(self.path) as partial:
            # Not save_file, which makes a file that only its owner can read.
            partial.write_bytes(save(tensors, {METADATA_KEY: content}))

    @property
    def networks(self) -> list[Network]:
        return ["sr"] if self.description.detector is None else ["sr", "detector"]

    @property
    def bands(self) -> Bands:
        return Bands(
            tuple(self.description.value_range), tuple(band - 1 for band in self.description.rgb_bands)
        )

    def require_bands(self, count: int, images: str) -> None:
        if len(self.bands) != count:
            raise UserError(
                f"{self.path} takes {len(self.bands)} bands, but {images} have {count}. "
                "Use a model that was trained on these bands."
            )

    @property
    def weights(self) -> dict[str, Tensor]:
        """The deployed model's tensors, without a checkpoint's others."""
        return {name: t for name, t in self.tensors.items() if not name.startswith(TRAINING_PREFIX)}

    def build(self) -> SRDetector:
        """The model from the file alone, with no config. Nothing is downloaded or imported."""
        about = self.description
        try:
            sr, detector = vetted(about.sr, self.path), vetted(about.detector, self.path)
        except RecursionError as error:
            raise UserError(f"{self.path} is damaged: its description has no end. Get it again.") from error
        try:
            refuse_huge_sizes([sr, detector])
            # The weights that are drawn here are thrown away.
            with torch.random.fork_rng(devices=[]), bounded_building(self.weights):
                model = SRDetector(sr, detector, about.classes, self.bands).eval()
            if model.sr.scale != about.scale:
                raise ValueError(f"its scale is {about.scale}, and its network's {model.sr.scale}")
        except Exception as error:  # a constructor can fail in any way on a stranger's arguments
            raise UserError(
                f"{self.path} describes no model that can be built: {first_line(error)}."
            ) from error
        self.fill(model, self.weights)
        try:
            model.try_out()
        except Exception as error:
            raise UserError(f"{self.path} describes no model that can run: {first_line(error)}.") from error
        return model

    def load_into(self, model: SRDetector) -> None:
        self._compare(model, ["detector", "sr"])
        self.fill(model, self.weights)

    def load_network(self, model: SRDetector, name: Network, split_class: bool = False) -> None:
        """Loads the SR network or the detector, whatever the other one is.

        With `split_class`, each of the model's classes may start as the file's only one.
        """
        self._compare(model, [name])
        network, tensors = getattr(model, name), self.under(f"{name}.")
        if name == "detector" and len(self.description.classes) == 1 and split_class:
            tensors = _for_each_class(tensors, network.state_dict(), len(model.classes))
        self.fill(network, tensors)

    def under(self, prefix: str) -> dict[str, Tensor]:
        return {k.removeprefix(prefix): tensor for k, tensor in self.tensors.items() if k.startswith(prefix)}

    def _compare(self, model: SRDetector, names: list[Network]) -> None:
        """Equal shapes are not enough: the literal EEN has those of the default one."""
        self.require_bands(len(model.bands), "the images")
        for name in names:
            pair = (model.parts[name], getattr(self.description, name))
            ours, theirs = (_without(part, _ORIGIN_KEYS | _USAGE_KEYS) for part in pair)
            if difference := first_difference(ours, theirs, f"model.{name}"):
                raise UserError(
                    f"The weights in {self.path} don't fit this config: {difference}.\n"
                    "Use the config that they were trained with: resolved_config.py in their work folder."
                )

    def fill(self, module: nn.Module, tensors: Mapping[str, Tensor]) -> None:
        if difference := first_difference(_kinds(module.state_dict()), _kinds(tensors)):
            raise UserError(
                f"The weights in {self.path} don't fit the model: the shape of {difference}.\n"
                "Use weights that were trained with this config and as many classes."
            )
        module.load_state_dict(tensors)
