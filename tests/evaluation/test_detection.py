import numpy as np
import pytest
from boxes import found, grid_of_boxes, pycocotools_scores

from jsrdn.evaluation.detection import detection_scores
from jsrdn.structures import Objects


@pytest.mark.parametrize("seed", range(12))
def test_ap_equals_pycocotools_with_crowds_ties_and_several_classes(seed):
    rng = np.random.default_rng(seed)
    truths, founds = [], []
    for count in (0, 3, 25, 12):
        corners = rng.uniform(0, 150, (count, 2))
        boxes = np.hstack([corners, corners + rng.uniform(12, 30, (count, 2))])
        truths.append(Objects.of(boxes, rng.integers(2, size=count), rng.random(count) < 0.15))
        strays = rng.uniform(0, 150, (8, 2))
        guesses = np.vstack(
            [*(boxes + rng.normal(0, 1.5, boxes.shape) for _ in "12"), np.hstack([strays, strays + 15])]
        )
        labels = np.concatenate([truths[-1].labels, truths[-1].labels, rng.integers(3, size=8)])
        founds.append(found(guesses, rng.random(len(guesses)).round(1), labels))
    scores = detection_scores(truths, founds)
    assert scores["AP"] > 5
    np.testing.assert_allclose(
        [scores[k] for k in ("AP", "AP50", "AP75")], pycocotools_scores(truths, founds)
    )


@pytest.mark.parametrize("count", [300, 3000])
def test_perfect_boxes_in_one_image_score_100(count):
    boxes = grid_of_boxes(count)
    scores = detection_scores([Objects.of(boxes)], [found(boxes)])
    assert [scores[key] for key in ("AP", "AP50", "AP75", "precision", "recall")] == pytest.approx([100] * 5)


def test_no_detections_score_zero():
    scores = detection_scores([Objects.of(grid_of_boxes(2))], [found([])])
    assert [scores[key] for key in ("AP", "AP50", "AP75", "precision", "recall")] == [0] * 5


def test_precision_recall_and_the_best_threshold():
    boxes = grid_of_boxes(8)
    truth = Objects.of(boxes[:5], crowd=[False] * 4 + [True])
    # Hit, hit, on the crowd, stray, hit, stray, stray.
    guesses = found(boxes[[0, 1, 4, 5, 2, 6, 7]], [0.9, 0.8, 0.75, 0.7, 0.6, 0.4, 0.3])
    best = detection_scores([truth], [guesses])
    assert (best["score_threshold"], best["precision"], best["recall"]) == (0.5, 75, 75)
    fixed = detection_scores([truth], [guesses], threshold=0.72)
    assert (fixed["precision"], fixed["recall"]) == (100, 50)
