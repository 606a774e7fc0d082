from dataclasses import replace

import numpy as np
import pytest
from boxes import found, grid_of_boxes, pycocotools_scores

from jsrdn.evaluation.oriented import angle_error, oriented_ap50
from jsrdn.rectangles import box_corners, boxes_around, corners_of
from jsrdn.structures import Objects


def labelled(corners, **flags):
    return Objects.of(boxes_around(corners), corners=corners, **flags)


def detected(corners, scores=1.0, labels=0):
    return found(boxes_around(corners), scores, labels)._replace(corners=corners)


@pytest.mark.parametrize("seed", range(4))
def test_ap_of_a_turned_scene_is_pycocotools_of_the_level_one(seed):
    rng, boxes = np.random.default_rng(seed), grid_of_boxes(60)
    classes, picks = rng.integers(3, size=60), rng.integers(60, size=90)
    guesses = found(boxes[picks] + rng.normal(0, 3, (90, 4)), rng.random(90), classes[picks])
    angle = rng.uniform(0, np.pi)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    ours = oriented_ap50(
        [labelled(box_corners(boxes) @ turn, labels=classes)],
        [detected(box_corners(guesses.boxes) @ turn, guesses.scores, guesses.labels)],
    )
    expected = pycocotools_scores([Objects.of(boxes, classes)], [guesses])[1]
    assert 20 < expected < 90 and ours == {"oriented_AP50": pytest.approx(expected)}


def test_the_other_diagonal_is_a_miss_and_a_box_on_an_upright_label_does_not_count():
    first, second, elsewhere = (
        corners_of(np.array([[x, 50, 30, 10, a]])) for x, a in ((50, 0.8), (50, -0.8), (99, 0))
    )
    truth = Objects.joined([labelled(first), Objects.of(boxes_around(elsewhere))])
    assert oriented_ap50([truth], [detected(second)]) == {"oriented_AP50": 0}
    assert oriented_ap50([truth], [detected(np.vstack([elsewhere, first]), [0.9, 0.5])]) == {
        "oriented_AP50": 100
    }


def test_the_angle_error_is_the_median_on_the_ground():
    truth = np.array([[20 * n, 0, 5, 2, np.radians(178)] for n in range(4)])
    guess = truth + np.outer(np.radians([4, -10, 1, 80]), [0, 0, 0, 0, 1])
    guess[3, 1] = 9  # too far to be a hit
    sides = (0.3, 0.6)
    scores = angle_error(
        [labelled(corners_of(truth) / sides)], [detected(corners_of(guess) / sides)], [sides]
    )
    assert scores == {"angle_error": pytest.approx(4)}


def test_upright_labels_or_boxes_get_neither_score():
    corners = corners_of(np.array([[50, 50, 30, 10, 0.8]]))
    upright = replace(labelled(corners), corners=corners * np.nan)
    for pair in (([upright], [detected(corners)]), ([labelled(corners)], [found(upright.boxes)])):
        assert oriented_ap50(*pair) | angle_error(*pair, [(1, 1)]) == {}
