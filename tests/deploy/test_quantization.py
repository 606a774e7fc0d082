"""The int8 detector answers as the float one does, and is left out where it might not."""

import numpy as np
import onnx
import pytest
from rasters import share_matched

import jsrdn
from jsrdn.benchmark import suite
from jsrdn.benchmark.scenes import write_scene
from jsrdn.deploy import packing
from jsrdn.deploy.quantization import round_kernels
from jsrdn.inference.model_format import DETECT, DETECT_INT8, SHIPPED_FILE, read_graphs
from jsrdn.models.model_file import ModelFile


@pytest.fixture(scope="module")
def default():
    return jsrdn.load(device="cpu")


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    path = tmp_path_factory.mktemp("int8") / "scene.tif"
    write_scene(path, 160, 0.72, 4)
    return path


def test_int8_is_the_default_finds_the_boxes_of_fp32_and_leaves_the_image(default, shipped, scene):
    assert (default.backend.precision, shipped.backend.precision) == ("int8", "fp32")
    found, expected = (model.predict(scene, gsd=0.72) for model in (default, shipped))
    assert len(expected.boxes) > 30 and share_matched(found.boxes, expected.boxes, 0.75) > 0.96
    assert not np.array_equal(found.scores, expected.scores)
    assert np.array_equal(found.image, expected.image)


def test_its_boxes_do_not_depend_on_the_tile(default, scene):
    small, whole = (default.predict(scene, gsd=0.72, tile=tile, image=False).boxes for tile in (64, 256))
    assert share_matched(small, whole, 0.9) > 0.98


def test_no_pair_of_products_can_overflow_16_bits():
    graph = onnx.load_from_string(read_graphs(SHIPPED_FILE)[1][DETECT_INT8].tobytes()).graph
    weights = [onnx.numpy_helper.to_array(t) for t in graph.initializer if t.data_type == t.INT8 and t.dims]
    assert 2**14 < 2 * 255 * max(int(np.abs(weight).max()) for weight in weights) < 2**15


def test_rounding_keeps_each_kernels_sum(rng):
    weight = rng.uniform(-63, 63, (8, 8, 3, 3)).astype(np.float32)
    weight[:, 0, 0, 0] = 64
    whole = round_kernels(weight)
    assert np.array_equal(whole, whole.round()) and np.abs(whole - weight).max() < 1
    assert np.abs((whole - weight).sum((2, 3))).max() <= 0.5001


@pytest.mark.parametrize(
    ("setting", "value", "kept"),
    [("INT8_TOLERANCE", 0.02, True), ("INT8_TOLERANCE", 1e-4, False), ("MIN_TRIAL_BOXES", 999, False)],
)
def test_export_keeps_int8_only_if_a_trial_confirms_it(monkeypatch, setting, value, kept):
    monkeypatch.setattr(packing, setting, value)
    tensors = packing.with_graphs(ModelFile.read(SHIPPED_FILE)).tensors
    assert DETECT in tensors and (DETECT_INT8 in tensors) == kept


def test_the_benchmark_gives_sahi_the_same_int8_detector():
    rows = [
        (entry.work, entry.tool) for entry in suite.entries("bf16", "int8", 64) if entry.precision == "int8"
    ]
    assert rows[:3] == [("whole scene", "jsrdn"), ("slicing", "SAHI"), ("slicing", "jsrdn")]
