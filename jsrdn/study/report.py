"""A study's files: results.csv, claims.csv, figures/ and report.html."""

import base64
import math
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from jsrdn import __version__
from jsrdn.config.schema import Settings
from jsrdn.deploy.hardware import Hardware
from jsrdn.errors import UserError
from jsrdn.evaluation import lpips
from jsrdn.evaluation.false_alarms import EQUAL_RECALL
from jsrdn.evaluation.image_quality import IMAGE_SCORES
from jsrdn.study.claims import Finding, claims_of, evaluate_claim
from jsrdn.study.costs import Costs, measure_costs
from jsrdn.study.evidence import Evidence
from jsrdn.study.pictures import draw_pictures, strip_row
from jsrdn.study.plots import draw_plots
from jsrdn.study.running import Outcome, Results, first_seeds
from jsrdn.study.runs import RunStore
from jsrdn.study.spec import Study
from jsrdn.study.spot import busiest_spot
from jsrdn.study.tables import figures_of, mean_of, write_claims, write_results
from jsrdn.utils.files import atomic_write
from jsrdn.visualization.charts import STYLE

RESULTS, CLAIMS, REPORT, FIGURES = "results.csv", "claims.csv", "report.html", "figures"
DIGITS = {"AP": 1, "AP50": 1, "AP75": 1} | {name: score.digits for name, score in IMAGE_SCORES.items()}


class Column(NamedTuple):
    key: str
    heading: str
    digits: int
    with_spread: bool = False


COLUMNS = [
    *(Column(name, name, DIGITS[name], with_spread=True) for name in ("AP", "AP50", *IMAGE_SCORES)),
    Column("gap_closed", "gap closed, %", 0),
    Column("false_alarms", "false alarms per km²", 0, with_spread=True),
    Column(f"false_alarms_R{EQUAL_RECALL}", f"the same at {EQUAL_RECALL}% recall", 0, with_spread=True),
    Column("val_AP", "AP on val", 1, with_spread=True),
    Column("detector_steps", "detector steps", 0),
    Column("sr_steps", "SR steps", 0),
    Column("sr_minutes", "SR min.", 1),
    Column("sr_parameters", "SR params", 0),
    Column("parameters", "all params", 0),
    Column("GFLOPs", "GFLOPs per Mpx", 0),
    Column("seconds_per_megapixel", "seconds per Mpx", 2),
]
CAPTIONS = {
    "ap": "AP. A whisker is the standard deviation over seeds.",
    "ap_against_time": "AP against the time that SR and detector take. A whisker is as above.",
    "strip": "{strip}: from the LR input to the boxes.",
    "detections": "Each method's detections, at its own score threshold and IoU 0.5.",
    "comparison": "HR, the LR input, and what each method makes of it.",
    "zoom": "Details of the same ground, or its objects from small to large. Equal images are shown once.",
    "precision_recall": "Precision against recall at IoU 0.5, over all classes. Means over seeds.",
    "recall_by_size": "Recall by object size, at each run's score threshold and IoU 0.5. Means over seeds.",
}


def claim_work_dir(work_dir: Path) -> None:
    """A study rewrites its own report, but not someone else's files of those names."""
    marker = work_dir / ".jsrdn-study"
    if not marker.exists():
        for name in (RESULTS, CLAIMS, REPORT, FIGURES):
            if (work_dir / name).exists():
                raise UserError(f"{work_dir / name} is not from a study. Choose another --work-dir.")
        work_dir.mkdir(parents=True, exist_ok=True)
        marker.touch()


def write_report(store: RunStore, outcome: Outcome, work_dir: Path) -> tuple[list[Finding], str]:
    """Returns the findings, and the words for what their intervals rest on."""
    study, results, data = store.plan.study, outcome.results, store.data
    write_results(work_dir / RESULTS, study, results, {}, store.split)  # safe, whatever happens below
    evidence = Evidence(data, store.split)
    grid = math.lcm(*(row.scale for row in store.plan.rows.values()))
    spot = busiest_spot(evidence.records, grid)
    runs = {name: result.run for name, result in first_seeds(results).items()}
    costs = measure_costs(runs, spot.record, grid, store.root)
    write_results(work_dir / RESULTS, study, results, costs, store.split)
    findings = [evaluate_claim(claim, results, evidence) for claim in claims_of(study, results)]
    write_claims(work_dir / CLAIMS, findings)

    drawn = {**draw_plots(study, results, evidence, costs), **draw_pictures(study, results, evidence, spot)}
    figures = []
    for name, caption in CAPTIONS.items():
        path = work_dir / FIGURES / f"{name}.png"
        if name in drawn:
            _save(drawn[name], path)
            figures.append(
                (
                    caption.format(strip=strip_row(study, results)),
                    base64.b64encode(path.read_bytes()).decode(),
                )
            )
        else:
            path.unlink(missing_ok=True)  # it would be of an earlier state of the study

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("jsrdn.study", ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = pages.get_template(REPORT).render(
        study=study,
        data=data,
        data_name=data.root.resolve().name,
        split=store.split,
        objects=sum(record.objects.count for record in evidence.records),
        units=evidence.units,
        failures=outcome.failures,
        findings=findings,
        digits=DIGITS,
        tables={key: _table(table.rows, study, results, costs) for key, table in study.tables.items()},
        figures=figures,
        spot=spot,
        shares_vgg=any(_shares_vgg(run.settings) for run in runs.values()),
        hardware=sorted({str(Hardware.choose(run.settings.runtime)) for run in runs.values()}),
        version=__version__,
    )
    with atomic_write(work_dir / REPORT) as partial:
        partial.write_text(page, encoding="utf-8")
    return findings, str(evidence.units)


def _shares_vgg(settings: Settings) -> bool:
    """Whether LPIPS judges a model with the network that it was trained to please."""
    perceptual = settings.model.losses.perceptual or {}
    return bool(settings.metrics.lpips) and perceptual.get("network") == lpips.NETWORK


def _table(names: list[str], study: Study, results: Results, costs: Costs) -> dict[str, Any]:
    runs = {n: [figures_of(n, r, study, results, costs) for r in results.get(n, {}).values()] for n in names}
    means = {n: {c: mean_of(run.get(c.key) for run in runs[n]) for c in COLUMNS} for n in names}
    columns = [column for column in COLUMNS if any(means[name][column] for name in names)]
    rows = [
        {
            "name": name,
            "seeds": len(runs[name]),
            "means": means[name],
            "unconverged": any(result.run.converged is False for result in results.get(name, {}).values()),
        }
        for name in names
    ]
    return {"columns": columns, "rows": rows}


def _save(picture: Figure | np.ndarray, path: Path) -> None:
    with atomic_write(path) as partial:
        if isinstance(picture, Figure):
            with matplotlib.rc_context(STYLE):
                picture.savefig(partial, format="png", dpi=110, bbox_inches="tight")
        else:
            Image.fromarray(picture).save(partial, "PNG")
