#!/usr/bin/env python
"""Compares a config's sensor model with real imagery: by spectrum in a table, and by eye in a picture."""

import argparse
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.signal.windows import hann

from jsrdn.cli import exit_status
from jsrdn.cli.arguments import new_path, positive_float
from jsrdn.config.loading import load_settings
from jsrdn.config.schema import DataSource, SensorSettings
from jsrdn.datasets.checks.findings import Findings
from jsrdn.datasets.readers import read_folder
from jsrdn.datasets.records import Record
from jsrdn.datasets.transforms.sensor import sensed
from jsrdn.errors import UserError
from jsrdn.raster.resample import resize
from jsrdn.structures import Window, box_centres

SIDE, CROPS, SHOWN = 48, 300, 8
BANDS = ((0.05, 0.12), (0.2, 0.3), (0.4, 0.5))  # cycles a pixel; the first is the reference


def _records(root: Path) -> list[Record]:
    records = read_folder(DataSource(root=str(root)), True, Findings()).records
    if not (known := [record for record in records if record.objects.count and record.gsd]):
        raise UserError(f"The images in {root} state no resolution. Georeference them, or give each a gsd.")
    if deep := next((record for record in known if not record.image.layout.eight_bit), None):
        raise UserError(f"{deep.image.path} is not 8-bit. Convert it with gdal_translate -ot Byte -scale.")
    return known


def _crops(records: list[Record], gsd: float, settings: SensorSettings | None) -> list[np.ndarray]:
    """Each around an object, so that the sets show like ground. A `gsd` of 0 keeps the pixels."""
    rng, crops = np.random.default_rng(0), []
    for index in rng.integers(len(records), size=CROPS):
        record = records[index]
        side = round(SIDE * gsd / record.gsd) if gsd and record.gsd else SIDE
        corner = rng.choice(box_centres(record.objects.boxes)) - side / 2
        x, y = corner.clip(0, np.subtract(record.bounds[2:], side).clip(0)).astype(int).tolist()
        window = Window(x, y, side, side)
        boxes = record.objects.clipped(window).shifted(-x, -y).boxes
        crops.append(resize(sensed(record.read(window, 1)[0], SIDE, boxes, settings, rng), (SIDE, SIDE)))
    return crops


def _falloff(crop: np.ndarray) -> list[float]:
    """The power of brightness and then of colour in each band, in dB against the reference band."""
    grey = crop.mean(axis=2)
    radii = np.hypot(*np.meshgrid(*[np.fft.fftfreq(SIDE)] * 2))
    values = []
    for plane in (grey, crop[..., 0] - crop[..., 2].astype(float)):
        power = np.abs(np.fft.fft2((plane - plane.mean()) * np.outer(hann(SIDE), hann(SIDE)))) ** 2 + 1e-9
        reference, *others = (power[(low <= radii) & (radii < high)].mean() for low, high in BANDS)
        values += (10 * np.log10(np.array(others) / reference)).tolist()
    return values


def compare(args: argparse.Namespace) -> None:
    fine, sensor = _records(args.fine), load_settings(args.config).data.sensor
    if sensor is None:
        raise UserError(f"{args.config} has no data.sensor. Give a config that has, such as shipped.py.")
    sets = {"bicubic": _crops(fine, args.gsd, None), "sensor model": _crops(fine, args.gsd, sensor)}
    sets |= {str(root): _crops(_records(root), 0, None) for root in args.real}
    headings = [f"{kind} {low}–{high}" for kind in ("brightness", "colour") for low, high in BANDS[1:]]
    print("dB: median (5th to 95th percentile)", *headings, sep=" | ")
    for name, crops in sets.items():
        spans = np.percentile([_falloff(crop) for crop in crops], (50, 5, 95), axis=0).T
        print(name, *(f"{usual:.0f} ({low:.0f} to {high:.0f})" for usual, low, high in spans), sep=" | ")
    if args.picture:
        rows = np.vstack([np.hstack(crops[:SHOWN]) for crops in sets.values()])
        Image.fromarray(resize(rows, (3 * len(rows), 3 * rows.shape[1]))).save(args.picture, "png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("fine", type=Path, help="labelled 8-bit imagery for the sensor model to reduce")
    parser.add_argument("real", type=Path, nargs="+", help="labelled 8-bit imagery of real coarse sensors")
    parser.add_argument(
        "--gsd", type=positive_float, default=0.55, metavar="M", help="metres a pixel to reduce to"
    )
    parser.add_argument("--picture", type=new_path, metavar="FILE", help="a PNG, with a row for each line")
    sys.exit(exit_status(compare, parser.parse_args()))


if __name__ == "__main__":
    main()
