"""Real pairs: one grid, the shift and the radiometry, and the refusals."""

import numpy as np
import pytest
import rasterio
from make_pair import make_pair
from PIL import Image as Pillow
from rasterio.warp import Resampling, calculate_default_transform, reproject
from rasters import ground, write_tiff
from scipy import ndimage

from jsrdn.config.schema import DataSettings
from jsrdn.datasets.crops import RandomCrops
from jsrdn.datasets.readers import read_data
from jsrdn.errors import UserError
from jsrdn.raster.resample import reduce
from jsrdn.structures import Window

GAIN, OFFSET = np.array([1.3, 0.8, 1.1, 0.6]), np.array([40, -25, 0, 300])
EAST, NORTH = 500_000, 6_500_000


def settings(root, **keys):
    return DataSettings(root=str(root), crop=8, batch_size=1, **keys)


def read(root):
    return read_data(settings(root), needs_boxes=False)


def sensed(pixels, scale=4, shift=(0, 0)):
    """A coarser and softer sensor, which shows things `shift` of its pixels right and down."""
    moved = ndimage.shift(pixels, (shift[1] * scale, shift[0] * scale, 0), order=3, mode="nearest")
    soft = ndimage.gaussian_filter(moved, scale / 3, axes=(0, 1))
    return soft.reshape(len(soft) // scale, scale, -1, scale, soft.shape[2]).mean(axis=(1, 3))


def write_pair(root, hr, lr, scale=4, name="a.tif", east=EAST, **lr_options):
    write_tiff(root / "hr" / name, hr, size=2.5, origin=(east, NORTH))
    return write_tiff(root / "lr" / name, lr, **{"size": 2.5 * scale, "origin": (east, NORTH), **lr_options})


def reproject_in_place(path, crs):
    with rasterio.open(path) as file:
        grid, width, height = calculate_default_transform(
            file.crs, crs, file.width, file.height, *file.bounds
        )
        pixels = np.zeros((file.count, height, width))
        reproject(
            rasterio.band(file, file.indexes),
            pixels,
            dst_transform=grid,
            dst_crs=crs,
            resampling=Resampling.cubic,
        )
    with rasterio.open(path, "w", "GTiff", width, height, len(pixels), crs, grid, pixels.dtype) as file:
        file.write(pixels)


def mismatch(record, scale=4):
    """Between LR and the corrected HR reduced, as a share of what one pixel's shift would make it."""
    hr, valid, lr = record.read(record.bounds, scale)
    inner = ndimage.binary_erosion(valid[::scale, ::scale], iterations=3)
    return np.abs(reduce(hr, scale) - lr)[inner].mean() / np.abs(np.roll(lr, 1, axis=0) - lr)[inner].mean()


@pytest.mark.parametrize("seed", range(6))
def test_a_known_shift_gain_and_offset_are_recovered(tmp_path, seed):
    rng, scale = np.random.default_rng(seed), (2, 3, 4)[seed % 3]
    shift, hr = rng.uniform(-1.5, 1.5, 2), ground(seed, 60 * scale, 72 * scale)
    lr = sensed(hr, scale, shift) * GAIN + OFFSET + rng.normal(0, 5, (60, 72, 4))
    write_pair(tmp_path, hr.astype(np.uint16), lr.astype(np.float32), scale)
    data = read(tmp_path)
    (pairing,) = data.pairings
    assert pairing.scale == scale
    np.testing.assert_allclose(pairing.correction.shift, shift, atol=0.05)
    np.testing.assert_allclose(pairing.correction.gain, GAIN, rtol=0.03)
    np.testing.assert_allclose(pairing.correction.offset, OFFSET, atol=20)
    assert mismatch(data.split("test")[0], scale) < 0.4


@pytest.mark.parametrize("crs", ["EPSG:32634", "EPSG:3857", "EPSG:3301"])
@pytest.mark.parametrize("side", ["hr", "lr"])
def test_another_crs_extent_and_origin_come_to_lrs_grid(tmp_path, crs, side):
    whole = ground(0, 320, 320)
    lr = sensed(whole, shift=(1.2, 0))[:70] * GAIN
    write_tiff(
        tmp_path / "hr" / "a.tif", whole[37:, 21:], size=2.5, origin=(EAST + 21 * 2.5, NORTH - 37 * 2.5)
    )
    write_tiff(tmp_path / "lr" / "A.TIFF", lr, size=10, origin=(EAST, NORTH))
    reproject_in_place(next((tmp_path / side).iterdir()), crs)
    data = read(tmp_path)
    assert np.hypot(*data.pairings[0].correction.shift) == pytest.approx(1.2, abs=0.05)
    assert data.gsd == pytest.approx(2.5, rel=0.02)
    record = data.split("train")[0]
    assert mismatch(record) < 0.4
    with rasterio.open(tmp_path / "lr" / "A.TIFF") as file:
        stored = file.read(window=((30, 40), (20, 30))).transpose(1, 2, 0)
    np.testing.assert_allclose(
        data.bands.stored(record.read(Window(80, 120, 40, 40), 4)[2]), stored, rtol=1e-5
    )


def test_grey_stored_as_three_equal_bands_is_aligned_too(tmp_path):
    hr = ground(bands=1).repeat(3, axis=2)
    write_pair(tmp_path, hr, sensed(hr, shift=(5.4, -7.2)))
    np.testing.assert_allclose(read(tmp_path).pairings[0].correction.shift, (5.4, -7.2), atol=0.05)


def test_clouds_and_holes_do_not_mislead_the_estimate(tmp_path):
    hr = ground(0, 320, 320)
    lr = sensed(hr, shift=(-0.7, 1.4)) * GAIN
    hr[200:, :130], hr[:60, :60] = 2047, 0
    lr[:30, 45:], lr[50:53, 50:53, 1] = 2500, np.nan
    write_pair(tmp_path, hr, lr)
    data = read(tmp_path)
    np.testing.assert_allclose(data.pairings[0].correction.shift, (-0.7, 1.4), atol=0.1)
    np.testing.assert_allclose(data.pairings[0].correction.gain, GAIN, rtol=0.05)
    hr, valid, lr = data.split("train")[0].read(Window(180, 180, 32, 32), 4)
    assert np.isfinite(lr).all()
    assert valid[:20, :20].all()
    assert not valid[20:, 20:].any()


def test_an_exact_pair_of_pictures_is_left_as_it_is(tmp_path):
    hr = (ground(0, 195, 194, 3) / 8).astype(np.uint8)
    for side, pixels in (("HR", hr), ("LR", reduce(hr[:192, :192], 4))):
        (tmp_path / side / "x4").mkdir(parents=True)
        Pillow.fromarray(pixels).save(tmp_path / side / "x4" / "a.png")
    (record,) = read(tmp_path).split("train")
    np.testing.assert_array_equal(record.read(record.bounds, 4)[0], hr[:192, : record.bounds.width])


def test_8_bit_hr_takes_the_range_of_deep_lr(tmp_path):
    pixels = ground(bands=3)
    write_pair(tmp_path, np.round(pixels / 8).astype(np.uint8), (5 * sensed(pixels)).astype(np.uint16))
    data = read(tmp_path)
    np.testing.assert_allclose(
        data.bands.value_range, 5 * np.percentile(pixels, [0.1, 99.9], axis=(0, 1)).T, atol=500
    )
    assert mismatch(data.split("val")[0]) < 0.4


def test_a_window_does_not_depend_on_what_is_read_around_it(tmp_path, monkeypatch, rng):
    source = write_tiff(tmp_path / "a.tif", ground(), size=2.5)
    make_pair(source, tmp_path / "pair", 4, (0.6, -1.1), "EPSG:4326", [1])
    image = read(tmp_path / "pair").split("train")[0].image
    whole, valid = image.read(image.bounds)
    monkeypatch.setattr("jsrdn.raster.image.SMALL_BYTES", 0)
    for numbers in rng.integers(1, 60, (8, 4)).tolist():
        area = Window(*numbers).slices_in(image.bounds)
        part, part_valid = image.read(Window(*numbers))
        np.testing.assert_array_equal(part_valid, valid[area])
        np.testing.assert_allclose(part, whole[area], atol=3)  # OpenCV rounds a position to 1/32 pixel


@pytest.mark.parametrize("bands", [1, 6])
def test_augmented_crops_stay_aligned(tmp_path, bands):
    hr = ground(bands=bands)
    write_pair(tmp_path, hr, sensed(hr, shift=(1, -0.5)))
    crops = RandomCrops(
        read(tmp_path).split("train"), settings(tmp_path, augment=[dict(type="D4")]), 4, 0, 16
    )
    for sample in (crops[index] for index in range(16)):
        assert sample.lr.shape == (8, 8, bands)
        assert np.abs(reduce(sample.hr, 4) - sample.lr)[2:-2, 2:-2].mean() < 0.03


@pytest.mark.parametrize(
    ("change", "options", "reason"),
    [
        (lambda lr: lr, dict(origin=(EAST + 5000, NORTH)), "do not overlap"),
        (lambda lr: lr, dict(origin=(EAST + 450, NORTH)), "do not overlap by 8"),
        (lambda lr: lr, dict(crs="EPSG:4326", origin=(-120, 40), size=1e-4), "do not overlap"),
        (lambda lr: lr[..., :3], {}, "differ in band count: 4 and 3"),
        (lambda lr: lr, dict(size=9), "no whole-number scale.* 3.60 × 3.60"),
        (lambda lr: lr, dict(size=2.5), "no whole-number scale.* 1.00 × 1.00"),
        (lambda lr: lr[::-1], {}, "no detail in common"),
        (lambda lr: lr * 0 + 5, {}, "no detail in common"),
        (lambda lr: lr[..., [2, 1, 0, 3]], {}, "different orders.* -b 3 -b 2 -b 1 -b 4"),
    ],
)
def test_a_bad_pair_is_refused_with_both_names(tmp_path, change, options, reason):
    write_pair(tmp_path, ground(), change(sensed(ground())), **options)
    with pytest.raises(UserError, match=rf"hr/a\.tif and .*lr/a\.tif .*{reason}"):
        read(tmp_path)


def test_pictures_without_a_whole_number_scale_are_refused(tmp_path):
    for side, size in (("hr", (100, 100)), ("lr", (25, 30))):
        (tmp_path / side).mkdir()
        Pillow.new("RGB", size).save(tmp_path / side / "a.png")
    with pytest.raises(UserError, match=r"hr/a\.png and .*lr/a\.png have no whole-number scale"):
        read(tmp_path)


def test_a_pair_of_another_scale_than_the_models_is_refused(tmp_path):
    write_pair(tmp_path, ground(), sensed(ground(), 2), scale=2)
    with pytest.raises(UserError, match=r"hr/a\.tif and .*lr/a\.tif have a scale of 2.*model\.sr\.scale=2"):
        RandomCrops(read(tmp_path).split("train"), settings(tmp_path), 4, 0, 1)


@pytest.mark.parametrize(("side", "other"), [("hr", "lr"), ("lr", "hr")])
def test_a_file_without_a_partner_is_refused(tmp_path, side, other):
    write_pair(tmp_path, ground(), sensed(ground()))
    write_tiff(tmp_path / side / "b.tif", ground(1))
    with pytest.raises(UserError, match=rf"{side}/b\.tif has no image of the same name under {other}/"):
        read(tmp_path)


def test_one_blank_pair_among_several_is_left_out_and_reported(tmp_path):
    for number, hr in enumerate([ground(0), ground(1), np.full((192, 192, 4), 80.0)]):
        write_pair(tmp_path, hr, sensed(hr), name=f"{number}.tif", east=EAST + 1000 * number)
    data = read(tmp_path)
    assert [pairing.correction is None for pairing in data.pairings] == [False, False, True]
    assert [record.image.path.stem for record in data.split("train")] == ["0", "1"]


@pytest.mark.parametrize(
    ("name", "crs", "gain"),
    [("four_band_float_2.tif", "EPSG:4326", GAIN), ("one_band_uint16.tif", "EPSG:32617", [0.5])],
)
def test_a_shift_is_recovered_on_real_rasters(sample_data, tmp_path, name, crs, gain):
    make_pair(sample_data / "rasters" / name, tmp_path, 4, (-1.5, 0.8), crs, gain)
    correction = read(tmp_path).pairings[0].correction
    np.testing.assert_allclose(correction.shift, (-1.5, 0.8), atol=0.05)
    np.testing.assert_allclose(correction.gain, gain, rtol=0.01)


def test_a_split_without_lr_makes_its_own(tmp_path):
    write_pair(tmp_path / "train", ground(), sensed(ground()))
    write_tiff(tmp_path / "test" / "hr" / "a.tif", ground(1), origin=(EAST + 5000, NORTH), size=2.5)
    paired = {name: records[0].lr is not None for name, records in read(tmp_path).splits.items()}
    assert paired == {"train": True, "val": True, "test": False}


def test_a_pair_in_one_plain_folder_is_not_taken_for_two_hr_images(tmp_path):
    write_tiff(tmp_path / "spot.tif", ground(), size=2.5)
    write_tiff(tmp_path / "sentinel.tif", sensed(ground()), size=10)
    with pytest.raises(UserError, match=r"spot\.tif and .*sentinel\.tif .*at 2\.5 and 10 m.*hr/ and lr/"):
        read(tmp_path)
