"""Seeded properties of windows, tiles and boxes, against pixel masks and shapely."""

import numpy as np
import pytest
import shapely

from jsrdn.inference.tiling import tile_windows
from jsrdn.structures import Objects, Window

SIDE = 64
CANVAS = Window(0, 0, 2 * SIDE, 2 * SIDE)
ROUNDS = 300


def random_window(rng, grid=1):
    return Window(
        *(rng.integers(0, SIDE // 2, 2) // grid * grid).tolist(), *rng.integers(1, SIDE, 2).tolist()
    )


def mask(window):
    rows, columns = np.indices((2 * SIDE, 2 * SIDE))
    return (columns >= window.x) & (columns < window.right) & (rows >= window.y) & (rows < window.bottom)


def random_objects(rng):
    starts = rng.uniform(-8, SIDE, (20, 2)).round(int(rng.integers(2)))  # whole numbers land on edges
    return Objects.of(np.hstack([starts, starts + rng.integers(1, 24, (20, 2))]), np.arange(20))


def test_windows_meet_and_reduce_as_their_pixels_do(rng):
    for _ in range(ROUNDS):
        first, second, scale = random_window(rng), random_window(rng), int(rng.choice([1, 2, 4, 8]))
        assert (mask(first.intersection(second)) == mask(first) & mask(second)).all()
        side = 2 * SIDE // scale
        touched = mask(first).reshape(side, scale, side, scale).any(axis=(1, 3))
        assert (mask(first.reduced(scale))[:side, :side] == touched).all()
        assert mask(first)[first.slices_in(CANVAS)].sum() == mask(first).sum()


def test_tiles_hold_each_pixel_and_each_centre_once(rng):
    for _ in range(ROUNDS // 3):
        scale = int(rng.integers(1, 5))
        bounds, boxes = random_window(rng, scale), random_objects(rng).boxes
        size, margin = (scale * int(n) for n in rng.integers((4, 0), 12))
        tiles = tile_windows(bounds, size, margin)
        assert (sum(mask(core) for core, _ in tiles) == mask(bounds)).all()
        assert (sum(core.holds_centres(boxes) for core, _ in tiles) == bounds.holds_centres(boxes)).all()
        for core, window in tiles:
            assert not (mask(window) & ~mask(bounds)).any()
            assert not (mask(core.grown(margin)) & mask(bounds) & ~mask(window)).any()


def test_clipped_boxes_are_shapelys(rng):
    for _ in range(ROUNDS):
        window, objects, least = random_window(rng), random_objects(rng), rng.choice([0, 0.31, 0.87])
        whole = shapely.box(*objects.boxes.T)
        parts = shapely.intersection(whole, shapely.box(window.x, window.y, window.right, window.bottom))
        shown = shapely.area(parts) > least * shapely.area(whole)
        clipped = objects.clipped(window, least)
        assert clipped.labels.tolist() == np.flatnonzero(shown).tolist()
        assert clipped.boxes == pytest.approx(shapely.bounds(parts[shown]))
