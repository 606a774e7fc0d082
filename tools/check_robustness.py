#!/usr/bin/env python
"""How a model's count changes on spoilt copies of labelled images, and how often each score is right."""

import argparse
import io
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import rasterio
import rasterio.shutil
from PIL import Image
from rasterio.vrt import WarpedVRT

from jsrdn import load
from jsrdn.cli import exit_status
from jsrdn.cli.arguments import positive_float
from jsrdn.config.schema import DataSource
from jsrdn.datasets.inputs import model_input
from jsrdn.datasets.readers import read_with_val
from jsrdn.errors import UserError
from jsrdn.evaluation.centres import match_centres
from jsrdn.inference.predictor import Predictor
from jsrdn.structures import Detections

BINS = (0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
BUSY = 30  # boxes in an image whose own change is reported


def _jpeg(pixels: np.ndarray) -> np.ndarray:
    Image.fromarray(pixels).save(file := io.BytesIO(), "jpeg", quality=75)
    return np.array(Image.open(file))


def _deep(pixels: np.ndarray) -> np.ndarray:
    return pixels.astype(np.uint16) * 4 + 100


def _beside(pixels: np.ndarray, level: int, spread: int) -> np.ndarray:
    other = np.random.default_rng(0).normal(level, spread, (len(pixels), pixels.shape[1] // 2, 1))
    return np.hstack([_deep(pixels), other.repeat(3, 2).astype(np.uint16)])


CHANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "JPEG 75": _jpeg,
    "hazy": lambda pixels: (pixels * 0.3 + 150).astype(np.uint8),
    "grey": lambda pixels: np.array(Image.fromarray(pixels).convert("L")),
    "dark": lambda pixels: pixels // 4,
    "16 bits": _deep,
    "16 bits beside a fill": lambda pixels: _beside(pixels, 65535, 0),
    "16 bits beside a cloud": lambda pixels: _beside(pixels, 9000, 60),
}


def _count_in_degrees(model: Predictor, pixels: np.ndarray, gsd: float) -> int:
    """From UTM at 45° north, by nearest neighbour, as gdalwarp does by default."""
    height, width, bands = pixels.shape
    transform = rasterio.Affine(gsd, 0, 600_000, 0, -gsd, 5_000_000)
    with TemporaryDirectory() as folder:
        metres, degrees = Path(folder, "metres.tif"), Path(folder, "degrees.tif")
        with rasterio.open(
            metres, "w", "GTiff", width, height, bands, "EPSG:32633", transform, "uint8"
        ) as file:
            file.write(pixels.transpose(2, 0, 1))
        with rasterio.open(metres) as file, WarpedVRT(file, crs="EPSG:4326") as warped:
            rasterio.shutil.copy(warped, degrees, driver="GTiff")
        return len(model.predict(degrees, image=False).boxes)


def check(args: argparse.Namespace) -> None:
    model, counts, matches = load(args.model), [], []
    for record in read_with_val(DataSource(root=args.data, gsd=args.gsd)).split(args.split):
        given = model_input(record, model.description.scale, args.reduce)
        pixels, gsd = given.image.read(given.image.bounds)[0], given.gsd
        if not (gsd and record.gsd and pixels.dtype == np.uint8):
            raise UserError(f"{record.image.path} must be an 8-bit image with a resolution: see --gsd.")
        result = model.predict(pixels, gsd=gsd, score=BINS[0], image=False)
        found = Detections(given.to_record(result.boxes), result.scores, result.labels)
        matches.append(match_centres(record.objects, found, (record.gsd, record.gsd)))
        copies = [pixels, *(change(pixels) for change in CHANGES.values())]
        own = [len(model.predict(copy, gsd=gsd, image=False).boxes) for copy in copies]
        counts.append([*own, _count_in_degrees(model, pixels, gsd)])
    clean, *changed = np.transpose(counts)
    print(f"Change of the count of {clean.sum()}, in percent (the largest in an image of {BUSY}+ boxes)")
    for name, own in zip([*CHANGES, "in degrees"], changed, strict=True):
        worst = np.abs(own / clean.clip(1) - 1)[clean >= BUSY].max(initial=0)
        print(f"  {name}: {100 * (own.sum() / max(1, clean.sum()) - 1):+.1f} ({100 * worst:.0f})")
    print("Boxes that are right by centres, in percent (of how many)")
    scores, right = np.hstack([each.scores for each in matches]), np.hstack([each.right for each in matches])
    totals, hits = (np.histogram(each, BINS)[0] for each in (scores, scores[right]))
    for low, high, total, hit in zip(BINS, BINS[1:], totals, hits, strict=False):
        print(f"  score {low}–{high}: {100 * hit / max(1, total):.0f} ({total})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--data", required=True, metavar="DIR")
    parser.add_argument("--split", default="val")
    parser.add_argument(
        "--gsd", type=positive_float, metavar="M", help="metres a pixel, if the data doesn't say it"
    )
    parser.add_argument("--reduce", type=int, default=1, choices=range(1, 9), help="reduce each image first")
    sys.exit(exit_status(check, parser.parse_args()))


if __name__ == "__main__":
    main()
