"""`jsrdn export`, and building a model from its file alone."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from paths import ROOT, STORED_FILES, UPRIGHT_MODEL
from rasters import ground, town
from safetensors.torch import save_file

import jsrdn
from jsrdn.cli import main
from jsrdn.config.loading import CONFIGS, load_settings
from jsrdn.deploy.torch_backend import TorchBackend, load_predictor
from jsrdn.inference.backends.onnx_runtime import OnnxBackend
from jsrdn.inference.model_format import DETECT, DETECT_INT8, ENLARGE, SHIPPED, SHIPPED_FILE, read_graphs
from jsrdn.models.model_file import ModelFile, describe
from jsrdn.models.sanitize import sanitize_config
from jsrdn.models.sr.bicubic import Bicubic
from jsrdn.models.sr_detector import SRDetector
from jsrdn.structures import Bands


def export(source, out, *options):
    return main(["export", str(source), "--out", str(out), *options])


def run_onnx(path, pixels):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    assert session.get_inputs()[0].shape[2:] == ["height", "width"]
    return session.run(None, {"lr": pixels.transpose(2, 0, 1)[None].astype(np.float32)})


def test_onnx_runtime_gives_torchs_image_and_boxes_at_any_size(tmp_path):
    in_torch = load_predictor(UPRIGHT_MODEL, "cpu", "fp32")
    assert export(UPRIGHT_MODEL, tmp_path / "m.onnx") == 0
    assert str(ROOT).encode() not in (tmp_path / "m.onnx").read_bytes()
    with pytest.raises(jsrdn.UserError, match="for other programs"):
        jsrdn.load(tmp_path / "m.onnx")
    for lr in (town()[1], town()[1][:53, :87], np.full((5, 9, 3), 99, np.uint8)):
        image, boxes, scores, labels = run_onnx(tmp_path / "m.onnx", lr / 255)
        (exact,) = in_torch.backend.model([(lr / 255).astype(np.float32)])
        np.testing.assert_allclose(image[0].transpose(1, 2, 0), exact.image, atol=1e-4)
        expected = in_torch.predict(lr, gsd=0.72)
        assert len(boxes) > 5 or len(lr) == 5
        np.testing.assert_allclose(boxes, expected.boxes, atol=0.01)
        np.testing.assert_allclose(scores, expected.scores, atol=1e-3)
        assert not labels.any()


def test_onnx_gives_an_object_of_doubtful_class_once(tmp_path):
    file = ModelFile.read(UPRIGHT_MODEL)
    model = SRDetector(file.description.sr, file.description.detector, ["car", "van"])
    for name in file.networks:
        file.load_network(model, name, learns=True)  # both classes get the same scores
    about = file.description.model_copy(update={"classes": model.classes})
    ModelFile(tmp_path / "two.safetensors", about, model.state_dict()).write()
    assert export(tmp_path / "two.safetensors", tmp_path / "m.onnx") == 0
    _, boxes, scores, _ = run_onnx(tmp_path / "m.onnx", town()[1] / 255)
    expected = jsrdn.load(UPRIGHT_MODEL, device="cpu", precision="fp32").predict(town()[1], gsd=0.72)
    np.testing.assert_allclose(boxes, expected.boxes, atol=0.01)
    np.testing.assert_allclose(scores, expected.scores, atol=1e-3)


def test_an_sr_only_model_of_five_bands_exports_to_onnx(tmp_path):
    file, then = (
        ModelFile.read(STORED_FILES / "format_3" / "final.safetensors"),
        np.load(STORED_FILES / "format_3" / "answer.npz"),
    )
    assert export(file.path, tmp_path / "m.onnx") == 0
    (image,) = run_onnx(tmp_path / "m.onnx", file.bands.scaled(then["lr"]))
    np.testing.assert_allclose(file.bands.stored(image[0].transpose(1, 2, 0)), then["image"], atol=0.1)


@pytest.mark.parametrize("options", [[], ["--half"], ["--sr-only"]])
def test_an_exported_checkpoint_answers_as_it_did(tmp_path, options):
    source, then = (
        STORED_FILES / "format_1" / "checkpoint.safetensors",
        np.load(STORED_FILES / "format_1" / "answer.npz"),
    )
    assert export(source, tmp_path / "m.safetensors", *options) == 0
    file = ModelFile.read(tmp_path / "m.safetensors")
    assert file.description.training is None
    assert file.tensors.keys() - {ENLARGE, DETECT, DETECT_INT8} == file.build().state_dict().keys()
    assert any(tensor.dtype == torch.half for tensor in file.tensors.values()) == ("--half" in options)
    model = jsrdn.load(file.path, device="cpu", precision="fp32")
    assert (type(model.backend), file.description.format_version) == (OnnxBackend, 6)
    assert str(ROOT).encode() not in file.path.read_bytes()
    result = model.predict(then["lr"], score=0)
    np.testing.assert_allclose(result.image.astype(int), then["image"], atol=1)
    if "--sr-only" in options:
        assert not len(result.boxes)
    else:
        np.testing.assert_allclose(result.boxes[0] * 4, then["best_box"], atol=0.1)


def test_export_overwrites_nothing_unasked(tmp_path, refusal):
    source = shutil.copy(STORED_FILES / "format_2" / "checkpoint.safetensors", tmp_path)
    (tmp_path / "m.safetensors").write_text("mine")
    assert "--overwrite" in refusal(export(source, tmp_path / "m.safetensors"))
    assert "is the file to export" in refusal(export(source, source, "--overwrite"))
    assert ".onnx" in refusal(export(source, tmp_path / "m.pt"))
    assert (tmp_path / "m.safetensors").read_text() == "mine"
    assert export(source, tmp_path / "m.safetensors", "--overwrite") == 0


def test_the_papers_detector_predicts_from_its_file_but_is_no_onnx(small_settings, tmp_path, refusal, capsys):
    model = SRDetector({"type": "Bicubic"}, small_settings("jsrdn_cowc.py").model.detector, ["car"]).eval()
    for kernel in (weight for weight in model.detector.net.backbone.parameters() if weight.ndim > 1):
        kernel.data /= 2  # untrained, its features would reach 1e8 and leave no box
    ModelFile(tmp_path / "m.safetensors", describe(model, 0.2, 0.0), model.state_dict()).write()
    lr = town()[1][:12, :12]
    result = jsrdn.load(tmp_path / "m.safetensors", precision="fp32").predict(lr, gsd=0.72)
    assert result.scores[0] == pytest.approx(model([lr])[0].detections.scores.max(), abs=1e-3)
    assert "--sr-only" in refusal(export(tmp_path / "m.safetensors", tmp_path / "m.onnx"))
    assert export(tmp_path / "m.safetensors", tmp_path / "out.safetensors") == 0
    assert "no graphs" in capsys.readouterr().out
    assert ModelFile.read(tmp_path / "out.safetensors").description.geometry is None


@pytest.mark.parametrize("name", ["Bicubic", "Unenlarged", "DRDAN", "MultiScaleResNet"])
def test_other_networks_of_deep_bands_predict_alike_once_exported(tmp_path, name):
    sizes = {} if name in ("Bicubic", "Unenlarged") else dict(width=8, blocks=1)
    model = SRDetector(dict(type=name, scale=3, **sizes), None, [], Bands(((0, 2000),) * 4)).eval()
    ModelFile(tmp_path / "a.safetensors", describe(model, None, 0.5), model.state_dict()).write()
    assert export(tmp_path / "a.safetensors", tmp_path / "b.safetensors") == 0
    before, after = (jsrdn.load(tmp_path / f"{n}.safetensors", device="cpu", precision="fp32") for n in "ab")
    assert (type(before.backend), type(after.backend)) == (TorchBackend, OnnxBackend)
    scene = ground(height=37, width=50).astype(np.uint16)
    np.testing.assert_allclose(
        after.predict(scene, gsd=0.72).image.astype(int), before.predict(scene, gsd=0.72).image, atol=1
    )


def test_a_graph_that_answers_otherwise_is_left_out(tmp_path, monkeypatch, capsys):
    forward = Bicubic.forward
    monkeypatch.setattr(
        Bicubic, "forward", lambda self, lr: forward(self, lr + torch.compiler.is_exporting())
    )
    model = SRDetector(dict(type="Bicubic"), None, [])
    ModelFile(tmp_path / "a.safetensors", describe(model, None, 0.5), {}).write()
    assert export(tmp_path / "a.safetensors", tmp_path / "b.safetensors") == 0
    assert "another image as a graph" in capsys.readouterr().out
    assert read_graphs(tmp_path / "b.safetensors") is None


def test_the_shipped_model_is_small_and_is_its_configs():
    file, settings = ModelFile.read(SHIPPED), load_settings(CONFIGS / "shipped.py")
    assert SHIPPED_FILE.stat().st_size <= 10e6
    file.load_into(SRDetector(settings.model.sr, settings.model.detector, ["vehicle"]))
    resample = load_settings(CONFIGS / "finetune.py").data.resample
    assert (resample.gsd, resample.scale) == (file.description.gsd, file.description.scale)


@pytest.mark.parametrize(
    "part",
    [
        lambda marker: {"type": "os.mkdir", "path": marker},
        lambda marker: {"type": "mmdet.os.mkdir", "path": marker},
        lambda marker: {
            "type": "CameraMotionCompensation",
            "warp_mode": f"__import__('os').mkdir({marker!r})",
        },
        lambda marker: {"type": "jsrdn.TimmBackbone", "network": f"local-dir:{marker}", "out_indices": [1]},
    ],
)
def test_a_model_file_cannot_name_code_or_a_path(tmp_path, part):
    content = ModelFile.read(SHIPPED).description.model_dump()
    content["detector"]["neck"] = part(str(tmp_path / "ran"))
    save_file({}, tmp_path / "m.safetensors", {"jsrdn": json.dumps(content)})
    with pytest.raises(jsrdn.UserError, match=r"does not build from a file|would fetch"):
        jsrdn.load(tmp_path / "m.safetensors")
    assert not (tmp_path / "ran").exists()


def test_a_model_file_cannot_ask_for_other_weights():
    options = {
        "pretrained": True,
        "checkpoint_path": "x.pth",
        "pretrained_cfg_overlay": {},
        "output_stride": 16,
    }
    assert sanitize_config({"options": options, "_scope_": "x"}, Path()) == {"options": {"output_stride": 16}}


def test_calibration_moves_each_score_by_its_formula(shipped_in_torch, tmp_path):
    tool = [sys.executable, CONFIGS.parent / "tools" / "calibrate.py", "shipped", "--slope", "0.5"]
    subprocess.run([*tool, "--midpoint", "0.8", "--out", tmp_path / "m.safetensors"], check=True)
    model, lr = jsrdn.load(tmp_path / "m.safetensors", precision="fp32"), town()[1]
    before, after = shipped_in_torch.predict(lr, gsd=0.72, score=0.8), model.predict(lr, gsd=0.72)
    np.testing.assert_allclose(after.boxes, before.boxes, atol=1e-3)
    odds = np.sqrt(before.scores / (1 - before.scores) / 4)
    np.testing.assert_allclose(after.scores, odds / (1 + odds), atol=1e-3)
