"""ONNX Runtime agrees with torch, and a model file's graphs can only compute."""

import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper
from rasters import share_matched, town
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import jsrdn
from jsrdn.errors import UserError
from jsrdn.inference.backends.onnx_filter import filter_graph
from jsrdn.inference.backends.onnx_runtime import OnnxBackend
from jsrdn.inference.model_format import ENLARGE, SHIPPED_FILE
from jsrdn.models.model_file import ModelFile
from jsrdn.raster.resample import resize

LR = np.full((2, 2, 3), 50, np.uint8)


@pytest.mark.parametrize("gsd", [0.2, 0.5, 0.8, 1.1])
def test_the_two_backends_agree_in_fp32(shipped, shipped_in_torch, gsd):
    scene = resize(town(size=768)[0], (round(768 * 0.2 / gsd),) * 2)[:300, :-5]
    ours, theirs = (model.predict(scene, gsd=gsd, score=0.2) for model in (shipped, shipped_in_torch))
    assert type(shipped.backend) is OnnxBackend
    assert np.abs(ours.image.astype(int) - theirs.image).max() <= 1
    assert len(theirs.boxes) > 20 and share_matched(ours.boxes, theirs.boxes, 0.99) >= 0.99


def test_telemetry_is_off_before_onnx_runtime_loads():
    program = (
        "import os, sys;"
        "sys.addaudithook(lambda event, about: event == 'import' and about[0].startswith('onnxruntime')"
        " and print(os.environ['ORT_DISABLE_TELEMETRY']));"
        "import jsrdn; jsrdn.load(device='cpu')"
    )
    told = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    )
    assert set(told.split()) == {b"1"}


def model_with(path, nodes, initializers=()):
    """An SR model file whose graph has these nodes. Returns the graph."""
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in ("image", "sr"))
    graph = helper.make_graph(nodes, "graph", *ends, initializers)
    data = helper.make_model(
        graph, ir_version=10, opset_imports=[helper.make_opsetid("", 20)]
    ).SerializeToString()
    about = ModelFile.read(SHIPPED_FILE).description.model_copy(update={"detector": None})
    ModelFile(path, about, {ENLARGE: torch.frombuffer(bytearray(data), dtype=torch.uint8)}).write()
    return data


@pytest.mark.parametrize("place", ["initializer", "constant", "branch"])
def test_a_graph_cannot_read_another_file(tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    np.full((1, 8, 8, 3), 0.25, np.float32).tofile("private")
    tensor = TensorProto(
        name="data", dims=[1, 8, 8, 3], data_type=TensorProto.FLOAT, data_location="EXTERNAL"
    )
    tensor.external_data.add(key="location", value="private")
    constant = helper.make_node("Constant", [], ["data"], value=tensor)
    nodes, last = [constant] * (place == "constant"), helper.make_node("Identity", ["data"], ["sr"])
    if place == "branch":
        branch = helper.make_graph([constant], "b", [], [helper.make_empty_tensor_value_info("data")])
        nodes = [
            helper.make_node("Constant", [], ["yes"], value=onnx.numpy_helper.from_array(np.array(True)))
        ]
        last = helper.make_node("If", ["yes"], ["sr"], then_branch=branch, else_branch=branch)
    graph = model_with(tmp_path / "m.safetensors", [*nodes, last], [tensor] * (place == "initializer"))
    assert b"private" in graph and b"private" not in filter_graph(graph, {})
    with pytest.raises(UserError, match=r"m\.safetensors cannot run"):
        jsrdn.load(tmp_path / "m.safetensors", device="cpu").predict(LR, gsd=0.72)


def test_a_graph_of_another_scale_is_refused(tmp_path):
    model_with(tmp_path / "m.safetensors", [helper.make_node("Identity", ["image"], ["sr"])])
    with pytest.raises(UserError, match="does not enlarge ×4"):
        jsrdn.load(tmp_path / "m.safetensors", device="cpu").predict(LR, gsd=0.72)


def test_a_changed_byte_is_refused(tmp_path):
    content = bytearray(SHIPPED_FILE.read_bytes())
    content[-1000] ^= 1
    (tmp_path / "m.safetensors").write_bytes(content)
    with pytest.raises(UserError, match="checksum"):
        jsrdn.load(tmp_path / "m.safetensors", device="cpu")


def test_graphs_are_not_used_once_another_tool_has_changed_the_weights(tmp_path):
    with safe_open(SHIPPED_FILE, "pt") as file:
        about = json.loads(file.metadata()["jsrdn"])
    del about["checksum"]
    tensors = load_file(SHIPPED_FILE)
    tensors["detector.net.bbox_head.score.bias"] -= 20
    save_file(tensors, tmp_path / "m.safetensors", {"jsrdn": json.dumps(about)})
    assert not len(jsrdn.load(tmp_path / "m.safetensors", device="cpu").predict(town()[1], gsd=0.72).boxes)


def test_an_unknown_device_is_named():
    with pytest.raises(UserError, match="'gpu' is not one of auto, cpu, cuda"):
        jsrdn.load(device="gpu")
