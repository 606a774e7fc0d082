"""The same ground as several models see it."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from jsrdn.visualization.charts import STYLE

COLOURS = {"found": "#ffd600", "false alarm": "#ff1744", "missed": "#00e5ff"}
COLUMNS = 4


class View(NamedTuple):
    pixels: np.ndarray
    boxes: Mapping[str, np.ndarray]  # under the keys of COLOURS


def _show(axes: Axes, pixels: np.ndarray) -> None:
    height, width = pixels.shape[:2]
    axes.imshow(pixels, interpolation="nearest", extent=(0, width, height, 0))
    axes.set_axis_off()


@matplotlib.rc_context(STYLE)
def detections_gallery(views: Mapping[str, View]) -> Figure:
    columns = min(len(views), COLUMNS)
    rows = math.ceil(len(views) / columns)
    figure = Figure((3.3 * columns, 3.6 * rows + 0.3), layout="constrained")
    for number, (name, view) in enumerate(views.items(), 1):
        axes = figure.add_subplot(rows, columns, number)
        _show(axes, view.pixels)
        counts = ", ".join(f"{kind}: {len(boxes)}" for kind, boxes in view.boxes.items())
        axes.set_title(f"{textwrap.fill(name, 40)}\n{counts}".strip(), fontsize=9)
        for kind, boxes in view.boxes.items():
            for x1, y1, x2, y2 in boxes:
                axes.add_patch(
                    Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, color=COLOURS[kind], linewidth=1)
                )
    if any(view.boxes for view in views.values()):
        keys = [Patch(color=colour, label=kind) for kind, colour in COLOURS.items()]
        figure.legend(handles=keys, loc="outside lower center", ncols=len(keys), frameon=False)
    return figure


@matplotlib.rc_context(STYLE)
def zoom_gallery(crops: Mapping[str, Sequence[np.ndarray]]) -> Figure:
    """A column for each name, and a row for each crop."""
    rows = max(map(len, crops.values()))
    figure = Figure((1.2 * len(crops), 1.2 * rows + 0.5), layout="constrained")
    grid = figure.subplots(rows, len(crops), squeeze=False)
    for column, (name, pictures) in zip(grid.T, crops.items(), strict=True):
        column[0].set_title(textwrap.fill(name, 16), fontsize=8)
        for axes, pixels in zip(column, pictures, strict=True):
            _show(axes, pixels)
    return figure
