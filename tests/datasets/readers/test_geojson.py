"""GeoTIFFs with GeoJSON labels, and fine-tuning the shipped model on them."""

import json

import numpy as np
import pytest
import rasterio.warp
import torch
from PIL import Image as Pillow
from rasters import ground, share_matched, town, write_tiff
from torchvision.ops import box_iou

import jsrdn
from jsrdn.cli import main
from jsrdn.config.schema import DataSettings, DataSource
from jsrdn.datasets.checks.findings import Findings
from jsrdn.datasets.readers import read_data, read_folder
from jsrdn.datasets.readers.features import read_features
from jsrdn.errors import UserError
from jsrdn.inference.model_format import SHIPPED
from jsrdn.models.model_file import ModelFile
from jsrdn.raster.image import Image
from jsrdn.raster.resample import resize
from jsrdn.rectangles import box_corners, corners_of
from jsrdn.structures import box_centres

EAST, NORTH = 500_000, 6_500_000
UTM = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32635"}}


def ring(box, east=EAST, degrees=True):
    """Of a box in pixels of 20 cm."""
    xs, ys = east + 0.2 * np.array(box)[[0, 2, 2, 0, 0]], NORTH - 0.2 * np.array(box)[[1, 1, 3, 3, 1]]
    if degrees:
        xs, ys = rasterio.warp.transform("EPSG:32635", "OGC:CRS84", xs, ys)
    return np.column_stack([xs, ys]).tolist()


def feature(kind, coordinates, **properties):
    return {
        "type": "Feature",
        "properties": properties,
        "geometry": {"type": kind, "coordinates": coordinates},
    }


def write_labels(path, features, encoding="utf-8", **members):
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features, **members}), encoding)


def write_set(root, gsd=0.2, labels=("vehicle",)):
    for number, split in enumerate(("train", "val", "test")):
        hr, _, cars = town(100 + number, 256)
        east, side = EAST + 1000 * number, round(256 * 0.2 / gsd)
        write_tiff(root / split / "x.tif", resize(hr, (side, side)), origin=(east, NORTH), size=gsd)
        features = [
            feature("Polygon", [ring(b, east)], label=labels[i % len(labels)]) for i, b in enumerate(cars)
        ]
        write_labels(root / split / "x.geojson", features)
    return root


def read(root, **settings):
    return read_data(DataSettings(root=str(root), crop=8, batch_size=1, **settings))


BOX = [40, 60, 64, 72]


@pytest.mark.parametrize(
    ("features", "members", "boxes"),
    [
        ([feature("Polygon", [ring(BOX)])], {}, [BOX]),
        ([feature("Polygon", [ring(BOX, degrees=False)])], {"crs": UTM}, [BOX]),
        (
            [feature("Polygon", [ring(BOX)])],
            {"crs": {"properties": {"name": "urn:ogc:def:crs:OGC:1.3:CRS84"}}},
            [BOX],
        ),
        ([feature("Polygon", [ring(BOX)])], {"crs": {"properties": {"name": "EPSG:4326"}}}, [BOX]),
        ([feature("Polygon", [[[*point, 31.5] for point in ring(BOX)]])], {"encoding": "utf-8-sig"}, [BOX]),
        ([feature("Polygon", [[*ring(BOX)[:3], ring(BOX)[0]]], label=None)], {}, [BOX]),
        ([feature("MultiPolygon", [[ring(BOX)], [ring([1, 2, 21, 12])]])], {}, [BOX, [1, 2, 21, 12]]),
        ([feature("Point", ring(BOX)[0], SIZE="4")], {}, [[30, 50, 50, 70]]),
        (
            [
                {"type": "Feature", "properties": None, "geometry": None},
                feature("Polygon", [ring([-10, 5, 14, 15])]),
                feature("Polygon", [ring([900, 5, 924, 15])]),
            ],
            {},
            [[0, 5, 14, 15]],
        ),
    ],
)
def test_features_as_qgis_saves_them_become_boxes(tmp_path, features, members, boxes):
    write_labels(write_set(tmp_path) / "train" / "x.geojson", features, **members)
    data = read(tmp_path)
    np.testing.assert_allclose(data.split("train")[0].objects.boxes, boxes, atol=0.02)
    assert data.classes == ["vehicle"]
    assert data.gsd == pytest.approx(0.2, rel=1e-3)


@pytest.mark.parametrize(
    ("features", "members", "words"),
    [
        ([feature("Point", ring(BOX)[0])], {}, "feature 1 is a point with no usable 'size'"),
        ([feature("Point", ring(BOX)[0], size="4,5")], {}, "such as 4.5"),
        ([feature("LineString", ring(BOX))], {}, "is a LineString"),
        ([feature("Polygon", [ring(BOX)[:1]])], {}, "broken geometry"),
        ([feature("Polygon", [ring(BOX)[:1] * 4])], {}, "has no area"),
        ([feature("Polygon", [[point[::-1] for point in ring(BOX)]])], {}, "longitude first"),
        ([feature("Polygon", [ring(BOX, degrees=False)])], {}, "WGS 84"),
        ([feature("Polygon", [ring(BOX)])], {"crs": {"properties": {"name": "crs.wkt"}}}, "unknown CRS"),
        (
            [feature("Polygon", [ring(BOX)], label="bus"), feature("Polygon", [ring(BOX)])],
            {},
            "feature 2 has no",
        ),
        (None, {}, "no GeoJSON FeatureCollection"),
    ],
)
def test_unusable_labels_are_named(tmp_path, features, members, words):
    write_labels(write_set(tmp_path) / "train" / "x.geojson", features, **members)
    with pytest.raises(UserError, match=words) as refusal:
        read(tmp_path)
    assert "x.geojson" in str(refusal.value)


@pytest.mark.parametrize(("lost", "words"), [("x.geojson", "count as background"), ("x.tif", "has no image")])
def test_a_file_without_its_partner_is_refused(tmp_path, lost, words):
    (write_set(tmp_path) / "val" / lost).unlink()
    with pytest.raises(UserError, match=words):
        read(tmp_path)


def test_ground_in_two_splits_is_refused(tmp_path):
    write_tiff(write_set(tmp_path) / "val" / "y.tif", town(100, 256)[0][:, 100:], origin=(EAST + 20, NORTH))
    write_labels(tmp_path / "val" / "y.geojson", [])
    with pytest.raises(UserError, match="same ground"):
        read(tmp_path)


def test_our_own_result_reads_back_as_labels(tmp_path, shipped):
    scene = write_set(tmp_path, gsd=0.8) / "train" / "x.tif"
    assert (
        main(["predict", str(scene), "--out", str(scene.parent), "--overwrite", "--precision", "fp32"]) == 0
    )
    (record,) = read(tmp_path, resample=dict(gsd=0.18, scale=4)).split("train")
    np.testing.assert_allclose(record.objects.boxes, shipped.predict(scene).boxes * 4, atol=0.02)


@pytest.mark.parametrize(("crs", "origin"), [("EPSG:32635", (7e5, NORTH)), ("EPSG:5070", (-2e6, 2e6))])
def test_rectangles_and_points_that_are_drawn_among_turned_ones_keep_their_kind(tmp_path, crs, origin):
    write_tiff(tmp_path / "x.tif", town()[0], size=0.2, crs=crs, origin=origin)

    def in_degrees(pixels):
        ground = np.multiply(pixels, (0.2, -0.2)) + origin
        return np.transpose(rasterio.warp.transform(crs, "OGC:CRS84", *ground.T))

    turned = in_degrees(corners_of(np.array([[50, 50, 24, 9, 0.2]]))[0])
    on_the_grid = in_degrees(box_corners(np.array([[100, 40, 124, 52]]))[0])
    north_up = box_corners(in_degrees([(100, 100), (124, 112)]).reshape(1, 4))[0]
    features = [
        feature("Polygon", [[*own.tolist(), own[0].tolist()]]) for own in (turned, on_the_grid, north_up)
    ]
    features.append(feature("Point", in_degrees([(200, 200)])[0].tolist(), size=4.5))
    write_labels(tmp_path / "x.geojson", features)
    (record,) = read_folder(DataSource(root=str(tmp_path)), True, Findings()).records
    assert record.objects.oriented.tolist() == [True, False, False, False]
    assert record.objects.point.tolist() == [False, False, False, True]


def test_labels_past_the_antimeridian_lie_on_a_grid_that_runs_past_it(tmp_path):
    grid = rasterio.Affine(2e-6, 0, 179.9998, 0, -2e-6, 0)
    path = write_tiff(tmp_path / "x.tif", town()[0], crs="EPSG:4326", transform=grid)
    points = [feature("Point", [east, -1e-4], size=4) for east in (179.9999, -179.9999)]
    write_labels(tmp_path / "x.geojson", points)
    shapes, _ = read_features(tmp_path / "x.geojson", Image.open(path), None)
    np.testing.assert_allclose(
        [shape.points.mean(axis=0) for shape in shapes], [(50, 50), (150, 50)], atol=1e-3
    )


def test_fine_tuning_on_scenes_that_need_no_resizing_keeps_the_models_resolution(tmp_path):
    options = ["--data", str(write_set(tmp_path / "data", 0.6)), "--work-dir", str(tmp_path), "--iters", "1"]
    assert main(["train", "finetune.py", "--init", "shipped", *options]) == 0
    assert ModelFile.read(tmp_path / "final.safetensors").description.gsd == 0.165


@pytest.mark.parametrize(("gsd", "side", "real_hr"), [(0.1, 256, True), (0.4, 256, False), (0.8, 256, False)])
def test_scenes_are_brought_to_the_models_resolution(tmp_path, gsd, side, real_hr):
    (record,) = read(write_set(tmp_path, gsd), resample=dict(gsd=0.2, scale=4)).split("train")
    hr, lr, cars = town(100, 256)
    assert (record.image.width, record.real_hr) == (side, real_hr)
    np.testing.assert_allclose(record.objects.boxes, cars, atol=0.02)
    pixels, _, stored_lr = record.read(record.bounds, 4)
    assert np.abs(pixels.astype(int) - hr).mean() < 10 * gsd
    assert np.array_equal(stored_lr, lr) if gsd == 0.8 else stored_lr is None


def test_coarse_scenes_are_not_taken_for_hr(tmp_path, command, refusal):
    arguments = ("train", "--data", write_set(tmp_path / "data", 0.8), "--work-dir", tmp_path / "run")
    assert "finetune.py" in refusal(command(*arguments))
    assert "no detail for SR" in refusal(command(*arguments, options=["data.resample={'gsd':0.2,'scale':4}"]))


@pytest.mark.parametrize("labels", [("vehicle",), ("car", "van")])
def test_fine_tuning_moves_the_detector_and_keeps_the_sr_network(tmp_path, labels):
    data, run = str(write_set(tmp_path / "data", 0.8, labels)), tmp_path / "run"
    options = ["--data", data, "--work-dir", str(run), "--cfg-options", "data.batch_size=2"]
    assert main(["train", "finetune.py", "--init", "shipped", "--iters", "3", *options]) == 0
    assert main(["test", "finetune.py", str(run / "final.safetensors"), *options]) == 0
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["centre_recall"] > 80  # of any class, since three steps cannot tell them apart
    assert metrics["score_threshold"] == ModelFile.read(SHIPPED).description.score_threshold  # val is small
    assert "PSNR" not in metrics  # there is no HR to compare with
    before, after = ModelFile.read(SHIPPED).weights, ModelFile.read(run / "final.safetensors").tensors
    assert {
        name.split(".")[0] for name in before if not torch.equal(before[name].to(after[name]), after[name])
    } == {"detector"}
    found = jsrdn.load(run / "final.safetensors").predict(f"{data}/test/x.tif", score=0.4)
    assert set(found.labels) <= set(labels)
    assert share_matched(found.boxes, jsrdn.load().predict(f"{data}/test/x.tif").boxes) > 0.8  # each once


def test_classes_backgrounds_and_mixed_sizes_reach_the_geojson(tmp_path, predict):
    def shades(hr, boxes):
        """Of each car's roof, since its box may be half asphalt."""
        return [int(hr[y, x].mean() > 125) for x, y in box_centres(boxes).astype(int)]

    names, root = ["dark", "hell, größer"], tmp_path / "data"
    for number, size in enumerate((384, 322, 256, 101, 64, 290)):
        hr, _, boxes = town(200 + number, max(size, 256))
        folder = root / ("val" if number == 5 else "train")
        folder.mkdir(parents=True, exist_ok=True)
        if size < 256:  # backgrounds, smaller than a crop
            Pillow.fromarray(np.uint8(ground(number, size, 2 * size, 3) / 8)).save(folder / f"{number}.png")
            continue
        Pillow.fromarray(hr).save(folder / f"{number}.png")
        rows = np.column_stack(
            [
                shades(hr, boxes),
                (boxes[:, :2] + boxes[:, 2:]) / 2 / size,
                (boxes[:, 2:] - boxes[:, :2]) / size,
            ]
        )
        np.savetxt(folder / f"{number}.txt", rows)
    (root / "data.yaml").write_text(json.dumps(dict(train="train", val="val", names=names)))
    options = [
        "--gsd",
        "0.2",
        "--work-dir",
        str(tmp_path),
        "--cfg-options",
        "data.batch_size=4",
        "data.augment=[]",
        "data.values=fixed",  # these classes are stored brightness
    ]
    assert main(["train", "finetune.py", "--init", "shipped", "--data", str(root), *options]) == 0

    hr, lr, boxes = town()
    assert (
        predict(write_tiff(tmp_path / "a.tif", lr, size=0.8), "--model", tmp_path / "final.safetensors") == 0
    )
    found, _ = read_features(tmp_path / "out/a.geojson", Image.open(tmp_path / "a.tif"), None)
    overlaps = box_iou(
        torch.tensor(4 * np.array([feature.box for feature in found])), torch.tensor(boxes).double()
    )
    truth = np.array(names)[shades(hr, boxes)]
    right = [f.name == truth[row.argmax()] for f, row in zip(found, overlaps, strict=True) if row.max() > 0.5]
    assert 0.7 * len(boxes) < len(right) <= len(boxes)
    assert np.mean(right) > 0.7
    assert {feature.name for feature in found} == set(names)
