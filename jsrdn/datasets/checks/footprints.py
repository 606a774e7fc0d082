"""What a model file keeps of its training ground, and which records lie on it."""

import math
import zlib
from collections import defaultdict
from collections.abc import Iterable
from itertools import product

import numpy as np
import shapely

from jsrdn.datasets.records import Record, subsample
from jsrdn.datasets.splits.overlap import SLIVER, located_images
from jsrdn.datasets.transforms.alignment import AlignedImage
from jsrdn.inference.model_format import Footprint
from jsrdn.raster.georeference import DEGREES
from jsrdn.raster.image import Image
from jsrdn.raster.resample import fill_holes, resize
from jsrdn.raster.views import resized, zoom_between
from jsrdn.utils.files import digest

HASH_SIDE = 16
SAME_PICTURE = 32  # bits of the 256 that differ; by chance, half do
THUMBNAIL_SIDE = 288
MAX_READ, PROBE_SIDE = 2**27, 256  # an image of more pixels is only sampled
MAX_CELLS = 64
MAX_IMAGES = 100_000  # a safetensors header holds 100 MB


def footprints(records: list[Record]) -> list[Footprint]:
    """One for each image, and one for all the patches of each scene."""
    boxes, prints = defaultdict(list), []
    for own in _each_footprint(subsample(records, MAX_IMAGES)):
        for scene, box in own.patches.items():
            boxes[scene].append(box)
        if own.picture or own.cells:
            prints.append(own.model_copy(update={"patches": {}}))
    joined = {scene: (*np.min(own, axis=0)[:2], *np.max(own, axis=0)[2:]) for scene, own in boxes.items()}
    return prints + ([Footprint.model_validate({"patches": joined})] if joined else [])


def distinct(prints: Iterable[Footprint]) -> list[Footprint]:
    return list({own.model_dump_json(): own for own in prints}.values())


def trained_on(records: list[Record], prints: list[Footprint]) -> list[Record]:
    """Those that share a picture, a scene's pixels or georeferenced ground with the footprints."""
    if not prints:
        return []
    bits, pictured = np.array([_bits(own) for own in prints]), np.array([bool(own.picture) for own in prints])
    frames = defaultdict(list)
    for own in prints:
        for frame, shape in _shapes(own).items():
            frames[frame].append(shape)
    trees = {frame: shapely.STRtree(shapes) for frame, shapes in frames.items()}

    def is_among_them(own: Footprint) -> bool:
        distances = np.bitwise_count(bits ^ _bits(own)).sum(axis=1)
        alike = np.flatnonzero(pictured & bool(own.picture) & (distances <= SAME_PICTURE))
        pairs = [(shapely.box(*own.part), shapely.box(*prints[index].part)) for index in alike]
        for frame, shape in _shapes(own).items():
            if frame in trees:
                pairs += [(shape, theirs) for theirs in trees[frame].geometries[trees[frame].query(shape)]]
        return any(_overlap(*pair) for pair in pairs)

    return [
        record for record, own in zip(records, _each_footprint(records), strict=True) if is_among_them(own)
    ]


def _each_footprint(records: list[Record]) -> list[Footprint]:
    # Patches often all carry their parent's georeferencing, which then places none of them.
    located = located_images(records)
    doubted = {record.image.georeference for record in records if record.image not in located}
    return [_footprint(record, record.image.georeference not in doubted) for record in records]


def _footprint(record: Record, located: bool) -> Footprint:
    image = record.original or (isinstance(record.image, AlignedImage) and record.lr) or record.image
    patches = {}
    if record.origin or record.usual_gsd:  # a COWC scene has the name that its patches have
        box = np.multiply(
            record.bounds.shifted(*record.origin or (0, 0)).corners, zoom_between(record.image, image) * 2
        )
        patches = {digest(record.scene): box.round().tolist()}
    return Footprint.model_validate(
        {
            "picture": None if record.origin else _picture_hash(image),
            "part": np.divide(record.bounds.corners, record.image.bounds[2:] * 2).round(6).tolist(),
            "patches": patches,
            "cells": _cells(record) if located else {},
        }
    )


def _picture_hash(image: Image) -> str | None:
    """Where a thumbnail is brighter than its surroundings, which outlasts another format, depth or size."""
    side = HASH_SIDE + 2
    if image.width * image.height <= MAX_READ or min(image.width, image.height) < side * PROBE_SIDE:
        if not image.is_small:
            image = resized(image, (THUMBNAIL_SIDE / image.width, THUMBNAIL_SIDE / image.height))
        pixels = fill_holes(*image.read(image.bounds))
    else:
        probes = image.bounds.probes(side, PROBE_SIDE)
        pixels = np.reshape([image.read(probe)[0].mean(axis=(0, 1)) for probe in probes], (side, side, -1))
    small = resize(pixels[..., image.bands // 2, None].astype(np.float32), (side, side))[..., 0].astype(float)
    if not (spread := np.ptp(small)):
        return None  # blank tiles are all alike, and give nothing away
    # Flat parts get bits of their own, or they would make any two pictures agree.
    small += np.random.default_rng(zlib.crc32(small.data)).normal(0, spread * 1e-5, small.shape)
    bits = 4 * small[1:-1, 1:-1] > small[:-2, 1:-1] + small[2:, 1:-1] + small[1:-1, :-2] + small[1:-1, 2:]
    return np.packbits(bits).tobytes().hex() if 0.25 < bits.mean() < 0.75 else None


def _cells(record: Record) -> dict[str, list[list[float]]]:
    if not ((place := record.image.georeference) and place.crs):
        return {}
    x, y, right, bottom = record.bounds.corners
    corners = place.to(DEGREES, np.array([[x, y], [right, y], [right, bottom], [x, bottom]], float))
    if not np.isfinite(corners).all():
        return {}
    corners[:, 0] = np.unwrap(corners[:, 0], period=360)
    spans = [range(math.floor(values.min()), math.floor(values.max()) + 1) for values in corners.T]
    if math.prod(map(len, spans)) > MAX_CELLS:
        return {}
    return {
        digest(f"{east % 360} {north}"): (corners - (east, north)).round(9).tolist()
        for east, north in product(*spans)
    }


def _shapes(own: Footprint) -> dict[str, shapely.Geometry]:
    outlines = {cell: shapely.MultiPoint(points).convex_hull for cell, points in own.cells.items()}
    return outlines | {scene: shapely.box(*box) for scene, box in own.patches.items()}


def _overlap(first: shapely.Geometry, second: shapely.Geometry) -> bool:
    return first.intersection(second).area > SLIVER * min(first.area, second.area)


def _bits(own: Footprint) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(own.picture or "00" * 32), np.uint64)
