"""A result must not depend on the tile, nor boxes on the resolution."""

import numpy as np
import PIL.Image
import pytest
import rasterio
from rasters import share_matched, town, write_tiff

import jsrdn
from jsrdn.inference.merging import Merger
from jsrdn.inference.sweep import Sweep
from jsrdn.raster import resized as resized_module
from jsrdn.raster.image import Image
from jsrdn.raster.repeats import repeat_factor
from jsrdn.raster.resample import resize
from jsrdn.raster.resized import resized
from jsrdn.structures import Detections, Window


@pytest.fixture(scope="module")
def odd_scene():
    return town(size=768)[1][:149, :187]


@pytest.fixture(scope="module")
def untiled(shipped, odd_scene):
    return shipped.predict(odd_scene, tile=1000)


@pytest.mark.parametrize("tile", [1, 50, 96, 160])
def test_tiles_give_the_untiled_result(shipped, odd_scene, untiled, tile):
    tiled = shipped.predict(odd_scene, tile=tile)
    assert tiled.image.shape == (4 * 149, 4 * 187, 3)
    assert np.abs(tiled.image.astype(int) - untiled.image).max() <= 1
    assert len(untiled.boxes) > 50
    assert share_matched(tiled.boxes, untiled.boxes, 0.9) >= 0.98


def test_tiles_in_bf16_stay_within_two_grey_levels(shipped, odd_scene):
    exact = shipped.predict(odd_scene[:40, :90])
    tiled = jsrdn.load(device="cpu", precision="bf16").predict(odd_scene[:40, :90], tile=32)
    assert np.abs(tiled.image.astype(int) - exact.image).max() <= 2
    assert not np.array_equal(tiled.image, exact.image)


def test_the_untiled_result_is_the_networks_own(shipped, odd_scene, untiled):
    (plain,) = shipped.model([odd_scene])
    assert np.abs(plain.image.astype(int) - untiled.image).max() <= 1
    kept = plain.detections.scores >= shipped.description.score_threshold
    np.testing.assert_allclose(untiled.boxes * 4, plain.detections.boxes[kept], atol=0.01)


def test_deep_values_are_scaled_once_for_the_scene(shipped, odd_scene):
    deep = (odd_scene[:70] * np.linspace(2, 8, 187)[:, None]).astype(np.uint16)
    whole, tiled = (shipped.predict(deep, tile=tile).image for tile in (1000, 32))
    assert np.abs(whole.astype(int) - tiled).max() <= 8


@pytest.mark.parametrize("gsd", [0.1, 0.35, 0.45, 0.6, 1.0])
def test_tiles_give_the_untiled_boxes_at_any_resolution(shipped, gsd):
    scene = resize(town(size=512)[0], (round(512 * 0.2 / gsd),) * 2)[:-3]
    whole, tiled = (shipped.predict(scene, gsd=gsd, tile=tile, image=False).boxes for tile in (1000, 32))
    assert len(whole) > 20
    assert share_matched(tiled, whole, 0.9) >= 0.98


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
    assert share_matched(found.boxes / 2, shipped.predict(lr).boxes) > 0.8
    blocks = shipped.predict(nearest(resize(lr, (40, 40)), 2), gsd=1, image=False)
    assert not len(blocks.boxes)
    assert "2 m are too coarse" in blocks.notes[1]


def test_a_fine_scene_is_still_enlarged_by_the_scale(shipped):
    fine = town()[0][:50, :70]
    assert np.array_equal(shipped.predict(fine, gsd=0.1).image, shipped.predict(fine, gsd=0.8).image)


@pytest.mark.parametrize("shape", [(1, 1), (2, 7), (5, 33)])
@pytest.mark.parametrize("gsd", [None, 0.1, 0.45])
def test_a_scene_may_be_tiny(shipped, shape, gsd):
    result = shipped.predict(np.full(shape, 90, np.uint8), gsd=gsd, tile=32)
    assert result.image.shape == (4 * shape[0], 4 * shape[1])
    assert result.image.mean() == pytest.approx(90, abs=4)


def test_empty_windows_are_skipped(shipped, monkeypatch):
    scene, seen, run = np.zeros((256, 256, 3), np.uint8), [], Sweep._run
    scene[:32, :32] = town()[1][:32, :32]
    monkeypatch.setattr(Sweep, "_run", lambda self, inputs: seen.extend(inputs) or run(self, inputs))
    image = shipped.predict(scene, tile=64).image
    assert len(seen) == 1
    assert not image[128:].any()
    assert image[:128, :128].mean() == pytest.approx(scene[:32, :32].mean(), abs=3)


def test_one_nan_spoils_nothing_around_it(shipped):
    _, lr, cars = town()
    clean = (lr / 255).astype(np.float32)
    x, y = ((cars[0, :2] + cars[0, 2:]) / 8).astype(int)
    holed = clean.copy()
    holed[y, x] = np.nan
    before, after = shipped.predict(clean), shipped.predict(holed)
    missing = np.isnan(after.image).any(axis=2)
    assert missing.sum() == 16
    assert missing[4 * y : 4 * y + 4, 4 * x : 4 * x + 4].all()
    far = np.ones_like(missing)
    far[max(0, 4 * y - 16) : 4 * y + 20, max(0, 4 * x - 16) : 4 * x + 20] = False
    assert np.abs(after.image - before.image)[far].max() < 2 / 255
    assert share_matched(after.boxes, before.boxes) > 0.9


@pytest.mark.parametrize("seed", range(10))
def test_an_object_on_a_seam_is_kept_once(seed):
    rng = np.random.default_rng(seed)
    # A lattice that puts many centres right on the seams.
    centres = np.dstack(np.meshgrid(*[np.arange(16, 250, 16)] * 2)).reshape(-1, 2)
    objects, merger = np.hstack([centres - 5, centres + 5]), Merger(slack=4)
    for core in Window(0, 0, 256, 256).cut(int(rng.choice([32, 48, 64]))):
        seen = objects[core.grown(24).holds_centres(objects)]
        boxes = seen + rng.uniform(-0.5, 0.5, seen.shape)
        merger.add(Detections(boxes, rng.random(len(seen)), np.zeros(len(seen), int)), core)
    found = merger.result()
    assert len(found.boxes) == len(objects)
    assert share_matched(found.boxes, objects) == 1


def test_a_seam_keeps_other_classes_and_what_one_tile_told_apart():
    merger, box = Merger(slack=4), np.array([27.0, 10, 37, 20])
    merger.add(
        Detections(np.array([box, box + 1]), np.array([0.9, 0.8]), np.array([0, 0])), Window(0, 0, 32, 32)
    )
    merger.add(
        Detections(np.array([box - 1.1, box]), np.array([0.7, 0.6]), np.array([1, 0])), Window(32, 0, 32, 32)
    )
    assert merger.result().scores.tolist() == [0.9, 0.8, 0.7]


def test_an_object_keeps_only_its_best_class():
    merger, boxes = Merger(slack=4), np.array([[10.0, 10, 20, 20], [10, 10, 20, 21], [14, 10, 24, 20]])
    merger.add(Detections(boxes, np.array([0.6, 0.9, 0.5]), np.array([0, 1, 0])), Window(0, 0, 32, 32))
    assert merger.result().scores.tolist() == [0.9, 0.5]


@pytest.mark.parametrize("seed", range(8))
def test_a_resized_window_is_that_of_pillows_whole_image(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(resized_module, "SOURCE_SIDE", 20)
    pixels = rng.uniform(1, 1000, (*rng.integers(40, 90, 2), 1)).astype(np.float32)
    image = Image.open(write_tiff(tmp_path / "x.tif", pixels), all_bands=True)
    view = resized(image, tuple(np.exp(rng.uniform(-1.6, 1.2, 2))))
    expected = np.array(
        PIL.Image.fromarray(pixels[..., 0]).resize((view.width, view.height), PIL.Image.BICUBIC)
    )
    window = Window(*map(int, rng.integers(0, 6, 2)), 70, 50).intersection(view.bounds)
    np.testing.assert_allclose(
        view.decode(window)[0][..., 0], expected[window.slices_in(view.bounds)], atol=0.01
    )
    assert view.georeference.transform @ (view.width, view.height) == pytest.approx(
        image.georeference.transform @ (image.width, image.height)
    )


def test_a_model_without_a_resolution_takes_the_scene_as_it_is(shipped, monkeypatch):
    lr, expected = town()[1], shipped.predict(town()[1], image=False).boxes
    monkeypatch.setattr(shipped, "description", shipped.description.model_copy(update={"gsd": None}))
    result = shipped.predict(lr, gsd=30, image=False)
    assert np.array_equal(result.boxes, expected)
    assert "knows no resolution" in result.notes[0]
