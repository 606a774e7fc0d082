"""Boxes must not depend on the resolution."""

import numpy as np
import PIL.Image
import pytest
import rasterio
from rasters import share_matched, town, write_tiff

from jsrdn.inference.routing import choose_route
from jsrdn.raster.image import Image
from jsrdn.raster.repeats import repeat_factor
from jsrdn.raster.resample import resize


def test_a_scene_of_the_detectors_resolution_is_not_resampled():
    utm = 0.18 / 0.9996
    assert choose_route((utm, utm), 0.18, 4) == ((1, 1), False)
    assert choose_route((0.27, 0.27), 0.18, 4).zoom == pytest.approx((1.5, 1.5))


@pytest.mark.parametrize("gsd", [0.1, 0.2, 0.3, 0.5, 0.6, 0.8, 1.0])
def test_cars_are_found_at_any_resolution(shipped, gsd):
    hr, _, cars = town()
    side = round(384 * 0.2 / gsd)
    found = shipped.predict(resize(hr, (side, side)), gsd=gsd, image=False)
    assert share_matched(found.boxes * 384 / side, cars, 0.6) > 0.75


@pytest.mark.parametrize(
    ("crs", "origin", "steps", "shape"),
    [
        ("EPSG:2263", (1e6, 2e5), (0.2 / 0.3048,) * 2, (384, 384)),  # feet
        ("EPSG:3857", (0, 8_399_738), (0.4, 0.4), (384, 384)),  # at 60° north, Mercator doubles lengths
        ("EPSG:4326", (25, 60), (0.8 / 111_412,) * 2, (96, 192)),  # 40 cm across and 80 cm down
    ],
)
def test_the_units_of_the_crs_are_heeded(shipped, tmp_path, crs, origin, steps, shape):
    hr, _, cars = town()
    grid = rasterio.Affine(steps[0], 0, origin[0], 0, -steps[1], origin[1])
    found = shipped.predict(
        write_tiff(tmp_path / "x.tif", resize(hr, shape), crs=crs, transform=grid), image=False
    )
    assert share_matched(found.boxes * 384 / np.array(shape[::-1] * 2), cars, 0.4) > 0.75


def nearest(pixels, factor):
    side = round(len(pixels) * factor)
    return np.array(PIL.Image.fromarray(pixels).resize((side, side), PIL.Image.NEAREST))


@pytest.mark.parametrize("factor", [1, 1.5, 2, 2.4, 4])
def test_repeated_pixels_are_counted_beside_flat_ground(tmp_path, factor):
    scene = nearest(town()[1], factor)
    scene[:, len(scene) // 3 :] = 255
    assert repeat_factor(Image.open(write_tiff(tmp_path / "x.tif", scene))) == pytest.approx(factor, rel=0.05)


def test_a_scene_of_repeated_pixels_is_taken_at_its_true_resolution(shipped):
    lr = town()[1]
    found = shipped.predict(nearest(lr, 2), gsd=0.36, image=False)
    assert share_matched(found.boxes / 2, shipped.predict(lr, gsd=0.72).boxes) > 0.8
    blocks = shipped.predict(nearest(resize(lr, (40, 40)), 2), gsd=1)
    assert not (len(blocks.boxes) or blocks.searched)
    assert "2 m are too coarse" in blocks.notes[1]


def test_a_fine_scene_is_still_enlarged_by_the_scale(shipped):
    fine = town()[0][:50, :70]
    assert np.array_equal(shipped.predict(fine, gsd=0.1).image, shipped.predict(fine, gsd=0.8).image)


def test_a_model_without_a_resolution_takes_the_scene_as_it_is(shipped, monkeypatch):
    lr, expected = town()[1], shipped.predict(town()[1], gsd=0.72, image=False).boxes
    monkeypatch.setattr(shipped, "description", shipped.description.model_copy(update={"gsd": None}))
    result = shipped.predict(lr, gsd=30, image=False)
    assert np.array_equal(result.boxes, expected)
    assert "knows no resolution" in result.notes[0]
