"""Several sources in one run, and crops along the route of prediction."""

import json
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from rasterio import Affine
from scipy import ndimage

from jsrdn.config.loading import CONFIGS, load_settings
from jsrdn.config.schema import DataSettings, SensorSettings
from jsrdn.datasets.checks.findings import Findings
from jsrdn.datasets.crops import RandomCrops
from jsrdn.datasets.generated import write_scenes
from jsrdn.datasets.sources import read_sources
from jsrdn.deploy.hardware import Hardware
from jsrdn.engine.checkpoint import run_identity
from jsrdn.engine.setup import build_trainer
from jsrdn.errors import UserError
from jsrdn.inference.model_format import read_description
from jsrdn.raster.resample import resize
from jsrdn.structures import box_centres, longer_sides
from tests.support.rasters import write_tiff

RESOLUTIONS = dict(gsd=0.18, inputs=[0.3, 0.5, 0.72, 1.2])
SOURCES = dict(
    fine=dict(root="fine", share=5, gsd=0.15),
    coarse=dict(root="coarse", share=3, gsd=0.6),
    plain=dict(root="plain", share=2, boxes=False),
)


def write_marks(folder, split, gsd, band, name="car", scene=None, level=250):
    """A picture of 72 m with three squares of 4.8 m, all in one band."""
    side, length, rng = round(72 / gsd), round(4.8 / gsd), np.random.default_rng(list(split.encode()))
    pixels, boxes = np.zeros((side, side, 3), np.uint8), []
    pixels[..., band] = rng.integers(20, 40, (side, side))
    for x, y in np.round(np.array([(12, 18), (36, 42), (54, 12)]) / gsd).astype(int).tolist():
        pixels[y : y + length, x : x + length, band] = level
        boxes.append({"image_id": 1, "category_id": 1, "bbox": [x, y, length, length]})
    folder.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(folder / f"{split}.png")
    images = [{"id": 1, "file_name": f"{split}.png", "scene": scene}]
    content = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": name}]}
    (folder / f"{split}.json").write_text(json.dumps(content))


@pytest.fixture
def root(tmp_path, rng):
    for split in ("train", "val"):
        write_marks(tmp_path / "fine", split, 0.15, band=0)
        write_marks(tmp_path / "coarse", split, 0.6, band=1, name="vehicle")
    (tmp_path / "plain").mkdir()
    for name in "ab":
        pixels = rng.integers(20, 200, (200, 200, 1)) * (0, 0, 1)
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "plain" / f"{name}.png")
    return tmp_path


def settings_of(root, resolutions=RESOLUTIONS, **changes):
    sources = SOURCES | {name: own and SOURCES.get(name, {}) | own for name, own in changes.items()}
    return DataSettings(
        root=str(root), sources=sources, resolutions=resolutions, crop=32, batch_size=1, values="fixed"
    )


def crops_of(settings, count=300):
    crops = RandomCrops(read_sources(settings, True).split("train"), settings, 4, 0, count)
    return [crops[index] for index in range(count)]


def source_of(sample):
    return list(SOURCES)[sample.hr.mean(axis=(0, 1)).argmax()]


def test_each_source_gets_its_share_and_trains_what_it_can(root):
    crops = crops_of(settings_of(root), 600)
    shares = {name: count / 600 for name, count in Counter(map(source_of, crops)).items()}
    assert shares == pytest.approx({"fine": 0.5, "coarse": 0.3, "plain": 0.2}, abs=0.05)
    kinds = {(source_of(each), each.labelled, each.real_hr, each.direct is None) for each in crops}
    assert kinds == {
        ("fine", True, True, True),
        ("fine", True, False, False),  # at 0.3 m, which needs no SR
        ("coarse", True, False, True),
        ("plain", False, True, True),
    }


@pytest.mark.parametrize("sensor", [None, SensorSettings(degrees=dict(p=1, low=45, high=45))])
def test_an_object_has_its_true_size_and_place_at_the_detector(root, sensor):
    checked = set()
    for sample in crops_of(settings_of(root, plain=None).model_copy(update={"sensor": sensor})):
        shown = resize(sample.lr, (128, 128)) if sample.direct is None else sample.direct
        assert (sample.detector_side or len(sample.hr)) == len(shown) == 128
        boxes = sample.objects.boxes * 128 / (sample.hr.shape[1::-1] * 2)
        if len(boxes) == 1 and boxes.min() > 8 and boxes.max() < 120:
            bright = shown.max(axis=2) > 140
            if ndimage.label(bright)[1] == 1:
                centre = np.array(ndimage.center_of_mass(bright))[::-1] + 0.5
                np.testing.assert_allclose(box_centres(boxes)[0], centre, atol=3.5 if sensor else 0.8)
                assert longer_sides(boxes)[0] * 0.18 == pytest.approx(4.8, rel=0.03)
                checked.add((source_of(sample), len(sample.lr) if sample.direct is None else "direct"))
    # 128 pixels of 0.18 m are 46 of 0.5 m, 32 of 0.72 m and 19 of 1.2 m.
    sides = (38, 26, 16) if sensor else (46, 32, 19)  # in degrees, 18% of the rows are dropped
    assert checked == {("fine", side) for side in ("direct", *sides)} | {
        ("coarse", side) for side in sides[1:]
    }


def test_a_real_sensors_pixels_are_kept_where_they_nearly_fit(root):
    settings = settings_of(root, dict(gsd=0.18, inputs=[0.62]), fine=None, plain=None)
    picture = np.array(Image.open(root / "coarse" / "train.png"))[..., 1]
    for sample in crops_of(settings, 3):
        windows = np.lib.stride_tricks.sliding_window_view(picture, sample.lr.shape[:2])
        assert (windows == sample.lr[..., 1]).all(axis=(2, 3)).any()


def test_pixels_that_are_not_square_are_made_so(root):
    picture = np.array(Image.open(root / "coarse" / "train.png").resize((240, 120)))
    (root / "coarse" / "train.png").unlink()
    write_tiff(root / "coarse" / "train.tif", picture, transform=Affine(0.3, 0, 500_000, 0, -0.6, 6e6))
    content = json.loads((root / "coarse" / "train.json").read_text())
    content["images"][0]["file_name"] = "train.tif"
    for each in content["annotations"]:
        each["bbox"] = np.multiply(each["bbox"], (2, 1, 2, 1)).tolist()
    (root / "coarse" / "train.json").write_text(json.dumps(content))
    (record,) = read_sources(settings_of(root, fine=None, plain=None), True).split("train")
    np.testing.assert_allclose(
        np.diff(record.objects.boxes.reshape(-1, 2, 2), axis=1) * record.gsd, 4.8, 0.01
    )


def test_validation_takes_the_chosen_sources_and_one_class_stays_one(root):
    data = read_sources(settings_of(root), True)
    assert data.classes == ["car"]
    assert [(r.image_id, r.real_hr) for r in data.split("val")] == [("fine/1", True), ("coarse/1", False)]
    assert [r.source for r in read_sources(settings_of(root, fine=dict(val=False)), True).split("val")] == [
        "coarse"
    ]


def test_several_classes_are_matched_by_name(root):
    for split in ("train", "val"):
        content = json.loads((root / "coarse" / f"{split}.json").read_text())
        content["categories"] = [{"id": 1, "name": "bus"}, {"id": 2, "name": "car"}]
        content["annotations"][0]["category_id"] = 2
        (root / "coarse" / f"{split}.json").write_text(json.dumps(content))
    data = read_sources(settings_of(root, plain=None), True)
    names = [[data.classes[label] for label in record.objects.labels] for record in data.split("train")]
    assert names == [["car"] * 3, ["car", "bus", "bus"]]


def test_without_any_val_the_first_source_is_split(tmp_path):
    for seed, name in enumerate("ab"):
        write_scenes(tmp_path / name, {"train": 8}, 160, seed)
    sources = {name: dict(root=name, share=1) for name in "ab"}
    data = read_sources(DataSettings(root=str(tmp_path), sources=sources, crop=16, batch_size=1), True)
    assert {record.source for record in data.split("val")} == {"a"}
    assert Counter(record.source for record in data.split("train"))["b"] == 8
    assert len(data.records) == 16


def test_the_picture_of_a_held_out_crop_is_not_trained_on(root):
    write_marks(root / "fine", "val", 0.15, band=0, scene="plain/a")
    findings = Findings()
    data = read_sources(settings_of(root, fine=dict(val=False)), True, findings)
    assert [r.image.path.name for r in data.split("train") if r.source == "plain"] == ["b.png"]
    assert findings.notes == ["1 images of plain are left out: another source holds them out."]


def test_a_copy_of_another_sources_val_image_is_refused(root):
    shutil.copy(root / "fine" / "val.png", root / "plain" / "c.png")
    with pytest.raises(UserError, match="are copies"):
        read_sources(settings_of(root, fine=dict(val=False)), True)


def test_labels_may_lie_elsewhere_and_be_loosened(root):
    (root / "coarse" / "train.json").rename(root / "labels.json")
    own = dict(labels=str(root / "labels.json"), box_margin=0.3)
    train = read_sources(settings_of(root, coarse=own, plain=dict(exclude=["a*"])), True).split("train")
    assert [record.image.path.name for record in train] == ["train.png", "train.png", "b.png"]
    assert train[1].objects.boxes[0].tolist() == [19.5, 29.5, 28.5, 38.5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(plain=dict(exclude=["minks*"])), "no image in .* matches 'minks"),
        (dict(plain=dict(exclude=["*.png"])), "has nothing to train on"),
        (dict(plain=dict(boxes=True)), "no known layout with boxes"),
        (dict(coarse=dict(gsd=None)), "train.png states no resolution"),
        (dict(coarse=dict(labels="none.json")), "no COCO label file none.json"),
        (dict(coarse=None, fine=dict(val=False)), "No source can validate"),
    ],
)
def test_a_wrong_source_is_named(root, change, message):
    with pytest.raises(UserError, match=message):
        read_sources(settings_of(root, **change), True)


def test_an_exclusion_looks_only_below_the_sources_folder(root):
    with pytest.raises(UserError, match="no image in"):
        read_sources(settings_of(root, plain=dict(exclude=["plain*"])), True)


@pytest.fixture
def run(root, small_settings):
    data = {"root": str(root), "sources": SOURCES, "resolutions": RESOLUTIONS, "crop": 32}
    return small_settings("shipped.py", **{f"data__{key}": value for key, value in data.items()})


def test_each_kind_of_crop_reaches_only_its_own_losses(root, run):
    crops, trainer = crops_of(settings_of(root), 40), build_trainer(run, ["car"], Hardware("cpu", "fp32"))
    torch.nn.init.normal_(trainer.deployed.sr.layers[-1].weight, std=0.01)

    def result(*batch):
        trainer.zero_grad()
        terms, _ = trainer.eval()(batch)
        sum(terms.values()).backward()
        learn = {
            name
            for name, part in trainer.parts().items()
            if any(w.grad is not None and w.grad.any() for w in part.parameters())
        }
        return {name: value.item() for name, value in terms.items()}, learn

    coarse, plain = (next(c for c in crops if source_of(c) == name) for name in ("coarse", "plain"))
    direct = next(c for c in crops if c.direct is not None)
    (of_coarse, both), (of_plain, sr), (of_direct, detector) = map(result, (coarse, plain, direct))
    assert (both, sr, detector) == ({"sr", "detector"}, {"sr"}, {"detector"})
    assert of_coarse["content"] == of_direct["content"] == of_plain["detection.cls"] == 0
    assert list(of_coarse) == list(of_plain) == list(of_direct)  # processes average them by position
    assert result(coarse, plain)[0] == pytest.approx(of_coarse | {"content": of_plain["content"] / 2})


def test_a_run_is_the_same_wherever_its_sources_lie_but_not_with_other_shares(root, run):
    before = run_identity(run, read_sources(run.data, True))
    (root / "fine").rename(root / "moved")
    run.data.sources["fine"].root = "moved"
    assert run_identity(run, read_sources(run.data, True)) == before
    mined = read_sources(run.data, True).mapped(lambda record: replace(record, negatives=((1, 2),)))
    assert run_identity(run, mined) != before
    run.data.sources["fine"].share = 1
    assert run_identity(run, read_sources(run.data, True)) != before


def test_the_command_trains_on_sources(root, command, refusal):
    options = [f"data.root={root}", f"data.sources={SOURCES}", f"data.resolutions={RESOLUTIONS}"]
    arguments = ("train", "--iters", 3, "--work-dir")
    assert command(*arguments, root / "run", config="shipped.py", options=options) == 0
    about = read_description(root / "run" / "final.safetensors")
    assert (about.gsd, about.classes, about.score_threshold) == (0.18, ["car"], 0.5)
    coarse = [*options, "data.resolutions.inputs=[3]"]
    assert "too coarse" in refusal(command(*arguments, root / "b", config="shipped.py", options=coarse))
    alone = [*options, "data.sources.fine=None", "data.sources.plain=None"]
    assert "no detail for SR" in refusal(command(*arguments, root / "c", config="shipped.py", options=alone))


def test_crops_are_placed_over_hard_negatives(root):
    content = json.loads((root / "fine" / "train.json").read_text())
    content["images"][0]["hard_negatives"] = [[100, 420]]
    (root / "fine" / "train.json").write_text(json.dumps(content))
    pixels = np.array(Image.open(root / "fine" / "train.png"))
    pixels[412:428, 92:108, 2] = 255
    Image.fromarray(pixels).save(root / "fine" / "train.png")
    # At this resolution the picture is reduced first, and the point must move with it.
    settings = settings_of(root, dict(gsd=0.4, inputs=[1.6]), coarse=None, plain=None)
    settings.crop, settings.on_object, settings.on_negative = 8, 0.5, 0.8
    assert np.mean([each.hr[..., 2].max() > 100 for each in crops_of(settings)]) == pytest.approx(
        0.4, abs=0.08
    )


def test_the_papers_losses_take_crops_of_several_sizes(root, small_settings):
    crops = crops_of(settings_of(root), 12)
    assert len({len(crop.lr) for crop in crops if crop.real_hr}) > 1
    terms, discriminator = build_trainer(small_settings(), ["car"], Hardware("cpu", "fp32"))(crops)
    assert all(0 < value < np.inf for value in (terms["perceptual"], terms["adversarial"], discriminator))


def test_one_folder_without_boxes_is_its_own_hr_at_any_resolution(root):
    settings = DataSettings(root=str(root / "plain"), gsd=1, resolutions=RESOLUTIONS, crop=8, batch_size=1)
    crops = RandomCrops(read_sources(settings, False).split("train"), settings, 4, 0, 9)
    assert all(crops[index].real_hr for index in range(9))


def test_a_source_may_have_its_own_sensor(root):
    noisy = dict(sensor=dict(noise=dict(p=1, low=0.1, high=0.1)))
    for sample in crops_of(settings_of(root, plain=noisy), 20):
        assert sample.lr.min(axis=2).any() == (source_of(sample) == "plain")


def test_a_source_may_have_its_own_resolutions(root):
    crops = crops_of(settings_of(root, fine=dict(inputs=[0.9]), plain=None), 40)
    assert {len(each.lr) for each in crops if source_of(each) == "fine"} == {26}  # 128 × 0.18 / 0.9
    crops = crops_of(settings_of(root, fine=dict(inputs=[0.9], jitter=1.5), coarse=None, plain=None), 60)
    lengths = [np.median(longer_sides(each.objects.boxes)) / 4 * 0.9 for each in crops if each.objects.count]
    assert max(lengths) == pytest.approx(1.5 * 4.8, rel=0.1)


def test_other_labels_do_not_bring_a_folders_val_into_training(root):
    content = json.loads((root / "fine" / "train.json").read_text())
    content["images"].append({"id": 2, "file_name": "val.png"})
    (root / "other.json").write_text(json.dumps(content))
    data = read_sources(settings_of(root, fine=dict(labels=str(root / "other.json"))), True)
    assert [each.image.path.name for each in data.split("train") if each.source == "fine"] == ["train.png"]


def test_fine_and_coarse_sources_need_resolutions(root):
    with pytest.raises(UserError, match=r"0\.15 m and those of coarse are 0\.6 m"):
        read_sources(settings_of(root, None), True)


def test_classes_of_two_sources_that_differ_in_case_are_refused(root):
    content = json.loads((root / "fine" / "train.json").read_text())
    content["categories"].append({"id": 2, "name": "Vehicle"})
    content["annotations"][0]["category_id"] = 2
    (root / "fine" / "train.json").write_text(json.dumps(content))
    with pytest.raises(UserError, match="differ only in case"):
        read_sources(settings_of(root), True)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"data.sources.usual_nap": None}, "Did you mean 'usual_naip'"),
        ({"data.sensor.noise.high": 5}, "grey levels"),
        ({"data.sensor.jpeg.low": 0.6}, "from 1 to 100"),
        ({"data.on_negative": 0}, "no effect"),
    ],
)
def test_options_that_cannot_be_meant_are_refused(option, message):
    with pytest.raises(UserError, match=message):
        load_settings(CONFIGS / "stages/joint.py", option)
