"""Turned rectangles, in two forms.

Corners are N×4×2, in order around each rectangle. Rectangles are N×5: the centre's x and y, the length, the
width, and the angle of the length in radians from x toward y.
"""

import numpy as np

UNIT_CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])  # along and across


def corners_of(rectangles: np.ndarray) -> np.ndarray:
    cos, sin = np.cos(rectangles[:, 4]), np.sin(rectangles[:, 4])
    axes = np.array([[cos, sin], [-sin, cos]]).transpose(2, 0, 1) * rectangles[:, 2:4, None]
    return rectangles[:, None, :2] + UNIT_CORNERS @ axes


def rectangles_of(corners: np.ndarray) -> np.ndarray:
    """Any quadrilateral is measured between the middles of its opposite sides. Angles are 0 to π."""
    axes = UNIT_CORNERS.T @ corners
    sides = np.linalg.norm(axes, axis=2)
    along = np.where((sides[:, 0] >= sides[:, 1])[:, None], axes[:, 0], axes[:, 1])
    angles = np.arctan2(along[:, 1], along[:, 0]) % np.pi
    return np.column_stack([corners.mean(axis=1), sides.max(axis=1), sides.min(axis=1), angles])


def boxes_around(corners: np.ndarray) -> np.ndarray:
    return np.hstack([corners.min(axis=1), corners.max(axis=1)])


def box_corners(boxes: np.ndarray) -> np.ndarray:
    return boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)


def coco_outline(corners: np.ndarray) -> dict[str, list[list[float]]]:
    """The keys that give an annotation one rectangle's corners. NaN corners give none."""
    return {"segmentation": [corners.ravel().tolist()]} if np.isfinite(corners).all() else {}


def angles_between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """From 0 to π/2, since a rectangle has no front."""
    return np.abs((first - second + np.pi / 2) % np.pi - np.pi / 2)


def shortened(rectangles: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Each rectangle with only the part of its axis that lies in its box, but no shorter than it is wide."""
    centres, (lengths, widths, angles) = rectangles[:, :2], rectangles[:, 2:].T
    along = np.column_stack([np.cos(angles), np.sin(angles)])
    # How far along the axis it crosses each side of the box.
    crossings = np.sort((boxes.reshape(-1, 2, 2) - centres[:, None]) / (along[:, None] + 1e-9), axis=1)
    start = crossings[:, 0].max(axis=1).clip(-lengths / 2, lengths / 2)
    end = crossings[:, 1].min(axis=1).clip(-lengths / 2, lengths / 2)
    # An axis that lies wholly outside says nothing of the length.
    start, end = np.where(start < end, [start, end], [-lengths / 2, lengths / 2])
    middles = (centres + along * (start + end)[:, None] / 2).clip(boxes[:, :2], boxes[:, 2:])
    return np.column_stack([middles, np.maximum(end - start, widths), widths, angles])
