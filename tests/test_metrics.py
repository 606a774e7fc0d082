import contextlib
import io

import numpy as np
import pytest
from PIL import Image as Pillow
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from jsrdn.datasets.records import Record
from jsrdn.datasets.tiles import Tiles
from jsrdn.evaluation.detection import detection_scores
from jsrdn.evaluation.metric import SplitMetric
from jsrdn.raster.image import Image
from jsrdn.raster.resample import enlarge_pixels
from jsrdn.structures import Detections, Objects, Prediction


def found(boxes, scores=1.0, labels=0):
    objects = Objects.of(boxes, labels)
    return Detections(objects.boxes, np.full(len(objects), scores, float), objects.labels)


def grid_of_boxes(count, columns=20):
    corners = np.array([divmod(index, columns) for index in range(count)]) * 30.0 + 3
    return np.hstack([corners, corners + 20])


def pycocotools_scores(truths, founds):
    def row(image, box, label):
        return dict(image_id=image, bbox=[*box[:2], *(box[2:] - box[:2])], category_id=int(label))

    labels = [
        row(image, box, label) | dict(iscrowd=int(crowd), area=100)
        for image, truth in enumerate(truths)
        for box, label, crowd in zip(truth.boxes, truth.labels, truth.crowd, strict=True)
    ]
    results = [
        row(image, box, label) | dict(score=score)
        for image, each in enumerate(founds)
        for box, score, label in zip(*each, strict=True)
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = dict(
            info={},
            images=[dict(id=image) for image in range(len(truths))],
            categories=[dict(id=label) for label in range(3)],
            annotations=[label | dict(id=number) for number, label in enumerate(labels, 1)],
        )
        coco.createIndex()
        evaluation = COCOeval(coco, coco.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return 100 * evaluation.stats[:3]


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


def test_scores_do_not_depend_on_the_tiles(rng, tmp_path):
    Pillow.fromarray(rng.integers(256, size=(203, 190, 3), dtype=np.uint8)).save(tmp_path / "scene.png")
    record = Record(Image.open(tmp_path / "scene.png"), Objects.of(grid_of_boxes(36, columns=6)), 1, "scene")
    results = []
    for size in (1024, 64):
        tiles, metric = Tiles([record], scale=4, grid=32, margin=32, size=size), SplitMetric([record])
        for tile in (tiles[index] for index in range(len(tiles))):
            # An oracle: it finds whatever it sees, the parts of boxes in the margin too.
            seen = found(tile.sample.objects.boxes)
            metric.process([tile], [Prediction(enlarge_pixels(tile.sample.lr, 4), None, seen)])
        results.append(metric.evaluate(len(tiles)))
    assert len(tiles) == 12
    assert results[1] == pytest.approx(results[0])
    assert (results[1]["precision"], results[1]["recall"]) == (100, 100)
    assert results[1]["PSNR"] == results[1]["PSNR_bicubic"]
