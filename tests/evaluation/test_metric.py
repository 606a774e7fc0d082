"""A record's way through the pipeline to its scores."""

import math

import numpy as np
import pytest
from rasters import town, write_tiff

from jsrdn.datasets.inputs import model_input
from jsrdn.datasets.records import Record
from jsrdn.evaluation.metric import Evaluator, summarise
from jsrdn.raster.image import Image
from jsrdn.raster.resample import reduce
from jsrdn.structures import Objects, Window


@pytest.fixture
def record(tmp_path):
    hr, _, cars = town()
    return Record(Image.open(write_tiff(tmp_path / "x.tif", hr[:-3, :-2])), Objects.of(cars), 1, "x", gsd=0.2)


def scores_of(pipeline, record):
    return summarise([record], [Evaluator(pipeline, [record], np.array([0])).score(0)], 0.5)


def test_scores_do_not_depend_on_the_tiles(shipped, record, monkeypatch):
    whole = scores_of(shipped, record)
    monkeypatch.setattr("jsrdn.inference.pipeline.DEFAULT_TILE", 32)
    assert scores_of(shipped, record) == pytest.approx(whole, rel=1e-3)
    assert whole["AP50"] > 90


def test_psnr_is_that_of_the_image_that_predict_writes(shipped, record):
    hr = town()[0][:-3, :-2]
    image = shipped.predict(reduce(np.pad(hr, ((0, 3), (0, 2), (0, 0)), "edge"), 4), gsd=0.72).image[:-3, :-2]
    expected = 10 * math.log10(255**2 / np.square(image - hr.astype(float)).mean())
    assert scores_of(shipped, record)["PSNR"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(12))
def test_an_input_shows_its_records_ground_and_no_other(tmp_path, seed):
    rng = np.random.default_rng(seed)
    region = Window(*(12 * rng.integers(3, size=2)).tolist(), *rng.integers(60, 90, 2).tolist())
    # Each pixel holds its own centre.
    pixels = np.indices((130, 130), np.float32)[::-1].transpose(1, 2, 0) + 0.5
    outside = np.ones((130, 130), bool)
    outside[region.slices_in(Window(0, 0, 130, 130))] = False
    pixels[outside] = 1e6
    image = Image.open(write_tiff(tmp_path / "x.tif", pixels), all_bands=True)
    given = model_input(
        Record(image, Objects(), 1, "x", gsd=0.2, region=region), 4, rng.choice([1, 2.5, 4, 5])
    )
    values = given.image.read(given.image.bounds)[0]
    assert values.max() < 140
    np.testing.assert_allclose(values[5, 6], given.to_record(np.array([6.5, 5.5] * 2))[:2], atol=0.05)
    assert given.gsd == pytest.approx(given.image.gsd, rel=1e-3)
