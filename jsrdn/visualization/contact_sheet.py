"""A few crops of each split with their boxes, as labelled and as the model gets them."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Polygon

from jsrdn.datasets.records import Record, SplitData, make_sample
from jsrdn.structures import Window, longer_sides, round_up

COLUMNS = 6
MIN_SIDE, MAX_SIDE = 192, 2048  # HR pixels
OBJECTS_A_SIDE = 6
INCHES = 2.1
COLOURS = colormaps["tab10"]


def contact_sheet(data: SplitData, scale: int) -> Figure:
    lengths = longer_sides(data.boxes)
    usual = np.median(lengths) if len(lengths) else 0
    side = round_up(int(np.clip(OBJECTS_A_SIDE * usual, MIN_SIDE, MAX_SIDE)), scale)
    figure = Figure((COLUMNS * INCHES, 2 * len(data.splits) * INCHES + 1), layout="constrained")
    grid = figure.subplots(2 * len(data.splits), COLUMNS, subplot_kw={"xticks": [], "yticks": []})
    for (name, records), tops, bottoms in zip(data.splits.items(), grid[::2], grid[1::2], strict=True):
        tops[0].set_ylabel(name)
        bottoms[0].set_ylabel(f"{name}, reduced ×{scale}")
        for (record, window), top, bottom in zip(_crops(records, side, scale), tops, bottoms, strict=True):
            objects = record.objects.clipped(window).shifted(-window.x, -window.y)
            sample = make_sample(*record.read(window, scale), objects, scale)
            top.set_title(record.image.path.name[-32:], fontsize=7, parse_math=False)
            for axes, pixels in ((top, sample.hr), (bottom, sample.lr)):
                axes.imshow(data.bands.picture(pixels), extent=(0, side, side, 0), interpolation="nearest")
            for corners, label, crowd in zip(objects.outlines, objects.labels, objects.crowd, strict=True):
                style = {"color": COLOURS((label + 1) % 10), "linestyle": ":" if crowd else "-"}
                top.add_patch(Polygon(corners, fill=False, linewidth=1, **style))
    if data.classes:
        keys = [Patch(color=COLOURS((label + 1) % 10)) for label in range(min(10, len(data.classes)))]
        legend = figure.legend(keys, data.classes[:10], loc="outside upper center", ncols=5, frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)  # class names are users' text
    return figure


def _crops(records: list[Record], side: int, scale: int) -> list[tuple[Record, Window]]:
    """Spread over the split, each around an object where there is one."""
    rng = np.random.default_rng(0)
    shown = [record for record in records if record.objects.count] or records
    crops = []
    for column in range(COLUMNS):
        record = shown[column * len(shown) // COLUMNS]
        bounds = record.bounds
        first, end = np.array(bounds[:2]), np.array([bounds.right, bounds.bottom])
        centre = (
            rng.choice(record.objects.boxes).reshape(2, 2).mean(0)
            if record.objects
            else rng.uniform(first, end)
        )
        x, y = (np.clip(centre - side / 2, first, np.maximum(first, end - side)) // scale * scale).astype(int)
        crops.append((record, Window(int(x), int(y), side, side)))
    return crops
