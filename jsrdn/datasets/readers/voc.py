"""Pascal VOC's XML, as labelImg, CVAT and Roboflow write it, and its forms with turned boxes."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from jsrdn.datasets.readers.shapes import LabelFile, Shape, class_name, numbers, turned
from jsrdn.utils.label_files import read_xml, refuse_too_many_boxes

DIOR_CORNERS = ("left_top", "right_top", "right_bottom", "left_bottom")


def read_voc(path: Path) -> LabelFile:
    root, shapes = read_xml(path), []
    nodes = root.findall("object") + root.findall("objects/object")
    refuse_too_many_boxes(path, len(nodes))
    for number, node in enumerate(nodes, 1):
        place, name = f"{path}, object {number}", class_name(node.findtext("name", "").strip())
        difficult = node.findtext("difficult", "").strip().lower() in ("1", "true")
        shapes.append(Shape(_points(node, place), name, place, difficult))
    size = numbers(
        (root.findtext(f"size/{side}", "").strip() or 0 for side in ("width", "height")), str(path)
    )
    return LabelFile(shapes, root.findtext("filename"), tuple(size))


def _points(node: Element, place: str) -> np.ndarray:
    def values(*tags: str) -> np.ndarray:
        return numbers(map(node.findtext, tags), place)

    if node.find("robndbox/cx") is not None:  # roLabelImg
        x, y, width, height, angle = values(*(f"robndbox/{tag}" for tag in ("cx", "cy", "w", "h", "angle")))
        return turned(
            (x - width / 2, y - height / 2, x + width / 2, y + height / 2), math.degrees(angle) or 360
        )
    if node.find("robndbox") is not None:
        return values(*(f"robndbox/{axis}_{corner}" for corner in DIOR_CORNERS for axis in "xy")).reshape(
            4, 2
        )
    box = values(*(f"bndbox/{tag}" for tag in ("xmin", "ymin", "xmax", "ymax")))
    angle = (
        node.findtext("attributes/attribute[name='rotation']/value") or node.findtext("rotation") or 0
    )  # CVAT
    return turned(box, numbers([angle], place)[0])
