"""Augmentation by albumentations: of HR, LR, the valid mask and the boxes together, or of the input alone."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import albumentations
import numpy as np

from jsrdn.errors import UserError
from jsrdn.raster.resample import average_pixels, repeat_pixels
from jsrdn.rectangles import boxes_around
from jsrdn.registry import construct
from jsrdn.structures import Objects, box_areas

LEVEL_LINE = np.array([(1, 1), (9, 1)])  # two points that show how a crop was turned
MAX_LEAN = 0.03  # as a slope

_TRANSFORMS = {
    name: value
    for name, value in vars(albumentations).items()
    if isinstance(value, type)
    and issubclass(value, albumentations.BasicTransform | albumentations.BaseCompose)
}


def _build(config: Mapping[str, Any], where: str) -> Any:
    if isinstance(config, Mapping) and "transforms" in config:  # OneOf and its kin
        inner = [
            _build(each, f"{where}.transforms.{index}") for index, each in enumerate(config["transforms"])
        ]
        config = {**config, "transforms": inner}
    return construct(_TRANSFORMS, config, where)


def _seed(compose: albumentations.Compose, rng: np.random.Generator) -> None:
    # Not set_random_seed: it seeds every transform alike, so two flips would always come together.
    compose.set_random_state(rng, random.Random(int(rng.integers(2**63))))


def _moves_pixels(transform: Any) -> bool:
    if isinstance(transform, albumentations.BaseCompose):
        return any(map(_moves_pixels, transform.transforms))
    return not isinstance(transform, albumentations.ImageOnlyTransform)


class Degradation:
    """What a real sensor does to the model's input and not to its target: blur, noise, compression."""

    def __init__(self, transforms: Sequence[Mapping[str, Any]], where: str = "data.degrade") -> None:
        built = [_build(config, f"{where}.{index}") for index, config in enumerate(transforms)]
        if any(map(_moves_pixels, built)):
            raise UserError(f"A transform in {where} would move LR against HR. Put it in data.augment.")
        self.compose = albumentations.Compose(built) if built else None

    def __call__(self, pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        if self.compose is None:
            return pixels
        _seed(self.compose, rng)
        return np.ascontiguousarray(self.compose(image=pixels)["image"])


class PairedAugmentation:
    def __init__(
        self,
        transforms: Sequence[Mapping[str, Any]],
        min_visible: float,
        first: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        """`first` are a source's own transforms."""
        built = [
            _build(config, f"{where}.{index}")
            for where, configs in (("data.sources.augment", first), ("data.augment", transforms))
            for index, config in enumerate(configs)
        ]
        # NoOp keeps albumentations from warning that colour transforms alone ignore boxes.
        self.compose = albumentations.Compose(
            [*built, albumentations.NoOp()],
            albumentations.BboxParams("pascal_voc", ["rows"], min_visibility=min_visible, clip=True),
            albumentations.KeypointParams("xy", remove_invisible=False),
            additional_targets={"lr": "image"},
        )

    def __call__(
        self,
        hr: np.ndarray,
        valid: np.ndarray,
        lr: np.ndarray | None,
        objects: Objects,
        rng: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None, Objects]:
        _seed(self.compose, rng)
        # At HR size, LR takes the very same geometry, and averaging afterwards undoes the repetition.
        pair = {} if lr is None else {"lr": repeat_pixels(lr, len(hr) // len(lr))}
        # albumentations works in float32, where a sliver of a box has no width and is an error.
        objects = objects[(objects.boxes[:, 2:] - objects.boxes[:, :2]).min(axis=1) > 0.01]
        turned = objects.oriented
        result = self.compose(
            image=hr,
            mask=valid.view(np.uint8),
            bboxes=objects.boxes,
            rows=np.arange(len(objects)),
            keypoints=np.vstack([LEVEL_LINE, *objects.corners[turned]])
            - 0.5,  # it counts from a pixel's centre
            **pair,
        )
        if result["image"].shape != hr.shape or result["image"].dtype != hr.dtype:
            raise UserError(
                "A transform in data.augment changed the crop's size or type. "
                "Use Affine to zoom, and leave normalisation to the model."
            )
        if lr is not None:
            lr = average_pixels(result["lr"], len(hr) // len(lr))
        rows, corners = np.asarray(result["rows"], np.int64), np.full_like(objects.corners, np.nan)
        line, points = np.split(np.reshape(result["keypoints"], (-1, 2)), [2])
        if len(points) == 4 * turned.sum():  # a mirrored border adds points of its own
            corners[turned] = points.reshape(-1, 4, 2) + 0.5
            # Once it is turned, an upright box no longer tells its object's extents.
            if np.ptp(line, axis=0).min() > MAX_LEAN * np.ptp(line, axis=0).max():
                objects = replace(objects, point=~turned)
        kept, corners = objects[rows], corners[rows]
        # The box around a turned box would grow with every turn. Corners give the true one.
        around = boxes_around(corners).clip(0, hr.shape[1::-1] * 2)
        boxes = np.where(np.isnan(around), np.reshape(result["bboxes"], (-1, 4)), around)
        moved = replace(kept, boxes=boxes, corners=corners)
        moved = moved[box_areas(moved.boxes) > 0]
        return np.ascontiguousarray(result["image"]), result["mask"] > 0, lr, moved
