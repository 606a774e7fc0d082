"""The shipped model's turned rectangles through each command."""

import json

import numpy as np
import onnxruntime
import pytest
import rasterio.warp
import shapely
from paths import UPRIGHT_MODEL
from rasters import write_tiff

import jsrdn
from jsrdn.cli import main
from jsrdn.datasets.generated import draw_scene
from jsrdn.deploy.torch_backend import load_predictor
from jsrdn.inference.model_format import SHIPPED, SHIPPED_FILE
from jsrdn.models.model_file import ModelFile
from jsrdn.raster.resample import reduce
from jsrdn.rectangles import box_corners, rectangles_of

EAST, NORTH = 500_000, 6_500_000


def depot(seed=100):
    """A scene at 60 cm, and its vehicles."""
    picture, vehicles = draw_scene(np.random.default_rng(seed), 480, long=True)
    return reduce(picture, 3), vehicles.scaled(1 / 3, 1 / 3)


def agreement(ours, theirs, min_iou):
    first, second = shapely.polygons(ours)[:, None], shapely.polygons(theirs)
    close = shapely.area(shapely.intersection(first, second)) > min_iou * shapely.area(
        shapely.union(first, second)
    )
    return min(close.any(axis=0).sum(), close.any(axis=1).sum()) / max(close.shape)


@pytest.fixture(scope="module")
def exact():
    return load_predictor(SHIPPED_FILE, "cpu", "fp32").predict(depot()[0], gsd=0.6)


def test_it_finds_cars_and_long_vehicles_with_their_lengths(exact):
    vehicles = depot()[1]
    assert agreement(exact.corners, vehicles.corners, 0.5) > 0.8
    assert agreement(exact.corners[exact.lengths > 7], vehicles.corners[vehicles.long], 0.6) > 0.7


@pytest.mark.parametrize(
    ("precision", "tile", "min_iou"), [("fp32", 256, 0.999), ("fp32", 32, 0.95), ("auto", 256, 0.8)]
)
def test_onnx_runtime_and_tiles_give_torchs_rectangles(exact, precision, tile, min_iou):
    model = jsrdn.load(SHIPPED, device="cpu", precision=precision)
    found = model.predict(depot()[0], gsd=0.6, tile=tile)
    assert model.backend.precision == precision.replace("auto", "int8")
    assert agreement(found.corners, exact.corners, min_iou) > 0.95
    assert np.abs(found.image.astype(int) - exact.image).max() <= 1


def test_a_standalone_graph_gives_each_vehicle_once(exact, tmp_path):
    assert main(["export", "shipped", "--out", str(tmp_path / "m.onnx")]) == 0
    session, lr = onnxruntime.InferenceSession(tmp_path / "m.onnx"), np.float32(depot()[0] / 255)
    boxes, corners = session.run(["boxes", "corners"], {"lr": lr.transpose(2, 0, 1)[None]})
    assert agreement(corners, exact.corners, 0.99) > 0.95
    np.testing.assert_allclose(boxes, np.hstack([corners.min(axis=1), corners.max(axis=1)]), atol=1e-3)
    assert session.run(["corners"], {"lr": np.full((1, 3, 5, 9), 0.4, np.float32)})[0].shape == (0, 4, 2)


def write_split(folder, seed, kind, shift):
    """Its labels lie `shift` pixels east of the vehicles."""
    pixels, vehicles = depot(seed)
    write_tiff(folder / "a.tif", pixels, size=0.6, origin=(EAST, NORTH + 1000 * seed))
    outlines = box_corners(vehicles.boxes) if kind == "upright" else vehicles.corners
    shapes = shapely.polygons((outlines + np.array([shift, 0])) * (0.6, -0.6) + (EAST, NORTH + 1000 * seed))
    features = [
        dict(
            type="Feature",
            properties=dict(size=0.6 * length),
            geometry=rasterio.warp.transform_geom(
                "EPSG:32635", "EPSG:4326", shape.centroid if kind == "point" else shape
            ),
        )
        for shape, length in zip(shapes, rectangles_of(vehicles.corners)[:, 2], strict=True)
    ]
    (folder / "a.geojson").write_text(json.dumps(dict(type="FeatureCollection", features=features)))


@pytest.mark.parametrize("kind", ["oriented", "upright", "point"])
def test_fine_tuning_learns_from_each_kind_of_label_and_keeps_the_angles(tmp_path, kind):
    data, run = tmp_path / "data", tmp_path / "run"
    for split, seed, own in (("train", 101, kind), ("val", 102, kind), ("test", 100, "oriented")):
        write_split(data / split, seed, own, shift=1)
    options = [
        "--data",
        str(data),
        "--work-dir",
        str(run),
        "--cfg-options",
        "data.batch_size=4",
        "data.augment=[]",
    ]

    def scores(*arguments):
        assert main(["test", *map(str, arguments)]) == 0
        return json.loads((run / "metrics.json").read_text())

    assert main(["train", "finetune.py", "--init", "shipped", "--iters", "80", *options]) == 0
    after = scores("finetune.py", run / "final.safetensors", *options)

    def shift_east(model):
        found = jsrdn.load(model, precision="fp32").predict(depot()[0], gsd=0.6, image=False)
        offsets = found.corners.mean(axis=1) - depot()[1].corners.mean(axis=1)[:, None]
        nearest = np.linalg.norm(offsets, axis=2).argmin(axis=1)
        return np.median(offsets[np.arange(len(nearest)), nearest, 0])

    assert abs(shift_east(SHIPPED)) < 0.1 and shift_east(run / "final.safetensors") > 0.3
    assert after["angle_error"] < 6 and after["oriented_AP50"] > 70
    rows = json.loads((run / "detections.json").read_text())
    assert all(len(row["segmentation"][0]) == 8 for row in rows)
    # Resuming needs no --init, although the networks came from it.
    assert main(["train", "finetune.py", "--resume", "--iters", "80", *options]) == 0


def test_an_oriented_head_starts_on_an_upright_models_body(tmp_path, scenes):
    head = dict(type="jsrdn.OrientedHead", num_classes=1, in_channels=32, stride=4)
    options = [
        f"model.detector.bbox_head={head}",
        "model.detector.type=mmdet.SingleStageDetector",
        "optimizers.detector.lr=0",
    ]
    arguments = ["--data", str(scenes), "--gsd", "0.2", "--work-dir", str(tmp_path), "--iters", "1"]
    assert (
        main(["train", "finetune.py", "--init", str(UPRIGHT_MODEL), *arguments, "--cfg-options", *options])
        == 0
    )
    before, after = (ModelFile.read(path).weights for path in (UPRIGHT_MODEL, tmp_path / "final.safetensors"))
    name = "detector.net.neck.mix.0.weight"
    assert before[name].float().equal(after[name]) and "detector.net.bbox_head.shape.weight" in after
