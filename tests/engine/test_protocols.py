"""SR alone, frozen networks, shared warm-ups and the ceiling, through `jsrdn train` and `jsrdn test`."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from mmengine.hooks import Hook
from safetensors.torch import load_file

from jsrdn.datasets.crops import RandomCrops
from jsrdn.datasets.readers import read_data
from jsrdn.deploy.hardware import Hardware
from jsrdn.engine.setup import build_trainer
from jsrdn.engine.training import train
from jsrdn.errors import UserError
from jsrdn.models.model_file import ModelFile
from jsrdn.models.tensors import to_tensor
from jsrdn.structures import Objects


def stored(folder, network):
    return {k: v for k, v in load_file(folder / "final.safetensors").items() if k.startswith(f"{network}.")}


def same(first, second):
    return (
        bool(first) and first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)
    )


@pytest.fixture(scope="module")
def sources(command, tmp_path_factory):
    """An SR network with batch norm that trained alone, and a detector that trained on HR."""
    folder = tmp_path_factory.mktemp("sources")
    assert (
        command(
            "train",
            "--iters",
            3,
            "--work-dir",
            folder / "sr",
            config="variants/sr3_alone.py",
            options=WITH_NORM,
        )
        == 0
    )
    assert command("train", "--iters", 6, "--work-dir", folder / "hr", config="protocols/ceiling.py") == 0
    return folder


WITH_NORM = ["model.sr.generator={'type': 'SRResNet', 'width': 8, 'blocks': 1}"]


@pytest.mark.parametrize("name", ["bicubic", "srcnn"])
def test_an_sr_network_alone_gets_image_scores_and_no_boxes(command, tmp_path, name):
    config = f"baselines/{name}.py"
    assert command("train", "--iters", 3, "--work-dir", tmp_path, config=config) == 0
    assert (
        command("test", tmp_path / "final.safetensors", "--show-dir", tmp_path / "shown", config=config) == 0
    )
    metrics = json.loads((tmp_path / "test" / "metrics.json").read_text())
    assert set(metrics) == {
        name + end for name in ("PSNR", "SSIM", "SAM", "ERGAS", "consistency") for end in ("", "_bicubic")
    }
    assert (metrics["PSNR"] == metrics["PSNR_bicubic"]) == (name == "bicubic")
    by_image = json.loads((tmp_path / "test" / "image_scores.json").read_text())
    assert np.mean([image["PSNR"] for image in by_image]) == pytest.approx(metrics["PSNR"])
    assert not stored(tmp_path, "detector")
    assert not (tmp_path / "test" / "detections.json").exists()


def test_separate_training_leaves_the_sr_network_and_its_statistics_alone(command, sources, tmp_path):
    init = ["--init", sources / "sr" / "final.safetensors"]
    assert (
        command(
            "train",
            "--iters",
            6,
            "--work-dir",
            tmp_path,
            *init,
            config="protocols/separate.py",
            options=WITH_NORM,
        )
        == 0
    )
    assert same(stored(tmp_path, "sr"), stored(sources / "sr", "sr"))
    assert {int(v) for k, v in stored(tmp_path, "detector").items() if k.endswith("batches_tracked")} == {2}


def test_an_hr_detector_goes_behind_an_sr_network_unchanged(command, sources, tmp_path):
    init = [
        "--init",
        sources / "sr" / "final.safetensors",
        "--init-detector",
        sources / "hr" / "final.safetensors",
    ]
    assert (
        command("train", "--work-dir", tmp_path, *init, config="protocols/hr_detector.py", options=WITH_NORM)
        == 0
    )
    assert same(stored(tmp_path, "sr"), stored(sources / "sr", "sr"))
    assert same(stored(tmp_path, "detector"), stored(sources / "hr", "detector"))


def test_the_ceiling_has_no_image_score(sources):
    metrics = json.loads((sources / "hr" / "val_metrics.json").read_text())
    assert "AP" in metrics
    assert "PSNR" not in metrics


@pytest.mark.parametrize(
    ("config", "options", "message"),
    [
        ("protocols/separate.py", [], "with --init,"),
        ("protocols/hr_detector_on_lr.py", [], "with --init-detector"),
        ("jsrdn_compact.py", ["schedule.only=joint"], "with --init,"),
        ("jsrdn_compact.py", ["schedule.only=warmup"], "untrained"),
        ("baselines/srcnn.py", ["model.losses={}", "schedule.warmup_iters=0"], "No loss"),
    ],
)
def test_a_network_is_never_left_untrained(command, tmp_path, refusal, config, options, message):
    assert message in refusal(command("train", "--work-dir", tmp_path, config=config, options=options))
    assert not list(tmp_path.iterdir())


def test_a_frozen_detector_keeps_its_classes(small_settings, sources, tmp_path):
    settings = small_settings("protocols/hr_detector_on_lr.py")
    data = replace(read_data(settings.data), classes=["car", "bus"])
    ceiling = small_settings("protocols/ceiling.py", schedule__joint_iters=1)
    train(ceiling, data, tmp_path / "hr")
    starts = {"detector": ModelFile.read(tmp_path / "hr" / "final.safetensors")}
    with pytest.raises(UserError, match="knows car, bus"):
        train(settings, replace(data, classes=["bus", "car"]), tmp_path / "lr", starts=starts)


def test_the_ceiling_sees_the_hr_of_the_same_crops(small_settings):
    ceiling, control = small_settings("protocols/ceiling.py"), small_settings("ablation/control.py")
    # A stored LR image is not the ceiling's input, nor checked against its scale.
    records = read_data(control.data).split("train")
    paired = [replace(record, lr=replace(record.image, width=40, height=40)) for record in records]
    for index in range(8):
        ours = RandomCrops(paired, ceiling.data, 1, 0, 8)[index]
        theirs = RandomCrops(records, control.data, 4, 0, 8)[index]
        np.testing.assert_array_equal(ours.lr, theirs.hr)
        np.testing.assert_array_equal(ours.objects.boxes, theirs.objects.boxes)


def test_lr_as_it_is_reaches_the_detector_and_its_boxes_come_back_in_hr_pixels(small_settings, rng):
    settings = small_settings("protocols/hr_detector_on_lr.py", model__detector__test_cfg__score_thr=0.0)
    model = build_trainer(settings, ["vehicle"], Hardware("cpu", "fp32")).deployed.eval()
    lr = rng.integers(0, 256, (32, 64, 3), np.uint8)
    (direct,) = model.detector.detect(to_tensor([lr]))
    assert len(direct.boxes)
    np.testing.assert_allclose(model([lr])[0].detections.boxes, 4 * direct.boxes, atol=1e-3)
    torch.testing.assert_close(
        model.detection_losses(model.sr(to_tensor([lr])).image, [Objects.of([[16, 16, 112, 96]])]),
        model.detector.losses(to_tensor([lr]), [Objects.of([[4, 4, 28, 24]])]),
    )


def test_a_shared_warm_up_and_its_sequel_take_the_steps_of_one_run(small_settings, tmp_path):
    class Recorder(Hook):
        def __init__(self):
            self.steps = []

        def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
            rate = runner.optim_wrapper["sr"].optimizer.param_groups[0]["lr"]
            self.steps.append((data_batch[0].hr.tobytes(), rate, sorted(outputs)))

    short, whole, halves = dict(schedule__warmup_iters=2, schedule__joint_iters=2), Recorder(), Recorder()
    settings = small_settings(**short)
    data = read_data(settings.data)
    train(settings, data, tmp_path / "whole", hooks=[whole])
    train(
        small_settings(**short, schedule__only="warmup", model__detector=None),
        data,
        tmp_path / "first",
        hooks=[halves],
    )
    starts = {"sr": ModelFile.read(tmp_path / "first" / "final.safetensors")}
    assert starts["sr"].networks == ["sr"]
    train(
        small_settings(**short, schedule__only="joint"),
        data,
        tmp_path / "second",
        starts=starts,
        hooks=[halves],
    )
    assert len(whole.steps) == 4
    assert halves.steps == whole.steps
