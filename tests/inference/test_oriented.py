"""Turned boxes must land on their objects, whatever happens to the scene on the way."""

import json

import numpy as np
import pytest
import rasterio.warp
import shapely
from PIL import Image as Pillow
from rasterio import Affine
from rasters import write_tiff
from scipy import ndimage

from jsrdn.inference.backends.base import TileGeometry
from jsrdn.inference.merging import distinct_rectangles
from jsrdn.inference.model_format import SHIPPED_FILE, read_description
from jsrdn.inference.pipeline import Options
from jsrdn.inference.predictor import Predictor
from jsrdn.inference.writers.folder import ResultFolder
from jsrdn.raster.views import reoriented
from jsrdn.rectangles import angles_between, boxes_around, corners_of
from jsrdn.structures import Detections

DARK, BRIGHT = 20, 230
LENGTH, WIDTH, SPACING = 16, 4, 27  # metres


class BarFinder:
    """Finds bright bars by their moments, which are exact to a small part of a pixel."""

    geometry = TileGeometry(sr_margin=2, detector_margin=96, grid=32)
    precision, batch_pixels, callers = "fp32", 0, 2

    def enlarge(self, images):
        return images.repeat(4, 1).repeat(4, 2)

    def detect(self, images, min_score):
        mass = (255 * images[0, ..., 0] - DARK) / (BRIGHT - DARK)
        blobs, rectangles = ndimage.label(mass > 0.03)[0], []
        for number in set(np.unique(blobs)) - {0, *blobs[[0, -1]].flat, *blobs[:, [0, -1]].flat}:
            points, weights = np.argwhere(blobs == number)[:, ::-1] + 0.5, mass[blobs == number]
            if weights.sum() > 100:
                variances, axes = np.linalg.eigh(np.cov(points.T, aweights=weights))
                centre, sides = np.average(points, 0, weights), np.sqrt(12 * variances[::-1])
                rectangles.append([*centre, *sides, np.arctan2(axes[1, 1], axes[0, 1])])
        corners = corners_of(np.reshape(rectangles, (-1, 5)))
        return [
            Detections(boxes_around(corners), np.ones(len(corners)), np.zeros(len(corners), int), corners)
        ]


@pytest.fixture(scope="module")
def finder():
    about = read_description(SHIPPED_FILE).model_copy(update={"values": "fixed", "gsd": 0.165})
    return Predictor(BarFinder(), about, SHIPPED_FILE)


def bars_at(east, north, bearings):
    """Which of the points, in metres from the middle, lie on a 3×3 grid of bars."""
    column, row = (np.round(each / SPACING).clip(-1, 1) for each in (east, north))
    turn = np.radians(bearings[row.astype(int) + 1, column.astype(int) + 1])
    x, y = east - column * SPACING, north - row * SPACING
    along, across = x * np.sin(turn) + y * np.cos(turn), x * np.cos(turn) - y * np.sin(turn)
    return (np.abs(along) < LENGTH / 2) & (np.abs(across) < WIDTH / 2)


def picture(side, to_metres, bearings):
    rows, columns = (np.indices((3 * side, 3 * side)) + 0.5) / 3
    cover = bars_at(*to_metres(columns, rows), bearings).reshape(side, 3, side, 3).mean(axis=(1, 3))
    return np.round(DARK + (BRIGHT - DARK) * cover).astype(np.uint8)


def check(corners, measures, bearings):
    """`corners` are in metres east and north of the middle."""
    cells = np.round(corners.mean(axis=1) / SPACING).astype(int)
    assert len(set(map(tuple, cells))) == len(cells) == 9
    wanted = np.radians(bearings[cells[:, 1] + 1, cells[:, 0] + 1])
    true = corners_of(np.column_stack([cells * SPACING, [(LENGTH, WIDTH)] * 9, np.pi / 2 - wanted]))
    assert shapely.hausdorff_distance(shapely.polygons(corners), shapely.polygons(true)).max() < 0.5
    lengths, widths, angles = measures
    np.testing.assert_allclose([lengths, widths], [[LENGTH] * 9, [WIDTH] * 9], atol=0.5)
    assert np.degrees(angles_between(np.radians(angles), wanted)).max() < 1
    assert min(angles) >= 0 and max(angles) <= 180


@pytest.mark.parametrize("seed", range(8))
def test_corners_and_angles_follow_flips_turns_and_tiles(finder, seed, tmp_path):
    rng = np.random.default_rng(seed)
    gsd, bearings = rng.choice([0.25, 0.5, 0.66, 0.9]), rng.uniform(0, 180, (3, 3))
    side, options = round(90 / gsd), Options(gsd=gsd, tile=int(rng.choice([32, 64, 256])), image=False)

    def to_metres(x, y):
        return (x - side / 2) * gsd, (side / 2 - y) * gsd

    path = write_tiff(
        tmp_path / "a.tif",
        picture(side, to_metres, bearings)[..., None],
        crs=None,
        transform=Affine.identity(),
    )
    with finder.opened(path, options) as job:
        view = reoriented(job.scene.image, seed + 1)
        found = view.to_source(finder.find(view, options))
        check(np.dstack(to_metres(*found.corners.transpose(2, 0, 1))), job.measure(found).T, bearings)
    np.testing.assert_allclose(found.boxes, boxes_around(found.corners))


@pytest.mark.parametrize("crs", ["EPSG:32635", "EPSG:4326", "EPSG:3857", "EPSG:3413"])
@pytest.mark.parametrize("seed", range(3))
def test_geojson_has_true_rectangles_and_bearings_on_any_grid(finder, crs, seed, tmp_path):
    rng = np.random.default_rng([seed, int(crs[5:])])
    bearings, side = rng.uniform(0, 180, (3, 3)), 200
    longitude, latitude = rng.uniform(24, 30), rng.uniform(35, 55)
    local = f"+proj=aeqd +lon_0={longitude} +lat_0={latitude} +datum=WGS84"
    (x, next_x), (y, next_y) = rasterio.warp.transform(local, crs, [0, 0], [0, rng.uniform(0.7, 0.9)])
    step = np.hypot(next_x - x, next_y - y)
    # A grid in degrees is never turned. The others are, and one in three is mirrored too.
    turn = Affine.rotation(0 if crs == "EPSG:4326" else rng.uniform(0, 360))
    grid = Affine.translation(x, y) @ turn @ Affine.scale(step, step if seed == 2 else -step)
    grid @= Affine.translation(-side / 2, -side / 2)
    # Over so little ground, the projection is affine.
    ends = np.array([(0, 0), (side, 0), (0, side)]) * 0.1 + side / 2
    metres = np.transpose(rasterio.warp.transform(crs, local, *(grid @ tuple(ends.T))))
    to_metres = Affine(*np.linalg.solve(np.column_stack([ends, np.ones(3)]), metres).T.flat)
    pixels = picture(side, lambda *point: to_metres @ point, bearings)
    path = write_tiff(tmp_path / "a.tif", pixels[..., None], crs=crs, transform=grid)

    ResultFolder(tmp_path / "out", {path: "a"}, False).write(finder, path, "a", Options(tile=64, image=False))
    features = json.loads((tmp_path / "out/a.geojson").read_text())["features"]
    rings = np.array([feature["geometry"]["coordinates"][0] for feature in features])
    assert shapely.is_ccw(shapely.linearrings(rings)).all()
    corners = np.transpose(rasterio.warp.transform("EPSG:4326", local, *rings[:, :4].reshape(-1, 2).T))
    measures = [[feature["properties"][key] for feature in features] for key in ("length", "width", "angle")]
    check(corners.reshape(-1, 4, 2), measures, bearings)
    result = finder.predict(path, tile=64, image=False)
    np.testing.assert_allclose([result.lengths, result.widths], measures[:2], atol=0.006)


def test_a_plain_picture_gets_corners_beside_its_upright_boxes(finder, tmp_path):
    bearings, path = np.full((3, 3), 30.0), tmp_path / "a.png"
    Pillow.fromarray(picture(150, lambda x, y: ((x - 75) * 0.6, (75 - y) * 0.6), bearings)).save(path)
    ResultFolder(tmp_path / "out", {path: "a"}, False).write(finder, path, "a", Options(gsd=0.6))
    items = json.loads((tmp_path / "out/a.json").read_text())
    corners = np.array([item["corners"] for item in items])
    measures = [[item[key] for item in items] for key in ("length", "width", "angle")]
    check((corners - 75) * (0.6, -0.6), measures, bearings)
    boxes = np.array([item["bbox"] for item in items]).reshape(-1, 2, 2).cumsum(axis=1)
    np.testing.assert_allclose(boxes.reshape(-1, 4), boxes_around(corners), atol=0.002)
    # The preview's lines follow the turned outline, and not the box.
    red, _, blue = np.asarray(Pillow.open(tmp_path / "out/a_preview.jpg")).astype(int).transpose(2, 0, 1)
    drawn = shapely.points(np.argwhere(red - blue > 120)[:, ::-1] + 0.5)
    outlines = shapely.multilinestrings(shapely.linearrings(4 * corners))
    assert len(drawn) > 1000 and shapely.distance(drawn, outlines).max() < 2


def test_duplicates_go_and_neighbours_in_a_diagonal_row_stay():
    buses = [[14 * bay, -14 * bay, 80, 16, np.pi / 4] for bay in range(3)]
    twin, half = [5, 5, 78, 17, 0.8], [-14, -14, 28, 12, np.pi / 4]
    corners = corners_of(np.array([*buses, twin, half]))
    assert distinct_rectangles(corners, np.linspace(0.9, 0.5, 5)).tolist() == [True] * 3 + [False] * 2
