import numpy as np
import pytest
import torch
from mmengine.structures import InstanceData

from jsrdn.deploy.hardware import Hardware
from jsrdn.engine.setup import build_trainer
from jsrdn.errors import UserError
from jsrdn.models.detection import DetectorBridge, OrientedHead
from jsrdn.models.detection.oriented_head import FIRST_SHAPE
from jsrdn.rectangles import angles_between, boxes_around, corners_of, rectangles_of

SIDE = 48  # cells of 4 pixels
CAR = np.array([[60, 70, 28, 12, np.radians(30)]])


def labels(rectangles=(), kind="oriented", classes=0):
    rectangles = np.reshape(rectangles, (-1, 5))
    boxes = boxes_around(corners_of(rectangles))
    if kind == "point":
        boxes = np.tile(rectangles[:, :2], 2) + rectangles[:, 2:3] * (-0.5, -0.5, 0.5, 0.5)
    return InstanceData(
        bboxes=torch.tensor(boxes).float(),
        labels=torch.full((len(boxes),), classes),
        rectangles=torch.tensor(rectangles * (1 if kind == "oriented" else np.nan)).float(),
        point=torch.full((len(boxes),), kind == "point"),
    )


def learnt(truths, classes=1, first=FIRST_SHAPE, rate=0.25):
    """What free maps give once they have fitted all of `truths`."""
    head = OrientedHead(classes, 8, 4)
    maps = [torch.tensor(values).float().repeat(1, SIDE, SIDE, 1) for values in ([-3] * classes, first)]
    optimizer = torch.optim.Adam(
        [{"params": maps[0].requires_grad_(), "lr": 0.5}, {"params": maps[1].requires_grad_()}], rate
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 120)
    for _ in range(120):
        optimizer.zero_grad()
        batch = (each.expand(len(truths), -1, -1, -1) for each in maps)
        sum(head.loss_by_feat(*batch, truths, None, [labels()] * len(truths)).values()).backward()
        optimizer.step()
        schedule.step()
    (found,) = head.predict_by_feat(*(each.detach() for each in maps))
    return found[found.scores > 0.2].numpy()


def test_each_bus_of_a_diagonal_row_and_a_lorry_of_25_m_get_their_own_rectangle():
    row = [[50 + 14 * bay, 110 - 14 * bay, 80, 16, np.pi / 4] for bay in range(3)]
    truth = np.array([*row, [100, 170, 25 / 0.15, 17, 3.05]])
    found = learnt([labels(truth)])
    ours = rectangles_of(found.corners)
    ours = ours[ours[:, 0].argsort()]
    np.testing.assert_allclose(ours[:, :4], truth[:, :4], atol=0.5, rtol=0.01)
    assert np.degrees(angles_between(ours[:, 4], truth[:, 4])).max() < 1
    np.testing.assert_allclose(found.bboxes, boxes_around(found.corners), atol=1e-3)


def test_an_upright_label_teaches_its_extents():
    found = learnt([labels(CAR, "upright")])
    np.testing.assert_allclose(found.bboxes, boxes_around(corners_of(CAR)), atol=0.5)


def test_loose_upright_labels_do_not_tilt_an_object():
    for angle in (0.02, -0.5):
        tight = np.array([[60, 70, 28, 12, angle]])
        loose, first = labels(tight, "upright"), [*FIRST_SHAPE[:4], np.cos(2 * angle), np.sin(2 * angle)]
        loose.bboxes += torch.tensor([-2, -2, 2, 2])
        found = learnt([loose], first=first, rate=0.03)
        assert np.degrees(angles_between(rectangles_of(found.corners)[0, 4], angle)) < 3


def test_a_point_moves_the_centre_and_leaves_the_shape():
    first = [*FIRST_SHAPE[:4], 0.5, 0.866]
    np.testing.assert_allclose(
        rectangles_of(learnt([labels(CAR, "point")], first=first).corners), CAR, atol=0.1
    )
    bus = learnt([labels([60, 70, 90, 16, 0], "point")], first=first)
    assert 60 <= rectangles_of(bus.corners)[0, 2] <= 135


def test_an_object_of_doubtful_class_keeps_its_score_and_gets_one_box():
    found = learnt([labels(CAR, classes=label) for label in (0, 2, 2)] + [labels()], classes=3)
    assert (found.labels.tolist(), found.scores.tolist()) == ([2], [pytest.approx(3 / 4, abs=0.02)])


def test_a_crop_without_objects_learns_only_scores_and_none_in_a_crowd():
    logits = torch.zeros(1, SIDE, SIDE, 1, requires_grad=True)
    crowd = labels([20, 40, 40, 16, 0])
    losses = OrientedHead(1, 8, 4).loss_by_feat(
        logits, torch.ones(1, SIDE, SIDE, 6), [labels()], None, [crowd]
    )
    assert [value.item() for value in losses.values()] == pytest.approx([(SIDE**2 - 40) * np.log(2), 0, 0, 0])


def test_subcells_lie_as_a_pixel_shuffle_puts_them():
    head, features = OrientedHead(1, 8, 8, subcells=2), torch.randn(2, 8, 3, 5)
    logits, _ = head([features])
    assert torch.equal(logits[..., 0], torch.pixel_shuffle(head.score(features), 2)[:, 0])


def test_a_tiles_margin_holds_half_of_the_longest_vehicle(small_settings):
    settings = small_settings("stages/detector.py")
    bridge, gsd = DetectorBridge(settings.model.detector, 1), settings.data.resolutions.gsd / 1.12
    assert min(2 * bridge.margin, bridge.longest_box) * gsd > 25


def test_a_right_answer_has_no_loss_by_any_kind_of_label(rng):
    for kind in ("oriented", "upright", "point"):
        for angle in rng.uniform(0, np.pi, 6):
            shapes = torch.tensor([0, 0, np.log(7), np.log(3), np.cos(2 * angle), np.sin(2 * angle)]).float()
            losses = OrientedHead(1, 8, 4).loss_by_feat(
                torch.zeros(1, SIDE, SIDE, 1),
                shapes.repeat(1, SIDE, SIDE, 1),
                [labels([60, 70, 28, 12, angle], kind)],
                None,
                [labels()],
            )
            assert losses["loss_size"] + losses["loss_angle"] < 1e-5


@pytest.mark.parametrize("angle", [0.1, 0.6, 1.3])
def test_an_upright_label_tells_the_angle_but_for_its_sign(angle):
    first = [*FIRST_SHAPE[:4], 0, 1]  # 45°. The sizes are free too, so the angle is only roughly fixed.
    found = learnt([labels([60, 70, 28, 12, angle], "upright")], first=first, rate=0.05)
    assert (
        np.degrees(angles_between(rectangles_of(found.corners)[0, 4], np.array([angle, -angle]))).min() < 15
    )


def test_a_wrong_stride_or_a_second_level_is_refused(small_settings):
    for options, cause in (({"bbox_head__stride": 4}, "8 pixels apart"), ({"neck": None}, "one level")):
        settings = small_settings(
            "stages/detector.py", **{f"model__detector__{k}": v for k, v in options.items()}
        )
        with pytest.raises(UserError, match=cause):
            build_trainer(settings, ["car"], Hardware("cpu", "fp32"))
