import json

import numpy as np
import onnx
import pytest
from sahi.slicing import get_slice_bboxes

from jsrdn.benchmark import suite
from jsrdn.benchmark.onnx_peer import OnnxPeer, slice_starts
from jsrdn.cli import main
from jsrdn.raster.resample import resize


def write_peer(path, shape, kind="float"):
    graph = f"""<ir_version: 9, opset_import: ["": 18]>
        peer ({kind}[{shape}] x) => ({kind}[{shape}] y) {{ y = Identity(x) }}"""
    onnx.save(onnx.parser.parse_model(graph), path)
    return path


@pytest.mark.parametrize(
    ("length", "side"), [(10240, 1024), (1024, 1024), (300, 640), (1152, 640), (1153, 640)]
)
def test_slices_are_sahis(length, side):
    theirs = get_slice_bboxes(side, length, side, side, overlap_height_ratio=0.2, overlap_width_ratio=0.2)
    assert slice_starts(length, side) == [box[0] for box in theirs]


@pytest.mark.parametrize(
    ("shape", "kind", "slices"),
    [("1,3,64,96", "float", 6), ("2,64,96,3", "uint8", 6), ("N,3,H,W", "float", 1)],
)
def test_a_peer_sees_the_enlarged_scene_in_its_own_layout(tmp_path, monkeypatch, shape, kind, slices):
    peer, fed = OnnxPeer(write_peer(tmp_path / "p.onnx", shape, kind)), []
    run, pixels = peer.session.run, np.uint8(np.indices((40, 40, 3)).sum(axis=0) * 3)
    monkeypatch.setattr(peer.session, "run", lambda _, feed: fed.extend(run(None, feed)[0].copy()))
    assert peer.run(pixels, 4) == len(fed) == slices
    first = fed[0] if kind == "uint8" else 255 * fed[0].transpose(1, 2, 0)
    np.testing.assert_allclose(first[:64, :96], resize(pixels, (160, 160))[:64, :96].astype(float), atol=1.01)


def test_the_command_compares_our_whole_command_with_the_peer(tmp_path, monkeypatch):
    monkeypatch.setattr(suite, "_in_its_own_process", suite._with_peak)
    peer, path = write_peer(tmp_path / "p.onnx", "1,3,128,128"), tmp_path / "speed.json"
    assert (
        main(["benchmark", "--peer", str(peer), "--side", "64", "--repeats", "1", "--json", str(path)]) == 0
    )
    theirs, ours = json.loads(path.read_text())["rows"]
    assert (theirs["tool"], theirs["slices"], ours["pixels"]) == ("bicubic, then p.onnx", 9, 64**2)
    assert ours["ratio"] == pytest.approx(theirs["seconds"][0] / ours["seconds"][0])


def test_a_bad_peer_is_refused_before_the_work(tmp_path, refusal):
    (tmp_path / "text.onnx").write_text("no model")
    assert "Cannot load" in refusal(main(["benchmark", "--peer", str(tmp_path / "text.onnx")]))
    assert "RGB images" in refusal(
        main(["benchmark", "--peer", str(write_peer(tmp_path / "p.onnx", "1,10"))])
    )
    assert "--peer" in refusal(main(["benchmark", "--scene", "a.tif"]))
