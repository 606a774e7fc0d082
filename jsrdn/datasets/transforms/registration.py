"""What georeferencing leaves between two sensors: a shift, and a gain and an offset in each band."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage, optimize, stats
from skimage.registration import phase_cross_correlation

from jsrdn.datasets.transforms.alignment import AlignedImage, Correction
from jsrdn.errors import UserError
from jsrdn.raster.image import Image
from jsrdn.raster.resample import fill_holes, reduce, reduce_mask
from jsrdn.structures import Window

PROBES, PROBE_SIDE = 5, 64  # a side, and LR pixels
MATCHED_BANDS = 4  # more add time, and no accuracy
MAX_ROUNDS = 6
# Less than this is the estimate's own error. Leaving it alone keeps an exact pair exact.
NO_SHIFT = 0.03  # LR pixels
NO_CHANGE = 0.01  # of a band's spread
MIN_CORRELATION = 0.3
SAME_PICTURE = 0.5  # the correlation of brightness
PLAIN_SPREAD = 8  # grey levels
LINE_POINTS = 300


class Probe(NamedTuple):
    """The same ground in two images of one grid, as float32."""

    first: np.ndarray
    second: np.ndarray
    valid: np.ndarray

    @classmethod
    def of(cls, first: tuple[np.ndarray, np.ndarray], second: tuple[np.ndarray, np.ndarray]) -> "Probe":
        valid = first[1] & second[1]
        a, b = (fill_holes(pixels.astype(np.float32), valid) for pixels, _ in (first, second))
        return cls(a, b, ndimage.binary_erosion(valid, iterations=2))  # filters are wrong near a rim


def estimate_correction(hr: AlignedImage, lr: Image, common: Window) -> Correction | None:
    """None if the two show no detail in common."""
    exact = replace(hr, layout=replace(hr.layout, eight_bit=False))
    targets = {window: lr.read(window) for window in common.probes(PROBES, PROBE_SIDE)}
    shift = np.zeros(2)
    # Each round resamples HR itself, so what is left to find shrinks, and its bias with it.
    for _ in range(MAX_ROUNDS):
        moved = replace(exact, correction=Correction(tuple(shift.tolist())))
        probes = [Probe.of(_reduced(moved, window), target) for window, target in targets.items()]
        ours, theirs = _details(probes)
        if not (ours.any() and theirs.any()):
            return None
        step = _remaining_shift(ours, theirs)
        if np.abs(step).max() < (NO_SHIFT / 2 if shift.any() else NO_SHIFT):
            break
        shift = shift + step
    if not show_the_same(probes):
        return None
    ours, theirs = _smoothed(probes)
    _check_band_order(ours, theirs, hr, lr)
    gain, offset = zip(*map(_line, ours.T, theirs.T), strict=True)
    return Correction(moved.correction.shift, gain, offset)


def show_the_same(probes: Sequence[Probe]) -> bool:
    """Whether the fine detail of the two agrees by more than chance."""
    first, second = _details(probes)
    if not (size := np.linalg.norm(first) * np.linalg.norm(second)):
        return False
    chance = 3 / np.sqrt(sum(probe.valid.sum() for probe in probes))
    return bool(np.vdot(first, second) / size > MIN_CORRELATION + chance)


def differ(probe: Probe) -> bool:
    """Whether two 8-bit images plainly show other things. Nothing can be told of water or a bare field."""
    first, second = (image[probe.valid].mean(axis=1) for image in (probe.first, probe.second))
    if len(first) < PROBE_SIDE or min(first.std(), second.std()) < PLAIN_SPREAD:
        return False
    return bool(np.corrcoef(first, second)[0, 1] < SAME_PICTURE)


def _reduced(hr: AlignedImage, window: Window) -> tuple[np.ndarray, np.ndarray]:
    pixels, valid = hr.decode(window.enlarged(hr.scale))
    return reduce(fill_holes(pixels, valid), hr.scale), reduce_mask(valid, hr.scale)


def _remaining_shift(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """x and y of the peak of the cross-correlation, summed over the patches."""
    spectrum = (np.fft.fft2(theirs) * np.fft.fft2(ours).conj()).sum(axis=0)
    peak, *_ = phase_cross_correlation(
        spectrum, np.ones_like(spectrum), upsample_factor=100, space="fourier", normalization=None
    )
    return peak[::-1]


def _details(probes: Sequence[Probe]) -> list[np.ndarray]:
    """For each side, a patch for each probe and band, with nothing left of gain, offset and shading."""
    valid = np.stack([probe.valid for probe in probes])[..., None]
    sides = []
    for side in (0, 1):
        pixels = np.stack([probe[side] for probe in probes]).astype(np.float64)
        pixels = pixels[..., :: -(-pixels.shape[-1] // MATCHED_BANDS)]
        fine, coarse = (ndimage.gaussian_filter(pixels, sigma, axes=(1, 2)) for sigma in (0.7, 2.5))
        detail = (fine - coarse) * valid
        spread = np.sqrt(np.square(detail).sum(axis=(0, 1, 2)) / max(valid.sum(), 1))
        flat = spread <= 1e-6 * np.abs(pixels).max(axis=(0, 1, 2))
        # Clipped, or the rim of one cloud would outweigh the ground.
        detail = np.clip(detail / np.where(flat, np.inf, spread), -2, 2)
        sides.append(detail.transpose(3, 0, 1, 2).reshape(-1, *detail.shape[1:3]))
    return sides


def _smoothed(probes: Sequence[Probe]) -> list[np.ndarray]:
    """Pixel × band for each side. Unsmoothed, the softer sensor would seem to have a lower gain."""
    return [
        np.vstack([ndimage.gaussian_filter(p[side], 1.5, axes=(0, 1))[p.valid] for p in probes]).astype(
            np.float64
        )
        for side in (0, 1)
    ]


def _check_band_order(ours: np.ndarray, theirs: np.ndarray, hr: Image, lr: Image) -> None:
    # By rank, which a cloud in one of the two disturbs little.
    with np.errstate(invalid="ignore", divide="ignore"):
        ranks = stats.rankdata(np.hstack([theirs, ours]), axis=0)
        misfit = 1 - np.nan_to_num(np.corrcoef(ranks.T)[: hr.bands, hr.bands :])
    best = optimize.linear_sum_assignment(misfit)
    if misfit.trace() > 3 * misfit[best].sum() + 0.02:
        raise UserError(
            f"{hr.path} and {lr.path} have their bands in different orders. Put HR's in LR's order, "
            f"for example with gdal_translate {' '.join(f'-b {band + 1}' for band in best[1])}."
        )


def _line(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    """Gain and offset from x to y. Medians find the line among clouds; least squares then refine it."""
    if not np.ptp(x):
        return 1.0, float(np.median(y - x))
    few = np.random.default_rng(0).choice(len(x), min(len(x), LINE_POINTS), replace=False)
    gain, offset = stats.siegelslopes(y[few], x[few]) if np.ptp(x[few]) else (1.0, np.median(y - x))
    for _ in range(3):
        errors = np.abs(y - gain * x - offset)
        near = errors <= 5 * np.median(errors)
        if np.ptp(x[near]):
            gain, offset = np.polyfit(x[near], y[near], 1)
    ends = np.percentile(x, [1, 99])
    if np.abs(gain * ends + offset - ends).max() <= NO_CHANGE * np.ptp(ends):
        return 1.0, 0.0
    return float(gain), float(offset)
