"""Which bands of a file hold the picture, and which of its pixels are missing."""

from dataclasses import dataclass, replace

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.io import DatasetReader

from jsrdn.errors import UserError

COLOURS = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
# What tools write into every band of an empty pixel, often without a tag that says so.
UNTAGGED_FILLS = (0, -9999, -32768)
LARGEST_VALUE = 1e30  # float32's own limits serve as fills too
ALPHA_SAMPLE = 256  # pixels a side

Span = tuple[int, int]


@dataclass(frozen=True)
class BandLayout:
    numbers: tuple[int, ...]  # the file's bands, from 1, in the order that they are read
    rgb: tuple[int, ...] | None  # where red, green and blue lie in the result, if the file says so
    eight_bit: bool
    palette: bool
    alpha: tuple[int, ...]
    masked: bool  # by a nodata value or a mask
    fills_are_missing: bool
    blank_missing: bool = True  # or missing pixels keep what the file holds
    fills: tuple[tuple[int, float], ...] = ()  # band numbers and values that mark missing pixels, with no tag
    black: int | None = None  # the highest value, in a file whose 0 is white

    @classmethod
    def of(cls, file: DatasetReader, all_bands: bool) -> "BandLayout":
        """Red, green and blue, or with `all_bands` every band but alpha, in the file's order."""
        if any(name.startswith("complex") for name in file.dtypes):
            raise UserError(f"{file.name} holds complex numbers. Convert it to amplitudes.")
        if len(set(file.dtypes)) > 1:
            raise UserError(f"{file.name} has bands of several types. Convert it with gdal_translate -ot.")
        tags, flags = list(file.colorinterp), file.mask_flag_enums[0]
        alpha = [n for n, tag in enumerate(tags, 1) if tag == ColorInterp.alpha and _is_opacity(file, n)]
        numbers = [number for number in file.indexes if number not in alpha]
        palette = tags[0] == ColorInterp.palette
        eight_bit = palette or set(file.dtypes) == {"uint8"}
        # Alpha is read apart, since GDAL's mask heeds it in some files only.
        masked = not {MaskFlags.all_valid, MaskFlags.alpha} & set(flags)
        colours = [tags.index(colour) + 1 for colour in COLOURS] if set(COLOURS) <= set(tags) else None
        if palette:
            numbers = colours = [1] * 3
        elif not all_bands:
            if not colours and len(numbers) not in (1, 3):
                raise UserError(
                    f"{file.name} has {len(numbers)} bands and does not say which are red, green and blue. "
                    "Keep those three, for example with gdal_translate -b 3 -b 2 -b 1."
                )
            numbers = colours = colours or (numbers * 3)[:3]
        rgb = None if not colours else (0, 1, 2) if colours == numbers else tuple(map(numbers.index, colours))
        # In a photograph, or under a label, black is a colour.
        fills_are_missing = not (masked or alpha) and (not eight_bit or (all_bands and bool(file.crs)))
        layout = cls(tuple(numbers), rgb, eight_bit, palette, tuple(alpha), masked, fills_are_missing)
        dtype, bits = np.dtype(file.dtypes[0]), int(file.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 0))
        # GDAL turns only some of these into a palette.
        if file.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") == "YES" and not palette:
            black = 0 if dtype.kind != "u" else 2 ** (bits or 8 * dtype.itemsize) - 1
            return replace(layout, black=black, fills_are_missing=False)
        return layout

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(np.uint8 if self.eight_bit else np.float32)

    def read(self, file: DatasetReader, window: tuple[Span, Span]) -> tuple[np.ndarray, np.ndarray]:
        """H×W×C stored values, 0 where missing, and the H×W mask of the valid pixels."""
        stored = file.read(self.numbers, window=window)
        valid = np.ones(stored.shape[1:], bool)
        if self.masked:
            masks = file.read_masks(self.numbers, window=window)
            # In 8 bits, a valid pixel often has the nodata value in one band.
            valid = masks.any(axis=0) if self.eight_bit else masks.all(axis=0)
        if self.alpha:
            valid &= file.read(self.alpha, window=window).all(axis=0)
        if self.fills_are_missing:
            valid &= ~(np.isin(stored[0], UNTAGGED_FILLS) & (stored == stored[0]).all(axis=0))
        if stored.dtype.kind == "f":
            valid &= (np.abs(stored) < LARGEST_VALUE).all(axis=0)  # NaN fails this too
        # A high value counts in all bands at once, since in some only it is saturation.
        for number, fill in {(number if fill < 0 else None, fill) for number, fill in self.fills}:
            bands = stored[[self.numbers.index(number)]] if number else stored
            valid &= (bands.astype(np.float32) != fill).any(axis=0)
        pixels = (stored if self.black is None else self.black - stored).transpose(1, 2, 0)
        if self.palette:
            palette = np.zeros((np.iinfo(stored.dtype).max + 1, 3), np.uint8)
            for index, colour in file.colormap(1).items():
                palette[index] = colour[:3]
            pixels = palette[stored[0]]
        elif self.eight_bit and (bits := int(file.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 8))) < 8:
            pixels = np.round(pixels * (255 / (2**bits - 1)))
        if self.blank_missing and not valid.all():
            pixels = np.where(valid[..., None], pixels, 0)
        with np.errstate(over="ignore"):  # a fill may be float64's limit
            return pixels.astype(self.dtype, copy=False), valid


def _is_opacity(file: DatasetReader, number: int) -> bool:
    """GDAL tags the fourth band of an 8-bit TIFF as alpha unasked. A true one is mostly clear or opaque."""
    if file.driver != "GTiff":
        return True
    values = file.read(number, out_shape=(min(file.height, ALPHA_SAMPLE), min(file.width, ALPHA_SAMPLE)))
    shown = values[values > 0]
    return not shown.size or 2 * np.count_nonzero(shown == shown.max()) >= shown.size
