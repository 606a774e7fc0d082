"""What makes prediction fast must not change it, and the benchmark must compare like with like."""

import json

import numpy as np
import pytest
import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from jsrdn.benchmark import contenders, peers, suite
from jsrdn.benchmark.scenes import write_scene
from jsrdn.cli import main
from jsrdn.config import CONFIGS, Runtime, load_settings
from jsrdn.evaluation.detection import detection_scores
from jsrdn.models.detection import TimmBackbone
from jsrdn.models.folding import folded
from jsrdn.models.model_file import SHIPPED_FILE, ModelFile
from jsrdn.models.sr import PlainNet, RRDBNet
from jsrdn.models.sr_detector import SRDetector
from jsrdn.raster.image import Image
from jsrdn.raster.resolution import choose_route
from jsrdn.structures import Detections, to_tensor
from jsrdn.study.plan import make_plan
from jsrdn.study.spec import load_study


def with_statistics(network):
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for values in (layer.weight.data, layer.bias.data, layer.running_mean, layer.running_var):
                values.uniform_(0.5, 1.5)
    return network.eval()


def norms_in(network):
    return sum(type(layer) is nn.BatchNorm2d for layer in network.modules())


@pytest.mark.parametrize("name", ["resnet18", "mobilenetv3_small_050"])
def test_folding_keeps_a_backbones_maps(name):
    backbone = with_statistics(TimmBackbone(name, (1, 2), pretrained=False))
    fast, image = folded(backbone, torch.randn(1, 3, 64, 64)), torch.randn(2, 3, 96, 64)
    assert norms_in(fast) == 0
    for new, old in zip(fast(image), backbone(image), strict=True):
        assert (new - old).abs().max() < 1e-5 * old.abs().max()


def test_a_convolution_that_also_feeds_a_shortcut_is_not_folded():
    class PreActivation(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)

        def forward(self, image):
            maps = self.conv(image)
            return (maps + self.norm(maps),)

    assert norms_in(folded(with_statistics(PreActivation()), torch.randn(1, 3, 8, 8))) == 1


def pixels_of(path):
    image = Image.open(path)
    return image.read(image.bounds)[0]


@torch.no_grad()
def test_folding_and_dropping_weak_boxes_early_change_no_box(shipped, tmp_path):
    write_scene(tmp_path / "scene.tif", 320, 0.2)
    image = to_tensor([pixels_of(tmp_path / "scene.tif")])
    (every,) = ModelFile.read(SHIPPED_FILE).build().detect(image)
    (fast,), expected = shipped.model.detect(image, 0.4), every.select(every.scores >= 0.4)
    assert 5 < len(expected.boxes) < len(every.boxes)
    assert fast.boxes == pytest.approx(expected.boxes, abs=1e-2)
    assert len(shipped.model.detect(image)[0].boxes) == len(every.boxes)
    assert norms_in(shipped.model.detector.net.backbone) == 0


@pytest.mark.parametrize(("scale", "bands"), [(4, 3), (3, 1), (2, 5)])
def test_an_untrained_plain_net_is_bicubic_even_under_mixed_precision(scale, bands):
    lr = torch.rand(2, bands, 9, 13)
    with torch.autocast("cpu", torch.bfloat16):
        image = PlainNet(scale, bands, width=8, depth=1)(lr).image
    expected = nn.functional.interpolate(lr, scale_factor=scale, mode="bicubic")
    torch.testing.assert_close(image, expected, atol=1e-5, rtol=0)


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


def test_a_scene_of_the_detectors_resolution_is_not_resampled():
    utm = 0.18 / 0.9996
    assert choose_route((utm, utm), 0.18, 4) == ((1, 1), False)
    assert choose_route((0.27, 0.27), 0.18, 4).zoom == pytest.approx((1.5, 1.5))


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
    chosen = [entry for entry in suite.entries("fp32", False, 64) if entry.work == "slicing"]
    monkeypatch.setattr(suite, "entries", lambda *_: chosen)
    (row,) = suite.run_benchmark(SHIPPED_FILE, Runtime(precision="fp32"), 64, 2, print)
    assert (row["tool"], row["pixels"], len(row["seconds"])) == ("jsrdn", 256**2, 2)
    assert 1e8 < row["peak_bytes"] < 1e11


def test_the_command_refuses_before_it_works(refusal, tmp_path):
    (tmp_path / "mine.json").write_text("mine")
    assert "exists" in refusal(main(["benchmark", "--json", str(tmp_path / "mine.json")]))
    assert "--side" in refusal(main(["benchmark", "--side", "3"]))
    assert main(["export", "shipped", "--sr-only", "--out", str(tmp_path / "sr.safetensors")]) == 0
    assert "detector" in refusal(main(["benchmark", "--model", str(tmp_path / "sr.safetensors")]))


def planned(name):
    plan = make_plan(load_study(CONFIGS / "studies" / name), CONFIGS / "studies")
    assert not plan.refused
    return plan.rows


def flops_of(settings):
    model = SRDetector(settings.model.sr, settings.model.detector, ["car"]).eval().requires_grad_(False)
    with FlopCounterMode(display=False) as counter:
        model.detector.net(model.sr(torch.zeros(1, 3, 32, 32)).image)
    return counter.get_total_flops()


def test_the_fast_studys_controls_get_all_that_our_detector_gets():
    rows = planned("fast.py")
    warmup, ours = rows.pop("warm-up"), rows["end to end"].settings
    for name, row in rows.items():
        other = row.settings
        assert (other.model.detector == ours.model.detector) == ("FLOPs" not in name)
        assert (other.optimizers, other.data.augment) == (ours.optimizers, ours.data.augment)
        assert other.model.teacher_weight == (0 if name == "ceiling" else ours.model.teacher_weight)
        inherited = warmup.detector_steps if row.spec.detector_from else 0
        assert inherited + row.detector_steps == ours.schedule.iters
    assert 1 <= flops_of(rows["control of equal FLOPs"].settings) / flops_of(ours) < 1.05


def test_the_study_of_ideas_leads_from_the_compact_detector_to_the_fast_one():
    rows = planned("fast_ideas.py")
    for row, config in (("the compact detector", "jsrdn_compact.py"), ("one level", "jsrdn_fast.py")):
        assert rows[row].settings.model.detector == load_settings(CONFIGS / config).model.detector
