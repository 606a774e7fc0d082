"""A model file's weights in torch: writing them, and building or filling a model with them."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save
from torch import Tensor, nn

from jsrdn.config.schema import Network
from jsrdn.errors import UserError, first_difference, first_line
from jsrdn.inference.model_format import (
    CHECKSUM_KEY,
    ENLARGE,
    FORMAT_VERSION,
    GRAPH_PREFIX,
    METADATA_KEY,
    Description,
    Footprint,
    Values,
    checksum,
    find_model,
    open_model,
    require_bands,
    verify,
)
from jsrdn.models.sanitize import limit_model_size, refuse_huge_sizes, sanitize_config
from jsrdn.models.sr_detector import SRDetector
from jsrdn.structures import Bands
from jsrdn.utils.files import atomic_write

TRAINING_PREFIX = "training."  # the tensors that only a checkpoint has

# Where a run's first weights came from says nothing about the trained model, and may be a private path.
_ORIGIN_KEYS = {"pretrained", "init_cfg"}
# These change how a network is trained or its boxes filtered, not what its weights mean.
_USAGE_KEYS = {"train_cfg", "test_cfg", "freeze_norm"}
_HEAD = "net.bbox_head."
# The layer that gives the scores, by the type of head.
_SCORE_LAYERS = {"GFLHead": "gfl_cls", "CentreHead": "gfl_cls", "OrientedHead": "score"}


def _without(node: Any, keys: set[str]) -> Any:
    if isinstance(node, Mapping):
        return {key: _without(value, keys) for key, value in node.items() if key not in keys}
    return [_without(value, keys) for value in node] if isinstance(node, list | tuple) else node


def _head_type(part: Any) -> str:
    head = (part or {}).get("bbox_head")
    return str(head.get("type")).rpartition(".")[2] if isinstance(head, dict) else ""


def _for_each_class(tensors: dict[str, Tensor], ours: Mapping[str, Tensor], count: int) -> dict[str, Tensor]:
    """Repeats the rows of the layers that have an output for each class."""
    return {
        name: tensor.repeat_interleave(count, 0)
        if tensor.ndim and name in ours and ours[name].shape[:1] == (count * len(tensor),)
        else tensor
        for name, tensor in tensors.items()
    }


def _raw(tensors: Mapping[str, Tensor]) -> dict[str, np.ndarray]:
    return {name: tensor.flatten().view(torch.uint8).numpy() for name, tensor in tensors.items()}


def _first_not_finite(tensors: Mapping[str, Tensor]) -> str | None:
    return next((name for name, tensor in tensors.items() if not tensor.isfinite().all()), None)


def _kinds(tensors: Mapping[str, Tensor]) -> dict[str, list[object]]:
    """Shapes, and types but for the width of a float."""
    return {
        name: [*tensor.shape, *([] if tensor.is_floating_point() else [str(tensor.dtype)])]
        for name, tensor in tensors.items()
    }


def describe(
    model: SRDetector,
    gsd: float | None,
    score_threshold: float,
    values: Values = "fixed",
    trained_on: Sequence[Footprint] = (),
) -> Description:
    return Description(
        **_without(model.parts, _ORIGIN_KEYS),
        scale=model.sr.scale,
        bands=model.sr.bands,
        value_range=list(model.bands.value_range),
        rgb_bands=np.add(model.bands.rgb, 1).tolist(),
        values=values,
        trained_on=list(trained_on),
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
        path = find_model(path)
        with open_model(path, "pt") as (description, file, expected):
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
            verify(_raw(tensors), expected)
            if name := _first_not_finite(tensors):
                raise ValueError(f"{name!r:.80} is not finite")
        return cls(path, description, tensors)

    def write(self) -> None:
        tensors = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in self.tensors.items()}
        if name := _first_not_finite(tensors):
            raise UserError(f"'{name}' is not finite, so {self.path} was not saved. Lower the learning rate.")
        about = self.description.model_dump(exclude={"trained_on"}) | {"format_version": FORMAT_VERSION}
        about["trained_on"] = [each.model_dump(exclude_defaults=True) for each in self.description.trained_on]
        if ENLARGE not in tensors:
            about["geometry"] = None
        content = json.dumps(about | {CHECKSUM_KEY: checksum(_raw(tensors))})
        with atomic_write(self.path) as partial:
            # Not save_file, which makes a file that only its owner can read.
            partial.write_bytes(save(tensors, {METADATA_KEY: content}))

    @property
    def networks(self) -> list[Network]:
        return ["sr"] if self.description.detector is None else ["sr", "detector"]

    @property
    def bands(self) -> Bands:
        return self.description.band_ranges

    @property
    def weights(self) -> dict[str, Tensor]:
        """The deployed model's tensors, without training state and graphs."""
        return {
            name: t
            for name, t in self.tensors.items()
            if not name.startswith((TRAINING_PREFIX, GRAPH_PREFIX))
        }

    def build(self) -> SRDetector:
        """The model from the file alone, with no config. Nothing is downloaded or imported."""
        about = self.description
        try:
            sr, detector = sanitize_config(about.sr, self.path), sanitize_config(about.detector, self.path)
        except RecursionError as error:
            raise UserError(f"{self.path} is damaged: its description has no end. Get it again.") from error
        try:
            refuse_huge_sizes([sr, detector])
            # The weights that are drawn here are thrown away.
            with torch.random.fork_rng(devices=[]), limit_model_size(self.weights):
                model = SRDetector(sr, detector, about.classes, self.bands).eval()
            if model.sr.scale != about.scale:
                raise ValueError(f"its scale is {about.scale}, and its network's {model.sr.scale}")
        except Exception as error:  # a constructor can fail in any way on a stranger's arguments
            raise UserError(
                f"{self.path} describes no model that can be built: {first_line(error)}."
            ) from error
        self.fill(model, self.weights)
        try:
            model.dry_run()
        except Exception as error:
            raise UserError(f"{self.path} describes no model that can run: {first_line(error)}.") from error
        return model

    def load_into(self, model: SRDetector) -> None:
        self._compare(model, ["detector", "sr"])
        self.fill(model, self.weights)

    def load_network(self, model: SRDetector, name: Network, learns: bool = False) -> None:
        """Loads the SR network or the detector, whatever the other one is.

        If it `learns` on, each of the model's classes may start as the file's only one, and GFL's head
        and `CentreHead`, which have the same layers, may start from each other. An `OrientedHead` may take
        the place of either, and then starts anew.
        """
        network, tensors = getattr(model, name), self.under(f"{name}.")
        heads = _head_type(model.parts[name]), _head_type(getattr(self.description, name))
        if learns and heads[0] == "OrientedHead" and heads[1] in ("GFLHead", "CentreHead"):
            body = {key: tensor for key, tensor in tensors.items() if not key.startswith(_HEAD)}
            self.fill(network, body | network.net.bbox_head.state_dict(prefix=_HEAD))
            return
        self._compare(model, [name], learns)
        if name == "detector" and len(self.description.classes) == 1 and learns:
            tensors = _for_each_class(tensors, network.state_dict(), len(model.classes))
            if heads[0] in ("CentreHead", "OrientedHead"):  # its classes share an object's score
                bias = f"{self.score_layer}.bias"
                tensors[bias] = tensors[bias].float() - math.log(len(model.classes))
        self.fill(network, tensors)

    @property
    def score_layer(self) -> str | None:
        """Its name in the detector, if the head is one whose last layer gives the logits."""
        layer = _SCORE_LAYERS.get(_head_type(self.description.detector))
        return layer and _HEAD + layer

    def with_own_head(self, part: Any) -> Any:
        """A config's detector with this file's head, if one is GFL's and the other a `CentreHead`."""
        if {_head_type(part), _head_type(own := self.description.detector or {})} != {
            "GFLHead",
            "CentreHead",
        }:
            return part
        return {**part, "bbox_head": {**part["bbox_head"], "type": own["bbox_head"]["type"]}}

    def under(self, prefix: str) -> dict[str, Tensor]:
        return {k.removeprefix(prefix): tensor for k, tensor in self.tensors.items() if k.startswith(prefix)}

    def _compare(self, model: SRDetector, names: list[Network], learns: bool = False) -> None:
        """Equal shapes are not enough: the literal EEN has those of the default one."""
        require_bands(self.path, self.description, len(model.bands), "the images")
        for name in names:
            pair = (
                self.with_own_head(model.parts[name]) if learns else model.parts[name],
                getattr(self.description, name),
            )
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
