import json
import shutil

import numpy as np
import pytest
import rasterio
from paths import STORED_FILES
from PIL import Image as Pillow

from jsrdn.cli import main
from jsrdn.config.schema import DataSettings
from jsrdn.datasets.generated import write_scenes
from jsrdn.datasets.readers import read_data
from jsrdn.errors import UserError
from jsrdn.limits import MAX_BANDS, MAX_BOXES, MAX_JSON_BYTES, MAX_TEXT_BYTES

TINY = STORED_FILES / "tiny_config.py"
SPLITS = ("train", "val", "test")


def read(folder, **options):
    return read_data(DataSettings(root=str(folder), crop=16, batch_size=1), **options)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    write_scenes(folder := tmp_path_factory.mktemp("clean"), {"train": 3, "val": 2, "test": 2}, size=320)
    return folder


@pytest.fixture
def coco(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "coco")


@pytest.fixture
def yolo(clean, tmp_path):
    root = tmp_path / "yolo"
    for split, records in read(clean).splits.items():
        for kind in ("images", "labels"):
            (root / kind / split).mkdir(parents=True)
        for number, record in enumerate(records):
            Pillow.open(record.image.path).save(root / f"images/{split}/{number}.jpg", quality=95)
            starts, ends = np.hsplit(record.objects.boxes / 320, 2)
            rows = np.hstack([np.ones((len(starts), 1)), (starts + ends) / 2, ends - starts])
            np.savetxt(root / f"labels/{split}/{number}.txt", rows, fmt="%g")
    (root / "data.yaml").write_text(
        "".join(f"{s}: images/{s}\n" for s in SPLITS) + "names: [unused, '$a_{ [b]']"
    )
    return root


@pytest.fixture
def check(tmp_path, capsys):
    def run(folder, *options):
        status = main(["check-data", str(folder), "--work-dir", str(tmp_path / "out"), *options])
        return status, capsys.readouterr().out

    return run


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_clean_data_is_described_and_drawn(check, yolo, clean, tmp_path):
    (yolo / "labels/train/classes.txt").write_text("car\n")
    status, text = check(yolo, "--scale", "2")
    assert status == 0
    boxes = [row["bbox"] for row in json.loads((clean / "val.json").read_text())["annotations"]]
    (line,) = (line for line in text.splitlines() if line.startswith("│ val"))
    cells = [cell.strip() for cell in line.split("│")[1:-1]]
    assert cells[:4] == ["val", "$a_{ [b]", "2", str(len(boxes))]
    assert float(cells[5]) == pytest.approx(np.median([max(box[2:]) for box in boxes]) / 2, abs=0.06)
    assert np.asarray(Pillow.open(tmp_path / "out/contact_sheet.png")).std() > 20


def cut(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])


YOLO_FAULTS = {
    "train/0.jpg": lambda root: cut(root / "images/train/0.jpg"),
    "train/9.jpg": lambda root: (root / "images/train/9.jpg").write_text("<html>"),
    "7.txt has boxes, but no image": lambda root: (root / "labels/val/7.txt").write_text("0 .5 .5 .1 .1"),
    "1.txt, line 2: the coordinates": lambda root: (root / "labels/train/1.txt").write_text("\n0 50 50 9 9"),
    "0.txt, line 1: the box is empty": lambda root: (root / "labels/val/0.txt").write_text("0 .5 .5 0 .1"),
    "are copies": lambda root: shutil.copy(root / "images/train/2.jpg", root / "images/test/copy.jpg"),
}


@pytest.mark.parametrize("message", YOLO_FAULTS)
def test_training_makes_the_cheap_checks(yolo, tmp_path, refusal, message):
    YOLO_FAULTS[message](yolo)
    assert message in refusal(
        main(["train", str(TINY), "--data", str(yolo), "--work-dir", str(tmp_path / "run")])
    )
    assert not (tmp_path / "run").exists()


def test_every_fault_is_listed_at_once(check, yolo):
    for spoil in YOLO_FAULTS.values():
        spoil(yolo)
    status, text = check(yolo)
    assert (status, text.count("Fault: ")) == (2, len(YOLO_FAULTS))
    assert all(message in text for message in YOLO_FAULTS)


def test_a_turned_and_cropped_copy_in_another_split_is_found(check, yolo):
    Pillow.open(yolo / "images/train/1.jpg").rotate(90).crop((30, 20, 310, 300)).save(
        yolo / "images/val/x.jpg"
    )
    status, text = check(yolo)
    assert (status, text.count("Fault: ")) == (2, 1)
    assert "train/1.jpg in train and" in text


def test_damage_inside_a_file_is_found(check, coco):
    path = read(coco).splits["train"][0].image.path
    content = path.read_bytes()
    path.write_bytes(content[:5000] + bytes(500) + content[5500:])
    status, text = check(coco)
    assert (status, f"Fault: Cannot read the image {path}" in text) == (2, True)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "webp", "jp2"])
def test_an_image_that_was_cut_short_is_refused_at_once(yolo, suffix):
    old = yolo / "images/val/0.jpg"
    picture = Pillow.open(old).copy()
    old.unlink()
    picture.save(new := old.with_suffix(f".{suffix}"))
    assert read(yolo).splits["val"][0].image.path == new
    cut(new)
    with pytest.raises(UserError, match=f"0.{suffix}"):
        read(yolo)


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda x, y, w, h: [x / 320, y / 320, w / 320, h / 320], "within 0–1"),
        (lambda x, y, w, h: [x / 3.2, y / 3.2, w / 3.2, h / 3.2], "percent"),
        (lambda x, y, w, h: [x, y, x + w, y + h], "x1, y1, x2, y2"),
        (lambda x, y, w, h: [4 * x, 4 * y, w, h], "outside"),
    ],
)
def test_coco_boxes_in_other_units_are_refused(coco, convert, message):
    def change(content):
        content["annotations"] = [row | {"bbox": convert(*row["bbox"])} for row in content["annotations"]]

    edit(coco / "train.json", change)
    with pytest.raises(UserError, match=message):
        read(coco)


def test_a_class_that_is_spelt_two_ways_is_refused(coco):
    edit(coco / "val.json", lambda content: content["categories"][0].update(name="Vehicle "))
    with pytest.raises(UserError, match="'vehicle' and 'Vehicle '"):
        read(coco)


def test_labels_of_a_lost_subfolder_are_refused(yolo):
    shutil.copytree(yolo / "labels/val", yolo / "labels/train/harbour")
    with pytest.raises(UserError, match=r"harbour/0\.txt has boxes"):
        read(yolo)


def test_an_image_is_not_scored_twice(yolo):
    (yolo / "data.yaml").write_text("train: images/train\nval: [images/val, images/val]\nnames: [a, b]")
    with pytest.raises(UserError, match=r"val lists .*0\.jpg 2 times"):
        read(yolo)


def test_blank_tiles_may_be_in_every_split(yolo):
    for split in SPLITS:
        Pillow.new("RGB", (64, 64)).save(yolo / f"images/{split}/blank.png")
    assert [len(records) for records in read(yolo).splits.values()] == [4, 3, 3]


def test_splits_that_are_made_for_the_user_share_no_copy(yolo):
    for kind, suffix in (("images", "jpg"), ("labels", "txt")):
        for split in ("val", "test"):
            for path in (yolo / kind / split).iterdir():
                path.rename(yolo / kind / "train" / f"{split}{path.name}")
        for number in range(13):
            shutil.copy(yolo / f"{kind}/train/0.{suffix}", yolo / f"{kind}/train/copy{number}.{suffix}")
    (yolo / "data.yaml").write_text("train: images/train\nnames: [unused, car]")
    contents = [{r.image.path.read_bytes() for r in part} for part in read(yolo).splits.values()]
    assert sum(map(len, contents)) == len(set.union(*contents)) == 7


def test_stored_pairs_of_other_pictures_are_refused(yolo, tmp_path):
    hr, lr = tmp_path / "pairs/HR/x4", tmp_path / "pairs/LR/x4"
    shutil.copytree(yolo / "images/train", hr)
    shutil.copytree(yolo / "labels/train", hr, dirs_exist_ok=True)
    lr.mkdir(parents=True)
    for path in hr.glob("*.jpg"):
        Pillow.open(path).resize((80, 80)).save(lr / path.name)
    assert read(tmp_path / "pairs").layout == "COWC pairs"
    shutil.copy(lr / "0.jpg", lr / "1.jpg")
    with pytest.raises(UserError, match=r"LR/x4/1\.jpg does not show"):
        read(tmp_path / "pairs")


@pytest.mark.parametrize("name", ["estonia-cars", "cowc-patches"])
def test_real_data_has_no_fault(check, sample_data, name):
    assert check(sample_data / name)[0] == 0


def grow(path, size):
    with path.open("ab") as file:
        file.truncate(size + 1)  # sparse


def test_label_files_past_the_limits_are_refused(coco, yolo):
    box = dict(image_id=1, category_id=1, bbox=[1, 1, 9, 9])
    for root, spoil, message in (
        (
            yolo,
            lambda: (yolo / "labels/val/0.txt").write_text("0 .5 .5 .1 .1\n" * (MAX_BOXES + 1)),
            "boxes for",
        ),
        (yolo, lambda: grow(yolo / "labels/val/0.txt", MAX_TEXT_BYTES), "over 64 MiB"),
        (
            coco,
            lambda: edit(coco / "val.json", lambda c: c.update(annotations=[box] * (MAX_BOXES + 1))),
            "boxes for",
        ),
        (coco, lambda: grow(coco / "val.json", MAX_JSON_BYTES), "over 512 MiB"),
    ):
        spoil()
        with pytest.raises(UserError, match=f"val.*{message}"):
            read(root)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(("side", "bands", "message"), [(100_001, 1, "pixels"), (16, MAX_BANDS + 1, "bands")])
def test_rasters_past_the_limits_are_refused(tmp_path, predict, refusal, side, bands, message):
    rasterio.open(tmp_path / "a.tif", "w", "GTiff", side, side, bands, dtype="uint8", sparse_ok=True).close()
    with pytest.raises(UserError, match=f"a.tif has more than .* {message}"):
        read(tmp_path, needs_boxes=False)
    assert message in refusal(predict(tmp_path / "a.tif"))


def test_yaml_aliases_are_not_expanded(yolo):
    lines = ["a0: &a0 [x, x]", *(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 60))]
    (yolo / "data.yaml").write_text("\n".join([*lines, "train: images/train", "names: *a59"]))
    with pytest.raises(UserError, match="'names' holds a list"):
        read(yolo)
