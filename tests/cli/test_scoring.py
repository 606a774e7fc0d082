"""`jsrdn test` scores what `jsrdn predict` writes."""

import itertools
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
from paths import STORED_FILES
from rasters import ground, town, write_tiff

from jsrdn.cli import main
from jsrdn.config.loading import CONFIGS
from jsrdn.inference.model_format import SHIPPED_FILE
from jsrdn.inference.writers.preview import FOUND
from jsrdn.raster.resample import resize
from jsrdn.visualization.strip import GUTTER, TITLE_HEIGHT

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.fixture
def scored(tmp_path):
    def run(*arguments):
        assert main(["test", *map(str, arguments), "--work-dir", str(tmp_path / "scores")]) == 0
        return json.loads((tmp_path / "scores" / "metrics.json").read_text())

    return run


def predicted(path, gsd, dtype=np.uint8, *options, seed=100):
    """A scene of several tiles, with `predict`'s result beside it as its labels."""
    side = round(768 * 0.2 / gsd)
    pixels = np.tile(resize(town(seed, 768)[0], (side, side)), (1, 2, 1))[:300]
    write_tiff(
        path,
        pixels if dtype == np.uint8 else pixels.astype(dtype) * 7 + 300,
        size=gsd,
        origin=(5e5, 65e5 + 999 * seed),
    )
    assert main(["predict", str(path), "--out", str(path.parent), "--no-image", *options]) == 0
    return json.loads(path.with_suffix(".geojson").read_text())["features"]


@pytest.mark.parametrize("gsd", [0.3, 0.55, 1.0])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_the_boxes_that_are_scored_are_those_that_predict_writes(tmp_path, scored, gsd, dtype):
    features = predicted(tmp_path / "data" / "x.tif", gsd, dtype)
    metrics = scored("shipped", "--data", tmp_path / "data")
    rows = json.loads((tmp_path / "scores" / "detections.json").read_text())
    rows = [row for row in rows if row["score"] >= metrics["score_threshold"]]
    assert len(features) > 30
    assert [round(row["score"], 4) for row in rows] == [f["properties"]["score"] for f in features]
    labels = json.loads((tmp_path / "scores" / "ground_truth.json").read_text())["annotations"]
    np.testing.assert_allclose([r["bbox"] for r in rows], [r["bbox"] for r in labels], atol=0.01)
    assert [metrics[key] for key in ("F1", "centre_F1", "count_error")] == [100, 100, 0]
    assert "PSNR" not in metrics


@pytest.mark.parametrize(("gsd", "dtype"), [(0.15, np.uint8), (0.3, np.uint16), (0.55, np.uint8)])
def test_fine_tuning_validates_and_tests_on_what_predict_writes(tmp_path, scored, gsd, dtype):
    for seed, split in enumerate(("train", "val"), 100):
        predicted(tmp_path / "data" / split / "x.tif", gsd, dtype, "--precision", "fp32", seed=seed)
    options = ["--data", str(tmp_path / "data"), "--cfg-options", "runtime.precision=fp32"]
    assert scored("finetune.py", "shipped", "--split", "val", *options)["F1"] == 100
    frozen = "model.frozen=[sr,detector]"
    assert (
        main(["train", "finetune.py", "--init", "shipped", "--work-dir", str(tmp_path), *options, frozen])
        == 0
    )
    deployed = scored(tmp_path / "final.safetensors", "--split", "val", "--precision", "fp32", *options[:2])
    validated = json.loads((tmp_path / "val_metrics.json").read_text())
    for key in ("AP", "F1", "score_threshold", "count_error"):
        assert validated[key] == pytest.approx(deployed[key], abs=1e-6)


def test_reducing_by_the_scale_gives_the_configs_scores(scored, scenes):
    options = ("--data", scenes, "--gsd", 0.2, "--precision", "fp32")
    alone = scored("shipped", "--reduce", 4, *options)
    assert alone == pytest.approx(scored("shipped.py", *options, "shipped"), rel=1e-3)
    assert alone["PSNR"] > alone["PSNR_bicubic"] + 0.5


def test_a_coco_images_own_resolution_comes_before_the_option(scored, scenes, tmp_path, refusal):
    data = shutil.copytree(scenes, tmp_path / "data")
    assert "--gsd" in refusal(main(["test", "shipped", "--data", str(data)]))
    given = scored("shipped", "--data", data, "--gsd", 0.2)
    labels = json.loads((data / "test.json").read_text())
    labels["images"] = [image | {"gsd": 0.2} for image in labels["images"]]
    (data / "test.json").write_text(json.dumps(labels))
    assert scored("shipped", "--data", data, "--gsd", 0.9) == given
    assert given["centre_F1"] > 85 and "long_recall" not in given
    labels["annotations"] = [each | {"long": True} for each in labels["annotations"]]
    (data / "test.json").write_text(json.dumps(labels))
    assert scored("shipped", "--data", data)["long_recall"] >= given["centre_recall"]


def test_only_the_shipped_model_is_scored_on_all_of_an_unsplit_folder(scored, tmp_path, capsys):
    for seed, dtype in ((100, np.uint8), (101, np.uint16), (102, np.uint8)):
        predicted(tmp_path / "data" / f"{seed}.tif", 0.8, dtype, seed=seed)
    mine = shutil.copy(SHIPPED_FILE, tmp_path)
    for arguments, title in (
        (["shipped"], "all: 3"),
        ([mine], "test: 1"),
        ([mine, "--split", "all"], "all: 3"),
    ):
        assert scored(*arguments, "--data", tmp_path / "data")["F1"] == 100
        assert f"{title} images" in capsys.readouterr().out


def test_a_scene_that_predict_would_not_search_counts_as_missed_and_is_named(scored, scenes, capsys):
    assert scored("shipped", "--data", scenes, "--gsd", 3)["centre_recall"] == 0
    assert "and 1 more: no boxes, because its pixels of 3 m are too coarse" in capsys.readouterr().out


def test_pictures_of_unreduced_images_have_their_boxes_in_place(scored, scenes, tmp_path):
    scored("shipped", "--data", scenes, "--gsd", 0.2, "--show-dir", tmp_path / "shown")
    strip = np.array(PIL.Image.open(min((tmp_path / "shown").iterdir())))[TITLE_HEIGHT:]
    (outline,) = json.loads((tmp_path / "scores" / "detections.json").read_text())[0]["segmentation"]
    for x, y in (4 * np.reshape(outline, (4, 2)) + (2 * (640 + GUTTER), 0)).astype(int):
        assert (strip[y - 1 : y + 2, x - 1 : x + 2] == FOUND).all(axis=2).any()


def test_an_sr_model_needs_no_config_either(scored, tmp_path, refusal):
    model = STORED_FILES / "format_2" / "final.safetensors"
    data = write_tiff(tmp_path / "data" / "x.tif", np.uint8(ground(bands=3) / 8)).parent
    assert scored(model, "--data", data)["PSNR_bicubic"] > 20
    assert "only --reduce" in refusal(main(["test", str(model), "--data", str(data), "--reduce", "5"]))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["shipped"], "needs --data"),
        (["shipped.py"], "Give the model file"),
        (["shipped", "--data", ".", "--reduce", "0.5"], "reduce"),
        (["shipped", "--data", ".", "--gsd", "-1"], "gsd"),
        (["shipped.py", "shipped", "--split", "all"], "without a config"),
    ],
)
def test_a_mistake_is_named(refusal, arguments, words):
    assert words in refusal(main(["test", *arguments]))


def test_real_coarse_imagery_keeps_its_score(scored, sample_data):
    losses = []
    for name, f1, error in (("naip", 93, 8), ("pleiades", 88, 13)):
        options = ("shipped", "--data", sample_data / "by-eye" / name, "--split", "val")
        default, exact = scored(*options), scored(*options, "--precision", "fp32")
        assert default["centre_F1"] >= f1
        assert default["count_error"] <= error
        losses.append(exact["centre_F1"] - default["centre_F1"])
    assert np.mean(losses) < 0.3  # over both, since two boxes at the threshold move one set's F1 by that much


def test_bands_are_chosen_as_in_predict_or_refused(scored, scenes, tmp_path, refusal):
    predicted(tmp_path / "data" / "x.tif", 0.8, np.uint16, "--bands", "3,2,1")
    assert scored("shipped", "--data", tmp_path / "data", "--bands", "3,2,1")["F1"] == 100
    assert scored("shipped", "--data", tmp_path / "data")["F1"] < 100
    assert "GeoJSON" in refusal(main(["test", "shipped", "--data", str(scenes), "--bands", "3,2,1"]))


def test_overlapping_patches_are_scored_once(scored, sample_data, tmp_path):
    scored("shipped", "--data", sample_data / "cowc-patches")
    labels = json.loads((tmp_path / "scores" / "ground_truth.json").read_text())
    places = np.array([image["file_name"].split(".")[-3:-1] for image in labels["images"]], int)
    assert len(places) > 5 and min(np.abs(a - b).max() for a, b in itertools.combinations(places, 2)) >= 2


def test_spoilt_copies_keep_their_count_and_a_score_is_about_a_probability(sample_data):
    tool = [sys.executable, CONFIGS.parent / "tools" / "check_robustness.py", "shipped"]
    text = subprocess.check_output([*tool, "--data", sample_data / "by-eye" / "naip"], text=True)
    figures = {name: float(value) for name, value in re.findall(r"  (.+): ([-+.\d]+) ", text)}
    assert all(
        abs(figures[name]) < 8 for name in ("JPEG 75", "hazy", "grey", "dark", "16 bits", "in degrees")
    )
    assert figures["score 0.1–0.3"] < 30 < 65 < figures["score 0.7–0.9"] < 95 < figures["score 0.9–1.0"]


def test_reduce_to_brings_each_image_to_one_resolution(tmp_path, scored, refusal):
    predicted(tmp_path / "data" / "x.tif", 0.3)
    same = [
        scored("shipped", "--data", tmp_path / "data", *own)["AP"]
        for own in (["--reduce", 2], ["--reduce-to", 0.6])
    ]
    assert same[0] == same[1] < 99.9
    assert scored("shipped", "--data", tmp_path / "data", "--reduce-to", 0.2)["F1"] == 100  # never enlarged
    assert "--reduce" in refusal(
        main(["test", "shipped", "--data", "x", "--reduce", "2", "--reduce-to", "1"])
    )
