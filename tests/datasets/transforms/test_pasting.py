from dataclasses import replace

import numpy as np
import pytest
import shapely
from PIL import Image as Pillow

from jsrdn.config.schema import DataSettings, Pasting
from jsrdn.datasets.crops import RandomCrops
from jsrdn.datasets.generated import draw_scene
from jsrdn.datasets.records import Record
from jsrdn.datasets.transforms.augment import PairedAugmentation
from jsrdn.datasets.transforms.pasting import Paster
from jsrdn.errors import UserError
from jsrdn.raster.image import Image
from jsrdn.rectangles import boxes_around, corners_of, rectangles_of
from jsrdn.structures import Objects


def covered(corners, side, margin=0.0):
    rows, columns = np.indices((side, side)) + 0.5
    return shapely.contains_xy(shapely.union_all(shapely.polygons(corners)).buffer(margin), columns, rows)


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    """A red bus of 12 × 2.6 m and a red car on grey ground, at 20 cm."""
    corners = corners_of(np.array([[60, 60, 60, 13, 0.5], [130, 140, 23, 9, 2.0]]))
    path = tmp_path_factory.mktemp("cut") / "a.png"
    Pillow.fromarray(np.where(covered(corners, 200)[..., None], (250, 0, 0), 90).astype(np.uint8)).save(path)
    objects = Objects.of(boxes_around(corners), long=[True, False], corners=corners)
    return Record(Image.open(path), objects, 1, "a", gsd=0.2)


@pytest.mark.parametrize("seed", range(10))
def test_pasted_vehicles_lie_under_their_labels_at_the_crops_resolution(record, seed):
    rng, long, gsd = np.random.default_rng(seed), seed % 2, (0.15, 0.3)[seed // 5]
    paste = Paster([record], Pasting(p=1, long=long), lambda own: own)
    pixels, objects = paste(np.full((240, 240, 3), 60, np.uint8), Objects(), gsd, rng)
    red = pixels[..., 0].astype(int) - pixels[..., 1] > 110
    assert red[covered(objects.corners, 240, -1.2)].all()
    assert not red[~covered(objects.corners, 240, 0.5)].any()
    lengths, widths = rectangles_of(objects.corners)[:, 2:4].T * gsd
    assert widths == pytest.approx(2.6 if long else 1.8, abs=0.1) and (objects.long == long).all()
    assert (np.abs(lengths - 15) < 3.1).all() if long else lengths == pytest.approx(4.6, abs=0.1)
    shapes = shapely.polygons(objects.corners)
    assert shapely.union_all(shapes).area == pytest.approx(shapely.area(shapes).sum())


def test_what_the_lot_hides_is_no_longer_a_label(record):
    paste, starts = (
        Paster([record], Pasting(p=1), lambda own: own),
        np.indices((20, 20)).reshape(2, -1).T * 12,
    )
    before = Objects.of(np.hstack([starts, starts + 8]), labels=7)
    pixels, after = paste(
        np.full((240, 240, 3), (0, 0, 255), np.uint8), before, 0.2, np.random.default_rng(1)
    )
    kept = after[after.labels == 7]
    shown = np.array([pixels[y:bottom, x:right, 2].mean() for x, y, right, bottom in kept.boxes.astype(int)])
    assert len(kept) < len(before) and kept.crowd.any()
    assert shown[~kept.crowd].min() > 200


def test_sr_learns_nothing_from_a_pasted_crop(record):
    settings = DataSettings(root="", crop=32, batch_size=1, pasting=Pasting(p=0.5), values="fixed")
    samples = [RandomCrops([record], settings, 4, 0, 20)[index] for index in range(20)]
    for sample in samples:
        assert sample.real_hr == (set(np.unique(sample.hr)) <= {0, 90, 250})
    assert 4 < sum(sample.real_hr for sample in samples) < 16


def test_without_usable_cut_outs_it_is_refused(record):
    with pytest.raises(UserError, match="turned boxes"):
        Paster([record], Pasting(p=1, coarsest=0.1), lambda own: own)


def test_generated_scenes_have_lorries_and_buses_that_do_not_overlap():
    vehicles = draw_scene(np.random.default_rng(0), 480, long=True)[1]
    lengths, shapes = rectangles_of(vehicles.corners)[:, 2] * 0.2, shapely.polygons(vehicles.corners)
    assert vehicles.long.sum() > 5 and np.array_equal(vehicles.long, lengths > 7)
    assert shapely.union_all(shapes).area == pytest.approx(shapely.area(shapes).sum())


def test_a_source_without_boxes_hides_no_cut_out_of_the_same_image(record):
    paste = Paster([record, replace(record, objects=Objects())], Pasting(p=1), lambda own: own)
    assert paste(np.zeros((64, 64, 3), np.uint8), Objects(), 0.2, np.random.default_rng(0))[1].count


def test_pasting_is_refused_where_it_could_do_nothing(record):
    with pytest.raises(UserError, match="makes its own LR"):
        Paster([replace(record, lr=record.image)], Pasting(p=1), lambda own: own)


@pytest.mark.parametrize(("degrees", "is_point"), [(0, False), (90, False), (20, True)])
def test_an_upright_label_that_is_turned_counts_as_a_point(record, rng, degrees, is_point):
    augment = PairedAugmentation(
        [dict(type="Affine", rotate=(degrees, degrees), p=1), dict(type="D4", p=1)], 0.3
    )
    objects = Objects.joined([record.objects, Objects.of([90, 90, 110, 100])])
    pixels, valid = record.image.read(record.bounds)
    assert augment(pixels, valid, None, objects, rng)[3].point.tolist() == [False, False, is_point]
