"""Values that mark missing pixels although no tag says so, such as 65535 around 11-bit data."""

from collections import Counter
from dataclasses import replace

import numpy as np

from jsrdn.raster.image import Image
from jsrdn.raster.sparse import alike_windows

# Any other high value may be a glint or a cloud that saturated the sensor.
HIGH_FILLS = {255, 999, 9999, 32766, 32767, 65534, 65535, 99999, 999999}
FAR_NEGATIVE, HUGE = -99, 1e7
MIN_GAP = 0.1  # between a fill and a band's other values, as a share of their range
MIN_PIXELS = 8


def with_fills(image: Image) -> Image:
    """The image with its fills marked as missing. All of a deep image is read: a fill may be one column."""
    if image.layout.eight_bit or image.layout.black is not None:
        return image
    raw = replace(image, layout=replace(image.layout, fills_are_missing=False))
    suspects = [Counter[float]() for _ in range(image.bands)]
    lows, highs = np.full(image.bands, np.inf), np.full(image.bands, -np.inf)
    for window, *_ in alike_windows(image):
        pixels, valid = raw.decode(window)
        for band, counts in enumerate(suspects):
            if (others := _without_suspects(pixels[..., band][valid], counts)).size:
                lows[band], highs[band] = min(lows[band], others.min()), max(highs[band], others.max())
    fills = {
        (number, value)
        for number, counts, low, high in zip(image.layout.numbers, suspects, lows, highs, strict=True)
        for value, count in counts.items()
        if count >= MIN_PIXELS and high > low and max(low - value, value - high) > MIN_GAP * (high - low)
    }
    fills = {(n, value) for n, value in fills if value < 0 or all(value in counts for counts in suspects)}
    return replace(image, layout=replace(image.layout, fills=tuple(sorted(fills))))


def _without_suspects(values: np.ndarray, counts: Counter[float]) -> np.ndarray:
    """Moves the extremes that could be fills into `counts`."""
    for extreme in (np.min, np.max) * 2:
        if not values.size:
            break
        value = float(extreme(values))
        if (
            value <= FAR_NEGATIVE
            or (value < 0 and value.is_integer())
            or value in HIGH_FILLS
            or value >= HUGE
        ):
            others = values[values != value]
            counts[value] += values.size - others.size
            values = others
    return values
