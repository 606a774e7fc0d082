"""Generated ground, and GeoTIFFs of it."""

import numpy as np
import rasterio
from scipy import ndimage


def ground(seed=0, height=192, width=192, bands=4):
    """11-bit values with detail at every scale, and bands that are alike but not equal."""
    rng = np.random.default_rng(seed)
    fields = sum(
        sigma * ndimage.gaussian_filter(rng.normal(size=(height, width, bands + 1)), sigma, axes=(0, 1))
        for sigma in (1, 2, 4, 8)
    )
    mixed = fields[..., :1] + 0.6 * fields[..., 1:]
    return np.round((600 + 150 * mixed / mixed.std()) * np.linspace(0.7, 1.5, bands)).clip(1, 2047)


def write_tiff(path, pixels, tags=None, crs="EPSG:32635", origin=(500_000, 6_500_000), size=0.2, **options):
    height, width, count = pixels.shape
    transform = rasterio.Affine(size, 0, origin[0], 0, -size, origin[1])
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path, "w", "GTiff", width, height, count, crs, transform, pixels.dtype, **options
    ) as file:
        if tags:
            file.colorinterp = tags
        file.write(pixels.transpose(2, 0, 1))
    return path
