"""Depots and car parks of real cut-outs, in rows at any angle. Real imagery has few buses in a row."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from jsrdn.config.schema import Pasting
from jsrdn.datasets.records import Record
from jsrdn.errors import UserError
from jsrdn.rectangles import box_corners, boxes_around, corners_of, rectangles_of
from jsrdn.structures import Objects, Window, as_float, as_uint8

FINE = 2  # a lot is laid out this much larger than the crop
RIM = 0.5  # of a vehicle's width: the ground around it that tells the paving's colour
LONGEST, STRETCH = 10, 1.5  # a long vehicle is stretched by up to the second, to the first in widths
FLEET, SLANTED = 0.5, 0.4  # the chances that a lot has one or two models of vehicle, and slanted bays
MAX_BAYS = 12
GREYER = 0.6  # the share of its colour that the paving loses, or it might look like a lawn


class CutOut(NamedTuple):
    pixels: np.ndarray  # 0–1, with the length across
    ground: np.ndarray  # the colour around it
    gsd: float | None
    label: int
    long: bool


class Paster:
    """`prepared` gives a record as its crops read it."""

    def __init__(self, records: Sequence[Record], settings: Pasting, prepared: Callable[[Record], Record]):
        if all(record.lr for record in records):
            raise UserError(
                "data.pasting works only where training makes its own LR, and these images are pairs or "
                "coarse. Add fine ones, or set data.pasting=None."
            )
        self._long_share, self._prepared = settings.long, prepared
        self._places: dict[bool, list[tuple[Record, int]]] = {False: [], True: []}
        # Several sources may read one image.
        for record in {
            (record.image.path, record.bounds): record for record in records if record.objects
        }.values():
            objects = record.objects
            if not (settings.coarsest and (record.gsd or np.inf) > settings.coarsest):
                around = boxes_around(objects.corners)
                whole = (record.bounds.grown(-1).clip(around) == around).all(axis=1)
                for index in np.flatnonzero(whole & ~objects.crowd).tolist():
                    self._places[bool(objects.long[index])].append((record, index))
        if not any(self._places.values()):
            raise UserError(
                "data.pasting needs turned boxes, in images no coarser than its 'coarsest'. "
                "Add such labels, or set data.pasting=None."
            )

    def __call__(
        self, pixels: np.ndarray, objects: Objects, gsd: float | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, Objects]:
        """The crop with one lot near its middle, and its objects. The lot is paved, or it might be a roof."""
        long = bool(rng.random() < self._long_share)
        places = self._places[long] or self._places[not long]
        drawn = rng.integers(len(places), size=rng.integers(1, 3) if rng.random() < FLEET else 6)
        cut_outs = [_cut_out(self._prepared(places[each][0]), places[each][1]) for each in drawn]
        cut_outs = [_at_size(each, gsd, rng) for each in cut_outs]
        bays = _bays(cut_outs, rng)
        layers, boxes, outline = _drawn_lot(bays, rng)

        middle = np.array(pixels.shape[1::-1]) * rng.uniform(0.3, 0.7, 2)
        turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(0, 360), 1)[:, :2]
        shift = middle - turn @ outline.mean(axis=0) / FINE
        # OpenCV counts from a pixel's centre.
        warp = np.column_stack([turn, shift + turn @ (0.5, 0.5) - 0.5])
        layers = cv2.resize(layers, None, fx=1 / FINE, fy=1 / FINE, interpolation=cv2.INTER_AREA)
        layers = cv2.warpAffine(layers, warp, pixels.shape[1::-1], flags=cv2.INTER_CUBIC)
        result = as_float(pixels) * (1 - layers[..., -1:].clip(0, 1)) + layers[..., :-1]

        corners, outline = (points @ turn.T / FINE + shift for points in (box_corners(boxes), outline))
        labels, longs = zip(*((each.label, each.long) for each, _ in bays), strict=True)
        added = Objects.of(boxes_around(corners), labels, long=longs, corners=corners)
        objects = Objects.joined([_beside(objects, shapely.Polygon(outline)), added])
        return as_uint8(result) if pixels.dtype == np.uint8 else result, objects


def _cut_out(record: Record, index: int) -> CutOut:
    rectangle = rectangles_of(record.objects.corners[[index]])
    length, width, rim = (max(1, round(side)) for side in rectangle[0, [2, 3, 3]] * (1, 1, RIM))
    size = np.array([length, width]) + 2 * rim
    corners = corners_of(rectangle + 2 * rim * np.array([0, 0, 1, 1, 0]))
    x, y, right, bottom = boxes_around(corners)[0].astype(int).tolist()
    window = Window(x, y, right - x, bottom - y).grown(3)
    pairs = corners[0, :3] - window[:2], size * np.array([(0, 0), (1, 0), (1, 1)])
    warp = cv2.getAffineTransform(*((points - 0.5).astype(np.float32) for points in pairs))
    level = cv2.warpAffine(as_float(record.read(window, 1)[0]), warp, size.tolist(), flags=cv2.INTER_CUBIC)
    ground = np.median(np.vstack([*level[[0, -1]], level[:, 0], level[:, -1]]), axis=0)
    ground += GREYER * (ground.mean() - ground)
    objects = record.objects
    return CutOut(level[rim:-rim, rim:-rim], ground, record.gsd, objects.labels[index], objects.long[index])


def _at_size(cut_out: CutOut, gsd: float | None, rng: np.random.Generator) -> CutOut:
    """In the lot's pixels, and facing either way."""
    width, length = np.multiply(
        cut_out.pixels.shape[:2], FINE * (cut_out.gsd / gsd if cut_out.gsd and gsd else 1)
    )
    if cut_out.long:
        length = min(length * max(1, STRETCH ** rng.uniform(-1, 1)), max(length, LONGEST * width))
    size = max(2, round(length)), max(2, round(width))
    pixels = cv2.resize(cut_out.pixels, size, interpolation=cv2.INTER_CUBIC)
    return cut_out._replace(pixels=pixels[:, :: rng.choice([-1, 1])] * np.float32(rng.uniform(0.85, 1.1)))


def _bays(cut_outs: list[CutOut], rng: np.random.Generator) -> list[tuple[CutOut, np.ndarray]]:
    """One or two rows of level vehicles, each with its first corner."""
    width, length = np.max([each.pixels.shape[:2] for each in cut_outs], axis=0)
    pitch, taken = width * rng.uniform(1.08, 1.6), rng.uniform(0.6, 1.2)
    slant = pitch * rng.uniform(-1, 1) * (rng.random() < SLANTED)
    count, step = round(MAX_BAYS ** rng.random() ** 0.6), length + width * 3 ** rng.uniform(-1.2, 1)
    places = [(row, bay) for row in range(rng.integers(1, 3)) for bay in range(count)]
    return [
        (
            cut_outs[rng.integers(len(cut_outs))],
            np.array([row * step + bay * slant + rng.uniform(0, width / 4), bay * pitch]),
        )
        for row, bay in places
        if (row, bay) == (0, 0) or rng.random() < taken
    ]


def _drawn_lot(
    bays: list[tuple[CutOut, np.ndarray]], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its colours times their opacity with that opacity as a last band, its vehicles' boxes, its outline."""
    first = bays[0][0]
    width, starts = len(first.pixels), np.array([start for _, start in bays])
    border = width * rng.uniform(0.3, 3)
    starts = (starts - starts.min(axis=0) + border + 2 * width).astype(int)
    boxes = np.hstack([starts, starts + [each.pixels.shape[1::-1] for each, _ in bays]])
    hull = shapely.multipoints(box_corners(boxes).reshape(-1, 2)).convex_hull
    outline = shapely.get_coordinates(hull.buffer(border, join_style="mitre", mitre_limit=1.5))
    shape = tuple(int(side + border + 2 * width) // FINE * FINE for side in boxes[:, :1:-1].max(axis=0))
    paving, shade, body = np.zeros((3, *shape), np.float32)
    colours = np.zeros((*shape, first.pixels.shape[2]), np.float32)
    sun = rng.uniform(-1, 1, 2) * width * rng.uniform(0.1, 1)
    for (cut_out, _), (x, y, right, bottom), corners in zip(bays, boxes, box_corners(boxes), strict=True):
        colours[y:bottom, x:right], body[y:bottom, x:right] = cut_out.pixels, 1
        cv2.fillConvexPoly(shade, cv2.convexHull(np.vstack([corners, corners + sun]).astype(np.int32)), [1])
    cv2.fillConvexPoly(paving, outline.astype(np.int32), [1])
    # Softened only inward, so that the rim of a cut-out's own ground fades.
    body *= 2 * cv2.GaussianBlur(body, (0, 0), max(0.5, width / 20)).clip(0.25) - 0.5
    body = body.clip(0, 1)[..., None]
    paving = cv2.GaussianBlur(paving, (0, 0), rng.uniform(0.5, 4))[..., None]
    light = 1 - rng.uniform(0.2, 0.75) * cv2.GaussianBlur(shade, (0, 0), 1)[..., None]
    stains = cv2.resize(rng.standard_normal(rng.integers(4, 40, 2), np.float32), shape[::-1])[..., None]
    ground = (
        first.ground * np.float32(rng.uniform(0.8, 1.3)) * (1 + np.float32(rng.uniform(0, 0.08)) * stains)
    )
    colours = body * colours + (1 - body) * light * paving * ground
    return np.dstack([colours, 1 - (1 - body) * light * (1 - paving)]), boxes, outline


def _beside(objects: Objects, lot: shapely.Polygon) -> Objects:
    """What the paving covers is gone. What the lot may hide in part counts neither way."""
    shapes = shapely.polygons(objects.outlines)
    return replace(objects, crowd=objects.crowd | shapely.intersects(shapes, lot))[
        ~shapely.within(shapes, lot)
    ]
