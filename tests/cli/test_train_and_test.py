import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from fuzzing import Trap
from mmengine.hooks import Hook
from paths import ROOT
from PIL import Image as Pillow
from pycocotools.coco import COCO
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from jsrdn.cli import main
from jsrdn.datasets.readers import read_data
from jsrdn.engine.training import train
from jsrdn.inference.model_format import FORMAT_VERSION
from jsrdn.models.model_file import ModelFile
from jsrdn.models.sr_detector import SRDetector

COMPACT = "jsrdn_compact.py"


@pytest.fixture(scope="module")
def trained(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("it's a run")
    assert command("train", "--iters", 21, "--work-dir", folder, "--gsd", 0.2) == 0
    return folder


def test_the_model_file_describes_itself_and_holds_only_what_is_deployed(trained):
    with safe_open(trained / "final.safetensors", "pt") as file:
        text, names = file.metadata()["jsrdn"], file.keys()
    about = json.loads(text)
    assert [about[key] for key in ("format_version", "scale", "bands", "gsd", "classes")] == [
        6,
        4,
        3,
        0.2,
        ["vehicle"],
    ]
    assert {name.split(".")[0] for name in names} == {"sr", "detector"}
    assert "pretrained" not in text
    assert (trained / "final.safetensors").stat().st_mode == (trained / "val_metrics.json").stat().st_mode
    about["detector"]["backbone"]["pretrained"] = False
    SRDetector(about["sr"], about["detector"], about["classes"]).load_state_dict(
        load_file(trained / "final.safetensors")
    )


def test_tensorboard_has_curves_and_pictures(trained):
    tags = EventAccumulator(str(trained / "tensorboard")).Reload().Tags()
    assert {"loss/content", "loss/detection.cls", "loss/discriminator", "AP", "PSNR"} <= set(tags["scalars"])
    assert tags["images"] == ["val/samples"]


@pytest.mark.parametrize("model", ["final.safetensors", "checkpoint.safetensors"])
def test_testing_on_val_repeats_the_last_validation(trained, tmp_path, model):
    config = trained / "resolved_config.py"
    assert (
        main(["test", str(config), str(trained / model), "--split", "val", "--work-dir", str(tmp_path)]) == 0
    )
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert {
        "AP",
        "AP50",
        "AP75",
        "precision",
        "recall",
        "PSNR",
        "SSIM",
        "PSNR_bicubic",
        "SSIM_bicubic",
    } <= set(metrics)
    assert metrics == pytest.approx(json.loads((trained / "val_metrics.json").read_text()))


def test_testing_writes_coco_results_and_pictures(command, trained, scenes, tmp_path):
    arguments = (trained / "final.safetensors", "--work-dir", tmp_path, "--show-dir", tmp_path / "show")
    assert command("test", *arguments, options=["model.detector.test_cfg.score_thr=0.0001"]) == 0
    results = COCO(scenes / "test.json").loadRes(str(tmp_path / "detections.json")).dataset["annotations"]
    assert {(row["image_id"], row["category_id"]) for row in results} == {(1, 1), (2, 1)}
    labels = [
        json.loads(path.read_text())["annotations"]
        for path in (scenes / "test.json", tmp_path / "ground_truth.json")
    ]
    np.testing.assert_allclose(*([row["bbox"] for row in rows] for rows in labels))
    assert [Pillow.open(path).width // 160 for path in (tmp_path / "show").iterdir()] == [4, 4]


class Interrupt(Hook):
    def __init__(self, step):
        self.step = step

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if runner.iter == self.step:
            raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("name", "two_stage"), [("jsrdn_compact.py", False), ("jsrdn_compact.py", True), ("jsrdn_fast.py", False)]
)
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(small_settings, tmp_path, name, two_stage):
    schedule = dict(warmup_iters=3, joint_iters=4, val_interval=9, checkpoint_interval=2)
    settings = small_settings(name, schedule=schedule, runtime__device="cpu")
    if two_stage:  # it samples at random, and SGD keeps other state than Adam
        paper = small_settings("jsrdn_cowc.py")
        settings.optimizers.detector, settings.model.detector = (
            paper.optimizers.detector,
            paper.model.detector,
        )
        settings.model.detector["backbone"]["network"] = "hrnet_w18_small_v2"
    data = read_data(settings.data)
    train(settings, data, tmp_path / "whole")
    for step in (3, 7 - 1):
        with pytest.raises(KeyboardInterrupt):
            train(settings, data, tmp_path / "broken", resume=True, hooks=[Interrupt(step)])
    train(settings, data, tmp_path / "broken", resume=True, hooks=[Interrupt(5)])  # step 5 must not run again
    whole, broken = (load_file(tmp_path / name / "checkpoint.safetensors") for name in ("whole", "broken"))
    torch.testing.assert_close(broken, whole, rtol=0, atol=0)


def test_the_control_trains_its_detector_on_the_same_crops_for_as_long(small_settings, tmp_path):
    class Watch(Hook):
        def __init__(self):
            self.seen = []

        def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
            if "loss/detection.cls" in outputs:
                self.seen.append(
                    (data_batch[0].hr.tobytes(), runner.optim_wrapper["detector"].get_lr()["lr"])
                )

    ours, control = Watch(), Watch()
    for name, watch in ((COMPACT, ours), ("ablation/control.py", control)):
        settings = small_settings(name)
        settings.schedule = settings.schedule.rescaled(9)
        metrics = train(settings, read_data(settings.data), tmp_path / name, hooks=[watch])
    assert len(ours.seen) == settings.schedule.joint_iters > 1
    assert ours.seen == control.seen
    assert metrics["PSNR"] == metrics["PSNR_bicubic"]


def test_init_starts_from_the_models_weights(command, trained, tmp_path):
    frozen = ["optimizers.sr.lr=0", "optimizers.detector.lr=0"]
    assert (
        command(
            "train",
            "--iters",
            1,
            "--work-dir",
            tmp_path,
            "--init",
            trained / "final.safetensors",
            options=frozen,
        )
        == 0
    )
    first, second = (load_file(folder / "final.safetensors") for folder in (trained, tmp_path))
    for name in ("sr.generator.head.weight", "detector.net.bbox_head.gfl_cls.weight"):
        assert torch.equal(first[name], second[name])


def test_an_earlier_run_is_never_overwritten(command, trained, refusal):
    before = (trained / "checkpoint.safetensors").read_bytes()
    assert "--resume" in refusal(command("train", "--iters", 21, "--work-dir", trained))
    again = ("--iters", 21, "--work-dir", trained, "--gsd", 0.2, "--resume")
    assert "'seed' is 0 there and 5 here" in refusal(command("train", *again, "--seed", 5))
    assert (trained / "checkpoint.safetensors").read_bytes() == before


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("data.root=absent", "no data folder absent"),
        (f"data.root={ROOT / 'docs'}", "no known layout"),
        ("shedule.joint_iters=3", "Did you mean 'schedule'"),
        ("data.batchsize=3", "Did you mean 'batch_size'"),
        ("data.batch_size=many", "data.batch_size"),
        ("data.augment.0.q=1", "data.augment.0.q"),
        ("data.augment.9.p=1", "has no '9'"),
        ("model.losses.perceptal=None", "Did you mean 'perceptual'"),
        ("model.losses.perceptual.netwrk=vgg16", "Did you mean 'network'"),
        ("model.losses.perceptual.pretrained=absent.pth", "Cannot get the file absent.pth"),
        ("model.sr.generator.block=1", "Did you mean 'blocks'"),
        ("model.sr.generator.type=RRDB", "Did you mean 'RRDBNet'"),
        ("model.sr={'type':'RRDBNet','blocks':1}", "has no EEN"),
        ("model.discriminator=None", "model.discriminator"),
        ("model.detector.type=mmdet.GLF", "GLF"),
        ("model.detector.backbone.network=resnet81", "resnet81"),
        ("model.detector.bbox_head.stacked_conv=1", "Did you mean 'stacked_convs'"),
        ("model.detector.neck.in_channels=[8,8]", "model.detector cannot run"),
        ("model.detector.test_cfg.score_thresh=0.1", "Did you mean 'score_thr'"),
        ("model.detector.test_cfg.nms.iou_treshold=0.1", "Did you mean 'iou_threshold'"),
        ("model.detector.test_cfg.nms.type=print", "unknown type 'print'"),
        ("optimizers.sr.learning_rate=1", "optimizers.sr.learning_rate"),
    ],
)
def test_a_mistake_exits_2_before_anything_is_written(command, tmp_path, refusal, option, message):
    assert message in refusal(
        command("train", "--iters", 1, "--work-dir", tmp_path / "run", options=[option])
    )
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("ablation/control.py", "model.sr.type"),
        ("ablation/literal_een.py", "model.sr.edge_skip"),
        ("jsrdn_demo.py", "model.detector"),
    ],
)
def test_weights_of_another_model_are_refused(command, trained, tmp_path, refusal, config, message):
    assert message in refusal(
        command("test", trained / "final.safetensors", "--work-dir", tmp_path, config=config)
    )


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("absent", "no model file"),
        ("cut", "damaged"),
        ("pickle", "damaged"),
        ("foreign", "no JSRDN model"),
        ("newer", "Upgrade"),
        ("short", "sr.up.conv.bias"),
    ],
)
def test_a_bad_model_file_is_refused(command, trained, tmp_path, refusal, fault, message):
    good, path = ModelFile.read(trained / "final.safetensors"), tmp_path / "model.safetensors"
    if fault == "cut":
        path.write_bytes(good.path.read_bytes()[:-100])
    elif fault == "pickle":
        path.write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    elif fault == "foreign":
        save_file(good.tensors, path)
    elif fault == "newer":
        about = good.description.model_copy(update={"format_version": FORMAT_VERSION + 1})
        save_file(good.tensors, path, {"jsrdn": about.model_dump_json()})
    elif fault == "short":
        ModelFile(
            path, good.description, {k: v for k, v in good.tensors.items() if k != "sr.up.conv.bias"}
        ).write()
    text = refusal(command("test", path))
    assert message in text
    assert str(path) in text
    assert not (tmp_path / "ran").exists()


def test_several_classes_train_and_are_matched_by_name_in_testing(command, scenes, tmp_path, refusal):
    def relabelled(name, classes):
        folder = shutil.copytree(scenes, tmp_path / name)
        for path in folder.glob("*.json"):
            content = json.loads(path.read_text())
            content["categories"] = [dict(id=number, name=name) for name, number in classes.items()]
            for row in content["annotations"]:
                row["category_id"] = list(classes.values())[row["id"] % 2]
            path.write_text(json.dumps(content))
        return folder

    def detections(folder):
        arguments = (tmp_path / "final.safetensors", "--data", folder, "--work-dir", tmp_path / "out")
        assert command("test", *arguments, options=["model.detector.test_cfg.score_thr=0.0001"]) == 0
        return [row["category_id"] for row in json.loads((tmp_path / "out/detections.json").read_text())]

    first, second = (
        relabelled("first", {"[bold]car": 1, "van": 2}),
        relabelled("second", {"[bold]car": 9, "van": 4}),
    )
    assert command("train", "--iters", 2, "--work-dir", tmp_path, "--data", first) == 0
    found = detections(first)
    assert set(found) == {1, 2}
    assert detections(second) == [{1: 9, 2: 4}[number] for number in found]
    other = relabelled("other", {"van": 1, "boat": 2})
    assert "'boat'" in refusal(command("test", tmp_path / "final.safetensors", "--data", other))


def test_the_demo_runs_and_says_where_its_picture_is(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("jsrdn.cli.demo.SCENES", {"train": 2, "val": 1, "test": 1})
    assert main(["demo", "--iters", "3", "--work-dir", str(tmp_path)]) == 0
    assert Pillow.open(capsys.readouterr().out.split("Open this picture: ")[1].strip()).width > 4 * 320


@pytest.mark.parametrize("tool", [["train.py", COMPACT], ["test.py", COMPACT, "absent"]])
def test_the_tools_exit_2_without_a_traceback(tmp_path, tool):
    result = subprocess.run(
        [sys.executable, ROOT / "tools" / tool[0], *tool[1:]], capture_output=True, text=True, cwd=tmp_path
    )
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    assert "There is no" in result.stderr
