"""How much of a record a crop takes, and how it reaches the detector."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from jsrdn.config.schema import Resolutions
from jsrdn.datasets.transforms.resampling import MAX_HR_ZOOM
from jsrdn.inference.routing import TOLERANCE, choose_route
from jsrdn.raster.resample import reduce, resize
from jsrdn.structures import Objects, Sample


class CropPlan(NamedTuple):
    side: int  # in the record's pixels
    grid: int  # its corner is a multiple of this
    input_side: int
    real_hr: bool
    through_sr: bool = True
    detector_side: int | None = None  # None: that of the SR image

    def sample(
        self, seen: np.ndarray, pixels: np.ndarray, valid: np.ndarray, objects: Objects, scale: int
    ) -> Sample:
        """From the model's input, and the crop with its mask and objects in the record's pixels."""
        if not self.through_sr:
            height = width = self.detector_side or self.side
        else:
            # Only a route makes the SR image of a copy in degrees square again.
            if self.detector_side is None and seen.shape[0] != seen.shape[1]:
                seen = resize(seen, (self.input_side, self.input_side))
            height, width = (side * scale for side in seen.shape[:2])
        if (height, width) != valid.shape:
            pixels, objects = (
                resize(pixels, (height, width)),
                objects.scaled(width / self.side, height / self.side),
            )
            valid = np.asarray(Image.fromarray(valid).resize((width, height)))
        if self.through_sr:
            return Sample(seen, pixels, valid, objects, None, self.real_hr, detector_side=self.detector_side)
        return Sample(
            reduce(pixels, scale), pixels, valid, objects, resize(seen, (height, width)), real_hr=False
        )


def routed_plan(
    own_gsd: float, resolutions: Resolutions, crop: int, scale: int, rng: np.random.Generator
) -> CropPlan:
    """A crop as a scene of one of the resolutions, on the route that prediction would choose for it."""
    possible = [gsd for gsd in resolutions.inputs if gsd * resolutions.jitter >= own_gsd]
    stated = rng.choice(possible or [own_gsd])
    route, detector_side = choose_route((stated, stated), resolutions.gsd, scale), crop * scale
    input_side = max(1, round((crop if route.through_sr else detector_side) / route.zoom[0]))
    reduction = stated * resolutions.jitter ** rng.uniform(-1, 1) / own_gsd
    # A real sensor's own pixels are worth more than the exact size.
    side = input_side if 1 / TOLERANCE < reduction < TOLERANCE else max(1, round(input_side * reduction))
    real_hr = input_side * scale <= MAX_HR_ZOOM * side
    return CropPlan(side, 1, input_side, real_hr, route.through_sr, detector_side)
