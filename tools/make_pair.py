#!/usr/bin/env python
"""Makes hr/ and lr/ from rasters, with a known shift, CRS and gain between them, to check the alignment."""

import argparse
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import rasterio
from rasterio import Affine
from rasterio.warp import Resampling, calculate_default_transform, reproject

from jsrdn.cli import exit_status
from jsrdn.cli.arguments import new_path
from jsrdn.raster.image import Image
from jsrdn.raster.resample import fill_holes, reduce, reduce_mask


def make_pair(
    source: Path, root: Path, scale: int, shift: Sequence[float], crs: str | None, gain: Sequence[float]
) -> None:
    """HR is the source as it is. LR is what a sensor with a grid in `crs` would see of it, `shift` off."""
    image = Image.open(source, all_bands=True)
    stored, valid = image.read(image.bounds)
    pixels = np.where(valid[..., None], stored, np.nan).astype(np.float32).transpose(2, 0, 1)
    with rasterio.open(source) as file:
        own_crs, own_grid = file.crs, file.transform
        grid, width, height = own_grid, file.width, file.height
        if crs:
            grid, width, height = calculate_default_transform(own_crs, crs, width, height, *file.bounds)
    seen = np.full((image.bands, height // scale * scale, width // scale * scale), np.nan, np.float32)
    reproject(
        pixels,
        seen,
        src_transform=own_grid,
        src_crs=own_crs,
        src_nodata=np.nan,
        dst_transform=grid @ Affine.translation(-shift[0] * scale, -shift[1] * scale),
        dst_crs=crs or own_crs,
        resampling=Resampling.lanczos,
    )
    known = np.isfinite(seen.sum(axis=0))
    lr = reduce(fill_holes(seen.transpose(1, 2, 0), known), scale) * np.array(gain, np.float32)
    lr[~reduce_mask(known, scale)] = np.nan
    for side in ("hr", "lr"):
        (root / side).mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, root / "hr" / source.name)
    frame = {"crs": crs or own_crs, "transform": grid @ Affine.scale(scale), "nodata": np.nan}
    size = {"height": lr.shape[0], "width": lr.shape[1], "count": image.bands, "dtype": lr.dtype}
    with rasterio.open(root / "lr" / f"{source.stem}.tif", "w", "GTiff", **frame, **size) as file:
        file.write(lr.transpose(2, 0, 1))


def make_pairs(args: argparse.Namespace) -> None:
    for source in args.rasters:
        make_pair(source, args.out, args.scale, args.shift, args.crs, args.gain)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rasters", type=Path, nargs="+")
    parser.add_argument("--out", type=new_path, required=True, metavar="DIR")
    parser.add_argument("--scale", type=int, default=4)
    parser.add_argument("--shift", type=float, nargs=2, default=(0, 0), help="LR pixels right and down")
    parser.add_argument("--crs", help="LR's, such as EPSG:3857 (default: the raster's)")
    parser.add_argument("--gain", type=float, nargs="+", default=[1], help="one, or one for each band")
    sys.exit(exit_status(make_pairs, parser.parse_args()))


if __name__ == "__main__":
    main()
