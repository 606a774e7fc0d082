"""An array in memory as a raster, so that it takes the very path of a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from jsrdn.errors import UserError
from jsrdn.raster.opening import created

MAX_BANDS = 256


def as_array(source: ArrayLike | Image.Image) -> np.ndarray:
    """A Pillow image whose numbers are no colours is converted first."""
    if isinstance(source, Image.Image) and source.mode in ("1", "P", "PA", "CMYK", "YCbCr", "HSV"):
        source = source.convert("RGBA" if source.has_transparency_data else "RGB")
    return np.asanyarray(source)


@contextmanager
def as_raster(array: np.ndarray) -> Iterator[Path]:
    """Masked values of a masked array are missing pixels."""
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "uif":
        raise UserError(f"The array is {array.dtype} of shape {array.shape}. Give H×W×C or H×W numbers.")
    if array.ndim == 3 and (array.shape[2] > MAX_BANDS or array.shape[0] <= 4 < array.shape[2]):
        raise UserError(
            f"The array of shape {array.shape} seems to have its bands first. Give np.moveaxis(array, 0, -1)."
        )
    array = np.ma.atleast_3d(array)
    dtype = np.dtype(np.float32 if array.dtype == np.float16 else array.dtype.name)
    height, width, count = array.shape
    with TemporaryDirectory(prefix="jsrdn-") as folder:
        path = Path(folder) / "array.tif"
        with created(path, width=width, height=height, count=count, dtype=dtype, tiled=True) as file:
            file.write(array.data.transpose(2, 0, 1).astype(dtype))
            if np.ma.is_masked(array):
                file.write_mask(~np.ma.getmaskarray(array).all(axis=2))
        yield path
