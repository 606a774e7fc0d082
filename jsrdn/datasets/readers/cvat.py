"""CVAT's own XML for images, which holds the labels of all of them."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from jsrdn.datasets.readers.shapes import LabelFile, Shape, class_name, numbers, turned
from jsrdn.errors import UserError
from jsrdn.utils.label_files import read_xml, refuse_too_many_boxes


def read_cvat(path: Path) -> list[LabelFile]:
    root = read_xml(path)
    if root.find("track") is not None:
        raise UserError(f"{path} holds tracks through a video. Export it as 'CVAT for images'.")
    return [_image(path, node) for node in root.findall("image")]


def _image(path: Path, image: Element) -> LabelFile:
    name, nodes = image.get("name", ""), [node for node in image if node.tag != "tag"]
    refuse_too_many_boxes(path, len(nodes))
    shapes = [_shape(node, f"{path}, shape {number} of {name!r}") for number, node in enumerate(nodes, 1)]
    size = numbers((image.get(side, 0) for side in ("width", "height")), f"{path}, image {name!r}")
    return LabelFile(shapes, name, tuple(size), subset=image.get("subset", ""))


def _shape(node: Element, place: str) -> Shape:
    texts = re.split("[,;]", node.get("points", ""))
    if node.tag == "box":
        *box, angle = numbers([*map(node.get, ("xtl", "ytl", "xbr", "ybr")), node.get("rotation", 0)], place)
        points = turned(box, angle)
    elif node.tag == "polygon" and len(texts) % 2 == 0:
        points = numbers(texts, place).reshape(-1, 2)
    else:
        raise UserError(f"{place} is a {node.tag:.20} that gives no box. Draw a box or a polygon.")
    return Shape(points, class_name(node.get("label", "").strip()), place)
