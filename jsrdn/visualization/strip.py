"""LR, edges, SR with its boxes, and HR with the labels, side by side."""

import cv2
import numpy as np

from jsrdn.inference.writers.preview import FOUND, draw_boxes
from jsrdn.models.sr.edge_enhanced import laplacian
from jsrdn.models.tensors import to_tensor
from jsrdn.raster.resample import repeat_pixels
from jsrdn.structures import Bands, Prediction, Sample

LABELLED = (0, 229, 255)
TITLE_HEIGHT = 26
GUTTER = 4


def draw_strip(
    sample: Sample, prediction: Prediction, threshold: float, bands: Bands, has_hr: bool = True
) -> np.ndarray:
    """An RGB picture. A network without an EEN shows the Laplacian of its image as its edges."""
    boxes = np.zeros((0, 4, 2))
    if (found := prediction.detections) is not None:
        boxes = found.outlines[found.scores >= threshold]
    edges = prediction.edges
    if edges is None:
        edges = laplacian(to_tensor([prediction.image]))[0].permute(1, 2, 0).numpy()
    labelled = sample.objects.outlines[~sample.objects.crowd]
    last = "HR" if has_hr else "Input"
    panels = {
        "LR input": repeat_pixels(bands.picture(sample.lr), len(sample.hr) // len(sample.lr)),
        "Laplacian" if prediction.edges is None else "Enhanced edges": _edge_picture(edges),
        "SR" if found is None else f"SR, {len(boxes)} found": draw_boxes(
            bands.picture(prediction.image), boxes, FOUND
        ),
        f"{last}, {len(labelled)} labelled" if len(labelled) or found else last: draw_boxes(
            bands.picture(sample.hr), labelled, LABELLED
        ),
    }
    return np.hstack([_titled(picture, title) for title, picture in panels.items()])[:, :-GUTTER]


def _edge_picture(edges: np.ndarray) -> np.ndarray:
    strength = np.abs(edges).mean(axis=2)
    grey = np.clip(strength / max(float(np.percentile(strength, 99.5)), 1e-6), 0, 1)
    return np.dstack([(255 * grey).astype(np.uint8)] * 3)


def _titled(picture: np.ndarray, title: str) -> np.ndarray:
    framed = np.pad(picture, ((TITLE_HEIGHT, 0), (0, GUTTER), (0, 0)), constant_values=255)
    cv2.putText(
        framed, title, (4, TITLE_HEIGHT - 8), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA
    )
    return framed
