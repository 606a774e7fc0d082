"""Detections and labels in COCO's format, so that any tool can score them again."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jsrdn.datasets.records import SplitData
from jsrdn.rectangles import coco_outline
from jsrdn.structures import Detections, box_areas, xywh


def coco_results(data: SplitData, split: str, detections: Sequence[Detections]) -> list[dict[str, Any]]:
    return [
        {
            "image_id": record.image_id,
            "category_id": data.category_id(split, int(label)),
            "bbox": xywh(box),
            "score": float(score),
            **({} if found.corners is None else coco_outline(corners)),
        }
        for record, found in zip(data.split(split), detections, strict=True)
        for box, score, label, corners in zip(*found[:3], found.outlines, strict=True)
    ]


def from_coco_results(data: SplitData, split: str, results: list[dict[str, Any]]) -> list[Detections]:
    """The inverse of `coco_results`, for the upright boxes."""
    labels = {data.category_id(split, label): label for label in range(len(data.classes))}
    rows: dict[Any, list[list[float]]] = {record.image_id: [] for record in data.split(split)}
    for result in results:
        x, y, width, height = result["bbox"]
        rows[result["image_id"]].append(
            [x, y, x + width, y + height, result["score"], labels[result["category_id"]]]
        )
    arrays = (np.reshape(own, (-1, 6)) for own in rows.values())
    return [Detections(array[:, :4], array[:, 4], array[:, 5].astype(int)) for array in arrays]


def coco_labels(data: SplitData, split: str) -> dict[str, Any]:
    """What was scored. YOLO and COWC have no image ids of their own: this says which file each one is."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for record in data.split(split):
        path, objects = record.image.path, record.objects
        name = path.relative_to(data.root) if path.is_relative_to(data.root) else path
        size = {"width": record.image.width, "height": record.image.height}
        images.append({"id": record.image_id, "file_name": name.as_posix(), "scene": record.scene, **size})
        for row, area in enumerate(box_areas(objects.boxes)):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": record.image_id,
                    "category_id": data.category_id(split, int(objects.labels[row])),
                    "bbox": xywh(objects.boxes[row]),
                    "area": float(area),
                    "iscrowd": int(objects.crowd[row]),
                    **coco_outline(objects.corners[row]),
                }
            )
    categories = [
        {"id": data.category_id(split, label), "name": name} for label, name in enumerate(data.classes)
    ]
    return {"info": {}, "images": images, "annotations": annotations, "categories": categories}
