"""A damaged label file is refused by name, or read as a plain parser reads it."""

import json

import numpy as np
import pytest
import rasterio
from fuzzing import ROUNDS, damaged, with_odd_value
from PIL import Image as Pillow

from jsrdn.config.schema import DataSource
from jsrdn.datasets.readers.coco import read_coco
from jsrdn.datasets.readers.folder import Folder
from jsrdn.datasets.readers.layers import read_layers
from jsrdn.datasets.readers.yolo import read_yolo
from jsrdn.errors import UserError

SIDE = 64
ROWS = b"0 0.5 0.5 0.25 0.125\n1 0.25 0.75 0.1 0.2\n"
YAML = b"path: .\ntrain: images\nnames:\n  0: car\n  1: van\n"
COCO = {
    "images": [dict(id=1, file_name="images/a.png", width=SIDE, height=SIDE)],
    "annotations": [dict(image_id=1, category_id=n, bbox=[4 * n, 8, 10.5, 12], iscrowd=0) for n in (1, 2)],
    "categories": [dict(id=1, name="car"), dict(id=2, name="van")],
}
RING = [[500_010, 6_000_010], [500_020, 6_000_010], [500_020, 6_000_030], [500_010, 6_000_010]]
LAYER = {
    "type": "FeatureCollection",
    "crs": dict(type="name", properties=dict(name="EPSG:32635")),
    "features": [
        dict(type="Feature", properties=dict(label="car"), geometry=dict(type="Polygon", coordinates=[RING])),
        dict(type="Feature", properties=dict(size=4), geometry=dict(type="Point", coordinates=RING[2])),
    ],
}


@pytest.fixture
def root(tmp_path):
    (tmp_path / "images").mkdir()
    Pillow.new("RGB", (SIDE, SIDE)).save(tmp_path / "images/a.png")
    (tmp_path / "images/a.txt").write_bytes(ROWS)
    (tmp_path / "data.yaml").write_bytes(YAML)
    return tmp_path


def survivors(path, clean, reader, rng):
    """Yields each damaged content that was read, with its objects."""
    accepted = 0
    for turn in range(2 * ROUNDS):
        if isinstance(clean, bytes):
            content = damaged(clean, rng)
        else:
            odd = json.dumps(with_odd_value(clean, rng) if turn % 2 else clean).encode()
            content = odd if turn % 2 else damaged(odd, rng)
        path.write_bytes(content)
        try:
            data = reader(Folder(path.parents[path.parent.name == "images"]))
        except UserError as error:
            assert path.name in str(error)
        else:
            accepted += 1
            for record in data.records if data else ():
                boxes = record.objects.boxes
                assert np.isfinite(boxes).all() and (boxes[:, 2:] > boxes[:, :2]).all(), content
                yield content, record.objects
    assert 0 < accepted < 2 * ROUNDS


def test_yolo_rows(root, rng):
    for content, objects in survivors(root / "images/a.txt", ROWS, read_yolo, rng):
        rows = [list(map(float, words)) for line in content.splitlines() if (words := line.decode().split())]
        assert objects.labels.tolist() == [row[0] for row in rows]
        for box, (_, x, y, width, height, *polygon) in zip(objects.boxes, rows, strict=True):
            corners = np.clip([x - width / 2, y - height / 2, x + width / 2, y + height / 2], 0, 1)
            assert polygon or box == pytest.approx(SIDE * corners)


def test_yolo_description(root, rng):
    for _, objects in survivors(root / "data.yaml", YAML, read_yolo, rng):
        assert len(objects) == 2


def test_coco(root, rng):
    for content, objects in survivors(root / "train.json", COCO, read_coco, rng):
        boxes = np.array([row["bbox"] for row in json.loads(content).get("annotations", [])], float).reshape(
            -1, 4
        )
        np.testing.assert_allclose(objects.boxes, np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]))


def test_geojson(tmp_path, rng):
    place = dict(crs="EPSG:32635", transform=rasterio.Affine(1, 0, 500_000, 0, -1, 6_000_000 + SIDE))
    rasterio.open(tmp_path / "a.tif", "w", "GTiff", SIDE, SIDE, 3, dtype="uint8", **place).close()
    for content, objects in survivors(
        tmp_path / "a.geojson", LAYER, lambda f: read_layers(f, DataSource(root="")), rng
    ):
        kept = [feature.get("geometry") for feature in json.loads(content)["features"]]
        for feature, box in zip(LAYER["features"], ([10, 34, 20, 54], [18, 32, 22, 36]), strict=True):
            if feature["geometry"] in kept and b'"size": 4}' in content and b'"EPSG:32635"' in content:
                assert np.isclose(objects.boxes, box, atol=0.02).all(axis=1).any(), content
