"""A user's raster as a model takes it, and the model's image back in the raster's own values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jsrdn.errors import UserError
from jsrdn.inference.model_format import Description
from jsrdn.inference.scaling import Scaling, choose_scaling
from jsrdn.raster.image import Image
from jsrdn.raster.opening import opened
from jsrdn.raster.resample import enlarge_linearly, repeat_pixels
from jsrdn.raster.survey import Survey, survey
from jsrdn.structures import Bands, Window, any_band, as_float


@dataclass(frozen=True)
class Scene:
    """`image` has the model's bands, or one that stands for all three colours."""

    image: Image
    survey: Survey
    scaling: Scaling
    dtype: np.dtype
    nodata: float | None  # of the result
    needs_mask: bool  # missing pixels are known by a mask or alpha, and not by their value
    fills: list[float]  # values that are taken for missing, although no tag says so

    @classmethod
    def of(cls, image: Image, model: Description) -> "Scene":
        layout, found = image.layout, survey(image)
        with opened(image.path) as file:
            dtype, nodata = np.dtype(file.dtypes[0]), file.nodatavals[layout.numbers[0] - 1]
        if layout.palette:
            dtype = np.dtype(np.uint8)
        if layout.palette or layout.black is not None:
            nodata = None  # it would mean another value in the result
        needs_mask = bool(layout.alpha) or (layout.masked and nodata is None)
        fills = sorted({_in_type(fill, dtype) for _, fill in layout.fills})
        if not fills and found.missing_value is not None and not (needs_mask or nodata is not None):
            fills = [found.missing_value]
        nodata = fills[0] if nodata is None and fills else nodata
        scaling = choose_scaling(found, layout.eight_bit, model)
        return cls(
            image, found, scaling, dtype, nodata, needs_mask, [fill for fill in fills if not np.isnan(fill)]
        )

    def read(self, view: Image, window: Window) -> tuple[np.ndarray, np.ndarray] | None:
        """The model's input and its valid mask from `image` at some size. None if there is nothing to see."""
        stored, valid = view.read_filled(window)
        if not valid.any() or (view.layout.eight_bit and not stored.any()):
            return None
        pixels = as_float(self.scaling.bands.scaled(stored))
        return pixels.clip(*self.scaling.limits) if self.scaling.limits else pixels, valid

    def restored(self, core: Window, sr: np.ndarray | None, scale: int) -> tuple[np.ndarray, np.ndarray]:
        """The SR image of `core` in the file's type and units, and its valid mask. None was skipped."""
        stored, valid = self.image.read(core)
        if self.nodata is not None:
            stored = np.where(valid[..., None], stored, np.array(self.nodata, self.dtype))
        # A black collar often has no tag, and must stay black.
        kept = ~valid | ~any_band(stored) if self.image.layout.eight_bit else ~valid
        with np.errstate(invalid="ignore"):
            stored = stored.astype(self.dtype)
        if sr is None:
            values = repeat_pixels(stored, scale)
        else:
            values = self._in_own_units(sr, self._excess(core, scale))
            if kept.any():
                np.copyto(values, repeat_pixels(stored, scale), where=repeat_pixels(kept, scale)[..., None])
        return values, repeat_pixels(valid, scale)

    def _excess(self, core: Window, scale: int) -> np.ndarray | None:
        """What lies beyond the limits, which the networks did not see, enlarged."""
        if self.scaling.limits is None:
            return None
        around = core.grown(1).intersection(self.image.bounds)
        stored, valid = self.image.read_filled(around)
        pixels = as_float(self.scaling.bands.scaled(stored))
        if not (excess := pixels - pixels.clip(*self.scaling.limits))[valid].any():
            return None
        return enlarge_linearly(excess, scale)[core.enlarged(scale).slices_in(around.enlarged(scale))]

    def _in_own_units(self, sr: np.ndarray, excess: np.ndarray | None) -> np.ndarray:
        if sr.shape[2] != self.image.bands:
            sr = sr.mean(axis=2, keepdims=True)
        # A whole row of them, and in place: numpy is slow to repeat three values along a row.
        low, high = np.tile(np.array(self.scaling.bands.value_range, np.float32).T[:, None], (sr.shape[1], 1))
        exact = (sr if excess is None else sr + excess) * (high - low)
        exact += low
        whole = self.dtype.kind != "f"
        limits = np.iinfo(self.dtype) if whole else np.finfo(self.dtype)
        if whole:
            exact.round(out=exact)
        # SR rings beside bright edges, but must not invent negative light.
        floor = 0 if self.survey.lowest >= 0 else limits.min
        values = exact.clip(floor, limits.max, out=exact).astype(self.dtype)
        # A valid pixel must not come to look like a missing one.
        reserved = 0 if self.nodata is None and self.image.layout.fills_are_missing else self.nodata
        if reserved is not None and (clash := values == reserved).any():
            step = 1 if whole else max(abs(reserved), float(np.min(high - low))) * 1e-6
            values[clash] = reserved + (-step if reserved == limits.max else step)
        return values


def _in_type(fill: float, dtype: np.dtype) -> float:
    """Pixels are read as float32, which rounds the limit of a 32-bit integer upward."""
    return fill if dtype.kind == "f" else min(fill, np.iinfo(dtype).max)


def open_for_model(path: Path, model: Bands, chosen: Sequence[int] | None) -> Image:
    """Reads the header and picks the bands. `chosen` are the user's, counted from 1."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path.")
    image = Image.open(path, all_bands=True, named=True)
    if image.georeference:
        image = image.as_stored()  # georeferencing knows nothing of EXIF
    if chosen and len(set(chosen)) == 1 and len(model) == 3:
        chosen = chosen[:1]
    if chosen and len(chosen) != len(model) and (len(chosen), len(model)) != (1, 3):
        raise UserError(f"--bands names {len(chosen)} bands of {path}, but the model takes {len(model)}.")
    if chosen:
        image = image.with_bands(chosen)
    elif not image.layout.palette or len(model) != 3:
        image = _with_default_bands(image, model)
    layout = image.layout
    fills = layout.fills_are_missing and not layout.eight_bit
    return replace(image, layout=replace(layout, fills_are_missing=fills, blank_missing=False))


def _with_default_bands(image: Image, model: Bands) -> Image:
    numbers, rgb = image.layout.numbers, image.layout.rgb
    in_colour = sorted(model.rgb) == [0, 1, 2] and len(model) == 3
    if in_colour and rgb:
        return image.with_bands([numbers[rgb[model.rgb.index(place)]] for place in range(3)])
    if len(numbers) == len(model) or (len(numbers), len(model)) == (1, 3):
        return image
    if in_colour:
        example = "3,2,1 if blue comes first" if len(numbers) > 2 else "1 to use one as grey"
        raise UserError(
            f"{image.path} has {len(numbers)} bands and does not say which are red, green and blue. "
            f"Name them with --bands, such as --bands {example}."
        )
    raise UserError(
        f"{image.path} has {len(numbers)} bands, but the model takes {len(model)}. "
        "Choose them with --bands, or use a model that was trained on these bands."
    )
