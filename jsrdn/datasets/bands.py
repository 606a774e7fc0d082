"""The bands of a data set, and the range of their values."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from jsrdn.datasets.records import Record, SplitData
from jsrdn.errors import UserError
from jsrdn.raster.exposure import evened_range
from jsrdn.raster.image import Image
from jsrdn.raster.opening import opened
from jsrdn.raster.resample import fill_holes
from jsrdn.raster.survey import sample_blocks
from jsrdn.structures import Bands

PERCENTILES = (0.1, 99.9)
GLARE = 3  # evened ranges above white or below black
PROBE_SIDE = 64
PROBES_IN_ALL = 1024
SAMPLED_VALUES, SAMPLED_BLOCKS = 2**22, 512
# Snow is not this much brighter than water, but reflectance × 10,000 is, beside reflectance.
OTHER_UNITS = 500


def measure_bands(data: SplitData, rgb_bands: Sequence[int] | None) -> Bands:
    """From the valid pixels of the training split, or of the first one. `rgb_bands` count from 1."""
    images = [image for r in data.records for image in (r.image, r.lr) if image]
    _refuse_mixed(images, "band count", lambda image: image.bands)
    _refuse_mixed(images, "type", lambda image: "8-bit" if image.layout.eight_bit else "deeper")
    tagged = [image for image in images if image.layout.rgb]
    _refuse_mixed(
        tagged, "band order", lambda image: f"RGB in {[band + 1 for band in image.layout.rgb or ()]}"
    )
    _refuse_mixed_scale_tags(data)
    count = images[0].bands
    if rgb_bands and max(rgb_bands) > count:
        raise UserError(
            f"data.rgb_bands names band {max(rgb_bands)}, but {images[0].path} has {count}. Correct it."
        )
    rgb = tuple(band - 1 for band in rgb_bands or ()) or (tagged[0].layout.rgb if tagged else None)
    ranges = ((0.0, 255.0),) * count if images[0].layout.eight_bit else _value_ranges(data)
    return Bands(ranges, rgb or tuple(min(band, count - 1) for band in range(3)))


def _refuse_mixed(
    images: Sequence[Image], what: str, key: Callable[[Image], object], option: str = ""
) -> None:
    if odd := next((image for image in images if key(image) != key(images[0])), None):
        raise UserError(
            f"{images[0].path} and {odd.path} differ in {what}: {key(images[0])} and {key(odd)}. "
            f"Convert one of them with gdal_translate{option}, or remove it."
        )


def _value_ranges(data: SplitData) -> tuple[tuple[float, float], ...]:
    samples = {name: [_sample(record, len(part)) for record in part] for name, part in data.splits.items()}
    peaks = [
        (peak, record.image.path)
        for name, part in data.splits.items()
        for record, values in zip(part, samples[name], strict=True)
        if values.size and (peak := np.percentile(np.abs(values), 99))
    ]
    values = np.vstack(next(iter(samples.values())))
    if not (values.size and peaks):
        raise UserError(f"The images in {data.root} hold only missing pixels. Check their nodata value.")
    (lowest, dim), (highest, bright) = min(peaks), max(peaks)
    if highest > OTHER_UNITS * lowest:
        raise UserError(
            f"{dim} and {bright} are in different units: their values reach {lowest:.3g} and {highest:.3g}. "
            "Convert one of them, for example with gdal_translate -scale."
        )
    low, high = np.percentile(values, PERCENTILES, axis=0).tolist()
    # A constant band borrows the others' size.
    return tuple((a, b if b > a else a + float(highest)) for a, b in zip(low, high, strict=True))


def _sample(record: Record, records: int) -> np.ndarray:
    """Pixel × band. The more records there are, the less is read of each."""
    windows = record.bounds.probes(max(2, math.isqrt(PROBES_IN_ALL // records)), PROBE_SIDE)
    step = math.ceil(records * sum(w.width * w.height for w in windows) * record.image.bands / SAMPLED_VALUES)
    probes = [record.image.read(window) for window in windows]
    values = np.vstack([stored[valid][::step] for stored, valid in probes])
    blocks = np.vstack([sample_blocks(fill_holes(*probe), probe[1])[0] for probe in probes])
    if not len(blocks):
        return values
    # A glint or a cloud is no reason to show the ground to the network in a small part of its range.
    low, high = evened_range(blocks[:: math.ceil(len(blocks) / SAMPLED_BLOCKS)]).T
    return values[(np.abs(values - values.clip(low, high)) <= GLARE * (high - low)).all(axis=1)]


def _refuse_mixed_scale_tags(data: SplitData) -> None:
    """One range for all files needs their stored values to mean the same. A pair has LR's values."""

    def tags(image: Image) -> list[tuple[float, float]]:
        with opened(image.path) as file:
            return [(file.scales[number - 1], file.offsets[number - 1]) for number in image.layout.numbers]

    images = [record.lr or record.image for record in data.records]
    deep = {image: tags(image) for image in images if not image.layout.eight_bit}
    _refuse_mixed(list(deep), "scale and offset tags", lambda image: deep[image], " -unscale")
