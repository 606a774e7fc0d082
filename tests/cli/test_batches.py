"""Running `jsrdn predict` again, on many files, on huge empty ones, and from several threads."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import PIL.Image
import pytest
import rasterio
from rasters import town, write_tiff

from jsrdn.inference.backends.onnx_runtime import OnnxBackend
from jsrdn.inference.predictor import Predictor
from jsrdn.raster.band_layout import BandLayout


@pytest.fixture
def folder(tmp_path):
    write_tiff(tmp_path / "in/a.tif", town()[1][:48, :48], size=0.8)
    PIL.Image.fromarray(town()[1][48:, 48:]).save(tmp_path / "in/b.png")
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def state(folder):
    return {path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.iterdir()}


@pytest.mark.parametrize("options", [(), ("--no-image",)])
def test_the_same_command_skips_what_is_finished(predict, folder, out, capsys, monkeypatch, options):
    assert predict(folder, "--gsd", 0.8, *options) == 0
    before = state(out)
    monkeypatch.delattr(OnnxBackend, "enlarge")
    assert predict(folder, "--gsd", 0.8, *options) == 0
    assert capsys.readouterr().out.count("skipped") == 2
    assert state(out) == before


@pytest.mark.parametrize("options", [(), ("--no-image",)])
@pytest.mark.parametrize("change", ["pixels", "sidecar", "--score=0.3", "--gsd=0.7", "--bands=3,2,1"])
def test_a_result_of_anything_else_is_not_taken_for_finished(predict, folder, out, refusal, options, change):
    assert predict(folder / "b.png", "--gsd", 0.8, *options) == 0
    before = state(out)
    if change == "pixels":
        PIL.Image.fromarray(town()[1][:48, 48:]).save(folder / "b.png")
    elif change == "sidecar":
        band = '<PAMRasterBand band="1"><NoDataValue>9</NoDataValue></PAMRasterBand>'
        (folder / "b.png.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert "--overwrite" in refusal(
        predict(folder / "b.png", "--gsd", 0.8, *options, *[change] * ("=" in change))
    )
    assert state(out) == before


@pytest.mark.parametrize("renames", [0, 1, 2, 4])
def test_a_killed_batch_goes_on(predict, folder, out, renames):
    script = (
        "import itertools, os, pathlib, sys; from jsrdn.cli import main; n = itertools.count()\n"
        f"pathlib.Path.replace = lambda *both: os._exit(9) if next(n) == {renames} else os.replace(*both)\n"
        "main(sys.argv[1:])"
    )
    arguments = ["predict", folder, "--gsd", "0.8", "--precision", "fp32", "--device", "cpu", "--out", out]
    assert subprocess.run([sys.executable, "-c", script, *arguments]).returncode == 9
    assert predict(folder, "--gsd", 0.8) == 0
    assert sorted(state(out)) == [
        "a.geojson",
        "a_preview.jpg",
        "a_sr.tif",
        "b.json",
        "b_preview.jpg",
        "b_sr.png",
    ]


def test_corrected_boxes_outlast_a_rerun(predict, folder, out):
    assert predict(folder / "a.tif") == 0
    (out / "a.geojson").write_text("corrected in QGIS")
    (out / "a_preview.jpg").unlink()
    assert predict(folder / "a.tif") == 0
    assert (out / "a.geojson").read_text() == "corrected in QGIS"
    assert (out / "a_preview.jpg").exists()


def test_no_file_of_another_run_stays(predict, folder, out):
    assert predict(folder / "a.tif") == 0
    (out / "a_sr.tif.aux.xml").write_text("<PAMDataset/>")
    (out / "a.json").write_text('{"shapes": "not ours"}')
    assert predict(folder / "a.tif", "--overwrite", "--no-image") == 0
    assert sorted(state(out)) == ["a.geojson", "a.json"]
    write_tiff(folder / "a.tif", town()[1][:48, :48], size=8)
    assert predict(folder / "a.tif", "--overwrite") == 0
    assert sorted(state(out)) == ["a.json", "a_preview.jpg", "a_sr.tif"]


def test_no_name_or_file_ends_a_batch(predict, folder, out, capsys, monkeypatch):
    content, plan = (folder / "a.tif").read_bytes(), Predictor.plan
    good = ["[bold]%s {x}", "zip:a!b?c#d", "new\nline", "z"]
    for name in [*good, os.fsdecode(b"h\xf6he"), "l" * 250, "crash"]:
        (folder / f"{name}.tif").write_bytes(content)
    (folder / "loop.tif").symlink_to("loop.tif")
    os.mkfifo(folder / "pipe_sr.tif")
    monkeypatch.setattr(Predictor, "plan", lambda *all: 1 / 0 if all[1].path.stem == "crash" else plan(*all))
    assert predict(folder, "--gsd", 0.8, "--no-image") == 2
    errors = capsys.readouterr().err
    assert "5 of 11 inputs failed" in errors
    assert "h\\xf6he.tif is not valid UTF-8" in errors
    assert all((out / f"{name}.geojson").exists() for name in good)


def huge_raster(path, side, patch, corner, **options):
    grid = rasterio.Affine(0.8, 0, 500_000, 0, -0.8, 6_500_000)
    profile = dict(
        crs="EPSG:32635", transform=grid, dtype=patch.dtype, tiled=True, compress="deflate", **options
    )
    with rasterio.open(path, "w", "GTiff", side, side, 3, **profile) as file:
        file.write(patch.transpose(2, 0, 1), window=((corner, corner + len(patch)),) * 2)
    return path


def huge_mosaic(path, side, patch, corner):
    write_tiff(path.with_name("tile.tif"), patch)
    size = f'xSize="{len(patch)}" ySize="{len(patch)}"'
    bands = "".join(
        f'<VRTRasterBand dataType="Byte" band="{n}"><SimpleSource><SourceFilename relativeToVRT="1">tile.tif'
        f'</SourceFilename><SourceBand>{n}</SourceBand><SrcRect xOff="0" yOff="0" {size}/>'
        f'<DstRect xOff="{corner}" yOff="{corner}" {size}/></SimpleSource></VRTRasterBand>'
        for n in (1, 2, 3)
    )
    place = "<SRS>EPSG:32635</SRS><GeoTransform>500000,0.8,0,6500000,0,-0.8</GeoTransform>"
    path.write_text(f'<VRTDataset rasterXSize="{side}" rasterYSize="{side}">{place}{bands}</VRTDataset>')
    return path


@pytest.mark.parametrize("form", ["sparse", "filled", "deep", "mosaic"])
def test_the_work_on_a_nearly_empty_raster_follows_its_data(
    predict, shipped, tmp_path, out, monkeypatch, form
):
    side, corner, patch = 8192 if form == "filled" else 30_000, 5120, town()[1].clip(1)
    if form == "mosaic":
        path = huge_mosaic(tmp_path / "x.vrt", side, patch, corner)
    else:
        patch = patch * np.uint16(4) if form == "deep" else patch
        path = huge_raster(tmp_path / "x.tif", side, patch, corner, nodata=0, sparse_ok=form != "filled")
    pixels, read = [], BandLayout.read

    def counted(layout, file, window):
        pixels.append(np.diff(window).prod())
        return read(layout, file, window)

    monkeypatch.setattr(BandLayout, "read", counted)
    assert predict(path) == 0
    assert sum(pixels) < 8 * 1024**2
    alone = shipped.predict(patch, gsd=0.8)
    # The town's skips score near the threshold, and come or go with their place on the detector's grid.
    assert (
        len(town()[2]) <= len(json.loads((out / "x.geojson").read_text())["features"]) <= len(alone.boxes) + 2
    )
    with rasterio.open(out / "x_sr.tif") as file:
        assert file.shape == (4 * side, 4 * side)
        image = file.read(window=((4 * corner, 4 * corner + 384),) * 2).transpose(1, 2, 0)
        assert np.abs(image.astype(int) - alone.image)[40:-40, 40:-40].mean() < 1
        assert not file.read(window=((0, 9), (0, 9))).any()
    assert np.array(PIL.Image.open(out / "x_preview.jpg")).max() > 60


@pytest.mark.parametrize("model", ["shipped", "shipped_in_torch"])
def test_threads_share_a_model(request, tmp_path, monkeypatch, model):
    model, large = request.getfixturevalue(model), np.zeros((2100, 2100, 3), np.uint8)
    large[:96, :96] = large[-96:, -96:] = town()[1]
    PIL.Image.fromarray(large).save(tmp_path / "x.png", compress_level=1)
    calls = [(tmp_path / "x.png", 0.5), *((town(seed)[1], score) for seed in (1, 2) for score in (0.1, 0.6))]

    def boxes(call):
        return model.predict(call[0], gsd=0.8, score=call[1], tile=64, image=False).boxes

    alone, detect, first = list(map(boxes, calls)), model.backend.detect, threading.Lock()
    with ThreadPoolExecutor(3) as pool:
        together = []

        def with_other_calls(*arguments):
            """They begin and end in the middle of the large one."""
            if first.acquire(blocking=False):
                together.extend(pool.map(boxes, calls[1:]))
            return detect(*arguments)

        monkeypatch.setattr(model.backend, "detect", with_other_calls)
        together.insert(0, boxes(calls[0]))
    for ours, expected in zip(together, alone, strict=True):
        np.testing.assert_array_equal(ours, expected)


def test_a_rerun_outlasts_what_users_do_to_their_files(predict, folder, out, capsys):
    assert predict(folder / "a.tif") == 0
    with rasterio.Env(TIFF_USE_OVR=True), rasterio.open(folder / "a.tif", "r+") as file:
        file.build_overviews([2])
    with rasterio.open(folder / "a.tif") as file:
        file.stats()
    assert (folder / "a.tif.aux.xml").exists() and (folder / "a.tif.ovr").exists()
    assert predict(folder / "a.tif") == 0
    assert "skipped" in capsys.readouterr().out
    (out / "a_sr.tif").unlink()
    assert predict(out) == 2  # its preview is no scene
    assert "holds no images" in capsys.readouterr().err
    assert predict(folder / "a.tif") == 0
    assert sorted(state(out)) == ["a.geojson", "a_preview.jpg", "a_sr.tif"]


def test_overwriting_costs_no_file_that_it_does_not_replace(predict, folder, out):
    assert predict(folder / "b.png", "--gsd", 0.8) == 0
    (out / "a_preview.jpg").write_text("the user's own")
    before = state(out)
    assert predict(folder / "b.png", "--overwrite") == 2  # --gsd was forgotten
    assert predict(folder / "a.tif", "--overwrite", "--no-image") == 0
    assert before.items() < state(out).items()


def test_results_follow_their_scene_to_a_longer_name(predict, tmp_path, out):
    for name, seed in (("a", 1), ("b", 2)):
        write_tiff(tmp_path / f"in/{name}/x.tif", town(seed)[1][:32, :32], size=0.8)
        assert predict(tmp_path / "in") == 0
    assert sorted(state(out)) == [
        f"{name}_x{end}" for name in "ab" for end in (".geojson", "_preview.jpg", "_sr.tif")
    ]
