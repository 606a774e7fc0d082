"""Boxes for tests, and their scores by pycocotools."""

import contextlib
import io

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from jsrdn.structures import Detections, Objects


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
        for box, score, label in zip(*each[:3], strict=True)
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
