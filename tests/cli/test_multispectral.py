"""The commands, on rasters without boxes."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from make_pair import make_pair
from PIL import Image as Pillow
from rasters import ground, write_tiff

from jsrdn.cli import main
from jsrdn.config.loading import CONFIGS
from jsrdn.engine.hooks import SaveHook
from jsrdn.models.model_file import ModelFile

CONFIG = "mcsrgan_compact.py"
SMALL = ["data.crop=8", "model.sr.width=16", "model.sr.blocks=1", "runtime.precision=fp32"]
SCORES = ["PSNR", "SSIM", "LPIPS", "SAM", "ERGAS", "consistency"]


@pytest.fixture(scope="module")
def run(command):
    def verb(name, data, *arguments, options=(), config=CONFIG):
        return command(name, *arguments, "--data", data, config=config, options=[*SMALL, *options])

    return verb


@pytest.fixture(scope="module")
def trained(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("multispectral")
    source = write_tiff(folder / "plain" / "a.tif", ground(bands=5).astype(np.uint16), size=2.5)
    make_pair(source, folder / "pair", 4, (1.3, -0.6), "EPSG:32634", [2, 2, 2, 2, 1])
    assert run("train", folder / "pair", "--iters", 150, "--work-dir", folder / "W") == 0
    return folder


def metrics_in(folder):
    return json.loads((folder / "metrics.json").read_text())


def test_a_model_learns_from_a_misaligned_pair_and_says_what_was_corrected(run, trained, tmp_path, capsys):
    (tmp_path / "detections.json").write_text("[]")  # of an earlier model
    model = trained / "W" / "final.safetensors"
    assert run("test", trained / "pair", model, "--work-dir", tmp_path, "--show-dir", tmp_path / "shown") == 0
    metrics = metrics_in(tmp_path)
    assert set(metrics) == {name + suffix for name in SCORES for suffix in ("", "_bicubic")}
    assert metrics["PSNR"] > metrics["PSNR_bicubic"] + 0.1
    assert "y -0.60 LR pixels; gain 2, 2, 2, 2, 1" in capsys.readouterr().out
    (pair,) = json.loads((trained / "W" / "alignment.json").read_text())
    assert (pair["hr"], pair["lr"], pair["scale"]) == ("hr/a.tif", "lr/a.tif", 4)
    assert [*pair["shift"], *pair["gain"]] == pytest.approx([1.3, -0.6, 2, 2, 2, 2, 1], abs=0.05)
    assert not (tmp_path / "detections.json").exists()
    assert len(list((tmp_path / "shown").iterdir())) == 1


def test_the_model_file_has_the_bands_and_lrs_range(trained):
    about = ModelFile.read(trained / "W" / "final.safetensors").description
    assert (about.bands, about.classes, about.detector) == (5, [], None)
    assert about.gsd == pytest.approx(2.5, rel=0.01)
    expected = np.percentile(ground(bands=5), 99.9, axis=(0, 1)) * [2, 2, 2, 2, 1]
    np.testing.assert_allclose([high for _, high in about.value_range], expected, rtol=0.08)


@pytest.mark.parametrize(
    ("pixels", "reason"),
    [
        (ground(bands=4), "takes 5 bands"),
        (ground(bands=5) / 2047, "was trained on values up to"),
        ((ground(bands=5) / 8).astype(np.uint8), "was trained on values up to"),
    ],
    ids=["bands", "reflectance", "8-bit"],
)
def test_data_that_the_model_would_misread_is_refused(run, trained, tmp_path, refusal, pixels, reason):
    write_tiff(tmp_path / "a.tif", pixels)
    assert reason in refusal(run("test", tmp_path, trained / "W" / "final.safetensors"))


def test_a_model_of_other_bands_is_no_start(run, trained, tmp_path, refusal):
    data = write_tiff(tmp_path / "data" / "a.tif", ground()).parent
    start = ["--init", trained / "W" / "final.safetensors", "--work-dir", tmp_path / "W"]
    assert "takes 5 bands, but the images have 4" in refusal(run("train", data, *start))


def test_a_detector_needs_boxes(command, trained, refusal):
    assert "mcsrgan_compact.py" in refusal(command("train", "--data", trained / "plain"))


def test_lpips_is_left_out_if_its_weights_cannot_be_had(run, trained, tmp_path, capsys):
    model = trained / "W" / "final.safetensors"
    assert (
        run("test", trained / "pair", model, "--work-dir", tmp_path, options=["metrics.lpips=absent.pt"]) == 0
    )
    assert "LPIPS is left out. Cannot get the file absent.pt" in capsys.readouterr().out
    assert set(SCORES) - set(metrics_in(tmp_path)) == {"LPIPS"}


@pytest.mark.parametrize(("scale", "bands"), [(2, 1), (3, 7)])
def test_storage_does_not_change_the_result_at_any_scale(run, tmp_path, scale, bands):
    pixels, scores = ground(bands=bands), []
    pixels[:40] = 0
    for name, stored in (
        ("counts", pixels.astype(np.uint16)),
        ("reflectance", np.where(pixels, pixels / 2047, np.nan)),
    ):
        data, work = write_tiff(tmp_path / name / "a.tif", stored).parent, tmp_path / f"W-{name}"
        assert run("train", data, "--iters", 20, "--work-dir", work, options=[f"model.sr.scale={scale}"]) == 0
        scores.append(json.loads((work / "val_metrics.json").read_text()))
    assert scores[0] == pytest.approx(scores[1], rel=1e-2)
    assert scores[0]["PSNR"] != scores[0]["PSNR_bicubic"]


def test_wgan_gp_resumes_to_the_same_weights_and_not_on_other_values(
    run, trained, tmp_path, monkeypatch, refusal, capsys
):
    options = ["schedule.warmup_iters=2", "schedule.joint_iters=6", "schedule.checkpoint_interval=4"]
    data = shutil.copytree(trained / "plain", tmp_path / "data")

    def train(name):
        return run(
            "train",
            data,
            "--work-dir",
            tmp_path / name,
            "--resume",
            options=options,
            config="baselines/sr4rs.py",
        )

    def interrupt(self, runner, batch_idx, data_batch=None):
        if runner.iter == 5:
            raise KeyboardInterrupt

    assert train("whole") == 0
    with monkeypatch.context() as patch:
        patch.setattr(SaveHook, "before_train_iter", interrupt)
        assert train("broken") == 130
    assert train("broken") == 0
    whole, broken = (
        ModelFile.read(tmp_path / name / "final.safetensors").tensors for name in ("whole", "broken")
    )
    torch.testing.assert_close(whole, broken, rtol=0, atol=0)
    write_tiff(data / "a.tif", ground(bands=5) / 2047, size=2.5)
    capsys.readouterr()
    assert "value range" in refusal(train("broken"))


def test_the_packaged_study_runs_on_rasters_without_boxes(trained, vgg_files, tmp_path):
    vgg = vgg_files["vgg16.tv_in1k"]
    options = {"data.crop": 8}
    options |= {"data.batch_size": 2, "model.losses.perceptual.pretrained": vgg, "metrics.lpips": vgg}
    (tmp_path / "study.py").write_text(
        f"_base_ = {str(CONFIGS / 'studies/mcsrgan.py')!r}\noptions = {options!r}\n"
    )
    arguments = [
        tmp_path / "study.py",
        "--data",
        trained / "pair",
        "--work-dir",
        tmp_path,
        "--iters",
        4,
        "--seeds",
        1,
    ]
    assert main(["study", *map(str, arguments)]) == 0
    with (tmp_path / "results.csv").open(encoding="utf-8") as file:
        lines = {line["row"]: line for line in csv.DictReader(file)}
    assert all(lines["bicubic"][name] == lines["SR4RS"][f"{name}_bicubic"] != "" for name in SCORES)
    assert {path.stem for path in (tmp_path / "figures").iterdir()} == {"strip", "comparison", "zoom"}
    assert "share one network" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_labelled_16_bit_images_train_a_detector(command, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    for labels in data.glob("*.json"):
        content = json.loads(labels.read_text())
        for image in content["images"]:
            (path,) = data.rglob(Path(image["file_name"]).name)
            write_tiff(path.with_suffix(".tif"), 8 * np.array(Pillow.open(path), np.uint16) + 1)
            image["file_name"] = str(Path(image["file_name"]).with_suffix(".tif"))
        labels.write_text(json.dumps(content))
    assert (
        command("train", "--data", data, "--iters", 3, "--work-dir", tmp_path / "W", config="jsrdn_demo.py")
        == 0
    )
    about = ModelFile.read(tmp_path / "W" / "final.safetensors").description
    assert (about.values, about.value_range) == ("evened", [(0, 255)] * 3)
    assert {"AP", "PSNR"} <= set(json.loads((tmp_path / "W" / "val_metrics.json").read_text()))
