import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image as Pillow
from scipy import ndimage

from jsrdn.config.loading import CONFIGS, read_config
from jsrdn.datasets.inputs import DegradedImage, model_input
from jsrdn.datasets.records import Record
from jsrdn.datasets.transforms.augment import Degradation
from jsrdn.evaluation.false_alarms import measure_ground
from jsrdn.evaluation.metric import RecordResult, summarise
from jsrdn.raster.image import Image
from jsrdn.structures import RGB, Detections, Objects, Window

CARS = np.array([[40, 40, 60, 60], [140, 40, 160, 60], [240, 40, 260, 60], [340, 40, 360, 60]], float)
BESIDE_A_CAR, FAR, FARTHER = [62, 40, 82, 60], [100, 140, 120, 160], [300, 150, 320, 170]
DEGRADED_TEST = read_config(CONFIGS / "protocols/degraded_test.py")["data"]["test_degrade"]


def record_of(pixels, folder):
    Pillow.fromarray(pixels).save(folder / "scene.png")
    return Record(Image.open(folder / "scene.png"), Objects.of(CARS), 1, "scene", gsd=0.5)


def score(records, boxes, scores):
    found = Detections(np.array(boxes, float), np.array(scores), np.zeros(len(boxes), int))
    grounds = [list(measure_ground(record, found, record.gsd or 1)) for record in records]
    return summarise(records, [RecordResult(found, {}, {}, own, []) for own in grounds], 0.5)


@pytest.fixture
def record(rng, tmp_path):
    """200 m by 100 m. Each car with its clearance takes 30 m by 30 m."""
    return record_of(rng.integers(1, 256, size=(200, 400, 3), dtype=np.uint8), tmp_path)


@pytest.mark.parametrize("size", [1024, 64])
def test_rates_are_counts_over_areas(record, size, monkeypatch):
    monkeypatch.setattr("jsrdn.evaluation.false_alarms.READ_SIDE", size)
    scores = [0.9, 0.8, 0.3, 0.1, 0.7, 0.4, 0.2]
    metrics = score([record], [*CARS, BESIDE_A_CAR, FAR, FARTHER], scores)
    whole, empty = 0.02, 0.02 - 4 * 0.03**2
    assert {name: value for name, value in metrics.items() if name.startswith("false")} == pytest.approx(
        {
            "false_alarms": 1 / whole,
            "false_alarms_empty": 0,
            "false_alarms_R75": 2 / whole,  # down to the third car's score
            "false_alarms_empty_R75": 1 / empty,
        }
    )


def test_missing_pixels_are_no_ground(tmp_path):
    pixels = np.full((200, 400, 4), 255, np.uint8)
    pixels[100:, :, 3] = 0
    assert score([record_of(pixels, tmp_path)], [BESIDE_A_CAR], [0.9])["false_alarms"] == pytest.approx(100)


def test_a_rate_that_is_unknown_is_left_out(record):
    assert "false_alarms_R75" not in score([record], CARS[:2], [0.9, 0.8])
    assert "false_alarms" not in score([record, replace(record, gsd=None)], CARS[:2], [0.9, 0.8])


def test_the_degraded_test_is_fixed_whatever_window_is_read(record, monkeypatch):
    monkeypatch.setattr("jsrdn.datasets.inputs.DEGRADED_SIDE", 32)
    clean, window = model_input(record, 4).image, Window(21, 9, 50, 30)
    first, again = (
        DegradedImage.of(clean, degrade=Degradation(DEGRADED_TEST), ranges=RGB, seed=0) for _ in "12"
    )
    whole = first.decode(first.bounds)[0]
    assert np.array_equal(whole[window.slices_in(first.bounds)], again.decode(window)[0])
    assert 2 < np.abs(whole.astype(int) - clean.read(clean.bounds)[0]).mean() < 20


def test_the_degraded_tests_blur_and_noise_have_the_stated_sizes(rng):
    pixels = rng.integers(256, size=(64, 64, 3), dtype=np.uint8)
    expected = ndimage.gaussian_filter(pixels.astype(float), (0.6, 0.6, 0), mode="mirror")
    assert np.abs(Degradation(DEGRADED_TEST[:1])(pixels, rng) - expected).max() <= 1.5
    noisy = Degradation(DEGRADED_TEST[1:2])(np.full_like(pixels, 128), rng)
    # albumentations cuts the noise to whole levels.
    assert noisy.std() == pytest.approx(np.trunc(rng.normal(0, 0.015 * 255, 10**5)).std(), rel=0.03)


def test_the_test_command_degrades_and_reports_false_alarms(command, tmp_path):
    def tested(name, *options):
        arguments = ("shipped", "--work-dir", tmp_path / name)
        assert command("test", *arguments, config="shipped.py", options=options) == 0
        return json.loads((tmp_path / name / "metrics.json").read_text())

    clean, spoilt = tested("clean"), tested("spoilt", f"data.test_degrade={DEGRADED_TEST}")
    assert spoilt["PSNR_bicubic"] < clean["PSNR_bicubic"] - 0.5
    assert spoilt["PSNR"] < clean["PSNR"] - 0.5
    assert "false_alarms_empty" in clean
