import io

import numpy as np
import pytest
from PIL import Image
from rasterio.warp import calculate_default_transform, transform
from scipy import ndimage

from jsrdn.config.loading import CONFIGS, load_settings
from jsrdn.config.schema import SensorSettings
from jsrdn.datasets.transforms.sensor import OWN_BLUR, TINT_REACH, sensed
from jsrdn.raster.resample import reduce, resize
from tests.support.rasters import town

NO_BOXES = np.zeros((0, 4))
SHIPPED = load_settings(CONFIGS / "shipped.py").data.sensor


def seen(hr, boxes=NO_BOXES, seed=0, **effects):
    settings = SensorSettings(**{name: dict(p=1, low=value, high=value) for name, value in effects.items()})
    return sensed(hr, len(hr) // 4, boxes, settings, np.random.default_rng(seed))


def spot(level=255, ground=60, colour=(1, 1, 1)):
    hr = np.full((160, 160, 3), ground, np.uint8)
    hr[72:88, 64:96] = np.multiply(colour, level)
    return hr


def test_without_effects_it_is_the_usual_reduction():
    hr = town()[0]
    assert np.array_equal(sensed(hr, 96, NO_BOXES, None, None), reduce(hr, 4))
    assert np.abs(seen(hr).astype(int) - reduce(hr, 4)).max() <= 1


@pytest.mark.parametrize("sigma", [0.4, 0.9])
def test_blur_has_a_gaussians_transfer_function(sigma):
    frequency = 0.25  # cycles an LR pixel
    wave = 0.5 + 0.3 * np.cos(2 * np.pi * frequency / 4 * np.arange(256, dtype=np.float32))
    hr = np.tile(wave[None, :, None], (256, 1, 3))
    ratio = seen(hr, blur=sigma)[32, 8:56].std() / reduce(hr, 4)[32, 8:56].std()
    added = sigma**2 - (OWN_BLUR / 4) ** 2
    assert ratio == pytest.approx(np.exp(-2 * np.pi**2 * added * frequency**2), rel=0.02)


def test_bloom_widens_white_things_and_leaves_grey_ones():
    plain, bloomed = seen(spot(), blur=0.8), seen(spot(), blur=0.8, bloom=1.5)
    assert (bloomed > 160).sum() > 1.4 * (plain > 160).sum()
    assert np.array_equal(seen(spot(150), blur=0.8, bloom=1.5), seen(spot(150), blur=0.8, bloom=0.1))
    assert bloomed.min() >= 40  # no black rim


def test_colour_is_blurred_and_brightness_is_not():
    hr = spot(200, colour=(1, 0.3, 0.3)) / np.float32(255)
    sharp, soft = seen(hr), seen(hr, colour_blur=2)
    np.testing.assert_allclose(soft.mean(axis=2), sharp.mean(axis=2), atol=1e-5)
    expected = ndimage.gaussian_filter(sharp[..., 0] - sharp[..., 2], 2)
    np.testing.assert_allclose(soft[..., 0] - soft[..., 2], expected, atol=2e-3)


def test_only_a_moving_object_gets_fringes_and_they_lie_along_it():
    hr, box, coloured = spot(200, colour=(1, 1, 0.99)) / np.float32(255), np.array([[64.0, 72, 96, 88]]), 0
    for seed in range(20):
        lr = seen(hr, box, seed, fringes=3)
        np.testing.assert_allclose(lr.mean(axis=2), seen(hr).mean(axis=2), atol=1e-5)
        rows, columns = np.nonzero(np.ptp(lr, axis=2) > 0.15)
        assert set(rows) <= set(range(18, 22))
        assert set(columns) <= set(range(13, 27))
        coloured += len(rows) > 0
    assert 3 <= coloured <= 14
    assert np.abs(seen(hr, fringes=3) - seen(hr)).max() < 1e-5


def test_a_tint_colours_small_things_and_keeps_brightness_and_flat_ground():
    hr = spot(20, 160, (1, 1, 1.1)) / np.float32(255)
    change = np.array([seen(hr, seed=seed, tint=0.2) - seen(hr) for seed in range(40)])
    assert np.abs(change.mean(axis=3)).max() < 1e-5 > np.abs(change[:, :4]).max()
    grey = seen(hr).mean(axis=2)
    detail = (grey - ndimage.gaussian_filter(grey, TINT_REACH))[20, 20]
    assert (change[:, 20, 20] / detail).std() == pytest.approx(0.2 * (2 / 3) ** 0.5, rel=0.2)


@pytest.mark.parametrize("latitude", [20, 45, 62])
def test_a_copy_in_degrees_has_gdalwarps_size(latitude):
    (x,), (y,) = transform("EPSG:4326", "EPSG:32633", [15], [latitude])
    _, width, height = calculate_default_transform("EPSG:32633", "EPSG:4326", 96, 96, x, y, x + 60, y + 60)
    assert seen(town()[0], degrees=latitude).shape[:2] == pytest.approx((height, width), abs=1)


def test_a_grey_image_stays_grey():
    assert not np.ptp(seen(spot(), noise=0.02, tint=0.2, jpeg=70), axis=2).any()


def test_noise_has_its_standard_deviation():
    assert seen(np.full((400, 400, 4), 0.5, np.float32), noise=0.02).std() == pytest.approx(0.02, rel=0.03)


def test_sharpening_adds_fine_detail_and_oversampling_removes_it():
    def detail(**effects):
        return np.abs(ndimage.laplace(seen(town()[0], **effects)[..., 1].astype(float))).mean()

    assert detail(oversampling=0.5) < 0.75 * detail() < 0.55 * detail(sharpening=1)


def test_jpeg_costs_what_pillows_does():
    hr, file = town()[0], io.BytesIO()
    Image.fromarray(lr := reduce(hr, 4)).save(file, "jpeg", quality=70)
    ours, theirs = (np.abs(each - lr.astype(int)).mean() for each in (seen(hr, jpeg=70), Image.open(file)))
    assert ours == pytest.approx(theirs, rel=0.1)


@pytest.mark.parametrize(("dtype", "bands"), [(np.uint8, 3), (np.uint8, 1), (np.uint8, 4), (np.float32, 5)])
def test_no_effect_moves_the_image_or_changes_its_type(dtype, bands):
    hr = spot(180)[..., :1] + np.arange(bands, dtype=np.uint8)
    hr, centres = hr if dtype == np.uint8 else hr / np.float32(255), []
    for seed in range(60):
        lr = sensed(hr, 40, np.array([[64.0, 72, 96, 88]]), SHIPPED, np.random.default_rng(seed))
        assert (lr.shape[2], lr.dtype) == (bands, dtype)
        grey = resize(lr, (40, 40)).mean(axis=2)  # a copy in degrees has oblong pixels
        centres.append(ndimage.center_of_mass((grey - np.median(grey) - np.ptp(grey) / 5).clip(0)))
    assert np.abs(np.array(centres) - 19.5).max() < 0.35
    assert np.abs(np.mean(centres, axis=0) - 19.5).max() < 0.05
