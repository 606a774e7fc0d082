"""Generated ground, and GeoTIFFs of it."""

from functools import cache

import numpy as np
import rasterio
import torch
from scipy import ndimage
from torchvision.ops import box_iou

from jsrdn.datasets.generated import draw_scene
from jsrdn.raster.resample import reduce


@cache
def town(seed=100, size=384):
    """A generated scene at 20 cm, the same at 80 cm, and its cars' boxes in the first."""
    hr, cars = draw_scene(np.random.default_rng(seed), size)
    return hr, reduce(hr, 4), cars.boxes


def read_all(path):
    with rasterio.open(path) as file:
        return file.read().transpose(1, 2, 0)


def share_matched(ours, theirs, min_iou=0.5):
    """The share of the longer list of boxes that the other list has too."""
    ours, theirs = (torch.as_tensor(np.reshape(boxes, (-1, 4))).float() for boxes in (ours, theirs))
    close = box_iou(ours, theirs) > min_iou
    return min(close.any(0).sum(), close.any(1).sum()).item() / max(len(ours), len(theirs))


def ground(seed=0, height=192, width=192, bands=4):
    """11-bit values with detail at every scale, and bands that are alike but not equal."""
    rng = np.random.default_rng(seed)
    fields = sum(
        sigma * ndimage.gaussian_filter(rng.normal(size=(height, width, bands + 1)), sigma, axes=(0, 1))
        for sigma in (1, 2, 4, 8)
    )
    mixed = fields[..., :1] + 0.6 * fields[..., 1:]
    return np.round((600 + 150 * mixed / mixed.std()) * np.linspace(0.7, 1.5, bands)).clip(1, 2047)


def write_tiff(
    path,
    pixels,
    tags=None,
    crs="EPSG:32635",
    origin=(500_000, 6_500_000),
    size=0.2,
    transform=None,
    **options,
):
    height, width, count = pixels.shape
    transform = transform or rasterio.Affine(size, 0, origin[0], 0, -size, origin[1])
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, pixels.dtype, **options
    ) as file:
        if tags:
            file.colorinterp = tags
        file.write(pixels.transpose(2, 0, 1))
    return path
