import json
import subprocess
import sys

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio import Affine
from rasterio.enums import ColorInterp
from scipy.spatial import KDTree

from jsrdn import load
from jsrdn.config.loading import CONFIGS
from jsrdn.config.schema import DataSource
from jsrdn.datasets.checks.findings import Findings
from jsrdn.datasets.generated import draw_scene, write_scenes
from jsrdn.datasets.readers import read_data, read_folder, read_with_val
from jsrdn.engine.pseudo_labels import Thresholds, fuse_views, pseudo_labels, without_held_out
from jsrdn.errors import UserError
from jsrdn.raster.resample import resize
from jsrdn.rectangles import angles_between, rectangles_of
from tests.support.boxes import found
from tests.support.rasters import share_matched, town, write_tiff


def read(folder, gsd=None, boxes=False, labels=None):
    return read_folder(DataSource(root=str(folder), gsd=gsd), boxes, Findings(), labels)


def test_views_are_averaged_and_a_miss_counts_as_zero():
    first = found([[0, 0, 20, 10], [0, 12, 20, 22]], [0.9, 0.8])
    fused = fuse_views([first, found([[3, 0, 23, 10], [2, 1, 22, 11]], [0.45, 0.1])], reach=5)
    np.testing.assert_allclose(fused.boxes, [[1, 0, 21, 10], [0, 12, 20, 22]])
    np.testing.assert_allclose(fused.scores, [0.675, 0.4])


def test_every_view_puts_its_boxes_on_the_cars(shipped, tmp_path):
    hr, _, cars = town()
    Image.fromarray(hr[:256]).save(tmp_path / "a.png")
    records = read(tmp_path, 0.2).records
    content = pseudo_labels(shipped, tmp_path, records, 8, Thresholds(0.9, 0.05))
    (tmp_path / "labels.json").write_text(json.dumps(content))
    (record,) = read(tmp_path, boxes=True, labels=tmp_path / "labels.json").records
    scores = np.array([each["score"] for each in content["annotations"]])
    assert record.gsd == 0.2
    # One wrong view of the eight would keep every score under 0.9.
    assert share_matched(record.objects.boxes[~record.objects.crowd], cars[cars[:, 3] < 260]) > 0.8
    assert record.objects.crowd.any()
    assert scores[record.objects.crowd].max() <= 0.9 <= scores[~record.objects.crowd].min()
    (tmp_path / "labels.json").unlink()
    with pytest.raises(UserError, match="states no resolution"):
        pseudo_labels(shipped, tmp_path, read(tmp_path).records, 1, Thresholds())


def test_colour_tags_and_oblong_pixels_are_respected_in_every_view(shipped, tmp_path):
    hr, _, cars = town()
    pixels = resize(hr, (96, 192))
    grid = Affine(0.4, 0, 500_000, 0, -0.8, 6e6)
    write_tiff(tmp_path / "a.tif", np.dstack([0 * pixels[..., 0], pixels]), transform=grid)
    with rasterio.open(tmp_path / "a.tif", "r+") as file:
        file.colorinterp = [ColorInterp[name] for name in ("undefined", "red", "green", "blue")]
    content = pseudo_labels(shipped, tmp_path, read(tmp_path).records, 4, Thresholds())
    boxes = np.array([each["bbox"] for each in content["annotations"] if "iscrowd" not in each])
    boxes[:, 2:] += boxes[:, :2]
    assert share_matched(boxes * (2, 4, 2, 4), cars) > 0.75


def test_a_set_without_splits_holds_out_what_training_would(tmp_path):
    write_scenes(tmp_path, {"train": 7})
    data = read_data(settings := DataSource(root=str(tmp_path)))
    kept = without_held_out(data.records, [read_with_val(settings)])
    assert {record.image.path for record in kept} == {record.image.path for record in data.split("train")}
    assert len(kept) < 7


def test_pictures_of_held_out_ground_are_left_out(tmp_path):
    write_scenes(tmp_path / "set", {"train": 1, "val": 1})
    (pictures := tmp_path / "pictures").mkdir()
    train, val = (
        np.array(Image.open(tmp_path / "set" / "images" / f"{s}_001.png")) for s in ("train", "val")
    )
    for name, pixels in dict(
        trained=train, part=val[70:, 50:], mirrored=val[:, ::-1], other=town()[0]
    ).items():
        Image.fromarray(pixels).save(pictures / f"{name}.jpg", quality=92)
    others = [read(tmp_path / "set", boxes=True)]
    kept = without_held_out(read(pictures).records, others)
    assert [record.image.path.stem for record in kept] == ["other", "trained"]


def test_the_tool_writes_labels_and_overwrites_none(tmp_path):
    Image.fromarray(town()[1]).save(tmp_path / "a.png")
    tool = [sys.executable, CONFIGS.parent / "tools" / "pseudo_label.py", "shipped", tmp_path]
    arguments = [*tool, "--gsd", "0.8", "--views", "2", "--out", tmp_path / "out" / "a.json"]
    subprocess.run(arguments, check=True, capture_output=True)
    content = json.loads((tmp_path / "out" / "a.json").read_text())
    assert sum("iscrowd" not in each for each in content["annotations"]) == pytest.approx(
        len(town()[2]), rel=0.15
    )
    assert b"exists" in subprocess.run(arguments, check=False, capture_output=True).stderr


def test_an_oriented_teachers_labels_have_corners_and_know_long_vehicles(tmp_path):
    picture, vehicles = draw_scene(np.random.default_rng(100), 384, long=True)
    Image.fromarray(picture).save(tmp_path / "a.png")
    content = pseudo_labels(load(), tmp_path, read(tmp_path, 0.2).records, 4, Thresholds(0.5))
    (tmp_path / "labels.json").write_text(json.dumps(content))
    objects = read(tmp_path, boxes=True, labels=tmp_path / "labels.json").records[0].objects
    ours, true = rectangles_of(objects.corners[~objects.crowd]), rectangles_of(vehicles.corners)
    distances, nearest = KDTree(true[:, :2]).query(ours[:, :2])
    hit = distances < 8
    assert hit.sum() > 0.8 * len(true) and vehicles.long[nearest[hit]].sum() > 3
    assert np.array_equal(objects.long[~objects.crowd][hit], vehicles.long[nearest[hit]])
    assert np.median(np.degrees(angles_between(ours[hit, 4], true[nearest[hit], 4]))) < 6
