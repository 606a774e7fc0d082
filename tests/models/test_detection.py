from pathlib import Path

import mmdet
import numpy as np
import pytest
import timm
import torch
from mmengine.config import Config
from safetensors.torch import save_file

from jsrdn.config.loading import load_settings
from jsrdn.errors import UserError
from jsrdn.models.detection import DetectorBridge
from jsrdn.models.detection.neck import FinestLevel
from jsrdn.structures import Objects

STOCK_CONFIGS = Path(mmdet.__file__).parent / ".mim" / "configs"
CARS = [Objects.of([[10, 12, 34, 26], [40, 30, 54, 56]], [0, 1])]


def stock(name):
    """One of MMDetection's own detector configs, as it is but for the download."""
    config = Config.fromfile(STOCK_CONFIGS / name).to_dict()["model"]
    config["backbone"]["init_cfg"] = None
    return config


@pytest.fixture
def compact(small_settings):
    return small_settings().model.detector


@pytest.mark.parametrize(
    "name",
    [
        "faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py",
        "retinanet/retinanet_r18_fpn_1x_coco.py",
        "fcos/fcos_r50-caffe_fpn_gn-head_1x_coco.py",
        "ssd/ssdlite_mobilenetv2-scratch_8xb24-600e_coco.py",
        "detr/detr_r18_8xb2-500e_coco.py",
        "sparse_rcnn/sparse-rcnn_r50_fpn_1x_coco.py",
        "centernet/centernet_r18_8xb16-crop512-140e_coco.py",
    ],
)
def test_stock_detectors_train_the_image_and_detect(name):
    config = stock(name)
    config["backbone"]["frozen_stages"] = -1
    bridge = DetectorBridge(config, classes=2)
    bridge.init_weights()
    images = torch.rand(2, 3, 70, 60, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        losses = bridge.losses(images, [*CARS, Objects()])
        assert torch.is_autocast_enabled("cpu")
    assert {value.dtype for value in losses.values()} == {torch.float32}
    sum(losses.values()).backward()
    assert images.grad.isfinite().all()
    assert images.grad.abs().sum() > 0
    with torch.no_grad():
        found = bridge.eval().detect(images)
    assert [each.boxes.shape[1] for each in found] == [4, 4]
    assert set(np.concatenate([each.labels for each in found])) <= {0, 1}


@pytest.mark.parametrize("swap", [True, False])
def test_the_detector_gets_what_its_own_preprocessor_would_give(compact, swap):
    from mmdet.models import DetDataPreprocessor

    wanted = dict(mean=[103.0, 116.0, 123.0], std=[57.0, 58.0, 59.0], bgr_to_rgb=swap, pad_size_divisor=32)
    bridge = DetectorBridge(compact | {"data_preprocessor": dict(type="DetDataPreprocessor", **wanted)}, 1)
    seen = []
    bridge.net.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    rgb = torch.randint(256, (3, 40, 50), dtype=torch.uint8)
    with torch.no_grad():
        bridge.eval().detect(rgb[None] / 255)
    torch.testing.assert_close(seen[0], DetDataPreprocessor(**wanted)({"inputs": [rgb.flip(0)]})["inputs"])


def test_features_are_mixed_precision_and_heads_are_not(compact):
    bridge, dtypes = DetectorBridge(compact, 2), {}
    for name in ("backbone.body.conv1", "bbox_head.gfl_reg"):
        layer = bridge.net.get_submodule(name)
        layer.register_forward_hook(lambda _, __, output, name=name: dtypes.update({name: output.dtype}))
    with torch.autocast("cpu", torch.bfloat16):
        bridge.losses(torch.rand(1, 3, 64, 64), CARS)
    assert dtypes == {"backbone.body.conv1": torch.bfloat16, "bbox_head.gfl_reg": torch.float32}


def test_detections_have_no_cap(compact):
    compact["test_cfg"] |= dict(
        max_per_img=100, nms_pre=100, score_thr=0.0, nms=dict(type="nms", iou_threshold=1.0)
    )
    with torch.no_grad():
        (found,) = DetectorBridge(compact, 1).eval().detect(torch.rand(1, 3, 256, 256))
    assert len(found.boxes) == 32**2 + 16**2  # one for every place on both levels


def test_proposals_grow_with_the_image(small_settings):
    bridge = DetectorBridge(small_settings("jsrdn_cowc.py").model.detector, 1)
    bridge._lift_caps(1024 * 1024)
    assert bridge.net.rpn_head.test_cfg.max_per_img == 4096
    assert bridge.net.roi_head.test_cfg.max_per_img > 10**9
    bridge._lift_caps(64 * 64)
    assert bridge.net.rpn_head.test_cfg.max_per_img == 300


def test_pretrained_weights_reach_the_backbone_and_frozen_norm_stays_frozen(compact, tmp_path):
    donor = timm.create_model("resnet18")
    save_file(donor.state_dict(), tmp_path / "resnet.safetensors")
    compact["backbone"] |= dict(pretrained=str(tmp_path / "resnet.safetensors"), freeze_norm=True)
    bridge = DetectorBridge(compact, 2)
    bridge.init_weights()
    body = bridge.net.backbone.body
    assert torch.equal(body.layer3[1].conv2.weight, donor.layer3[1].conv2.weight)
    bridge.train().losses(torch.rand(1, 3, 64, 64), CARS)
    assert torch.equal(body.bn1.running_mean, donor.bn1.running_mean)


def test_supplied_nms():
    from mmcv.ops import nms

    boxes = torch.tensor([[0.0, 0, 10, 10], [0, 0, 10, 6], [0, 0, 10, 4]])  # IoU with the first: 0.6, 0.4
    assert nms(boxes, torch.tensor([0.9, 0.8, 0.7]), 0.5)[1].tolist() == [0, 2]


def test_supplied_roi_align_reads_a_ramp():
    from mmcv.ops import RoIAlign

    ramp = (torch.arange(16.0) + 0.5).expand(1, 1, 16, 16)  # the value at x is x
    pooled = RoIAlign(2, spatial_scale=0.5)(ramp, torch.tensor([[0.0, 8, 8, 24, 24]]))
    torch.testing.assert_close(pooled[0, 0], torch.tensor([[6.0, 10], [6, 10]]))


def test_supplied_focal_loss_equals_mmdetections_python_one():
    from mmcv.ops import sigmoid_focal_loss
    from mmdet.models.losses.focal_loss import py_sigmoid_focal_loss

    logits, labels = torch.randn(5, 2, requires_grad=True), torch.tensor([0, 1, 2, 2, 0])
    ours = sigmoid_focal_loss(logits, labels, 2.0, 0.25, None, "sum")
    theirs = py_sigmoid_focal_loss(logits, torch.eye(3)[labels, :2], reduction="sum")
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(each, logits)[0] for each in (ours, theirs)))


def test_an_op_that_is_not_supplied_names_itself():
    from mmcv.ops import soft_nms

    with pytest.raises(UserError, match=r"'softnms'.*Install mmcv"):
        soft_nms(torch.rand(2, 4), torch.rand(2))


def test_a_part_of_the_users_may_read_its_own_keys():
    class MyNeck(FinestLevel):
        pass

    config = load_settings(Path("jsrdn_fast.py")).model.detector
    config["test_cfg"]["my_key"] = 1
    with pytest.raises(UserError, match="my_key"):
        DetectorBridge(config, 1)
    config["neck"]["type"] = MyNeck
    assert DetectorBridge(config, 1).net.test_cfg.my_key == 1
