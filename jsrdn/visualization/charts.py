"""Charts that compare models. Panels are given by title, and series by name."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Names are users' text: a dollar sign must not start a formula.
STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
REFERENCE_LINES: Any = ({"color": "black", "linestyle": "--"}, {"color": "dimgrey", "linestyle": ":"})
_COLOURS = [f"C{number}" for number in (0, 1, 2, 3, 4, 5, 6, 8, 9)]  # grey is a reference's
_DASHES = ("-", "-.")
_MARKERS = "os^D"


def _panels(titles: Iterable[str], width: float, height: float) -> tuple[Figure, list[Axes]]:
    names = list(titles)
    columns = min(len(names), 3)
    rows = math.ceil(len(names) / columns)
    figure = Figure((width * columns, height * rows), layout="constrained")
    axes: list[Axes] = []
    for number, title in enumerate(names, 1):
        axes.append(figure.add_subplot(rows, columns, number, title=title))
    return figure, axes


@matplotlib.rc_context(STYLE)
def bar_chart(
    panels: Mapping[str, Mapping[str, tuple[float, float | None]]], references: Mapping[str, float], unit: str
) -> Figure:
    """A bar is a mean and its spread. The references are lines across every panel."""
    bars = max(len(panel) for panel in panels.values())
    figure, axes = _panels(panels, 6, 1.5 + 0.35 * bars)
    top = max([*references.values(), *(v + (s or 0) for panel in panels.values() for v, s in panel.values())])
    lines = []
    for chart, panel in zip(axes, panels.values(), strict=True):
        for place, (value, spread) in enumerate(panel.values()):
            chart.barh(place, value, 0.6, xerr=spread, color="#9ecae1", capsize=3)
            chart.annotate(f"{value:.1f}", (0, place), (4, 0), textcoords="offset points", va="center")
        lines = [
            chart.axvline(v, **style) for v, style in zip(references.values(), REFERENCE_LINES, strict=False)
        ]
        chart.set_yticks(range(len(panel)), list(panel))
        chart.set(xlim=(0, 1.05 * top or 1), ylim=(bars - 0.5, -0.5), xlabel=unit)
    if lines:
        labels = [f"{name}: {value:.1f}" for name, value in references.items()]
        figure.legend(lines, labels, loc="outside lower center", ncols=2, frameon=False)
    return figure


@matplotlib.rc_context(STYLE)
def line_chart(
    panels: Mapping[str, Mapping[str, tuple[np.ndarray, np.ndarray]]],
    references: Sequence[str],
    x_title: str,
    y_title: str,
    x_labels: Sequence[str] = (),
) -> Figure:
    """Both axes are in percent, unless `x_labels` names the places 0, 1, 2… along x."""
    series = max(len(panel) for panel in panels.values())
    figure, axes = _panels(panels, 4.6, 3.9 + 0.1 * series)
    for chart, panel in zip(axes, panels.values(), strict=True):
        others = [name for name in panel if name not in references]
        styles: dict[str, Any] = dict(zip(references, REFERENCE_LINES, strict=False))
        for number, name in enumerate(others):
            turn, colour = divmod(number, len(_COLOURS))
            styles[name] = {"color": _COLOURS[colour], "linestyle": _DASHES[turn % len(_DASHES)]}
        marker = "." if x_labels else ""
        lines = [chart.plot(*panel[name], linewidth=1.1, marker=marker, **styles[name])[0] for name in panel]
        chart.set(xlabel=x_title, ylabel=y_title, ylim=(0, 101))
        if x_labels:
            chart.set_xticks(range(len(x_labels)), x_labels)
        else:
            chart.set_xlim(0, 100)
        chart.grid(alpha=0.25)
        place: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, -0.22)}
        chart.legend(lines, list(panel), ncols=2, frameon=False, fontsize=8, **place)
    return figure


@matplotlib.rc_context(STYLE)
def point_chart(
    points: Mapping[str, tuple[float, float, float | None]], x_title: str, y_title: str
) -> Figure:
    """A point is x, y and the spread of y. They are named in a legend, since rows often share an x."""
    figure, (chart,) = _panels([""], 7.5, max(3.8, 0.22 * len(points)))
    marks: list[Any] = []
    for number, (x, y, spread) in enumerate(points.values()):
        turn, colour = divmod(number, len(_COLOURS))
        style: Any = {"color": _COLOURS[colour], "marker": _MARKERS[turn % len(_MARKERS)], "linestyle": ""}
        marks.append(chart.errorbar(x, y, spread, capsize=3, **style))
    chart.set(xlabel=x_title, ylabel=y_title, xlim=(0, 1.1 * max(x for x, _, _ in points.values())))
    chart.grid(alpha=0.25)
    figure.legend(marks, list(points), loc="outside right center", frameon=False)
    return figure
