"""`jsrdn predict` and `jsrdn.load`: the files that go in and come out."""

import io
import json
import math
import resource
import signal
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
import rasterio
import rasterio.shutil
import rasterio.warp
import shapely
from paths import STORED_FILES
from rasterio import Affine
from rasterio.enums import ColorInterp
from rasters import ground, read_all, share_matched, town, write_tiff
from scipy import ndimage

import jsrdn
from jsrdn.cli.progress import TerminalProgress
from jsrdn.inference.writers.names import result_names
from jsrdn.raster.resample import reduce

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

FIVE_BANDS = STORED_FILES / "format_3" / "final.safetensors"
RED, GREEN, BLUE, ALPHA = ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha


@pytest.fixture
def lr():
    return town()[1][:80, :90].copy()


@pytest.fixture
def clean(shipped, lr):
    return shipped.predict(lr, gsd=0.72)


@pytest.fixture
def scene(tmp_path, lr):
    return write_tiff(tmp_path / "x.tif", lr, size=0.72)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_geotiff_gives_an_image_boxes_and_a_preview(predict, scene, out, clean, capsys):
    assert predict(scene) == 0
    assert names(out) == ["x.geojson", "x_preview.jpg", "x_sr.tif"]
    with rasterio.open(scene) as given, rasterio.open(out / "x_sr.tif") as file:
        assert (file.crs, file.dtypes, file.colorinterp) == (given.crs, given.dtypes, given.colorinterp)
        assert file.bounds == pytest.approx(given.bounds, abs=1e-6)
        assert file.profile["tiled"]
        assert file.compression
        assert file.overviews(1) == [2]
        assert "synthesised" in file.tags()["JSRDN_SYNTHESISED"]
        assert file.tags()["JSRDN_MODEL"].startswith("vehicles.safetensors (SHA-256 ")
    assert np.array_equal(read_all(out / "x_sr.tif"), clean.image)
    features = json.loads((out / "x.geojson").read_text())["features"]
    scores, labels, lengths, _, _ = zip(*(f["properties"].values() for f in features), strict=True)
    assert list(features[0]["properties"]) == ["score", "label", "length", "width", "angle"]
    assert (list(scores), set(labels)) == (clean.scores.astype(float).round(4).tolist(), {"vehicle"})
    np.testing.assert_allclose(lengths, clean.lengths, atol=0.02)
    assert f"{len(features)} found" in capsys.readouterr().out
    preview = np.array(PIL.Image.open(out / "x_preview.jpg")).astype(int)
    assert np.median(np.abs(preview - clean.image)) <= 3
    x, y = (4 * clean.corners[:5].reshape(-1, 2)).astype(int).clip(1, (358, 318)).T
    nearest = np.abs(preview - (255, 214, 0)).max(axis=2)
    assert np.median(ndimage.minimum_filter(nearest, 3)[y, x]) < 60


def mercator(longitude, latitude):
    return 6378137 * np.radians(longitude), 6378137 * np.log(np.tan(np.pi / 4 + np.radians(latitude) / 2))


def utm(longitude, latitude):
    return tuple(map(np.array, rasterio.warp.transform("OGC:CRS84", "EPSG:32635", longitude, latitude)))


@pytest.mark.parametrize(
    ("crs", "grid", "project"),
    [
        ("EPSG:3857", Affine(1.4, 0, 2.7e6, 0, -1.4, 8.4e6), mercator),
        ("EPSG:4326", Affine(6e-6, 0, -70, 0, -6e-6, -3), lambda *both: both),
        ("EPSG:4326", Affine(6e-6, 0, 179.99974, 0, -6e-6, 3), lambda east, north: (east % 360, north)),
        ("EPSG:32635", Affine.translation(5e5, 65e5) @ Affine.rotation(33) @ Affine.scale(0.7, -0.7), utm),
        ("EPSG:32635", Affine(0.7, 0, 5e5, 0, 0.7, 65e5), utm),
    ],
    ids=["projected", "geographic", "antimeridian", "rotated", "south up"],
)
def test_corners_land_on_their_ground(predict, tmp_path, out, lr, clean, crs, grid, project):
    assert predict(write_tiff(tmp_path / "x.tif", lr, crs=crs, transform=grid)) == 0
    features = json.loads((out / "x.geojson").read_text())["features"]
    assert len(features) == len(clean.boxes) > 5
    for feature, own in zip(features, clean.corners, strict=True):
        outline = shapely.geometry.shape(feature["geometry"])
        assert all(part.exterior.is_ccw for part in shapely.get_parts(outline))
        assert outline.length < 1e-3
        assert -180 <= outline.bounds[0] < outline.bounds[2] <= 180
        corners = shapely.MultiPoint(np.column_stack(~grid @ project(*shapely.get_coordinates(outline).T)))
        assert shapely.hausdorff_distance(corners.convex_hull, shapely.Polygon(own)) < 0.01
    assert any(feature["geometry"]["type"] == "MultiPolygon" for feature in features) == (179 < grid.c < 180)
    with rasterio.open(out / "x_sr.tif") as file:
        assert file.transform @ (360, 320) == pytest.approx(grid @ (90, 80), abs=abs(grid.a) / 1000)


def test_the_image_is_sharper_than_bicubic_and_not_moved(shipped):
    hr, lr, cars = town()
    result = shipped.predict(lr, gsd=0.72)
    bicubic = np.array(PIL.Image.fromarray(lr).resize((384, 384), PIL.Image.BICUBIC))
    errors = [np.square(image.astype(float) - hr).mean() for image in (result.image, bicubic)]
    assert 10 * math.log10(errors[1] / errors[0]) > 0.5
    found, true = ((boxes[:, :2] + boxes[:, 2:]) / 2 for boxes in (result.boxes * 4, cars))
    offsets = found[np.linalg.norm(found - true[:, None], axis=2).argmin(axis=1)] - true
    assert np.abs(np.median(offsets, axis=0)).max() < 0.5


def test_a_plain_picture_gives_a_png_and_boxes_in_its_pixels(predict, tmp_path, out, lr, clean):
    PIL.Image.fromarray(lr).save(tmp_path / "x.PNG")
    assert predict(tmp_path / "x.PNG", "--gsd", 0.72) == 0
    assert names(out) == ["x.json", "x_preview.jpg", "x_sr.png"]
    picture = PIL.Image.open(out / "x_sr.png")
    assert np.array_equal(picture, clean.image)
    assert "synthesised" in picture.text["JSRDN_SYNTHESISED"]
    rows = json.loads((out / "x.json").read_text())
    x, y, width, height = np.array([row["bbox"] for row in rows]).T
    np.testing.assert_allclose(np.column_stack([x, y, x + width, y + height]), clean.boxes, atol=0.002)
    assert rows[0].keys() == {"bbox", "corners", "score", "label", "length", "width", "angle"}


def test_an_exif_rotation_turns_pixels_and_boxes_alike(shipped, tmp_path, lr):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(np.rot90(lr)).save(tmp_path / "x.jpg", exif=exif, quality=98, subsampling=0)
    upright = np.rot90(read_all(tmp_path / "x.jpg"), -1)
    ours, expected = shipped.predict(tmp_path / "x.jpg", gsd=0.72), shipped.predict(upright, gsd=0.72)
    assert np.array_equal(ours.image, expected.image)
    assert np.array_equal(ours.boxes, expected.boxes)


def test_a_png_with_a_world_file_stays_georeferenced(predict, tmp_path, out, lr, capsys):
    PIL.Image.fromarray(lr).save(tmp_path / "x.png")
    (tmp_path / "x.pgw").write_text("0.8\n0\n0\n-0.8\n1000.4\n1999.6\n")
    assert predict(tmp_path / "x.png") == 0
    with rasterio.open(out / "x_sr.tif") as file:
        assert file.bounds == pytest.approx((1000, 1936, 1072, 2000))
    assert (out / "x.json").exists()
    assert "no CRS" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "options"),
    [("y.vrt", dict(driver="VRT")), ("y.jp2", dict(driver="JP2OpenJPEG", reversible=True, quality=100))],
)
def test_other_formats_give_the_geotiffs_result(predict, scene, out, name, options):
    rasterio.shutil.copy(scene, scene.with_name(name), **options)
    assert predict(scene, scene.with_name(name)) == 0
    assert np.array_equal(read_all(out / "x_sr.tif"), read_all(out / "y_sr.tif"))
    assert (out / "x.geojson").read_text() == (out / "y.geojson").read_text()


def test_a_vrt_that_lost_its_source_is_refused(predict, scene, refusal):
    rasterio.shutil.copy(scene, scene.with_name("y.vrt"), driver="VRT")
    scene.unlink()
    assert "x.tif" in refusal(predict(scene.with_name("y.vrt")))


@pytest.mark.parametrize(
    ("dtype", "gain"), [("uint16", 8), ("uint16", 257), ("int16", 40), ("float32", 1 / 255), ("float64", 8)]
)
def test_deep_values_keep_their_type_and_units(predict, shipped, tmp_path, out, lr, clean, dtype, gain):
    path = write_tiff(tmp_path / "x.tif", (lr.astype(float) * gain).astype(dtype), size=0.8)
    assert predict(path) == 0
    image = read_all(out / "x_sr.tif")
    assert image.dtype == dtype
    assert image.min() >= 0
    assert np.abs(image / gain - clean.image).mean() < 2
    assert share_matched(shipped.predict(path, image=False).boxes, clean.boxes) > 0.8
    assert 60 < np.median(PIL.Image.open(out / "x_preview.jpg")) < 190


def test_bands_follow_the_colour_tags_or_the_user(predict, shipped, tmp_path, lr, clean, refusal):
    stack = np.dstack([lr[..., ::-1], lr[..., 1] // 2])
    tagged = write_tiff(
        tmp_path / "a.tif",
        stack,
        [BLUE, GREEN, RED, ColorInterp.undefined],
        size=0.8,
        photometric="MINISBLACK",
    )
    bare = write_tiff(tmp_path / "b.tif", stack, size=0.8, photometric="MINISBLACK")
    infrared_as_alpha = write_tiff(tmp_path / "c.tif", np.dstack([lr, lr[..., 1] // 2]), size=0.8)
    for path, bands in ((tagged, None), (bare, [3, 2, 1]), (infrared_as_alpha, None)):
        assert np.array_equal(shipped.predict(path, bands=bands).image, clean.image)
    assert "--bands" in refusal(predict(bare))
    assert "no band 5" in refusal(predict(bare, "--bands", "5,2,1"))
    assert "takes 3" in refusal(predict(bare, "--bands", "2,1"))


def test_grey_and_palette_pictures_are_read_as_they_look(shipped, tmp_path, lr):
    grey = lr[..., 1]
    as_rgb = shipped.predict(np.dstack([grey] * 3), gsd=0.72)
    assert np.abs(shipped.predict(grey, gsd=0.72).image - as_rgb.image.mean(axis=2)).mean() < 0.5
    assert np.array_equal(shipped.predict(lr, gsd=0.72, bands=[2]).boxes, as_rgb.boxes)
    palette = PIL.Image.fromarray(lr).quantize()
    palette.save(tmp_path / "x.png")
    assert np.array_equal(
        shipped.predict(tmp_path / "x.png", gsd=0.72).image,
        shipped.predict(palette.convert("RGB"), gsd=0.72).image,
    )


@pytest.mark.parametrize("way", ["nodata", "deep nodata", "nan", "alpha", "mask", "png alpha"])
def test_missing_areas_stay_missing_and_hold_no_boxes(predict, tmp_path, out, lr, clean, way):
    valid = np.add.outer(np.arange(80), np.arange(90)) > 90
    path, result = tmp_path / "x.tif", out / "x_sr.tif"
    if way == "nodata":
        write_tiff(path, np.where(valid[..., None], lr.clip(0, 254), 255), size=0.8, nodata=255)
    elif way == "deep nodata":
        write_tiff(path, np.where(valid[..., None], lr, np.int16(-9999)), size=0.8, nodata=-9999)
    elif way == "nan":
        write_tiff(path, np.where(valid[..., None], lr, np.float32("nan")), size=0.8)
    elif way == "alpha":
        write_tiff(path, np.dstack([lr, valid * np.uint8(255)]), [RED, GREEN, BLUE, ALPHA], size=0.8)
    elif way == "mask":
        with rasterio.open(write_tiff(path, lr, size=0.8), "r+") as file:
            file.write_mask(valid)
    else:
        path, result = tmp_path / "x.png", out / "x_sr.png"
        PIL.Image.fromarray(np.dstack([lr, valid * np.uint8(255)])).save(path)
    assert predict(path, "--tile", 32, "--gsd", 0.8) == 0
    enlarged = valid.repeat(4, 0).repeat(4, 1)
    with rasterio.open(result) as file:
        assert all(np.array_equal(mask > 0, enlarged) for mask in file.read_masks((1, 2, 3)))
    assert np.abs(read_all(result)[..., :3].astype(float) - clean.image)[enlarged].mean() < 2
    assert len(names(out)) == 3
    centres = [
        (boxes[:, :2] + boxes[:, 2:]).sum(axis=1) / 2
        for boxes in (clean.boxes, jsrdn.load().predict(path, gsd=0.8).boxes)
    ]
    assert centres[0].min() < 88 < centres[1].min()


def test_a_valid_pixel_never_becomes_nodata(shipped, tmp_path):
    stripes = np.tile(np.array([1, 1, 1, 255, 255, 255], np.uint8)[:, None], (12, 4, 3))
    assert shipped.predict(stripes, gsd=0.72).image.min() == 0
    assert shipped.predict(write_tiff(tmp_path / "x.tif", stripes, size=0.8, nodata=0)).image.min() == 1


def test_scale_tags_and_band_names_carry_over(predict, tmp_path, out, lr):
    with rasterio.open(write_tiff(tmp_path / "x.tif", lr.astype(np.uint16), size=0.8), "r+") as file:
        file.scales, file.descriptions = (1e-4, 2e-4, 3e-4), ("B2", "B3", "B4")
    assert predict(tmp_path / "x.tif", "--bands", "3,2,1") == 0
    with rasterio.open(out / "x_sr.tif") as file:
        assert (file.scales, file.descriptions) == ((3e-4, 2e-4, 1e-4), ("B4", "B3", "B2"))


def test_a_scene_too_coarse_gets_its_image_and_the_reason(predict, tmp_path, out, lr, clean, capsys):
    assert predict(write_tiff(tmp_path / "x.tif", lr, size=10)) == 0
    assert "10 m are too coarse" in capsys.readouterr().out
    assert np.array_equal(read_all(out / "x_sr.tif"), clean.image)
    assert names(out) == ["x_preview.jpg", "x_sr.tif"]
    assert predict(tmp_path / "x.tif", "--no-image", "--overwrite") == 2
    assert "10 m are too coarse" in capsys.readouterr().err
    assert names(out) == ["x_preview.jpg", "x_sr.tif"]


def test_an_sr_only_model_gives_all_its_bands(predict, tmp_path, out, scene, refusal):
    then = np.load(FIVE_BANDS.with_name("answer.npz"))
    path = write_tiff(tmp_path / "five.tif", then["lr"].astype(np.float32))
    assert predict(path, "--model", FIVE_BANDS) == 0
    assert names(out) == ["five_preview.jpg", "five_sr.tif"]
    np.testing.assert_allclose(read_all(out / "five_sr.tif"), then["image"].clip(0), atol=0.1)
    assert "the model takes 5" in refusal(predict(scene, "--model", FIVE_BANDS))
    assert "no detector" in refusal(predict(path, "--model", FIVE_BANDS, "--no-image"))


def test_a_deep_model_takes_other_units():
    model, values = jsrdn.load(FIVE_BANDS), ground(height=24, width=24, bands=5).astype(np.float32)
    image = model.predict(values / 10_000, gsd=0.72).image
    assert np.abs(reduce(image, model.description.scale) * 10_000 - values).mean() < 0.03 * values.mean()


def test_no_image_gives_boxes_alone_at_the_chosen_score(predict, scene, out, clean):
    cut = float(np.median(clean.scores))
    assert predict(scene, "--no-image", "--score", cut) == 0
    assert names(out) == ["x.geojson"]
    assert len(json.loads((out / "x.geojson").read_text())["features"]) == (clean.scores >= cut).sum()


def test_an_earlier_result_is_replaced_only_when_asked(predict, scene, out, refusal):
    out.mkdir()
    (out / "x.geojson").write_text("corrected in QGIS")
    assert "--overwrite" in refusal(predict(scene))
    assert names(out) == ["x.geojson"]
    assert (out / "x.geojson").read_text() == "corrected in QGIS"
    assert predict(scene, "--overwrite") == 0
    assert json.loads((out / "x.geojson").read_text())["features"]


def test_an_input_is_never_replaced(predict, scene, out, lr, capsys):
    other = write_tiff(out / "x_sr.tif", lr[:20], size=0.8)
    assert predict(scene, other, "--overwrite") == 2
    assert "is an input" in capsys.readouterr().err
    assert np.array_equal(read_all(other), lr[:20])


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["a/x.tif", "b/x.tif", "x.png"], ["a_x", "b_x", "x"]),
        (["x.tif", "x.png", "y.tif", "./y.tif"], ["x_tif", "x_png", "y"]),
        (["a/x.tif", "b/X.tif", "a_x.tif"], ["a_x_tif", "b_X", "a_x_tif_2"]),
    ],
)
def test_results_of_one_call_have_their_own_names(paths, expected):
    assert list(result_names([Path(path) for path in paths]).values()) == expected


def test_a_folder_is_done_but_for_its_bad_file_and_our_results(predict, tmp_path, out, lr, capsys):
    for name in ("a/x.tif", "b/x.TIF", "b/._x.tif"):
        write_tiff(tmp_path / name, lr[:20, :20], size=0.8)
    (tmp_path / "a" / "cut.tif").write_bytes((tmp_path / "a" / "x.tif").read_bytes()[:900])
    for _ in range(2):
        assert predict(tmp_path, "--overwrite") == 2
        errors = capsys.readouterr().err
        assert "cut.tif" in errors
        assert "1 of 3 inputs failed" in errors
        assert names(out) == [
            f"{folder}_x{end}" for folder in "ab" for end in (".geojson", "_preview.jpg", "_sr.tif")
        ]


def test_a_name_that_the_log_cannot_encode_is_escaped(predict, scene, monkeypatch):
    log = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    monkeypatch.setattr("sys.stdout", log)
    assert predict(scene.rename(scene.with_name("地.tif"))) == 0
    assert rb"\u5730_sr.tif" in log.buffer.getvalue()


def test_an_interrupted_scene_leaves_no_file(predict, scene, out, monkeypatch):
    def interrupt(*_):
        assert [path.name[0] for path in out.iterdir()] == ["."]
        raise KeyboardInterrupt

    monkeypatch.setattr(TerminalProgress, "update", interrupt)
    assert predict(scene, "--tile", 32) == 130
    assert names(out) == []


@pytest.mark.parametrize("share", [0.3, 0.9, 0.999])
def test_a_full_disk_leaves_no_file(predict, scene, out, share, capsys):
    predict(scene)
    size = (out / "x_sr.tif").stat().st_size
    out.rename(out.with_name("first"))
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(size * share), limits[1]))
    try:
        status = predict(scene)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert status == 2
    assert "free space" in capsys.readouterr().err
    assert names(out) == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--score", "30"], "from 0 to 1"),
        (["--gsd", "nan"], "metres"),
        (["--model", "none"], "no model file"),
    ],
)
def test_a_bad_option_is_named(predict, scene, refusal, arguments, words):
    assert words in refusal(predict(scene, *arguments))


def test_a_missing_or_empty_input_is_named(predict, tmp_path, refusal):
    assert "no file" in refusal(predict(tmp_path / "x.tif"))
    assert "holds no images" in refusal(predict(tmp_path))


def test_arrays_in_the_wrong_form_are_refused(shipped, lr):
    with pytest.raises(jsrdn.UserError, match="bands first"):
        shipped.predict(lr.transpose(2, 0, 1), gsd=0.72)
    with pytest.raises(jsrdn.UserError, match="H×W×C"):
        shipped.predict(lr[None], gsd=0.72)


def test_a_masked_array_has_no_boxes_under_its_mask(shipped, lr, clean):
    masked = np.ma.array(lr)
    masked[:, :45] = np.ma.masked
    assert clean.boxes[:, 2].min() < 45 < shipped.predict(masked, gsd=0.72).boxes[:, 2].min()


def test_the_real_car_park_has_its_cars(shipped, sample_data):
    found = shipped.predict(sample_data / "rasters" / "car_park_rgb_10cm.tif", image=False)
    lengths = 0.1 * (found.boxes[:, 2:] - found.boxes[:, :2]).max(axis=1)
    assert len(lengths) > 50
    assert 3.5 < np.median(lengths) < 6.5


def test_a_real_four_band_raster_needs_its_bands_named(predict, sample_data, out, refusal, capsys):
    path = sample_data / "rasters" / "four_band_float_2.tif"
    assert "--bands" in refusal(predict(path))
    assert predict(path, "--bands", "3,2,1") == 0
    assert "true ones are 2" in capsys.readouterr().out
    given, image = read_all(path)[..., 2::-1], read_all(out / "four_band_float_2_sr.tif")
    assert np.array_equal(image.any(axis=2)[::4, ::4], given.any(axis=2))
    assert image.mean(axis=(0, 1)) == pytest.approx(given.mean(axis=(0, 1)), rel=0.02)
