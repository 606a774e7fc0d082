import cv2
import numpy as np
import pytest
import shapely.affinity
from PIL import Image as Pillow
from scipy import ndimage
from torch.utils.data import DataLoader

from jsrdn.config.loading import CONFIGS, load_settings
from jsrdn.config.schema import DataSettings
from jsrdn.datasets.crops import RandomCrops
from jsrdn.datasets.generated import draw_scene
from jsrdn.datasets.records import Record
from jsrdn.errors import UserError
from jsrdn.models.tensors import enlarge_pixels
from jsrdn.raster.image import Image
from jsrdn.raster.resample import reduce
from jsrdn.structures import Objects

BOXES = [[21, 30, 45, 41], [70, 62, 81, 89], [100, 15, 127, 33]]  # drawn in red, green and blue
EXACT = [
    [dict(type=name, p=1.0)]
    for name in ("HorizontalFlip", "VerticalFlip", "Transpose", "RandomRotate90", "D4")
]
SHIPPED = load_settings(CONFIGS / "jsrdn_cowc.py").data.augment
ZOOM = [dict(type="Affine", scale=(0.8, 1.3), translate_px=(-9, 9), p=1.0)]
NESTED = [dict(type="OneOf", transforms=[*EXACT[0], *EXACT[2]], p=1.0)]


@pytest.fixture(params=["made LR", "stored LR"])
def record(request, tmp_path):
    hr = np.zeros((104, 136, 3), np.uint8)
    for band, (x1, y1, x2, y2) in enumerate(BOXES):
        hr[y1:y2, x1:x2, band] = 200
    Pillow.fromarray(hr).save(tmp_path / "hr.png")
    Pillow.fromarray(reduce(hr, 4)).save(tmp_path / "lr.png")
    lr = Image.open(tmp_path / "lr.png") if request.param == "stored LR" else None
    return Record(Image.open(tmp_path / "hr.png"), Objects.of(BOXES, [0, 1, 2]), 1, "scene", lr)


def crops_of(record, augment=(), seed=0, crop=16, min_visible=0.0, **options):
    settings = DataSettings(
        root="", crop=crop, batch_size=1, augment=augment, min_visible=min_visible, values="fixed", **options
    )
    return RandomCrops([record], settings, scale=4, seed=seed, length=40)


def painted_box(image, band):
    x, y, width, height = cv2.boundingRect((image[..., band] > 100).astype(np.uint8))
    return [x, y, x + width, y + height] if width else None


@pytest.mark.parametrize(
    ("augment", "slack"), [*((a, 1e-3) for a in [[], *EXACT, SHIPPED, NESTED]), (ZOOM, 1.01)], ids=str
)
def test_boxes_and_lr_follow_their_pixels(record, augment, slack):
    crops, checked = crops_of(record, augment), 0
    for sample in (crops[index] for index in range(len(crops))):
        boxes = dict(zip(sample.objects.labels.tolist(), sample.objects.boxes, strict=True))
        for band in range(3):
            painted = painted_box(sample.hr, band)
            if painted and min(painted[2] - painted[0], painted[3] - painted[1]) > 1:
                np.testing.assert_allclose(boxes[band], painted, atol=slack)
                checked += 1
            elif not painted and band in boxes:
                assert min(boxes[band][2:] - boxes[band][:2]) <= 2 * slack
        if augment is not ZOOM:
            assert np.abs(sample.lr.astype(int) - reduce(sample.hr, 4))[2:-2, 2:-2].max() <= 3
        for band, box in boxes.items():
            if box.min() > 12 and box.max() < 52:  # whole, so its centre of mass is its centre
                row, column = ndimage.center_of_mass(sample.lr[..., band])
                np.testing.assert_allclose(4 * np.add((column, row), 0.5), (box[:2] + box[2:]) / 2, atol=0.5)
    assert checked > 30


def test_two_random_transforms_are_independent(record):
    flips = [dict(type="HorizontalFlip", p=0.5), dict(type="VerticalFlip", p=0.5)]
    crops = crops_of(record, flips, crop=34)  # as large as the image: always the same window
    assert len({crops[index].hr.tobytes() for index in range(40)}) == 4


def test_a_sample_depends_on_its_seed_and_index_alone(record):
    def pixels(samples):
        return [sample.hr.tobytes() for sample in samples]

    crops = crops_of(record, SHIPPED)
    forwards = pixels(crops[index] for index in range(8))
    assert pixels(crops[index] for index in reversed(range(8))) == forwards[::-1]
    loader = DataLoader(crops_of(record, SHIPPED), 2, sampler=range(8), num_workers=2, collate_fn=list)
    assert pixels(sample for batch in loader for sample in batch) == forwards
    assert pixels(crops_of(record, SHIPPED, seed=1)[index] for index in range(8)) != forwards


def test_a_small_image_is_padded_and_the_padding_is_not_valid(record):
    sample = crops_of(record, crop=40)[0]
    assert (sample.hr.shape, sample.lr.shape) == ((160, 160, 3), (40, 40, 3))
    assert sample.valid.sum() == sample.valid[:104, :136].sum() == 104 * 136


def test_slivers_are_dropped_and_object_crops_hold_an_object(record):
    crops = crops_of(record, crop=8, min_visible=0.3, on_object=1.0)
    areas = np.prod(np.array(BOXES)[:, 2:] - np.array(BOXES)[:, :2], axis=1)
    for objects in (crops[index].objects for index in range(40)):
        assert len(objects) >= 1
        assert (
            np.prod(objects.boxes[:, 2:] - objects.boxes[:, :2], axis=1) > 0.3 * areas[objects.labels]
        ).all()


def test_a_transform_that_resizes_is_refused(record):
    with pytest.raises(UserError, match="changed the crop's size"):
        crops_of(record, [dict(type="Resize", height=32, width=32)])[0]


def test_a_pair_of_another_scale_is_refused(record):
    with pytest.raises(UserError, match="scale is 4"):
        crops_of(Record(record.image, record.objects, 1, "scene", lr=record.image))


def test_generated_boxes_fit_their_cars(monkeypatch):
    scene, cars = draw_scene(np.random.default_rng(1))
    boxes = cars.boxes
    assert len(boxes) >= 5
    assert np.array_equal(draw_scene(np.random.default_rng(1))[0], scene)
    # The same scene with other glass differs only in cars and skylights; each box must hold some.
    monkeypatch.setattr("jsrdn.datasets.generated.GLASS", (255, 0, 255))
    changed = (draw_scene(np.random.default_rng(1))[0] != scene).any(axis=2)
    for box in boxes:
        x1, y1, x2, y2 = box.round().astype(int)
        assert changed[y1:y2, x1:x2].sum() > 40
        assert 20 <= np.hypot(*(box[2:] - box[:2])) <= 37


def test_a_surround_fills_the_corners_of_a_turned_crop(record):
    turn = [dict(type="Affine", rotate=(10, 10), scale=(0.9, 0.9), p=1.0)]
    bare, surrounded = (crops_of(record, turn, crop=6, surround=s, on_object=0.0) for s in (0, 2))
    assert not any(bare[index].valid.all() for index in range(40))
    assert sum(surrounded[index].valid.all() for index in range(40)) > 20  # the others reach the image's edge


def test_a_surround_moves_nothing_in_the_crop(record):
    plain, surrounded = (crops_of(record, EXACT[0], surround=surround) for surround in (0, 3))
    for index in range(10):
        ours, theirs = surrounded[index], plain[index]
        assert np.array_equal(ours.hr, theirs.hr)
        assert np.array_equal(ours.lr, theirs.lr)
        np.testing.assert_allclose(ours.objects.boxes, theirs.objects.boxes, atol=1e-3)


def test_degradation_spoils_the_input_alone(record):
    plain, spoilt = crops_of(record)[0], crops_of(record, degrade=[dict(type="InvertImg", p=1.0)])[0]
    assert np.array_equal(spoilt.hr, plain.hr)
    assert np.array_equal(spoilt.lr, 255 - plain.lr)
    with pytest.raises(UserError, match="would move LR"):
        crops_of(record, degrade=NESTED)


def test_direct_views_lie_between_hr_and_lr_in_sharpness(record):
    crops = crops_of(record, direct=0.5, on_object=1.0)
    samples = [sample for sample in map(crops.__getitem__, range(40)) if sample.direct is not None]
    assert 12 < len(samples) < 28
    shares = [
        np.abs(s.direct.astype(int) - s.hr).sum() / np.abs(enlarge_pixels(s.lr, 4).astype(int) - s.hr).sum()
        for s in samples
    ]
    assert min(shares) == 0
    assert 0.4 < max(shares) < 1


def test_a_label_with_corners_keeps_a_tight_box_however_it_is_turned(tmp_path):
    corners = np.array([[60, 70], [100, 110], [108, 102], [68, 62]], float)
    fine = cv2.fillConvexPoly(
        np.zeros((8 * 170, 8 * 170, 3), np.uint8), (8 * corners).astype(int), (200,) * 3
    )
    Pillow.fromarray(reduce(fine, 8)).save(tmp_path / "a.png")
    objects = Objects.of([60, 62, 108, 110], long=True, corners=[corners])
    record = Record(Image.open(tmp_path / "a.png"), objects, 1, "a")
    augment = [dict(type="Affine", rotate=(-45, 45), scale=(0.8, 1.2), p=1.0), dict(type="D4", p=1.0)]
    crops, checked = crops_of(record, augment, crop=36, on_object=1.0, surround=4), 0
    for sample in (crops[index] for index in range(40)):
        if len(sample.objects) and 0 < sample.objects.boxes.min() < sample.objects.boxes.max() < 144:
            np.testing.assert_allclose(sample.objects.boxes[0], painted_box(sample.hr, 0), atol=1.3)
            centre = np.array(ndimage.center_of_mass(sample.hr[..., 0]))[::-1] + 0.5
            np.testing.assert_allclose(sample.objects.corners[0].mean(axis=0), centre, atol=0.2)
            checked += sample.objects.long[0]
    assert checked > 30


def test_long_objects_get_more_crops(tmp_path):
    Pillow.fromarray(np.full((64, 400, 3), 90, np.uint8)).save(tmp_path / "a.png")
    objects = Objects.of([[20, 20, 40, 30], [340, 20, 380, 30]], long=[False, True])
    crops = crops_of(Record(Image.open(tmp_path / "a.png"), objects, 1, "a"), on_object=1.0, long_weight=4)
    assert np.mean([crops[index].objects.long[0] for index in range(300)]) == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize("margin", [1.5, -1])
def test_a_margin_grows_a_turned_label_along_its_own_sides(margin):
    corners = shapely.get_coordinates(shapely.affinity.rotate(shapely.box(0, 0, 20, 8), 30))[:4]
    grown = Objects.of([0, 0, 1, 1], corners=[corners]).grown(margin, margin).corners[0]
    expected = shapely.Polygon(corners).buffer(margin, join_style="mitre")
    assert shapely.Polygon(grown).symmetric_difference(expected).area < 1e-6
