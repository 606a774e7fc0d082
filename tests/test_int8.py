"""The int8 backbone answers as the float one does, and is left out where it would not."""

import numpy as np
import pytest
import torch
from torch import nn

import jsrdn
from jsrdn.benchmark import suite
from jsrdn.benchmark.scenes import write_scene
from jsrdn.config import CONFIGS, load_settings
from jsrdn.datasets.generated import draw_scene
from jsrdn.evaluation.detection import detection_scores
from jsrdn.inference import int8
from jsrdn.models.detection import DetectorBridge, TimmBackbone
from jsrdn.models.model_file import SHIPPED_FILE, ModelFile
from jsrdn.structures import Detections, Objects, to_tensor

pytestmark = pytest.mark.skipif(not torch.cpu._is_avx2_supported(), reason="int8 needs AVX2")


@pytest.fixture(scope="module")
def default():
    return jsrdn.load(device="cpu")


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    path = tmp_path_factory.mktemp("int8") / "scene.tif"
    write_scene(path, 160, 0.72, 4)
    return path


def agreement(found, expected):
    sure = Objects.of(expected.boxes[expected.scores > 0.5])
    return detection_scores([sure], [Detections(found.boxes, found.scores, np.zeros(len(found.scores), int))])


def test_int8_is_the_default_and_finds_the_boxes_of_fp32(default, shipped, scene):
    assert default.int8 and not shipped.int8
    found, expected = (model.predict(scene, score=0.3) for model in (default, shipped))
    assert len(expected.boxes) > 30 and agreement(found, expected)["AP75"] > 98
    assert (
        np.abs(found.image.astype(int) - expected.image).max() <= (default.hardware.precision != "fp32") * 2
    )


def test_its_boxes_do_not_depend_on_the_tile(default, scene):
    small, whole = (default.predict(scene, tile=tile, score=0.3, image=False) for tile in (64, 256))
    assert agreement(small, whole)["AP75"] > 98


@torch.no_grad()
def test_the_largest_inputs_and_weights_overflow_nothing():
    conv, norm = nn.Conv2d(64, 16, 3, bias=False).eval(), nn.BatchNorm2d(16, eps=1e-9).eval()
    conv.weight.fill_(1)
    layer = int8._Convolution(conv, norm, torch.ones(64), torch.full((16,), 64.0 * 9 * 255 / 200))
    assert layer.rectified(torch.full((1, 64, 5, 5), 255, dtype=torch.uint8)).unique().tolist() == [200]


def test_rounding_keeps_each_kernels_sum():
    weight = 20 * torch.randn(8, 8, 3, 3, generator=torch.Generator().manual_seed(0))
    whole = int8._rounded(weight)
    assert torch.equal(whole, whole.round()) and (whole - weight).abs().max() < 1
    assert (whole - weight).sum((2, 3)).abs().max() <= 0.5001


@pytest.mark.parametrize(("network", "indices"), [("resnet18", (2, 3)), ("resnet34", (1, 2))])
@pytest.mark.parametrize("mixed", [False, True])
@torch.no_grad()
def test_other_stages_and_depths_keep_their_maps(network, indices, mixed):
    torch.manual_seed(0)
    backbone, rng = TimmBackbone(network, indices, pretrained=False), np.random.default_rng(1)
    for layer in backbone.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.uniform_(0.2, 0.6)
            layer.bias.uniform_(0, 0.5)
    images = to_tensor([draw_scene(rng, 128)[0] for _ in range(2)]) - 0.5
    backbone.train()(images)
    expected, fast = backbone.eval()(images), int8.Int8ResNet(backbone)
    with torch.autocast("cpu", torch.bfloat16, enabled=mixed):
        found = fast(images)
    for new, old in zip(found, expected, strict=True):
        assert (new - old).norm() < 0.1 * old.norm()


def test_a_backbone_whose_statistics_are_wrong_stays_in_floats():
    detector = ModelFile.read(SHIPPED_FILE).build().detector
    detector.net.backbone.body.layer1[0].bn1.running_var /= 400
    assert not int8.quantise(detector) and type(detector.net.backbone) is TimmBackbone


@pytest.mark.parametrize(
    "change", [dict(network="resnet10t"), dict(out_indices=(0, 2)), dict(options=dict(act_layer="gelu"))]
)
def test_other_backbones_stay_in_floats(change):
    config = load_settings(CONFIGS / "jsrdn_fast.py").model.detector
    config["backbone"] |= change
    assert not int8.quantise(DetectorBridge(config, 1).eval())


def test_the_benchmark_gives_sahi_the_same_int8_detector():
    rows = [
        (entry.work, entry.tool) for entry in suite.entries("bf16", True, 64) if entry.precision == "int8"
    ]
    assert rows == [("whole scene", "jsrdn"), ("slicing", "SAHI"), ("slicing", "jsrdn")]
