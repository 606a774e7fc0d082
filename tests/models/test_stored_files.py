"""Files that an earlier release wrote must keep opening. Never write these fixtures again."""

import numpy as np
import pytest
from paths import STORED_FILES

import jsrdn
from jsrdn.config.loading import load_settings
from jsrdn.datasets.checks.footprints import trained_on
from jsrdn.datasets.records import Record
from jsrdn.deploy.hardware import Hardware
from jsrdn.engine.checkpoint import load_checkpoint
from jsrdn.engine.optimizers import build_optimizers
from jsrdn.engine.setup import build_trainer
from jsrdn.engine.testing import load_model
from jsrdn.inference.backends.onnx_runtime import OnnxBackend
from jsrdn.models.model_file import ModelFile
from jsrdn.raster.arrays import as_raster
from jsrdn.raster.image import Image
from jsrdn.structures import Objects

FORMAT_1 = STORED_FILES / "format_1"
FORMAT_2 = STORED_FILES / "format_2"
FORMAT_3 = STORED_FILES / "format_3"
FORMAT_5 = STORED_FILES / "format_5"
FORMAT_6 = STORED_FILES / "format_6"
FP32 = Hardware("cpu", "fp32")


@pytest.mark.parametrize("name", ["final.safetensors", "checkpoint.safetensors"])
def test_a_format_1_model_answers_as_it_did(name):
    model = load_model(load_settings(FORMAT_1 / "config.py"), ModelFile.read(FORMAT_1 / name), FP32)
    then = np.load(FORMAT_1 / "answer.npz")
    (now,) = model([then["lr"]])
    np.testing.assert_allclose(now.image.astype(int), then["image"], atol=1)
    np.testing.assert_allclose(now.detections.boxes[0], then["best_box"], atol=0.01)
    assert now.detections.scores[0] == pytest.approx(then["best_score"], rel=1e-3)


@pytest.mark.parametrize("name", ["final.safetensors", "checkpoint.safetensors"])
def test_a_format_2_model_without_a_detector_answers_as_it_did(name):
    model = load_model(load_settings(FORMAT_2 / "config.py"), ModelFile.read(FORMAT_2 / name), FP32)
    then = np.load(FORMAT_2 / "answer.npz")
    (now,) = model([then["lr"]])
    np.testing.assert_allclose(now.image.astype(int), then["image"], atol=1)
    assert now.detections is None


@pytest.mark.parametrize("name", ["final.safetensors", "checkpoint.safetensors"])
def test_a_format_3_model_of_five_deep_bands_answers_as_it_did(name):
    model = load_model(load_settings(FORMAT_3 / "config.py"), ModelFile.read(FORMAT_3 / name), FP32)
    then = np.load(FORMAT_3 / "answer.npz")
    (now,) = model([model.bands.scaled(then["lr"])])
    np.testing.assert_allclose(model.bands.stored(now.image), then["image"], atol=0.1)
    assert model.bands.rgb == (2, 1, 0)


@pytest.mark.parametrize(
    "folder", [FORMAT_1, FORMAT_2, FORMAT_3, FORMAT_5, FORMAT_6], ids=lambda folder: folder.name
)
def test_a_stored_checkpoint_restores_training(folder):
    settings, path = load_settings(folder / "config.py"), folder / "checkpoint.safetensors"
    trainer = build_trainer(settings, ["vehicle"], FP32, ModelFile.read(path).bands)
    optimizers = build_optimizers(trainer.parts(), settings.optimizers)
    assert load_checkpoint(path, trainer, optimizers, ModelFile.read(path).description.training.run) == 60
    for wrapper in optimizers.values():
        assert len(wrapper.optimizer.state) == len(wrapper.optimizer.param_groups[0]["params"])


def test_a_format_4_model_answers_from_its_graphs_as_its_source_did():
    model = jsrdn.load(STORED_FILES / "format_4" / "final.safetensors", device="cpu", precision="fp32")
    then = np.load(FORMAT_1 / "answer.npz")
    now = model.predict(then["lr"], score=0)
    assert (type(model.backend), model.description.format_version) == (OnnxBackend, 4)
    np.testing.assert_allclose(now.image.astype(int), then["image"], atol=1)
    np.testing.assert_allclose(now.boxes[0] * 4, then["best_box"], atol=0.01)


def test_a_format_5_model_evens_out_a_scene_and_knows_its_ground():
    model, then = (
        jsrdn.load(FORMAT_5 / "final.safetensors", device="cpu", precision="fp32"),
        np.load(FORMAT_5 / "answer.npz"),
    )
    now = model.predict(then["lr"], gsd=0.8, score=0)
    np.testing.assert_allclose(now.image.astype(int), then["image"], atol=1)
    assert np.abs(now.boxes[:3] - then["best_box"]).max(axis=1).min() < 0.01  # their scores nearly tie
    assert now.scores[0] == pytest.approx(then["best_score"], rel=1e-3)
    with as_raster(then["lr"]) as path:
        assert trained_on([Record(Image.open(path), Objects(), 1, "x")], model.description.trained_on)


@pytest.mark.parametrize("folder", [FORMAT_1, FORMAT_3], ids=lambda folder: folder.name)
def test_an_earlier_model_keeps_its_fixed_range(folder):
    model, then = (
        jsrdn.load(folder / "final.safetensors", device="cpu", precision="fp32"),
        np.load(folder / "answer.npz"),
    )
    dark = then["lr"] // 3
    (plain,) = model.backend.model([model.description.band_ranges.scaled(dark)])
    expected = model.description.band_ranges.stored(plain.image).clip(0)
    np.testing.assert_allclose(model.predict(dark, boxes=False).image, expected, atol=1)


@pytest.mark.parametrize("name", ["final.safetensors", "checkpoint.safetensors"])
def test_a_format_6_model_gives_the_corners_that_it_did(name):
    model, then = (
        jsrdn.load(FORMAT_6 / name, device="cpu", precision="fp32"),
        np.load(FORMAT_6 / "answer.npz"),
    )
    now = model.predict(then["lr"], gsd=0.8, score=0)
    assert isinstance(model.backend, OnnxBackend) == (name == "final.safetensors")
    np.testing.assert_allclose(now.image.astype(int), then["image"], atol=1)
    np.testing.assert_allclose(now.corners[0], then["best_corners"], atol=0.01)
    assert now.scores[0] == pytest.approx(then["best_score"], rel=1e-3)
