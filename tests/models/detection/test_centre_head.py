import numpy as np
import pytest
import torch
from mmengine.structures import InstanceData

from jsrdn.deploy.hardware import Hardware
from jsrdn.engine.testing import load_model
from jsrdn.errors import UserError
from jsrdn.models.detection import DetectorBridge
from jsrdn.models.detection.centres import RADIUS, centre_radii, centre_targets
from jsrdn.models.model_file import ModelFile, describe
from jsrdn.models.sr_detector import SRDetector
from jsrdn.models.tensors import resize_to_square, to_tensor
from jsrdn.raster.resample import resize

CAR, SIDE = [28.0, 34, 52, 46], 24  # its centre is that of cell 10, 10


@pytest.fixture
def head(small_settings):
    return DetectorBridge(small_settings("stages/teacher.py").model.detector, 1).net.bbox_head


def boxes(*rows):
    return InstanceData(bboxes=torch.tensor(rows).reshape(-1, 4), labels=torch.zeros(len(rows), dtype=int))


def losses(head, logits, truths, crowds=None, bins=None):
    bins = torch.zeros(len(truths), 4 * (head.reg_max + 1), SIDE, SIDE) if bins is None else bins
    logits = logits.expand(len(truths), 1, SIDE, SIDE)
    return head.loss_by_feat([logits], [bins], truths, None, crowds or [boxes()] * len(truths))


def test_the_target_is_a_half_at_the_radius():
    points = torch.tensor([[10, 10], [10 + RADIUS * 3, 10], [10, 10 + RADIUS * 2], [14, 10]])
    targets = centre_targets((points[:, None] - 10) / centre_radii(torch.tensor([[9.0, 4]])))
    np.testing.assert_allclose(targets[:, 0], [1, 0.5, 0.5, 0], atol=1e-5)


@pytest.mark.parametrize("present", [2, 8])
def test_the_best_score_is_the_share_of_cases_with_an_object_however_bad_the_box(head, present):
    logits = torch.full((SIDE, SIDE), float(np.log(present / (10 - present))), requires_grad=True)
    truths = [boxes(CAR)] * present + [boxes()] * (10 - present)
    losses(head, logits, truths)["loss_cls"].backward()
    assert logits.grad[10, 10].abs() < 1e-7
    assert logits.grad[0, 0] > 1e-2


def test_a_crowd_counts_neither_way_but_hides_no_object(head):
    logits = torch.zeros(SIDE, SIDE, requires_grad=True)
    losses(head, logits, [boxes(CAR)], [boxes([20.0, 20, 70, 70])])["loss_cls"].backward()
    assert logits.grad[10, 10] < 0 == logits.grad[15, 15] < logits.grad[20, 20]


def test_boxes_are_learnt_and_each_object_gets_one(head):
    maps = [torch.zeros(1, depth, SIDE, SIDE, requires_grad=True) for depth in (1, 4 * (head.reg_max + 1))]
    truth, optimizer = [CAR, [29.0, 47, 54, 58]], torch.optim.Adam(maps, 0.2)
    for _ in range(120):
        optimizer.zero_grad()
        sum(losses(head, maps[0], [boxes(*truth)], bins=maps[1]).values()).backward()
        optimizer.step()
    frame = {"img_shape": (4 * SIDE,) * 2}
    (found,) = head.predict_by_feat([maps[0].detach()], [maps[1].detach()], batch_img_metas=[frame])
    found = found[found.scores > 0.1]
    assert sorted(found.bboxes.tolist()) == [pytest.approx(box, abs=0.5) for box in truth]
    assert found.scores.min() > 0.95


def test_an_object_of_doubtful_class_keeps_its_score_and_gets_one_box(small_settings):
    head = DetectorBridge(small_settings("stages/teacher.py").model.detector, 4).net.bbox_head
    maps = [torch.zeros(1, depth, SIDE, SIDE, requires_grad=True) for depth in (4, 4 * (head.reg_max + 1))]
    truths, optimizer = [boxes(CAR) for _ in range(6)] + [boxes()] * 2, torch.optim.Adam(maps, 0.2)
    for truth, label in zip(truths, [0, 1, 2, 2, 2, 3], strict=False):
        truth.labels += label
    for _ in range(120):
        optimizer.zero_grad()
        logits, bins = ([each.expand(8, -1, -1, -1)] for each in maps)
        sum(head.loss_by_feat(logits, bins, truths, None, [boxes()] * 8).values()).backward()
        optimizer.step()
    frame = {"img_shape": (4 * SIDE,) * 2}
    (found,) = head.predict_by_feat([maps[0].detach()], [maps[1].detach()], batch_img_metas=[frame])
    found = found[found.scores > 0.1]
    assert (found.labels.tolist(), found.scores.tolist()) == ([2], [pytest.approx(6 / 8, abs=0.01)])


def test_a_crop_without_objects_has_finite_losses(head):
    found = losses(head, torch.zeros(SIDE, SIDE), [boxes()])
    assert [float(value) for value in found.values()] == pytest.approx([SIDE**2 * np.log(2), 0, 0])


@pytest.mark.parametrize("side", [30, 75])
def test_training_resizes_for_the_detector_as_prediction_does(rng, side):
    image = rng.random((48, 60, 3), np.float32)
    ours = resize_to_square(to_tensor([image]), side)[0].permute(1, 2, 0)
    np.testing.assert_allclose(ours, resize(image, (side, side)), atol=1e-5)


def test_either_head_starts_from_the_other_and_a_file_is_tested_with_its_own(small_settings, tmp_path):
    configs = [
        small_settings("jsrdn_fast.py", model__detector__bbox_head__type=head)
        for head in ("mmdet.GFLHead", "jsrdn.CentreHead")
    ]
    for theirs, ours in (configs, configs[::-1]):
        trained, model = (SRDetector(each.model.sr, each.model.detector, ["car"]) for each in (theirs, ours))
        file = ModelFile(tmp_path, describe(trained, None, 0.5), trained.state_dict())
        file.load_network(model, "detector", learns=True)
        assert torch.equal(*(each.detector.net.bbox_head.gfl_cls.weight for each in (trained, model)))
        with pytest.raises(UserError, match=r"bbox_head\.type"):
            file.load_network(model, "detector")  # frozen, its scores would mean something else
        tested = load_model(ours, file, Hardware("cpu", "fp32"))
        assert type(tested.detector.net.bbox_head) is type(trained.detector.net.bbox_head)


def test_pos_weight_makes_the_background_count_more(head):
    def gradient(weight):
        head.train_cfg["pos_weight"], logits = weight, torch.zeros(SIDE, SIDE, requires_grad=True)
        losses(head, logits, [boxes(CAR)])["loss_cls"].backward()
        return logits.grad

    ratio = gradient(0.25) / gradient(-1)
    assert (ratio[10, 10], ratio[10, 12], ratio[20, 20]) == (1, 1, 4)
