"""Any bands and any range: reading them, scaling them, and splitting rasters without boxes."""

import itertools

import numpy as np
import pytest
import rasterio
from PIL import Image as Pillow
from rasterio.enums import ColorInterp
from rasters import ground, write_tiff

from jsrdn.config.schema import DataSettings
from jsrdn.datasets.crops import RandomCrops
from jsrdn.datasets.readers import read_data
from jsrdn.errors import UserError
from jsrdn.raster.image import Image
from jsrdn.structures import Window

BGRN = [ColorInterp.blue, ColorInterp.green, ColorInterp.red, ColorInterp.undefined]


def settings(root, **keys):
    return DataSettings(root=str(root), crop=8, batch_size=1, **keys)


def read(root, **keys):
    return read_data(settings(root, **keys), needs_boxes=False)


def far_apart(number):
    return 500_000 + 1000 * number, 6_500_000


def with_hole(pixels, value, bands=slice(None)):
    pixels = pixels.copy()
    pixels[:50, :90, bands] = value
    return pixels


def masked_file(path, pixels):
    with rasterio.open(write_tiff(path, with_hole(pixels, 2000)), "r+") as file:
        file.write_mask(with_hole(np.ones((*pixels.shape[:2], 1), bool), False)[..., 0])


def alpha_file(path, pixels):
    alpha = with_hole(np.full((*pixels.shape[:2], 1), 65535), 0)
    tags = [ColorInterp.gray, *[ColorInterp.undefined] * 3, ColorInterp.alpha]
    write_tiff(path, np.dstack([with_hole(pixels, 7), alpha]).astype(np.uint16), tags)


STORED = {
    "uint16, nodata 0": lambda p, a: write_tiff(p, with_hole(a, 0).astype(np.uint16), nodata=0),
    "uint16, nodata in one band": lambda p, a: write_tiff(
        p, with_hole(a, 65535, 2).astype(np.uint16), nodata=65535
    ),
    "int16, untagged": lambda p, a: write_tiff(p, with_hole(a, -9999).astype(np.int16)),
    "11 bits, untagged": lambda p, a: write_tiff(p, with_hole(a, 0).astype(np.uint16), nbits=11),
    "reflectance, NaN in one band": lambda p, a: write_tiff(
        p, with_hole(a / 2047, np.nan, 1).astype(np.float32)
    ),
    "offset, lowest float": lambda p, a: write_tiff(p, with_hole(a + 1000, -1.7e308)),
    "tiled, compressed": lambda p, a: write_tiff(
        p, with_hole(a, 0), tiled=True, compress="deflate", interleave="band"
    ),
    "mask": masked_file,
    "alpha": alpha_file,
}


@pytest.mark.parametrize("form", STORED)
def test_the_same_ground_gives_the_same_samples_however_it_is_stored(tmp_path, form):
    write_tiff(tmp_path / "plain" / "a.tif", with_hole(ground(), 0))
    STORED[form](tmp_path / "other" / "a.tif", ground())
    plain, other = read(tmp_path / "plain"), read(tmp_path / "other")
    for split in ("train", "val", "test"):
        (a,), (b,) = plain.split(split), other.split(split)
        assert a.bounds == b.bounds
        for ours, theirs in zip(a.read(a.bounds, 4)[:2], b.read(b.bounds, 4)[:2], strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5)
    valid = other.split("train")[0].read(Window(0, 0, 100, 100), 4)[1]
    assert valid.sum() == 100 * 100 - 50 * 90


def test_the_range_is_that_of_the_valid_training_pixels(tmp_path):
    pixels = with_hole(ground(), -9999)
    pixels[100:110, 100:110] = 60_000  # a glint
    write_tiff(tmp_path / "train" / "a.tif", pixels, nodata=-9999)
    write_tiff(tmp_path / "val" / "a.tif", 3 * ground(1), origin=far_apart(1))
    expected = np.percentile(pixels[(pixels[..., 0] > 0) & (pixels[..., 0] < 60_000)], [0.1, 99.9], axis=0).T
    np.testing.assert_allclose(read(tmp_path).bands.value_range, expected)


def test_a_constant_band_stays_finite(tmp_path):
    pixels = ground()
    pixels[..., 3] = 0
    (record,) = read(write_tiff(tmp_path / "a.tif", pixels).parent).split("train")
    assert not record.read(record.bounds, 4)[0][..., 3].any()


def test_a_hole_darkens_nothing_around_it_and_crops_avoid_it(tmp_path):
    pixels = np.full((192, 192, 2), 500.0)
    pixels[:, 100:], pixels[:140] = 900, np.nan
    data = read(write_tiff(tmp_path / "a.tif", pixels).parent)
    crops = RandomCrops(data.split("train"), settings(tmp_path), scale=4, seed=0, length=40)
    samples = [crops[index] for index in range(40)]
    assert min(sample.valid.mean() for sample in samples) >= 0.25
    flat = [s for s in samples if not s.valid.all() and not s.hr[s.valid].any()]
    assert flat
    assert not any(sample.lr.any() for sample in flat)


def test_near_infrared_that_gdal_tagged_as_alpha_is_a_band(tmp_path):
    pixels = (ground() / 8).astype(np.uint8)
    with rasterio.open(write_tiff(tmp_path / "rgbn.tif", pixels)) as file:
        assert file.colorinterp[3] == ColorInterp.alpha
    image = Image.open(tmp_path / "rgbn.tif", all_bands=True)
    np.testing.assert_array_equal(image.read(image.bounds)[0], pixels)
    pixels[..., 3:] = with_hole(np.full((192, 192, 1), 255), 0)
    image = Image.open(write_tiff(tmp_path / "rgba.tif", pixels), all_bands=True)
    assert image.bands == 3
    np.testing.assert_array_equal(image.read(image.bounds)[1], pixels[..., 3] > 0)


@pytest.mark.parametrize(
    ("count", "tags", "chosen", "rgb"),
    [
        (4, BGRN, None, (2, 1, 0)),
        (4, None, None, (0, 1, 2)),
        (4, BGRN, (4, 3, 2), (3, 2, 1)),
        (1, None, None, (0, 0, 0)),
    ],
)
def test_three_bands_stand_for_rgb(tmp_path, count, tags, chosen, rgb):
    write_tiff(tmp_path / "a.tif", ground(bands=count).astype(np.uint16), tags)
    assert read(tmp_path, rgb_bands=chosen).bands.rgb == rgb
    with pytest.raises(UserError, match=rf"names band 9, but .*a\.tif has {count}"):
        read(tmp_path, rgb_bands=(9, 1, 1))


@pytest.mark.parametrize(
    ("pixels", "tags", "reason"),
    [
        (ground(1, bands=5), None, "band count: 4 and 5"),
        ((ground(1) / 8).astype(np.uint8), BGRN, "type"),
        (ground(1) / 10_000, None, "different units"),
        (ground(1), [*BGRN[2::-1], BGRN[3]], "band order"),
    ],
    ids=["bands", "type", "units", "order"],
)
def test_rasters_that_do_not_belong_together_are_refused(tmp_path, pixels, tags, reason):
    write_tiff(tmp_path / "a.tif", ground(), BGRN)
    write_tiff(tmp_path / "b.tif", pixels, tags, origin=far_apart(1))
    with pytest.raises(UserError, match=rf"[ab]\.tif and .*[ab]\.tif .*{reason}"):
        read(tmp_path)


@pytest.mark.parametrize("pixels", [np.full((99, 99, 2), np.nan), ground(0, 30, 30)], ids=["empty", "small"])
def test_too_little_is_refused(tmp_path, pixels):
    with pytest.raises(UserError, match="holds no images"):
        read(tmp_path)
    with pytest.raises(UserError, match="too little ground"):
        read(write_tiff(tmp_path / "a.tif", pixels).parent)


@pytest.mark.parametrize("seed", range(6))
def test_areas_share_no_pixel_and_divide_the_valid_ones(tmp_path, seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(300, 600, 2)
    rows, columns = np.indices((height, width))
    valid = (
        rng.choice([-1, 1]) * (rows - height / 2) + rng.uniform(-1, 1) * (columns - width / 2) < height / 5
    )
    data = read(
        write_tiff(
            tmp_path / "S2.2020.01.tif", valid[..., None] * rng.uniform(1, 2, (height, width, 1))
        ).parent
    )
    areas = [data.split(name)[0].bounds for name in ("train", "val", "test")]
    for a, b in itertools.combinations(areas, 2):
        assert 0 in a.intersection(b)[2:]
    assert all(area.x % 12 == area.y % 12 == 0 for area in areas)
    shares = [valid[area.slices_in(Window(0, 0, width, height))].sum() / valid.sum() for area in areas]
    np.testing.assert_allclose(shares, [0.68, 0.14, 0.15], atol=0.05)


def test_many_images_are_dealt_whole_and_grey_ones_join_in(tmp_path):
    for number in range(20):
        picture = Pillow.fromarray((ground(number, 24, 24, 3) / 8).astype(np.uint8))
        picture.convert("L" if number == 7 else "RGB").save(tmp_path / f"{number}.PNG")
    (tmp_path / "._0.PNG").write_bytes(b"\0")
    data = read(tmp_path)
    assert {name: len(records) for name, records in data.splits.items()} == {"train": 14, "val": 3, "test": 3}
    assert len({record.image.path for records in data.splits.values() for record in records}) == 20
    assert len(data.bands) == 3


def test_the_same_ground_in_two_splits_is_refused(tmp_path):
    write_tiff(tmp_path / "train" / "june.tif", ground())
    for origin in ((500_000, 6_500_000), (500_020, 6_500_000)):
        write_tiff(tmp_path / "val" / "july.tif", 1.2 * ground() + 0.2 * ground(1), origin=origin)
        with pytest.raises(
            UserError, match=r"june\.tif in train and .*july\.tif in val show the same ground"
        ):
            read(tmp_path)


@pytest.mark.parametrize("east", [0, 192 * 0.2], ids=["georeferencing copied from a parent", "neighbours"])
def test_other_ground_in_two_splits_is_kept(tmp_path, east):
    write_tiff(tmp_path / "train" / "a.tif", ground())
    write_tiff(tmp_path / "Valid" / "a.tif", ground(1), origin=(500_000 + east, 6_500_000))
    assert list(read(tmp_path).splits) == ["train", "val"]


def test_an_area_that_another_raster_trains_on_is_not_held_out(tmp_path):
    whole = ground(0, 192, 320)
    write_tiff(tmp_path / "west.tif", whole[:, :200])
    write_tiff(tmp_path / "east.tif", whole[:, 120:], origin=(500_000 + 120 * 0.2, 6_500_000))
    names = {split: [r.image.path.stem for r in records] for split, records in read(tmp_path).splits.items()}
    assert names == {"train": ["east", "west"], "val": ["east"], "test": ["east"]}


def test_noise_and_clouds_fall_on_the_same_crops_and_on_each_side_apart(tmp_path):
    records = read(write_tiff(tmp_path / "a.tif", ground()).parent).split("train")
    clean, noisy, cloudy = (
        [RandomCrops(records, settings(tmp_path, corruption=each), 4, 0, 60)[index] for index in range(60)]
        for each in (None, dict(noise=0.05), dict(clouds=0.5))
    )
    for side in ("lr", "hr"):
        errors = np.array([getattr(a, side) - getattr(b, side) for a, b in zip(noisy, clean, strict=True)])
        assert (errors.mean(), errors.std()) == pytest.approx((0, 0.05), abs=0.002)
    hit = [((a.lr != b.lr).any(), (a.hr != b.hr).any()) for a, b in zip(cloudy, clean, strict=True)]
    assert len(set(hit)) == 4
    assert np.mean(hit) == pytest.approx(0.5, abs=0.15)
    assert all(a.hr.mean() >= b.hr.mean() for a, b in zip(cloudy, clean, strict=True))


def test_the_real_four_band_rasters_have_their_empty_thirds_left_out(sample_data):
    for number, share in ((1, 0), (2, 0.322), (3, 0.390)):
        image = Image.open(sample_data / "rasters" / f"four_band_float_{number}.tif", all_bands=True)
        pixels, valid = image.read(image.bounds)
        assert (pixels.shape[2], 1 - valid.mean()) == pytest.approx((4, share), abs=1e-3)
