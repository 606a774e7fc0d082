"""A scene's count must not depend on its exposure, its type, or what covers a part of it."""

import json

import numpy as np
import PIL.Image
import pytest
import rasterio
from rasters import ground, read_all, share_matched, town, write_tiff
from scipy import ndimage

import jsrdn
from jsrdn.cli import main
from jsrdn.config.schema import DataSettings, DataSource
from jsrdn.datasets.crops import RandomCrops
from jsrdn.datasets.readers import read_data
from jsrdn.datasets.records import Record
from jsrdn.raster.fills import with_fills
from jsrdn.raster.image import Image
from jsrdn.raster.resample import reduce, repeat_pixels, resize
from jsrdn.structures import Objects, box_centres

SIDE = 192


def scene_of(seed):
    return town(seed, 4 * SIDE)[1]


def noise(rng, sigma, side=SIDE):
    field = ndimage.gaussian_filter(rng.normal(size=(side, side)), sigma)
    return (field / field.std())[..., None]


def exposed(pixels, dtype, rng):
    """With a random gain and offset that fit the type, and in deep types some for each band."""
    if dtype == "uint8":
        gain = rng.uniform(0.2, 0.9)
        return pixels * gain + rng.uniform(0, 255 * (1 - gain))
    gain = 10 ** rng.uniform(*((-3, 1) if dtype == "float32" else (0, 0.9))) * rng.uniform(0.75, 1.25, 3)
    return (pixels + rng.uniform(0, 150) + rng.uniform(0, 40, 3)) * gain


def covering(rng):
    """Up to a third of the scene, as a strip, a corner or a disc."""
    y, x = np.mgrid[:SIDE, :SIDE]
    distance = (x, x + y, np.hypot(x - rng.uniform(60, 130), y - rng.uniform(60, 130)))[rng.integers(3)]
    return distance < np.quantile(distance, rng.uniform(0.1, 1 / 3))


@pytest.mark.parametrize("seed", range(24))
def test_gain_offset_depth_fills_and_clouds_leave_the_count(shipped, seed):
    rng, clean = np.random.default_rng(seed), scene_of(seed % 3)
    dtype, cover = ("uint8", "uint16", "int16", "float32")[seed % 4], (None, "fill", "cloud")[seed // 8]
    values, covered = exposed(clean, dtype, rng), covering(rng) & bool(cover)
    if cover == "fill":
        fills = dict(uint8=(0, 255), uint16=(0, 65535), int16=(-32767, 32767), float32=(-10000, 1e20))
        values[covered] = rng.choice(fills[dtype])
    elif cover == "cloud":
        white = 245 if dtype == "uint8" else values.max() * rng.uniform(1.2, 7)
        opacity = ndimage.gaussian_filter(covered * 1.0, rng.uniform(0, 3))[..., None]
        cloud = white * (1 + 0.008 * noise(rng, 5) + 0.002 * noise(rng, 0))
        values, covered = values + opacity * (cloud - values), opacity[..., 0] > 0.02
    spoilt = (values if dtype == "float32" else values.round()).astype(dtype)
    # A car at the rim is half hidden, and counts neither way.
    rim = ndimage.binary_dilation(covered, iterations=4)
    hidden = ndimage.binary_erosion(covered, iterations=14)

    def count(pixels, where):
        x, y = box_centres(shipped.predict(pixels, gsd=0.8, image=False).boxes).astype(int).T
        return where[y, x].sum()

    expected = count(clean, ~rim)
    assert expected > 50
    assert abs(count(spoilt, ~rim | hidden) - expected) < 0.05 * expected


@pytest.mark.parametrize(("gain", "offset"), [(0.25, 0), (0.3, 150)], ids=["dark", "hazy"])
def test_the_image_of_an_evened_scene_has_the_scenes_own_values(shipped, gain, offset):
    lr = town()[1]
    result = shipped.predict((lr * gain + offset).round().astype(np.uint8), gsd=0.8)
    clean = shipped.predict(lr, gsd=0.8)
    assert result.image.dtype == np.uint8
    assert np.abs(result.image - (clean.image * gain + offset)).mean() < 0.6
    assert share_matched(result.boxes, clean.boxes) > 0.95


def test_a_glint_stays_in_the_image_and_is_no_object(shipped):
    counts = scene_of(0).astype(np.uint16) * 4 + 100
    clean = shipped.predict(counts, gsd=0.8)
    counts[40:46, 40:46] = 16000
    result = shipped.predict(counts, gsd=0.8)
    assert np.abs(result.image[168:176, 168:176] / 16000 - 1).max() < 0.01
    assert np.abs(result.image.astype(int) - clean.image)[250:].mean() < 1
    assert share_matched(result.boxes, clean.boxes) > 0.95
    assert not result.notes


@pytest.mark.parametrize("sigma", [0, 1.2, 2])
@pytest.mark.parametrize(
    ("level", "spread"), [(300, 24), (9000, 60), (40, 0.5)], ids=["water", "snow", "calm"]
)
def test_featureless_ground_has_no_objects(shipped, rng, level, spread, sigma):
    pixels = (level * np.array([0.7, 1, 1.2]) + spread * noise(rng, sigma, 256)).round().astype(np.uint16)
    assert not len(shipped.predict(pixels, gsd=0.8, image=False).boxes)
    pixels[:, :70] = 0
    assert not len(shipped.predict(pixels, gsd=0.8, image=False).boxes)


def test_a_wide_sea_does_not_set_the_range_of_its_town(shipped, rng):
    scene = (20 + 1.5 * noise(rng, 0.7, 512)).repeat(3, axis=2)
    scene[:SIDE, :SIDE] = scene_of(0)
    boxes = shipped.predict((scene * 6 + 80).astype(np.uint16), gsd=0.8, image=False).boxes
    assert share_matched(boxes, shipped.predict(scene_of(0), gsd=0.8, image=False).boxes) > 0.93


@pytest.mark.parametrize(
    ("dtype", "gain", "fill", "columns"),
    [
        ("uint16", 4, 65535, 1),
        ("int16", 4, -32767, 32),
        ("float32", 1 / 255, -10000, 200),
        ("int32", 4, 2**31 - 1, 9),
        ("uint16", 4, 0, 20),
    ],
)
def test_an_untagged_fill_stays_missing_and_is_named(predict, tmp_path, capsys, dtype, gain, fill, columns):
    clean = ((town()[1] + 25.0) * gain).astype(dtype)
    write_tiff(tmp_path / "in/clean.tif", clean, size=0.8)
    write_tiff(
        tmp_path / "in/x.tif", np.pad(clean, ((0, 0), (0, columns), (0, 0)), constant_values=fill), size=0.8
    )
    assert predict(tmp_path / "in") == 0
    assert f"{fill} is taken for missing" in capsys.readouterr().out
    with rasterio.open(tmp_path / "out/x_sr.tif") as file:
        assert file.nodata == fill
        assert file.dataset_mask().any(axis=0).tolist() == [True] * 384 + [False] * 4 * columns
    ours, theirs = (
        json.loads((tmp_path / f"out/{name}.geojson").read_text())["features"] for name in ("x", "clean")
    )
    likely = [sum(each["properties"]["score"] > 0.5 for each in own) for own in (ours, theirs)]
    assert abs(likely[0] - likely[1]) <= 1 < likely[1]


@pytest.mark.parametrize("gsd", [0.8, 0.6, 0.3])
def test_a_black_collar_gives_the_boxes_of_a_masked_one(shipped, gsd):
    pixels = resize(town()[0], (round(384 * 0.2 / gsd),) * 2).clip(1)
    rows, columns = np.indices(pixels.shape[:2])
    collar = (rows + columns < len(pixels) / 2)[..., None].repeat(3, 2)
    black, masked = (
        shipped.predict(each, gsd=gsd) for each in (pixels * ~collar, np.ma.array(pixels, mask=collar))
    )
    assert len(black.boxes) > 10
    np.testing.assert_allclose(black.boxes, masked.boxes)
    assert not black.image[repeat_pixels(collar, 4)].any()


def test_the_white_of_full_range_data_is_no_fill(tmp_path):
    pixels = town()[1].astype(np.uint16) * 257
    pixels[:9, :9], pixels[9, 9] = 65535, 254 * 257
    assert not with_fills(Image.open(write_tiff(tmp_path / "x.tif", pixels))).layout.fills


@pytest.mark.parametrize(("dtype", "white"), [("uint8", 255), ("uint16", 65535)])
def test_a_file_whose_zero_is_white_is_read_as_it_looks(predict, tmp_path, dtype, white):
    grey = town()[1][..., 1:2].astype(dtype)
    write_tiff(tmp_path / "in/grey.tif", grey, size=0.8)
    write_tiff(tmp_path / "in/x.tif", white - grey, size=0.8, photometric="MINISWHITE")
    assert predict(tmp_path / "in") == 0
    assert np.array_equal(read_all(tmp_path / "out/x_sr.tif"), read_all(tmp_path / "out/grey_sr.tif"))
    assert (tmp_path / "out/x.geojson").read_text() == (tmp_path / "out/grey.geojson").read_text()


def write_labelled(root, convert):
    for seed, split in enumerate(("train", "val", "test")):
        _, lr, boxes = town(300 + seed)
        write_tiff(root / split / "x.tif", convert(lr), size=0.8, origin=(500_000 + 1000 * seed, 6_500_000))
        rows = np.hstack([np.zeros((len(boxes), 1)), box_centres(boxes), boxes[:, 2:] - boxes[:, :2]])
        np.savetxt(root / split / "x.txt", rows / 384)
    return str(root)


def test_sixteen_bits_score_as_eight(tmp_path):
    scores = []
    for name, convert in (("8", np.asarray), ("16", lambda lr: lr.astype(np.uint16) * 2 + 150)):
        data = write_labelled(tmp_path / name, convert)
        assert main(["test", "shipped", "--data", data, "--work-dir", str(tmp_path / f"{name}-scores")]) == 0
        scores.append(json.loads((tmp_path / f"{name}-scores/metrics.json").read_text()))
    assert scores[1]["AP50"] == pytest.approx(scores[0]["AP50"], abs=1)
    assert scores[1]["centre_F1"] == pytest.approx(scores[0]["centre_F1"], abs=2)
    assert scores[0]["AP50"] > 85


def test_a_model_tuned_on_one_exposure_works_on_another(tmp_path):
    data = write_labelled(tmp_path / "data", lambda lr: lr.astype(np.uint16) * 3 + 100)
    options = ["--data", data, "--work-dir", str(tmp_path / "run"), "--cfg-options", "data.batch_size=2"]
    assert main(["train", "finetune.py", "--init", "shipped", "--iters", "3", *options]) == 0
    model, (_, lr, cars) = jsrdn.load(tmp_path / "run/final.safetensors", precision="fp32"), town()
    same, brighter = (
        model.predict(gain * (lr.astype(np.uint16) * 3 + 100), gsd=0.8, score=0.4).boxes for gain in (1, 4)
    )
    assert share_matched(4 * same[: len(cars)], cars) > 0.8  # the best ones, since some skips follow
    np.testing.assert_allclose(brighter, same, atol=0.01)


def test_training_sees_what_prediction_sees(shipped, tmp_path, monkeypatch):
    hr = town()[0].astype(np.uint16) * 5 + 700
    record = Record(Image.open(write_tiff(tmp_path / "x.tif", hr)), Objects.of(town()[2]), 1, "x")
    sample = RandomCrops([record], DataSettings(root="", crop=96, batch_size=1), 4, seed=0, length=1)[0]
    seen, enlarge = [], shipped.backend.enlarge
    monkeypatch.setattr(shipped.backend, "enlarge", lambda images: seen.extend(images) or enlarge(images))
    shipped.predict(reduce(hr.astype(np.float32), 4), gsd=0.8)
    assert np.abs(sample.lr - 255 * seen[0].clip(0, 1)).mean() < 0.5


def test_a_fill_is_missing_in_training_too(tmp_path):
    pixels = ground().astype(np.uint16)
    expected = np.percentile(pixels[:, :150], [0.1, 99.9], axis=(0, 1)).T
    pixels[:, 150:] = 65535
    write_tiff(tmp_path / "train/a.tif", pixels)
    write_tiff(tmp_path / "val/a.tif", ground(1).astype(np.uint16), origin=(600_000, 6_500_000))
    data = read_data(DataSource(root=str(tmp_path)), needs_boxes=False)
    np.testing.assert_allclose(data.bands.value_range, expected)
    (record,) = data.split("train")
    assert record.read(record.bounds, 4)[1].mean() == 150 / 192


def test_files_whose_scale_tags_differ_are_not_mixed(tmp_path):
    for number, offset in enumerate((0, -0.1)):
        path = write_tiff(
            tmp_path / f"{number}.tif", ground(number).astype(np.uint16), origin=(5e5 + 900 * number, 65e5)
        )
        with rasterio.open(path, "r+") as file:
            file.scales, file.offsets = [1e-4] * 4, [offset] * 4
    with pytest.raises(jsrdn.UserError, match=r"scale and offset tags.*-unscale"):
        read_data(DataSource(root=str(tmp_path)), needs_boxes=False)


@pytest.mark.parametrize("seed", range(3))
def test_bright_roofs_with_detail_of_their_own_do_not_set_the_range(shipped, seed):
    clean = scene_of(seed).astype(np.uint16) * 4 + 100
    beside = clean[:, ::-1][:, : SIDE // 2]
    roofs = np.where(beside.mean(axis=2, keepdims=True) > np.percentile(beside, 35), 4 * beside, beside)
    expected, found = (
        shipped.predict(each, gsd=0.8, image=False).boxes for each in (clean, np.hstack([clean, roofs]))
    )
    assert share_matched(found[found[:, 2] < SIDE - 4], expected[expected[:, 2] < SIDE - 4]) > 0.9


def test_one_saturated_band_is_no_fill_but_one_missing_band_is(shipped):
    pixels = town()[1].astype(np.float32) * 4
    pixels[:9, :9, 0], pixels[:, -9:, 2] = 65535, -999.9
    image = shipped.predict(pixels, boxes=False).image
    assert image[9, 9] == pytest.approx(pixels[2, 2], rel=0.2)
    assert (image[:, -36:] == np.float32(-999.9)).all() and image[:, :-36].min() > -99


@pytest.mark.parametrize("mode", ["P", "CMYK"])
def test_a_pillow_image_is_read_as_it_looks(shipped, mode):
    picture = PIL.Image.fromarray(town()[1]).convert(mode)
    ours, expected = (shipped.predict(each, gsd=0.8) for each in (picture, np.array(picture.convert("RGB"))))
    assert np.array_equal(ours.image, expected.image)


@pytest.mark.parametrize("gain", [1, 8])
def test_waves_beside_land_are_no_objects(shipped, rng, gain):
    scene = np.array([25, 40, 50]) + 3 * noise(rng, 1.2, 384)
    scene[:SIDE, :SIDE] = scene_of(0)
    boxes = shipped.predict(
        (scene * gain).astype(np.uint8 if gain == 1 else np.uint16), gsd=0.8, image=False
    ).boxes
    assert len(boxes) > 90
    assert boxes[:, :2].max() < SIDE
