"""Which of a scene's values are 0 and 1 to a model. One answer for the whole scene, or tiles would show."""

from typing import NamedTuple

import numpy as np

from jsrdn.inference.model_format import Description
from jsrdn.raster.exposure import evened_range
from jsrdn.raster.survey import Survey
from jsrdn.structures import Bands

# How far the data's brightest values may lie from a model's. Scenes get dark sooner than they get bright.
SAME_UNITS = (1 / 20, 5)
# The networks ring beside a glint or a cloud, and find objects there. So if an evened scene has values
# beyond the first pair, they see nothing beyond the second.
GLARE, EVENED_LIMITS = (-0.5, 1.5), (-0.1, 1.15)


class Scaling(NamedTuple):
    bands: Bands
    evened: bool = False
    limits: tuple[float, float] | None = None  # on the scale of 0–1


def same_units(data: Bands, model: Bands) -> bool:
    return SAME_UNITS[0] <= data.peak / model.peak <= SAME_UNITS[1] and not (
        data.eight_bit and model.peak > 255
    )


def evened_bands(found: Survey, rgb: tuple[int, ...]) -> Bands:
    """The scene's own range, with its exposure evened out."""
    if len(found.blocks):
        return Bands(tuple(map(tuple, evened_range(found.blocks).tolist())), rgb)
    low, high = (found.lowest, found.highest) if found.lowest <= found.highest else (0, 0)
    margin = max(abs(low), abs(high)) or 1  # a flat scene becomes grey
    return Bands(((low - margin, high + margin),) * found.blocks.shape[3], rgb)


def choose_scaling(found: Survey, eight_bit: bool, model: Description) -> Scaling:
    """A model with a fixed range keeps it for a scene in its units. Every other scene is evened out."""
    trained, count = model.band_ranges, found.blocks.shape[3]
    rgb = trained.rgb if count == len(trained) else (0, 0, 0)
    if model.values == "fixed" and eight_bit and trained.eight_bit:
        return Scaling(Bands(((0, 255),) * count, rgb))
    comparable = model.values == "fixed" and not (eight_bit or trained.eight_bit) and count == len(trained)
    if comparable and _could_be_in_units(found, trained):
        return Scaling(trained)
    own = evened_bands(found, rgb)
    extremes = own.scaled(np.array([[found.lowest] * count, [found.highest] * count], np.float32))
    has_glare = not (eight_bit and own.eight_bit) and (extremes.min() < GLARE[0] or extremes.max() > GLARE[1])
    return Scaling(own, True, EVENED_LIMITS if has_glare else None)


def _could_be_in_units(found: Survey, model: Bands) -> bool:
    """The scene's bright values may be cloud, so the brightest ground is known only to lie between two."""
    values = np.abs(found.blocks).max(axis=3) if len(found.blocks) else abs(found.highest)
    low, high = np.percentile(values, (60, 99.9)) / model.peak
    return bool(low <= SAME_UNITS[1] and high >= SAME_UNITS[0])
