"""The benchmark must compare like with like."""

import json

import numpy as np
import pytest
import torch

from jsrdn.benchmark import contenders, peers, suite
from jsrdn.benchmark.scenes import write_scene
from jsrdn.cli import main
from jsrdn.config.schema import Runtime
from jsrdn.evaluation.detection import detection_scores
from jsrdn.inference.model_format import SHIPPED_FILE
from jsrdn.models.sr import RRDBNet
from jsrdn.structures import Detections
from jsrdn.utils.progress import Progress


@torch.no_grad()
def test_spandrel_computes_our_generator_from_our_weights():
    ours, lr = RRDBNet(blocks=2), torch.randn(1, 3, 12, 10)
    for weight in ours.parameters():
        weight.normal_(0, 0.04)  # or the dense blocks would add too little to tell a wrong one
    torch.testing.assert_close(peers.spandrel_esrgan(ours).model(lr), ours.detail(lr), atol=1e-4, rtol=1e-4)


def test_sahi_puts_each_slices_boxes_in_their_place():
    image = np.zeros((1500, 1100, 3), np.uint8)
    image[1300:1320, 900:930] = 255

    def detect(pixels):
        rows, columns = pixels[..., 0].nonzero()
        boxes = [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]] if len(rows) else []
        return Detections(np.reshape(boxes, (-1, 4)), np.full(len(boxes), 0.9), np.zeros(len(boxes), int))

    assert peers.sahi_detect(detect, image).boxes.tolist() == [[900, 1300, 930, 1320]]


def test_a_generated_scenes_labels_lie_on_its_cars(shipped, tmp_path):
    cars = write_scene(tmp_path / "scene.tif", 200, 0.72, 4)
    result = shipped.predict(tmp_path / "scene.tif", image=False)
    found = Detections(result.boxes, result.scores, np.zeros(len(result.scores), int))
    assert detection_scores([cars], [found])["AP50"] > 60


def test_ratios_are_of_medians_and_within_one_work_and_precision():
    def measured(work, precision, pixels, times, flops=None):
        return suite.Entry(work, "tool", precision, 0, None), contenders.Timing(pixels, times, flops), 0

    rows = suite.rows_of(
        [
            measured("convolution", "fp32", 1, [2], 200),
            measured("convolution", "bf16", 1, [1], 200),
            measured("scene", "fp32", 100, [10, 99, 1], 500),
            measured("scene", "bf16", 400, [8], 1200),
        ]
    )
    assert [row["ratio"] for row in rows] == [1, 2, 1, 5]
    assert [row["convolution_share"] for row in rows] == [1, 1, 0.5, 0.75]


def test_the_command_times_every_contender(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(suite, "_in_its_own_process", suite._with_peak)
    monkeypatch.setattr(contenders, "CONV_WIDTH", 8)
    monkeypatch.setattr(contenders, "_paper_generator", lambda: RRDBNet(blocks=2).requires_grad_(False))
    path = tmp_path / "new" / "speed.json"
    assert (
        main(["benchmark", "--side", "64", "--repeats", "1", "--precision", "fp32", "--json", str(path)]) == 0
    )
    rows = {(row["work"], row["tool"]): row for row in json.loads(path.read_text())["rows"]}
    assert len(rows) == 9 and "ratio" in capsys.readouterr().out
    # The paper's generator takes 147 GFLOP on this tile.
    generator = rows["paper's generator", "jsrdn"]
    assert generator["flops_per_second"] * generator["seconds"][0] == pytest.approx(147e9, rel=0.01)
    assert 0 < rows["whole scene", "jsrdn"]["network_share"] < 1
    assert rows["slicing", "jsrdn"]["AP50"] == pytest.approx(rows["slicing", "SAHI"]["AP50"], abs=10)


def test_without_the_peers_it_times_ours_in_a_process_of_its_own(monkeypatch):
    monkeypatch.setattr(suite, "PEERS", ("no_such_package",))
    chosen = [entry for entry in suite.entries("fp32", "fp32", 64) if entry.work == "slicing"]
    monkeypatch.setattr(suite, "entries", lambda *_: chosen)
    (row,) = suite.run_benchmark(SHIPPED_FILE, Runtime(precision="fp32"), 64, 2, Progress())
    assert (row["tool"], row["pixels"], len(row["seconds"])) == ("jsrdn", 256**2, 2)
    assert 1e8 < row["peak_bytes"] < 1e11


def test_the_command_refuses_before_it_works(refusal, tmp_path):
    (tmp_path / "mine.json").write_text("mine")
    assert "exists" in refusal(main(["benchmark", "--json", str(tmp_path / "mine.json")]))
    assert "--side" in refusal(main(["benchmark", "--side", "3"]))
    assert main(["export", "shipped", "--sr-only", "--out", str(tmp_path / "sr.safetensors")]) == 0
    assert "detector" in refusal(main(["benchmark", "--model", str(tmp_path / "sr.safetensors")]))
