"""A result must not depend on the tile."""

import numpy as np
import pytest
from paths import UPRIGHT_MODEL
from rasters import share_matched, town
from scipy import ndimage

import jsrdn
from jsrdn.raster.resample import resize
from jsrdn.structures import Detections


@pytest.fixture(scope="module")
def odd_scene():
    return town(size=768)[1][:149, :187]


@pytest.fixture(scope="module")
def untiled(shipped, odd_scene):
    return shipped.predict(odd_scene, gsd=0.72, tile=1000)


@pytest.mark.parametrize("tile", [1, 50, 96, 160])
def test_tiles_give_the_untiled_result(shipped, odd_scene, untiled, tile):
    tiled = shipped.predict(odd_scene, gsd=0.72, tile=tile)
    assert tiled.image.shape == (4 * 149, 4 * 187, 3)
    assert np.abs(tiled.image.astype(int) - untiled.image).max() <= 1
    assert len(untiled.boxes) > 50
    assert share_matched(tiled.boxes, untiled.boxes, 0.9) >= 0.98


def test_the_upright_model_still_predicts_and_its_tiles_merge(odd_scene):
    model = jsrdn.load(UPRIGHT_MODEL, device="cpu")
    whole, tiled = (model.predict(odd_scene, gsd=0.8, tile=tile, image=False) for tile in (1000, 50))
    cars = town(size=768)[2]
    assert share_matched(4 * whole.boxes, cars[(cars[:, 2:] < (4 * 187, 4 * 149)).all(axis=1)]) > 0.85
    assert share_matched(tiled.boxes, whole.boxes, 0.9) >= 0.98
    assert np.isnan(whole.angles).all()


def test_tiles_in_bf16_stay_within_two_grey_levels(shipped, odd_scene):
    exact = shipped.predict(odd_scene[:40, :90], gsd=0.72)
    tiled = jsrdn.load(device="cpu", precision="bf16").predict(odd_scene[:40, :90], gsd=0.72, tile=32)
    assert np.abs(tiled.image.astype(int) - exact.image).max() <= 2
    assert not np.array_equal(tiled.image, exact.image)


def test_the_untiled_result_is_the_networks_own(shipped, shipped_in_torch, odd_scene, untiled):
    (plain,) = shipped_in_torch.backend.model([odd_scene])
    assert np.abs(plain.image.astype(int) - untiled.image).max() <= 1
    kept = plain.detections.scores >= shipped.description.score_threshold
    best_first = np.argsort(-plain.detections.scores[kept])
    np.testing.assert_allclose(untiled.corners * 4, plain.detections.corners[kept][best_first], atol=0.01)


def test_deep_values_are_scaled_once_for_the_scene(shipped, odd_scene):
    deep = (odd_scene[:70] * np.linspace(2, 8, 187)[:, None]).astype(np.uint16)
    whole, tiled = (shipped.predict(deep, gsd=0.72, tile=tile).image for tile in (1000, 32))
    assert np.abs(whole.astype(int) - tiled).max() <= 8


@pytest.mark.parametrize("gsd", [0.1, 0.35, 0.45, 0.6, 1.0])
def test_tiles_give_the_untiled_boxes_at_any_resolution(shipped, gsd):
    scene = resize(town(size=512)[0], (round(512 * 0.2 / gsd),) * 2)[:-3]
    whole, tiled = (shipped.predict(scene, gsd=gsd, tile=tile, image=False).boxes for tile in (1000, 32))
    assert len(whole) > 20
    assert share_matched(tiled, whole, 0.9) >= 0.98


@pytest.mark.parametrize("shape", [(1, 1), (2, 7), (5, 33)])
@pytest.mark.parametrize("gsd", [0.72, 0.1, 0.45])
def test_a_scene_may_be_tiny(shipped, shape, gsd):
    result = shipped.predict(np.full(shape, 90, np.uint8), gsd=gsd, tile=32)
    assert result.image.shape == (4 * shape[0], 4 * shape[1])
    assert result.image.mean() == pytest.approx(90, abs=4)


def test_empty_windows_are_skipped(shipped, monkeypatch):
    scene, seen, run = np.zeros((256, 256, 3), np.uint8), [], shipped.backend.enlarge
    scene[:32, :32] = town()[1][:32, :32]
    monkeypatch.setattr(shipped.backend, "enlarge", lambda images: seen.extend(images) or run(images))
    image = shipped.predict(scene, gsd=0.72, tile=64).image
    assert len(seen) == 1
    assert not image[128:].any()
    assert image[:128, :128].mean() == pytest.approx(scene[:32, :32].mean(), abs=3)


def test_one_nan_spoils_nothing_around_it(shipped):
    _, lr, cars = town()
    clean = (lr / 255).astype(np.float32)
    x, y = ((cars[0, :2] + cars[0, 2:]) / 8).astype(int)
    holed = clean.copy()
    holed[y, x] = np.nan
    before, after = shipped.predict(clean, gsd=0.72), shipped.predict(holed, gsd=0.72)
    missing = np.isnan(after.image).any(axis=2)
    assert missing.sum() == 16
    assert missing[4 * y : 4 * y + 4, 4 * x : 4 * x + 4].all()
    far = np.ones_like(missing)
    far[max(0, 4 * y - 16) : 4 * y + 20, max(0, 4 * x - 16) : 4 * x + 20] = False
    assert np.abs(after.image - before.image)[far].max() < 2 / 255
    assert share_matched(after.boxes, before.boxes) > 0.9


@pytest.mark.parametrize("seed", range(8))
def test_the_detector_sees_its_own_resolution_and_boxes_come_back_in_place(shipped, monkeypatch, seed):
    rng, widths = np.random.default_rng(seed), []
    gsd, scene = (
        rng.choice([rng.uniform(0.4, 0.58), rng.uniform(0.75, 1.44)]),
        np.full((150, 170), 20, np.uint8),
    )
    x, y = rng.integers(10, 125, 2)
    scene[y : y + 12, x : x + 12] = 230

    def find_the_square(images, min_score):
        """By its moments, which are exact to a small part of a pixel."""
        mass = (images[0, ..., 0] - 20 / 255) / (210 / 255)
        centre, side = np.array(ndimage.center_of_mass(mass)[::-1]) + 0.5, np.sqrt(max(mass.sum(), 0))
        if side < 1 or max(mass[[0, -1]].max(), mass[:, [0, -1]].max()) > 0.01:  # not whole in this tile
            return [Detections.joined([])]
        widths.append(side)
        return [
            Detections(np.hstack([centre - side / 2, centre + side / 2])[None], np.ones(1), np.zeros(1, int))
        ]

    monkeypatch.setattr(shipped, "description", shipped.description.model_copy(update={"values": "fixed"}))
    monkeypatch.setattr(shipped.backend, "enlarge", lambda images: images.repeat(4, 1).repeat(4, 2))
    monkeypatch.setattr(shipped.backend, "detect", find_the_square)
    np.testing.assert_allclose(
        shipped.predict(scene, gsd=gsd, tile=64).boxes, [[x, y, x + 12, y + 12]], atol=0.05
    )
    assert max(widths) * 0.165 == pytest.approx(12 * gsd, rel=0.005)
