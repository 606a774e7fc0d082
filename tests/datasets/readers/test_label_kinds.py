import json
from itertools import permutations

import numpy as np
import pytest
from PIL import Image

from jsrdn.config.schema import DataSource
from jsrdn.datasets.checks.findings import Findings
from jsrdn.datasets.readers import read_folder
from jsrdn.datasets.readers.shapes import Shape
from jsrdn.rectangles import boxes_around, corners_of, rectangles_of
from jsrdn.structures import xywh

LEVEL, TURNED, SQUAT, SQUARE = (24, 10, 0), (24, 10, 0.6), (22, 20, 0), (20, 20, 0)


@pytest.mark.parametrize(
    ("polygons", "boxes", "oriented", "point"),
    [
        ([LEVEL, TURNED, SQUAT], [], [1, 1, 0], [0, 0, 0]),
        ([LEVEL, (24, 10, 1.6), SQUAT], [], [0, 0, 0], [0, 0, 0]),  # upright boxes, saved as polygons
        ([TURNED], [SQUARE, SQUARE], [1, 0, 0], [0, 1, 1]),
        ([], [LEVEL, SQUAT, SQUARE], [0, 0, 0], [0, 0, 0]),  # a diagonal car's box may be square
    ],
)
def test_the_kind_of_each_label(tmp_path, polygons, boxes, oriented, point):
    Image.new("RGB", (200, 100), "grey").save(tmp_path / "a.png")
    corners = corners_of(np.array([(40 + 50 * n, 50, *shape) for n, shape in enumerate(polygons + boxes)]))
    rows = [dict(image_id=1, category_id=1, bbox=xywh(box)) for box in boxes_around(corners)]
    for row, own in zip(rows, corners[: len(polygons)], strict=False):
        row["segmentation"] = [own.ravel().tolist()]
    content = dict(images=[dict(id=1, file_name="a.png")], categories=[dict(id=1, name="car")])
    (tmp_path / "train.json").write_text(json.dumps(content | dict(annotations=rows)))
    (record,) = read_folder(DataSource(root=str(tmp_path)), True, Findings()).records
    assert (record.objects.oriented.tolist(), record.objects.point.tolist()) == (oriented, point)


@pytest.mark.parametrize("order", list(permutations(range(4))))
def test_corners_may_come_in_any_order(order):
    rectangle = np.array([(40, 50, *TURNED)])
    corners = Shape(corners_of(rectangle)[0, list(order)], None, "").corners
    np.testing.assert_allclose(rectangles_of(corners[None]), rectangle)
