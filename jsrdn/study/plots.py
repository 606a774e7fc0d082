"""A study's charts: AP, AP against time, precision against recall, and recall by size."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure

from jsrdn.evaluation.detection import Matches
from jsrdn.structures import longer_sides
from jsrdn.study.costs import Costs
from jsrdn.study.evidence import Evidence
from jsrdn.study.running import Result, Results, first_seeds
from jsrdn.study.spec import Study
from jsrdn.study.tables import mean_ap
from jsrdn.visualization.charts import bar_chart, line_chart, point_chart

SIZE_CLASSES = 4
RECALLS = np.linspace(0, 100, 401)


def precision_curve(matches: Matches) -> np.ndarray:
    """At IoU 0.5 and for each of RECALLS, the best precision at that recall or more, in percent."""
    hits = matches.hit[0, matches.counted[0]].cumsum()
    best = np.maximum.accumulate((100 * hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return np.append(best, 0)[np.searchsorted(100 * hits / len(matches.truth), RECALLS)]


def size_classes(boxes: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each box's class by its longer side, with about as many boxes in each, and the classes' names."""
    sides = longer_sides(boxes).round()
    starts = np.unique(np.quantile(sides, np.arange(SIZE_CLASSES) / SIZE_CLASSES, method="lower"))
    classes = np.searchsorted(starts, sides, side="right") - 1
    spans = zip(pairwise([*starts, sides.max() + 1]), np.bincount(classes), strict=True)
    return classes, [f"{a:.0f}{f'–{b - 1:.0f}' if b - a > 1 else ''}\n({count})" for (a, b), count in spans]


def draw_plots(study: Study, results: Results, evidence: Evidence, costs: Costs) -> dict[str, Figure]:
    """None of them for a study without detectors."""
    ap = {name: mean for name in study.shown if (mean := mean_ap(results, name))}
    if not ap:
        return {}
    references = [name for name in (study.ceiling, study.control) if name is not None and name in ap]
    wanted = study.figures.bars or {"": {name: name for name in ap}}
    bars = {title: {k: ap[row] for k, row in rows.items() if row in ap} for title, rows in wanted.items()}
    figures = {}
    if any(bars.values()):
        figures["ap"] = bar_chart(bars, {name: ap[name].value for name in references}, "AP")
    points = {name: (costs[name]["seconds_per_megapixel"], *mean) for name, mean in ap.items()}
    figures["ap_against_time"] = point_chart(points, "seconds per megapixel of HR ground", "AP")

    classes, sizes = size_classes(evidence.matches(first_seeds(results)[next(iter(ap))]).truth.boxes)

    def recall_by_size(result: Result) -> np.ndarray:
        found = evidence.matches(result).truth_scores >= result.metrics["score_threshold"]
        return 100 * np.bincount(classes, found) / np.bincount(classes)

    def by_table(x: np.ndarray, curve: Callable[[Result], np.ndarray]) -> dict[str, dict]:
        means = {name: (x, np.mean([curve(r) for r in results[name].values()], axis=0)) for name in ap}
        panels = {f"Table {k}": {n: means[n] for n in t.rows if n in ap} for k, t in study.tables.items()}
        return {title: panel for title, panel in panels.items() if panel} or {"": means}

    curves = by_table(RECALLS, lambda result: precision_curve(evidence.matches(result)))
    figures["precision_recall"] = line_chart(curves, references, "recall, %", "precision, %")
    recalls = by_table(np.arange(len(sizes)), recall_by_size)
    x_title = "longer side in HR pixels (objects)"
    figures["recall_by_size"] = line_chart(recalls, references, x_title, "recall, %", sizes)
    return figures
