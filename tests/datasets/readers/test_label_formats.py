"""The same turned boxes in every format, as each tool saves them."""

import json
import unicodedata

import numpy as np
import pyogrio
import pytest
import rasterio.warp
import shapely
import shapely.affinity
from fuzzing import ROUNDS, damaged
from PIL import Image as Pillow
from rasters import town, write_tiff

from jsrdn.cli import main
from jsrdn.config.schema import DataSource, Resample
from jsrdn.datasets.checks.findings import Findings
from jsrdn.datasets.readers import read_data, read_folder
from jsrdn.datasets.readers.layers import LAYOUTS as GIS_LAYOUTS
from jsrdn.errors import UserError

SIDE = 200
SPLITS = ("train", "val", "test")
NAMES = ["car", "véhicule lourd"]
UPRIGHT = np.array([[20, 30, 44, 41], [90, 60, 130, 74], [140, 150, 152, 177]], float)
LABELS = [0, 1, 0]
ANGLES = [30.0, 90.0, 205.0]
# With y down, shapely's positive turn is the tools' clockwise one.
CORNERS = np.array(
    [
        shapely.affinity.rotate(shapely.box(*box), angle).exterior.coords[:4]
        for box, angle in zip(UPRIGHT, ANGLES, strict=True)
    ]
)
BOXES = np.hstack([CORNERS.min(axis=1), CORNERS.max(axis=1)])
ROWS = list(
    zip(
        [NAMES[label] for label in LABELS],
        BOXES.tolist(),
        CORNERS.tolist(),
        UPRIGHT.tolist(),
        ANGLES,
        strict=True,
    )
)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")


def picture(path, split="train"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Pillow.fromarray(town(SPLITS.index(split), 256)[0][:SIDE, :SIDE]).save(path)


def tags(**values):
    return "".join(f"<{key}>{value}</{key}>" for key, value in values.items())


def voc_text(
    shape=lambda box, *_: tags(bndbox=tags(**dict(zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)))),
):
    objects = "".join(tags(object=tags(name=name, difficult=0) + shape(*rest)) for name, *rest in ROWS)
    return tags(annotation=tags(filename="old name.jpg", size=tags(width=SIDE, height=SIDE)) + objects)


def yolo_text(tail="", corners=False):
    values = (
        CORNERS.reshape(-1, 8)
        if corners
        else np.hstack([(BOXES[:, :2] + BOXES[:, 2:]) / 2, BOXES[:, 2:] - BOXES[:, :2]])
    )
    return "".join(
        f"{label} {' '.join(map(str, row / SIDE))}{tail}\n" for label, row in zip(LABELS, values, strict=True)
    )


def voc(root, split):
    picture(root / f"JPEGImages/{split}1.jpg", split)
    picture(root / f"SegmentationClass/{split}1.png")
    put(root / f"Annotations/{split}1.xml", voc_text())
    put(root / f"ImageSets/Main/{split}.txt", f"{split}1\r\n")
    put(root / "ImageSets/Main/trainval.txt", "train1\nval1\n")


def voc_of_cvat(root, split):
    def shape(_, __, box, angle):
        attributes = tags(attribute=tags(name="rotation", value=angle))
        return tags(bndbox=tags(xmin=box[0], ymin=box[1], xmax=box[2], ymax=box[3]), attributes=attributes)

    picture(root / split / "a.jpg", split)
    put(root / split / "a.xml", voc_text(shape))


def voc_of_rolabelimg(root, split):
    def shape(_, __, box, angle):
        x1, y1, x2, y2 = box
        return tags(
            robndbox=tags(cx=(x1 + x2) / 2, cy=(y1 + y2) / 2, w=x2 - x1, h=y2 - y1, angle=np.radians(angle))
        )

    picture(root / split / "a.jpg", split)
    put(root / split / "a.xml", voc_text(shape))


def dota(root, split):
    picture(root / split / "images/a.png", split)
    rows = "".join(f"{' '.join(map(str, np.ravel(corners)))} {name} 0\r\n" for name, _, corners, *_ in ROWS)
    put(root / split / "labelTxt/a.txt", f"imagesource:GoogleEarth\r\ngsd:0.2\r\n{rows}")


def labelme(root, split, turned=False):
    picture(root / split / "a.jpg", split)
    shapes = [
        dict(label=name, shape_type="polygon", points=corners)
        if turned
        else dict(label=name, shape_type="rectangle", points=[box[2:], box[:2]])
        for name, box, corners, *_ in ROWS
    ]
    put(
        root / split / "a.json", dict(shapes=shapes, imagePath="..\\a.jpg", imageWidth=SIDE, imageHeight=SIDE)
    )


def coco(root, split, turned_by_cvat=True):
    picture(root / f"images/{split}/a.jpg", split)
    rows = []
    for label, (_, box, corners, upright, angle) in zip(LABELS, ROWS, strict=True):
        x1, y1, x2, y2 = upright if turned_by_cvat else box
        more = (
            dict(attributes=dict(rotation=angle), segmentation=[])
            if turned_by_cvat
            else dict(segmentation=[np.ravel(corners).tolist()])
        )
        rows.append(dict(image_id=1, category_id=label, bbox=[x1, y1, x2 - x1, y2 - y1], **more))
    # One split comes from a Mac.
    names = [unicodedata.normalize("NFD" if split == "val" else "NFC", name) for name in NAMES]
    categories = [dict(id=number, name=name) for number, name in enumerate(names)]
    put(
        root / f"annotations/instances_{split}.json",
        dict(images=[dict(id=1, file_name="a.jpg")], annotations=rows, categories=categories),
    )


def cvat(root, split):
    picture(root / f"images/{split.title()}/a.jpg", split)
    boxes = "".join(
        f'<box label="{name}" xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}" rotation="{angle}"/>'
        for name, _, _, (x1, y1, x2, y2), angle in ROWS
    )
    images = "".join(
        f'<image name="a.jpg" subset="{own.title()}" width="{SIDE}" height="{SIDE}">{boxes}</image>'
        for own in SPLITS
    )
    put(
        root / "annotations.xml",
        f'<?xml version="1.0" encoding="utf-8"?>\n<annotations>{images}</annotations>',
    )


def yolo(description, content, **rows):
    def write(root, split):
        picture(root / f"images/{split}/a.jpg", split)
        put(root / f"labels/{split}/a.txt", yolo_text(**rows))
        put(root / description, content)

    return write


def darknet(root, split):
    name = {"train": "Train", "val": "Validation", "test": "Test"}[split]
    picture(root / f"obj_{name}_data/a.jpg", split)
    put(root / f"obj_{name}_data/a.txt", yolo_text())
    put(root / "obj.names", "\n".join(NAMES))


def darknet_lists(root, split):
    picture(root / f"data/flight{split}/a.jpg", split)
    put(root / f"data/flight{split}/a.txt", yolo_text())
    put(root / f"{split}.txt", f"/home/me/data/flight{split}/a.jpg\n")
    put(root / "obj.names", "\n".join(NAMES))


def voc_in(images, labels):
    def write(root, split):
        picture(root / images.format(split), split)
        put(root / labels.format(split), voc_text())

    return write


def beside(form, name, content):
    def write(root, split):
        form(root, split)
        put(root / name.format(split), content)

    return write


def layer(suffix, crs="EPSG:2193", field="label", named=None):
    def write(root, split):
        origin = (1_750_000 + 1000 * SPLITS.index(split), 5_430_000)
        write_tiff(
            root / split / "a.tif",
            town(SPLITS.index(split), 256)[0][:SIDE, :SIDE],
            crs="EPSG:2193",
            origin=origin,
        )
        points = (CORNERS.reshape(-1, 2) * (0.2, -0.2) + origin).T
        shapes = shapely.polygons(
            np.transpose(rasterio.warp.transform("EPSG:2193", crs or "EPSG:2193", *points)).reshape(-1, 4, 2)
        )
        values, path = np.array([name for name, *_ in ROWS], object), root / split / f"a.{suffix}"
        pyogrio.raw.write(
            str(path),
            shapely.to_wkb(shapes),
            [values],
            [field],
            geometry_type="Polygon",
            crs=crs or "EPSG:2193",
        )
        if crs is None:
            path.with_suffix(".prj").unlink()
        if named:
            put(path, json.loads(path.read_text()) | dict(crs=dict(type="name", properties=dict(name=named))))

    return write


SPLIT_LINES = "".join(f"{split}: images/{split}\n" for split in SPLITS)
YAML = f"names: {NAMES}\n{SPLIT_LINES}"
UPRIGHT_FORMATS = {
    "VOC": voc,
    "labelme": labelme,
    "validation key": yolo("data.yaml", YAML.replace("val:", "Validation:")),
    "named yaml": yolo("cars.yml", YAML),
    "listed images": yolo(
        "data.yaml", f"names: {NAMES}\n" + "".join(f"{s}:\n  - images/{s}/a.jpg\n" for s in SPLITS)
    ),
    "keypoints": yolo("data.yaml", f"{YAML}kpt_shape: [2, 3]", tail=" 0.1 0.1 2 0.9 0.9 1"),
    "keypoints without flags": yolo("data.yaml", f"{YAML}kpt_shape: [2, 2]", tail=" 0.1 0.1 0.9 0.9"),
    "undeclared keypoints": yolo("data.yaml", YAML, tail=" 0.1 0.1 2 0.9 0.9 2"),
    "Label Studio": yolo("classes.txt", "\r\n".join(NAMES)),
    "Darknet": darknet,
    "Darknet's lists": darknet_lists,
    "in a wrapper": voc_in("training/{}/a.jpg", "training/{}/a.xml"),
    "split by the labels' folders": voc_in("images/{}1.jpg", "labels/{0}/{0}1.xml"),
    "split by a word": voc_in("{}_images/a.jpg", "{}_images/a.xml"),
}
TURNED_FORMATS = {
    "VOC of CVAT": voc_of_cvat,
    "roLabelImg": voc_of_rolabelimg,
    "DOTA": dota,
    "labelme polygons": lambda *both: labelme(*both, turned=True),
    "COCO of CVAT": coco,
    "COCO segmentation": lambda *both: coco(*both, turned_by_cvat=False),
    "CVAT": cvat,
    "YOLO OBB": yolo("data.yaml", YAML, corners=True),
    "GeoPackage": layer("gpkg", "EPSG:3857"),
    "Shapefile": layer("shp", "EPSG:4326"),
    "Shapefile without prj": layer("shp", None),
    "compound CRS": layer("geojson", named="urn:ogc:def:crs,crs:EPSG::2193,crs:EPSG::7839"),
    "class_name": layer("geojson", field="class_name"),
    "a layer beside an old export": beside(layer("gpkg"), "old/{}/a.txt", "0 0.5 0.5 0.1 0.1"),
    "YOLOv5-OBB": beside(
        dota, "data.yaml", f"names: {NAMES}\n" + "".join(f"{s}: {s}/images\n" for s in SPLITS)
    ),
    "COCO further down": lambda root, split: coco(root / "export/2026/cars", split),
}
FORMATS = UPRIGHT_FORMATS | TURNED_FORMATS


def written(root, form):
    for split in SPLITS:
        (FORMATS[form] if isinstance(form, str) else form)(root, split)
    return root


def read(root, **settings):
    return read_data(DataSource(root=str(root), **settings))


@pytest.fixture
def check(tmp_path_factory, capsys):
    def run(root, *options):
        status = main(
            ["check-data", str(root), "--work-dir", str(tmp_path_factory.mktemp("sheet")), *options]
        )
        return status, " ".join("".join(capsys.readouterr()).split())

    return run


@pytest.mark.parametrize("form", FORMATS)
def test_boxes_classes_corners_and_splits_are_read(tmp_path, form):
    findings = Findings(keep_going=True)
    data = read_data(
        DataSource(root=str(written(tmp_path / "a", form).rename(tmp_path / "a b!"))), findings=findings
    )
    assert (data.classes, list(data.splits), findings.faults) == (NAMES, list(SPLITS), [])
    for split, (record,) in data.splits.items():
        assert split in str(record.image.path.relative_to(tmp_path)).lower()
        assert record.objects.labels.tolist() == LABELS
        np.testing.assert_allclose(record.objects.boxes, BOXES, atol=0.01)
        for ours, theirs, angle in zip(record.objects.corners, CORNERS, ANGLES, strict=True):
            # In a GIS, an exactly level rectangle is what the rectangle tool draws.
            if form in TURNED_FORMATS and not (angle == 90 and data.layout in GIS_LAYOUTS):
                assert shapely.Polygon(ours).symmetric_difference(shapely.Polygon(theirs)).area < 0.5
            else:
                assert np.isnan(ours).all()


def test_corners_follow_their_boxes_through_resampling_and_cropping(tmp_path):
    (record,) = read(written(tmp_path, "DOTA"), resample=Resample(gsd=0.25, scale=4)).split("train")
    objects = record.objects.shifted(-7, 3)[np.array([2, 1])]
    np.testing.assert_allclose(objects.corners, CORNERS[[2, 1]] * 0.8 + (-7, 3))


def test_label_studios_folder_is_split_and_an_image_without_a_file_is_background(tmp_path):
    for split in SPLITS:
        picture(tmp_path / f"images/{split}.jpg", split)
        put(tmp_path / f"labels/{split}.txt", yolo_text())
    Pillow.new("RGB", (SIDE, SIDE)).save(tmp_path / "images/field.jpg")
    put(tmp_path / "classes.txt", "\n".join(NAMES))
    put(tmp_path / "notes.json", dict(categories=[dict(id=0, name="car")], info={}))
    data = read(tmp_path)
    assert [sorted(len(r.objects) for r in part) for part in data.splits.values()] == [[0, 3], [3], [3]]


@pytest.mark.parametrize(
    ("form", "old", "new"),
    [("DOTA", "car 0", "car 1"), ("VOC", "car</name><difficult>0", "car</name><difficult>1")],
)
def test_a_difficult_object_counts_neither_way(tmp_path, form, old, new):
    for path in written(tmp_path, form).rglob("*.[tx][xm][tl]"):
        put(path, path.read_text().replace(old, new))
    assert read(tmp_path).split("val")[0].objects.crowd.tolist() == [True, False, True]


def test_an_image_that_was_not_labelled_yet_is_no_background(tmp_path, check):
    Pillow.fromarray(town(9)[0]).save(written(tmp_path, "labelme") / "train/b.jpg")
    assert len(read(tmp_path).split("train")) == 1
    status, text = check(tmp_path)
    assert (status, "1 images have no label file" in text) == (0, True)


def test_a_field_that_may_hold_classes_must_be_chosen(tmp_path, check):
    status, text = check(written(tmp_path, layer("gpkg", field="Fahrzeug")))
    assert status == 2
    assert "--class-field fahrzeug (data.class_field)" in text
    assert check(tmp_path, "--class-field", "Fahrzeug")[0] == 0
    assert read(tmp_path, class_field="Fahrzeug").classes == NAMES
    assert read(tmp_path, class_field="none").classes == ["vehicle"]
    with pytest.raises(UserError, match="Did you mean 'fahrzeug'"):
        read(tmp_path, class_field="fahrzeuge")


UNREADABLE = {
    "a.csv": "image_path,xmin,ymin,xmax,ymax,label\na.jpg,1,2,30,40,car\n",
    "export.json": [
        dict(data=dict(image="a.jpg"), annotations=[dict(result=[dict(type="rectanglelabels")])])
    ],
    "a.txt": "Car 0.00 0 -1.5 10 20 30 40 1.5 1.6 3.7 0 0 0 0\n",
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_labels_in_an_unknown_format_are_a_fault(tmp_path, check, name):
    picture(tmp_path / "a.jpg")
    put(tmp_path / name, UNREADABLE[name])
    status, text = check(tmp_path)
    assert (status, f"{name} cannot be read" in text) == (2, True)


def test_labels_in_another_format_make_no_background(tmp_path):
    (written(tmp_path, "named yaml") / "labels/val/a.txt").unlink()
    put(tmp_path / "images/val/a.xml", voc_text())
    with pytest.raises(UserError, match=r"a\.xml has labels that are not read"):
        read(tmp_path)
    put(tmp_path / "labels/val/a.txt", yolo_text())
    findings = Findings(keep_going=True)
    read_data(DataSource(root=str(tmp_path)), findings=findings)
    assert not findings.faults  # a second copy of the labels


@pytest.mark.parametrize("form", ["YOLO", "COCO"])
def test_labelled_images_in_no_split_are_a_fault(tmp_path, check, form):
    if form == "YOLO":
        written(tmp_path, yolo("data.yaml", YAML.replace("test:", "holdout:")))
    else:
        picture(written(tmp_path, "COCO of CVAT") / "images/b.jpg")
        content = (tmp_path / "annotations/instances_val.json").read_text()
        put(tmp_path / "annotations/more.json", content.replace("a.jpg", "b.jpg"))
    status, text = check(tmp_path)
    assert (status, "has labels that are not read" in text) == (2, True)


@pytest.mark.parametrize(
    ("form", "name"),
    [
        ("VOC of CVAT", "val/a.xml"),
        ("DOTA", "val/labelTxt/a.txt"),
        ("labelme", "val/a.json"),
        ("CVAT", "annotations.xml"),
        ("Shapefile", "val/a.shp"),
    ],
)
def test_a_damaged_file_is_refused_or_gives_sound_boxes(tmp_path, rng, form, name):
    path, refused = written(tmp_path, form) / name, 0
    clean = path.read_bytes()
    for _ in range(ROUNDS):
        path.write_bytes(content := damaged(clean, rng))
        try:
            data = read_folder(DataSource(root=str(tmp_path)), True, Findings())
        except UserError:
            refused += 1
        else:
            assert len(data.records) == 3, content
            assert np.isfinite(data.boxes).all() and (data.boxes[:, 2:] > data.boxes[:, :2]).all(), content
    assert 0 < refused < ROUNDS


def test_boxes_never_go_onto_a_namesake_in_another_split(tmp_path):
    (written(tmp_path, "Label Studio") / "images/train/a.jpg").unlink()
    (tmp_path / "labels/val/a.txt").unlink()
    with pytest.raises(UserError, match=r"train.a\.txt has boxes, but an image of its name is not"):
        read(tmp_path)
