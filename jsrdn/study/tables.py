"""A study's numbers: a line for each run, and their means over seeds."""

import csv
import statistics
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from jsrdn.evaluation.centres import CENTRE_SCORES
from jsrdn.evaluation.false_alarms import FALSE_ALARM_SCORES
from jsrdn.study.claims import Finding
from jsrdn.study.costs import Costs
from jsrdn.study.running import Result, Results
from jsrdn.study.spec import Study
from jsrdn.utils.files import atomic_write

METRICS = "AP AP50 AP75 precision recall F1 score_threshold PSNR SSIM PSNR_bicubic SSIM_bicubic"
MORE_METRICS = "LPIPS SAM ERGAS consistency LPIPS_bicubic SAM_bicubic ERGAS_bicubic consistency_bicubic"
COSTS = "sr_parameters parameters GFLOPs seconds_per_megapixel"
TRAINING = "val_AP val_PSNR detector_steps sr_steps sr_minutes"
RESULT_COLUMNS = f"table row seed {METRICS} gap_closed {TRAINING} {COSTS} split run {MORE_METRICS}".split()
RESULT_COLUMNS += [*FALSE_ALARM_SCORES, *CENTRE_SCORES]
CLAIM_COLUMNS = [
    "claim",
    "row",
    "over",
    "metric",
    "seeds",
    "difference",
    "low",
    "high",
    "seed_noise",
    "paper",
    "verdict",
    "note",
]


class Mean(NamedTuple):
    value: float
    spread: float | None  # the standard deviation over seeds


def mean_of(values: Iterable[float | None]) -> Mean | None:
    if not (known := [value for value in values if value is not None]):
        return None
    return Mean(statistics.fmean(known), statistics.stdev(known) if len(set(known)) > 1 else None)


def mean_ap(results: Results, name: str | None) -> Mean | None:
    return mean_of(result.metrics.get("AP") for result in results.get(name or "", {}).values())


def figures_of(name: str, result: Result, study: Study, results: Results, costs: Costs) -> dict[str, Any]:
    """All that the tables say of one run."""
    run, gap = result.run, None
    ceiling, control = mean_ap(results, study.ceiling), mean_ap(results, study.control)
    if "AP" in result.metrics and ceiling and control and ceiling.value > control.value:
        gap = 100 * (result.metrics["AP"] - control.value) / (ceiling.value - control.value)
    return {
        **result.metrics,
        "gap_closed": gap,
        "val_AP": run.val.get("AP"),
        "val_PSNR": run.val.get("PSNR"),
        "detector_steps": run.detector_steps or None,
        "sr_steps": run.sr_steps or None,
        "sr_minutes": run.sr_seconds / 60 or None,
        **costs.get(name, {}),
    }


def write_results(path: Path, study: Study, results: Results, costs: Costs, split: str) -> None:
    placed = [(key, name) for key, table in study.tables.items() for name in table.rows]
    placed += [("", name) for name in study.shown if all(name != other for _, other in placed)]
    lines = [
        {"table": key, "row": name, "seed": seed, "split": split, "run": result.run.folder.name}
        | figures_of(name, result, study, results, costs)
        for key, name in placed
        for seed, result in results.get(name, {}).items()
    ]
    _write_csv(path, RESULT_COLUMNS, lines)


def write_claims(path: Path, findings: list[Finding]) -> None:
    lines = [
        vars(finding.claim)
        | vars(finding)
        | {"claim": finding.claim.text, **dict(zip(("low", "high"), finding.interval or (), strict=False))}
        for finding in findings
    ]
    _write_csv(path, CLAIM_COLUMNS, lines)


def _write_csv(path: Path, columns: list[str], lines: Iterable[Mapping[str, Any]]) -> None:
    with atomic_write(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows([_cell(line.get(column)) for column in columns] for line in lines)


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return round(value, 5) if isinstance(value, float) else value
