import itertools
import json
import unicodedata

import numpy as np
import pytest
import torch
from PIL import Image as Pillow
from torchvision.ops import box_iou

from jsrdn.config.loading import CONFIGS, load_settings
from jsrdn.config.schema import DataSettings
from jsrdn.datasets.readers import read_data
from jsrdn.datasets.readers.cowc import read_cowc_pairs, read_cowc_patches, read_cowc_scenes
from jsrdn.datasets.readers.folder import Folder
from jsrdn.errors import UserError
from jsrdn.structures import Window

BOX = [10, 12, 30, 24]  # in an image of 80×48
ROW = "0 0.25 0.375 0.25 0.25"
STRAYS = (".DS_Store", "._a.jpg", "Thumbs.db", "a.tif.aux.xml")


def read(root, **options):
    return read_data(DataSettings(root=str(root), crop=8, batch_size=1, **options))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())


def picture(path, size=(80, 48), value=90, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Pillow.new("RGB", size, (value,) * 3).save(path, **options)


def coco(*names, **changes):
    return {
        "images": [dict(id=number, file_name=name, width=80, height=48) for number, name in enumerate(names)],
        "annotations": [dict(image_id=n, category_id=7, bbox=[10, 12, 20, 12]) for n in range(len(names))],
        "categories": [dict(id=0, name="vehicles"), dict(id=7, name="car")],
    } | changes


def assert_one_car_in(data, *splits):
    assert data.classes == ["car"]
    assert list(data.splits) == list(splits)
    for split in splits:
        (record,) = data.split(split)
        np.testing.assert_allclose(record.objects.boxes, [BOX])


COCO_LAYOUTS = {  # the label file, the image, and the image's name in the file
    "plain": ("{s}.json", "images/{s}.png", "images/{s}.png"),
    "roboflow": ("{s}/_annotations.coco.json", "{s}/a.png", "a.png"),
    "official": ("annotations/instances_{s}2017.json", "{s}2017/a.png", "a.png"),
    "cvat": ("annotations/instances_{s}.json", "images/{s}/a.png", "a.png"),
    "label studio": ("{s}/result.json", "{s}/images/a.png", "/srv/upload/3/a.png"),
    "windows": ("{s}.json", "images/{s} 1.PNG", "Images\\{s} 1.png"),
    "macos": ("{s}.json", unicodedata.normalize("NFD", "images/Pärnu {s}.png"), "Pärnu {s}.png"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("layout", COCO_LAYOUTS)
def test_coco_layouts(tmp_path, layout, encoding):
    for split in ("train", "valid", "test"):
        labels, image, name = (text.format(s=split) for text in COCO_LAYOUTS[layout])
        picture(tmp_path / image)
        write(tmp_path / labels, json.dumps(coco(name), ensure_ascii=False).encode(encoding))
        for stray in (*STRAYS, "._train.json"):
            write((tmp_path / image).with_name(stray), b"\0\5")
    data = read(tmp_path)
    assert_one_car_in(data, "train", "val", "test")
    assert (data.category_id("test", 0), data.split("test")[0].image_id) == (7, 0)


def test_coco_classes_are_matched_by_name_and_backgrounds_and_crowds_are_kept(tmp_path):
    for name in "abc":
        picture(tmp_path / f"{name}.png")
    rows = [
        dict(image_id=0, category_id=c, bbox=[1, 1, 9, 9], iscrowd=crowd) for c, crowd in ((1, 0), (2, 1))
    ]
    for split, names, order in (("train", ["a.png", "b.png"], "bus car"), ("val", ["c.png"], "car bus")):
        categories = [dict(id=number, name=name) for number, name in enumerate(order.split(), 1)]
        write(tmp_path / f"{split}.json", json.dumps(coco(*names, annotations=rows, categories=categories)))
    data = read(tmp_path)
    assert data.classes == ["bus", "car"]
    assert [record.objects.labels.tolist() for record in data.split("train") + data.split("val")] == [
        [0, 1],
        [],
        [1, 0],
    ]
    assert data.split("val")[0].objects.crowd.tolist() == [False, True]
    assert [data.category_id("val", label) for label in (0, 1)] == [2, 1]


@pytest.mark.parametrize(("stored", "orientation"), [((48, 80), 6), ((80, 48), 1)])
def test_coco_sizes_say_whether_the_exif_rotation_was_applied(tmp_path, stored, orientation):
    exif = Pillow.Exif()
    exif[0x0112] = 6
    picture(tmp_path / "a.jpg", stored, exif=exif)
    write(tmp_path / "test.json", json.dumps(coco("a.jpg")))
    assert read(tmp_path).split("test")[0].image.orientation == orientation


def with_box(box, **row):
    return json.dumps(coco("a.png", annotations=[dict(image_id=0, category_id=7, bbox=box) | row]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"images": [', "not valid UTF-8 JSON"),
        (json.dumps(coco("absent.png")), "lists 'absent.png'"),
        (with_box([1, 2, 3]), "annotations.0.bbox"),
        (with_box([1, 2, 3, float("nan")]), "annotations.0.bbox"),
        (with_box([5, 5, 0, 9]), "empty or outside"),
        (with_box([500, 5, 9, 9]), "empty or outside"),
        (with_box([0.1, 0.2, 0.3, 0.3]), "in pixels"),
        (with_box([5, 5, 9, 9], image_id=4), "image 4"),
        (with_box([5, 5, 9, 9], category_id=3), "category 3"),
        (json.dumps(coco("a.png")).replace("80", "160"), "says 160×48"),
    ],
)
def test_bad_coco_files_are_named(tmp_path, content, message):
    picture(tmp_path / "a.png")
    write(tmp_path / "test.json", content)
    with pytest.raises(UserError, match=message) as error:
        read(tmp_path)
    assert "test.json" in str(error.value)


YOLO_LAYOUTS = {  # the entry in data.yaml, the image, and its labels
    "plain": ("images/{s}", "images/{s}/a.jpg", "labels/{s}/a.txt"),
    "roboflow": ("../{s}/images", "{s}/images/a.JPG", "{s}/labels/a.TXT"),
    "other machine": ("/home/someone/cars/images/{s}", "images/{s}/a.b.jpg", "labels/{s}/a.b.txt"),
    "windows": ("C:\\cars\\images\\{s}", "images/{s}/a.jpg", "labels/{s}/a.txt"),
    "list of folders": ("[images/{s}]", "images/{s}/a.jpg", "labels/{s}/a.txt"),
    "list of files": ("{s}.txt", "images/{s}/a.jpg", "labels/{s}/a.txt"),
    "side by side": ("{s}", "{s}/a.jpg", "{s}/a.txt"),
}


def write_yolo(root, layout="plain", row=ROW, names="[car]"):
    lines = [f"names: {names}"]
    for split in ("train", "val"):
        entry, image, labels = (text.format(s=split) for text in YOLO_LAYOUTS[layout])
        lines.append(f"{split}: {entry}")
        picture(root / image)
        write(root / labels, row)
        write((root / labels).with_name("classes.txt"), "car")
        write(root / f"{split}.txt", f"data/{image}\r\n")
        for stray in STRAYS:
            write((root / image).with_name(stray), b"\0\5")
    write(root / "data.yaml", "\r\n".join([*lines, "test: ../test/images"]))


@pytest.mark.parametrize("layout", YOLO_LAYOUTS)
def test_yolo_layouts(tmp_path, layout):
    write_yolo(tmp_path, layout, names="{0: car}")
    assert_one_car_in(read(tmp_path), "train", "val")


@pytest.mark.parametrize(
    "row",
    [
        f"\ufeff{ROW}\r\n\r\n",
        ROW.replace(" ", "\t"),
        "0.0 2.5e-1 .375 0.25 0.25 ",
        "0 .125 .25 .375 .25 .375 .5 .125 .5",
    ],
)
def test_yolo_rows_as_people_save_them(tmp_path, row):
    write_yolo(tmp_path, row=row)
    assert_one_car_in(read(tmp_path), "train", "val")


def test_a_yolo_base_path_may_have_backslashes(tmp_path):
    write_yolo(tmp_path / "sets" / "cars")
    write(tmp_path / "data.yaml", "path: sets\\cars\ntrain: images\\train\nval: images\\val\nnames: [car]")
    assert_one_car_in(read(tmp_path), "train", "val")


def test_yolo_backgrounds_are_kept_and_names_stay_text(tmp_path):
    write_yolo(tmp_path, names="[no, 010]")
    for name in ("b", "c"):
        picture(tmp_path / "images/train" / f"{name}.png")
    write(tmp_path / "labels/train/c.txt", "")
    data = read(tmp_path)
    assert [len(record.objects) for record in data.split("train")] == [1, 0, 0]
    assert data.classes == ["no", "010"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("0 20 18 20 12", "not in 0–1"),
        ("0 0,25 0,375 0,25 0,25", "decimal points"),
        ("0 0.5 0.5 0.1", "four coordinates"),
        ("0 0.5 0.5 0.1 nan", "four coordinates"),
        ("0 0.5 0.5 0 0.1", "empty or outside"),
        ("3 0.5 0.5 0.1 0.1", "class 3"),
    ],
)
def test_bad_yolo_rows_are_named_with_their_line(tmp_path, row, message):
    write_yolo(tmp_path, row=f"{ROW}\n{row}")
    with pytest.raises(UserError, match=rf"a\.txt, line 2: .*{message}"):
        read(tmp_path)


@pytest.mark.parametrize("seed", range(5))
def test_random_boxes_read_the_same_from_coco_and_yolo(tmp_path, seed):
    rng = np.random.default_rng(seed)
    corners, sizes = rng.uniform(0, 30, (9, 2)), rng.uniform(2, 18, (9, 2))
    rows = np.hstack([corners + sizes / 2, sizes]) / (80, 48, 80, 48)
    write_yolo(tmp_path / "yolo", row="\n".join("0 " + " ".join(map(str, row)) for row in rows))
    picture(tmp_path / "coco/a.png")
    annotations = [dict(image_id=0, category_id=7, bbox=box) for box in np.hstack([corners, sizes]).tolist()]
    write(tmp_path / "coco/val.json", json.dumps(coco("a.png", annotations=annotations)))
    for layout in ("yolo", "coco"):
        boxes = read(tmp_path / layout).split("val")[0].objects.boxes
        np.testing.assert_allclose(boxes, np.hstack([corners, corners + sizes]))


def test_cowc_patches(tmp_path):
    for name in ("s.1.2.jpg", "s.1.2.check.jpg", "s.3.0.jpg"):
        picture(tmp_path / "City" / name, (256, 256))
    write(tmp_path / "City/object_count.csv", "a,b")
    write(tmp_path / "City/s.1.2.txt", "0 0 0 0 0\n3 0.5 0.5 0.25 0.125\n1 0.0 0.5 0.125 0.125\n")
    cars, empty = read_cowc_patches(Folder(tmp_path)).split("train")
    assert cars.objects.boxes.tolist() == [[112, 96, 144, 160], [0, 112, 16, 144]]
    assert (cars.scene, cars.origin, cars.usual_gsd, len(empty.objects)) == ("s", (128, 256), 0.15, 0)


def test_cowc_pairs_are_matched_by_name(tmp_path):
    for name, value in (("s.0.10", 10), ("s.0.2", 200)):
        picture(tmp_path / f"HR/x4/{name}.png", (256, 256), value)
        picture(tmp_path / f"LR/x4/{name}.png", (64, 64), value + 1)
        picture(tmp_path / f"Bic/x4/{name}.png", (256, 256))
    picture(tmp_path / "LR/x4/s.0.0.png", (64, 64))  # would shift a pairing by sort order
    write(tmp_path / "HR/x4/s.0.2.txt", "1 0.5 0.5 0.125 0.125")
    records = read_cowc_pairs(Folder(tmp_path)).split("train")
    pairs = [record.read(Window(0, 0, 8, 8), 4) for record in records]
    assert [(hr.max(), lr.max()) for hr, _, lr in pairs] == [(10, 11), (200, 201)]
    assert [len(record.objects) for record in records] == [0, 1]
    (tmp_path / "LR/x4/s.0.2.png").unlink()
    with pytest.raises(UserError, match=r"s\.0\.2\.png has no image of the same name"):
        read(tmp_path)


def write_cowc_scene(folder, name, size, centres):
    picture(folder / f"{name}.png", size)
    dots = np.zeros((size[1], size[0], 4), np.uint8)
    dots[5, 5] = (255, 0, 0, 3)  # a stray pixel
    for x, y in centres:
        dots[y, x] = (255, 0, 0, 255)
    Pillow.fromarray(dots).save(folder / f"{name}_Annotated_Cars.png")
    Pillow.fromarray(dots[::-1]).save(folder / f"{name}_Annotated_Negatives.png")


def test_cowc_scenes(tmp_path):
    write_cowc_scene(tmp_path / "City", "s", (200, 700), [(50, 60), (195, 600)])
    (record,) = read_cowc_scenes(Folder(tmp_path)).split("train")
    assert record.objects.boxes.tolist() == [[34, 44, 66, 76], [179, 584, 200, 616]]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("layout", ["patches", "scene"])
def test_one_scene_is_split_by_area_and_no_car_shows_in_two_splits(tmp_path, layout, seed):
    rng = np.random.default_rng(seed)
    size = (384, 3968)[:: 1 if seed % 2 else -1]
    centres = rng.integers((8, 8), size, (150, 2))
    if layout == "scene":
        write_cowc_scene(tmp_path, "s", size, centres)
    else:
        for i, j in itertools.product(*(range(side // 128 - 1) for side in size)):
            picture(tmp_path / f"s.{i}.{j}.jpg", (256, 256))
            inside = [c for c in (centres - (128 * i, 128 * j)) / 256 if c.min() >= 0 and c.max() < 1]
            write(tmp_path / f"s.{i}.{j}.txt", "\n".join(f"1 {x} {y} 0.125 0.125" for x, y in inside))
    cars = torch.tensor(np.hstack([centres - 16, centres + 16]))
    shows = {}
    for name, records in read(tmp_path).splits.items():
        corners = [
            np.add((*r.bounds[:2], r.bounds.right, r.bounds.bottom), (r.origin or (0, 0)) * 2)
            for r in records
        ]
        ground = torch.tensor(np.array(corners))
        shows[name] = (box_iou(cars, ground) > 0).any(dim=1)
        if name != "train":  # no car is scored twice
            assert (box_iou(ground, ground) > 0).sum() == len(records)
    assert min(shown.sum() for shown in shows.values()) > 3
    assert shows["train"].sum() > 75
    assert sum(shown.int() for shown in shows.values()).max() == 1


def test_several_scenes_are_split_whole(tmp_path):
    for scene, patch in itertools.product(range(7), range(2)):
        picture(tmp_path / f"s{scene}.0.{patch}.jpg", (64, 64))
        write(tmp_path / f"s{scene}.0.{patch}.txt", "1 0.5 0.5 0.125 0.125")
    scenes = [{record.scene for record in records} for records in read(tmp_path).splits.values()]
    assert [len(names) for names in scenes] == [5, 1, 1]
    assert len(set.union(*scenes)) == 7


def test_one_label_file_is_split_and_keeps_its_ids(tmp_path):
    names = [f"{number}.png" for number in range(7)]
    for name in names:
        picture(tmp_path / "images" / name)
    write(tmp_path / "annotations/instances_default.json", json.dumps(coco(*names)))
    data = read(tmp_path)
    assert sorted(record.image_id for records in data.splits.values() for record in records) == list(range(7))
    assert data.category_id("test", 0) == 7


@pytest.mark.parametrize(("val_image", "message"), [("a.png", "The image"), ("b.png", "The scene 'harbour'")])
def test_ground_in_two_splits_is_refused(tmp_path, val_image, message):
    for split, name in (("train", "a.png"), ("val", val_image)):
        picture(tmp_path / name)
        write(
            tmp_path / f"{split}.json",
            json.dumps(coco(name, images=[dict(id=0, file_name=name, scene="harbour")])),
        )
    with pytest.raises(UserError, match=f"{message}.* in both train and val"):
        read(tmp_path)


def test_resolution_comes_from_the_option_where_images_do_not_say_it(scenes):
    assert (read(scenes).gsd, read(scenes, gsd=0.3).gsd) == (None, 0.3)


@pytest.mark.parametrize(
    ("name", "counts"),
    [("estonia-cars", [(23, 1719), (9, 208), (8, 873)]), ("street-cars", [(54, 1379), (11, 262), (7, 259)])],
)
def test_real_sets_have_their_published_counts(sample_data, name, counts):
    splits = read(sample_data / name).splits.values()
    assert [(len(records), sum(r.objects.count for r in records)) for records in splits] == counts


def test_real_cowc_patches(sample_data):
    records = read_cowc_patches(Folder(sample_data / "cowc-patches")).split("train")
    assert (len(records), sum(len(record.objects) for record in records)) == (40, 203)
    # Neighbours overlap by half, so their origins are right only if the shared halves match.
    by_origin = {record.origin: record.image for record in records}
    top, below = (
        by_origin[0, 0].read(Window(0, 128, 256, 128))[0],
        by_origin[0, 128].read(Window(0, 0, 256, 128))[0],
    )
    assert np.abs(top.astype(int) - below).mean() < 3
    assert list(read(sample_data / "cowc-patches").splits) == ["train", "val", "test"]
    # NMS must not merge cars that are parked side by side.
    boxes = [torch.tensor(record.objects.boxes) for record in records]
    closest = max(box_iou(each, each).fill_diagonal_(0).max() for each in boxes if len(each))
    nms = load_settings(CONFIGS / "jsrdn_cowc.py").model.detector["test_cfg"]["rcnn"]["nms"]
    assert 0.2 < closest < nms["iou_threshold"]
