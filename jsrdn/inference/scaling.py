"""Which of a scene's values are 0 and 1 to the model. One answer for the whole scene, or tiles would show."""

from typing import NamedTuple

import numpy as np

from jsrdn.raster.image import Image
from jsrdn.structures import Bands

PERCENTILES = (0.1, 99.9)  # not the extremes, which one hot pixel would set
READ_SIDE = 1024
SAMPLED_PIXELS = 2**20
# How far the data's brightest values may lie from a model's. Scenes get dark sooner than they get bright.
SAME_UNITS = (1 / 20, 5)


def same_units(data: Bands, model: Bands) -> bool:
    return SAME_UNITS[0] <= data.peak / model.peak <= SAME_UNITS[1] and not (
        data.eight_bit and model.peak > 255
    )


class Scaling(NamedTuple):
    bands: Bands
    floor: float = -np.inf  # SR rings beside bright edges, but must not invent negative light
    has_nan: bool = False


def measure_scaling(image: Image, model: Bands) -> Scaling:
    """The model's own range if the scene is in its units, and else the range that the scene fills."""
    rgb = model.rgb if image.bands == len(model) else (0, 0, 0)
    if image.layout.eight_bit and model.eight_bit:
        return Scaling(Bands(((0, 255),) * image.bands, rgb))
    values, lowest, has_nan = _sample_values(image)
    low, high = np.percentile(values, PERCENTILES, axis=0) if len(values) else np.zeros((2, image.bands))
    # Open water or snow has little contrast, and stretching it all the way would make objects of noise.
    low = np.minimum(low, high - np.abs(high) / 2)
    own = Bands(tuple(zip(low.tolist(), np.where(high > low, high, low + 1).tolist(), strict=True)), rgb)
    known = (
        not (model.eight_bit or image.layout.eight_bit) and len(own) == len(model) and same_units(own, model)
    )
    return Scaling(model if known else own, 0 if lowest >= 0 else -np.inf, has_nan)


def _sample_values(image: Image) -> tuple[np.ndarray, float, bool]:
    """A pixel × band sample, the least value, and whether any is NaN. All is read: most may be missing."""
    rng, share = np.random.default_rng(0), 1.0
    sample, lowest, has_nan = np.zeros((0, image.bands), np.float32), np.inf, False
    for window in image.bounds.cut(READ_SIDE):
        stored, valid = image.read(window)
        has_nan |= bool(np.isnan(stored).any())
        lowest = min(lowest, float(stored[valid].min())) if valid.any() else lowest
        sample = np.vstack([sample, stored[valid & (rng.random(valid.shape) < share)]])
        while len(sample) > SAMPLED_PIXELS:
            sample, share = sample[rng.random(len(sample)) < 0.5], share / 2
    return sample, lowest, has_nan
