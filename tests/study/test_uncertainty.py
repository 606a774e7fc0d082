from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from boxes import found, grid_of_boxes, pycocotools_scores
from PIL import Image as Pillow
from scipy import ndimage, stats

from jsrdn.config.schema import Corruption, DataSettings
from jsrdn.datasets.readers import read_data
from jsrdn.datasets.records import Record
from jsrdn.evaluation.bootstrap import draw_counts, interval, resampled_ap, resampled_mean
from jsrdn.evaluation.detection import match
from jsrdn.raster.image import Image
from jsrdn.structures import Objects
from jsrdn.study.claims import rows_of_like_noise, seed_noise, verdict_on
from jsrdn.study.convergence import has_converged
from jsrdn.study.plots import RECALLS, precision_curve, size_classes
from jsrdn.study.spec import Claim
from jsrdn.study.units import independent_units


@pytest.mark.parametrize("seed", range(6))
def test_a_resampled_ap_is_pycocotools_on_the_repeated_images(seed, monkeypatch):
    monkeypatch.setattr("jsrdn.evaluation.bootstrap.CELLS_AT_ONCE", 50)
    rng = np.random.default_rng(seed)
    truths, founds = [], []
    for count in (0, 3, 25, 12, 7):
        boxes, labels = grid_of_boxes(count).reshape(-1, 4), rng.integers(0, 3 if count == 3 else 2, count)
        truths.append(Objects.of(boxes, labels, rng.random(count) < 0.15))
        guesses = np.vstack([boxes + rng.normal(0, 2, boxes.shape), grid_of_boxes(4) + 9])
        founds.append(found(guesses, rng.random(count + 4), [*labels, 0, 1, 2, 0]))
    counts = np.array([[1, 1, 1, 1, 1], [2, 0, 1, 0, 2], [0, 3, 0, 2, 0], [5, 0, 0, 0, 0]])
    ours = resampled_ap(match(truths, founds), counts)
    for drawn, ap in zip(counts[:3], ours, strict=False):
        images = np.arange(5).repeat(drawn)
        expected = pycocotools_scores([truths[i] for i in images], [founds[i] for i in images])
        np.testing.assert_allclose([ap.mean(), ap[0], ap[5]], expected, atol=1e-9)
    assert np.isnan(ours[3]).all()


def test_images_of_one_unit_are_drawn_together():
    counts = draw_counts(np.array([0, 1, 0, 2]))
    assert (counts[:, 0] == counts[:, 2]).all()
    assert (counts[:, 1:].sum(axis=1) == 3).all()
    assert counts.mean() == pytest.approx(1, abs=0.03)


def test_an_image_without_a_score_counts_in_no_mean():
    assert resampled_mean(np.array([1.0, np.nan, 4.0]), np.array([[2, 5, 1]])) == pytest.approx([2])


@pytest.mark.parametrize(("units", "least"), [(5, 0.91), (8, 0.93), (30, 0.93)])
def test_the_interval_holds_the_truth_about_19_times_in_20(rng, units, least):
    counts = draw_counts(np.arange(units))
    bounds = np.array([interval(resampled_mean(rng.normal(size=units), counts), units) for _ in range(1000)])
    assert least <= ((bounds[:, 0] < 0) & (bounds[:, 1] > 0)).mean() <= 0.97


def test_seed_noise_is_the_half_width_of_students_interval():
    first, second = (40.1, 41.0, 39.4), (38.0, 38.9, 38.2)
    low, high = stats.ttest_ind(first, second).confidence_interval()
    assert seed_noise([first, second], 3) == pytest.approx((high - low) / 2)
    assert seed_noise([first, first, second, (26.0, 26.0, 26.0), (30.0,)], 3) == pytest.approx(
        (high - low) / 2
    )
    assert seed_noise([(40.0,), (38.0,)], 1) is None


@pytest.mark.parametrize(
    ("difference", "bounds", "noise", "converged", "verdict"),
    [
        (2, (1, 3), 1, (True, True), "holds"),
        (2, (1, 3), None, (True, True), "holds"),
        (-2, (-3, -1), 1, (True, True), "reversed"),
        (2, (-1, 3), 1, (True, True), "within noise"),
        (2, (1, 3), 2.5, (True, True), "within noise"),
        (2, None, 1, (True, True), "no interval"),
        (2, None, 3, (True, True), "within noise"),
        (2, (1, 3), 1, (False, True), "holds"),
        (2, (1, 3), 1, (True, False), "not testable at this budget"),
        (-2, (-3, -1), 1, (False, True), "not testable at this budget"),
        (-2, (-3, -1), 1, (True, False), "reversed"),
        (0.1, (-1, 1), 1, (True, False), "not testable at this budget"),
    ],
)
def test_verdicts(difference, bounds, noise, converged, verdict):
    assert verdict_on(difference, bounds, noise, converged) == verdict


def test_a_network_that_still_gains_or_never_gained_has_not_converged():
    gains = [(1.0, 1.02), (1.0, 0.4), (0.8, 1.0), (0.01, 0.01), (-2.0, -2.0)]
    assert [has_converged(*pair) for pair in gains] == [True, True, False, False, False]


def test_curves_and_sizes_on_a_worked_example():
    boxes = grid_of_boxes(4)
    boxes[2:, 2] += 6
    matches = match([Objects.of(boxes)], [found([boxes[3], [500, 500, 520, 520], boxes[0]], [0.9, 0.8, 0.7])])
    curve = precision_curve(matches)
    assert [curve[np.searchsorted(RECALLS, r)] for r in (10, 25, 40, 60)] == pytest.approx(
        [100, 100, 200 / 3, 0]
    )
    assert matches.truth_scores.tolist() == [0.7, -np.inf, -np.inf, 0.9]
    classes, names = size_classes(boxes)
    assert (classes.tolist(), names) == ([0, 0, 1, 1], ["20–25\n(2)", "26\n(2)"])


@pytest.fixture
def cut(tmp_path, rng):
    """Makes records of 200 px tiles at these places along one textured ground."""
    ground = ndimage.gaussian_filter(rng.normal(size=(200, 2400)), 2)
    ground = np.clip(128 + 50 * ground / ground.std(), 0, 255).astype(np.uint8)

    def records(starts, scenes=None):
        for number, x in enumerate(starts):
            Pillow.fromarray(np.rot90(ground[:, x : x + 200], number)).save(tmp_path / f"{number}.jpg")
        return [
            Record(Image.open(tmp_path / f"{n}.jpg"), Objects.of([[1, 1, 9, 9]]), n, str(scene))
            for n, scene in enumerate(scenes or range(len(starts)))
        ]

    return records


def test_frames_of_one_sequence_are_one_unit_and_get_no_interval(cut):
    units = independent_units(cut(range(0, 720, 90)))
    assert (units.count, units.places, units.enough) == (1, 1, False)
    assert "frames of the same ground" in str(units)


def test_tiles_are_resampled_where_places_are_few(cut):
    units = independent_units(cut([0, 200, 400, 600, 800, 1000, 1050], "aaabbbb"))
    assert (units.count, units.places, units.enough) == (6, 2, True)
    assert units.of_images[5] == units.of_images[6]


def test_places_are_resampled_where_there_are_enough(cut):
    units = independent_units(cut(range(0, 2000, 200), "aabbccddee"))
    assert units.of_images.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    assert "5 places" in str(units)


def test_empty_tiles_do_not_make_an_interval(cut):
    records = cut(range(0, 2000, 200))
    assert not independent_units([*records[:2], *(replace(r, objects=Objects()) for r in records[2:])]).enough


@pytest.mark.parametrize(
    ("name", "split", "count", "places"),
    [
        ("estonia-cars", "test", 8, 1),
        ("estonia-cars", "val", 9, 2),
        ("street-cars", "test", 1, 1),
        ("street-cars", "val", 2, 2),
    ],
)
def test_units_of_real_data(sample_data, name, split, count, places):
    data = read_data(DataSettings(root=str(sample_data / name), crop=1, batch_size=1))
    units = independent_units(data.split(split))
    assert (units.count, units.places) == (count, places)


@pytest.mark.parametrize(("difference", "verdict"), [(-0.05, "holds"), (0.05, "reversed")])
def test_a_lower_distance_is_the_better_score(difference, verdict):
    bounds = (difference - 0.01, difference + 0.01)
    assert verdict_on(difference, bounds, None, (True, True), lower_wins=True) == verdict


def test_seed_noise_is_not_pooled_between_clean_and_spoilt_training():
    def row(corruption):
        return {
            0: SimpleNamespace(
                run=SimpleNamespace(settings=SimpleNamespace(data=SimpleNamespace(corruption=corruption)))
            )
        }

    results = {"a": row(None), "b": row(None), "c": row(None), "cloudy": row(Corruption(clouds=0.3))}
    assert rows_of_like_noise(Claim(row="a", over="b"), results) == ["a", "b", "c"]
    assert rows_of_like_noise(Claim(row="a", over="cloudy"), results) == list(results)
