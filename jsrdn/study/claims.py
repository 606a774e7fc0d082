"""Whether a difference between two rows is more than noise."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy import stats

from jsrdn.evaluation.bootstrap import CONFIDENCE, interval
from jsrdn.evaluation.image_quality import IMAGE_SCORES
from jsrdn.study.evidence import Evidence
from jsrdn.study.running import Results, first_seeds
from jsrdn.study.spec import Claim, Study


class Verdict(StrEnum):
    HOLDS = "holds"
    WITHIN_NOISE = "within noise"
    REVERSED = "reversed"
    NOT_TESTABLE = "not testable at this budget"
    NO_INTERVAL = "no interval"
    NOT_RUN = "not run"


@dataclass(frozen=True)
class Finding:
    claim: Claim
    verdict: Verdict
    seeds: int = 0
    difference: float | None = None
    interval: tuple[float, float] | None = None
    seed_noise: float | None = None
    note: str = ""


def claims_of(study: Study, results: Results) -> list[Claim]:
    """The study's own, or else each row against the control or the first row."""
    if study.claims:
        return study.claims
    base = study.control or study.shown[0]
    with_ap = {name for name, runs in results.items() if any("AP" in r.metrics for r in runs.values())}
    return [
        Claim(row=name, over=base, metric="AP" if {name, base} <= with_ap else "PSNR")
        for name in study.shown
        if name != base
    ]


def seed_noise(scores: list[tuple[float, ...]], seeds: int) -> float | None:
    """How far seeds alone move a difference of two means over `seeds` seeds, 19 times in 20.

    `scores` has each row's by seed. Their spread is pooled, since two or three seeds say little of it.
    """
    # Rows that share a network repeat its scores, and one that learns nothing has no spread to add.
    varying = [row for row in sorted(set(scores)) if len(set(row)) > 1]
    if not (freedom := sum(len(row) - 1 for row in varying)):
        return None
    variance = sum(np.var(row) * len(row) for row in varying) / freedom
    return float(stats.t.ppf((1 + CONFIDENCE) / 2, freedom) * np.sqrt(2 * variance / seeds))


def rows_of_like_noise(claim: Claim, results: Results) -> list[str]:
    """Training on spoilt pairs varies far more with the seed, and says nothing of training on clean ones."""
    spoilt = {name: result.run.settings.data.corruption for name, result in first_seeds(results).items()}
    return [name for name in results if spoilt[name] in (spoilt[claim.row], spoilt[claim.over])]


def verdict_on(
    difference: float,
    bounds: tuple[float, float] | None,
    noise: float | None,
    converged: tuple[bool, bool],
    lower_wins: bool = False,
) -> Verdict:
    """`converged` is for the claim's two rows. One that had not converged can win, but not lose or draw."""
    if abs(difference) <= (noise or 0) or (bounds and bounds[0] <= 0 <= bounds[1]):
        return Verdict.WITHIN_NOISE if all(converged) else Verdict.NOT_TESTABLE
    won = (difference < 0) == lower_wins
    if not converged[won]:
        return Verdict.NOT_TESTABLE
    if bounds is None:
        return Verdict.NO_INTERVAL
    return Verdict.HOLDS if won else Verdict.REVERSED


def evaluate_claim(claim: Claim, results: Results, evidence: Evidence) -> Finding:
    scores = {
        name: {seed: r.metrics[claim.metric] for seed, r in runs.items() if claim.metric in r.metrics}
        for name, runs in results.items()
    }
    ours, theirs = scores.get(claim.row, {}), scores.get(claim.over, {})
    if not (seeds := sorted(ours.keys() & theirs.keys())):
        return Finding(claim, Verdict.NOT_RUN, note=f"One of the rows has no {claim.metric}.")
    difference = float(np.mean([ours[seed] - theirs[seed] for seed in seeds]))
    sides = {name: [results[name][seed] for seed in seeds] for name in (claim.row, claim.over)}
    bounds = None
    if evidence.units.enough:
        first, second = (
            np.mean([evidence.resampled(result, claim.metric) for result in sides[name]], axis=0)
            for name in (claim.row, claim.over)
        )
        bounds = interval(first - second, evidence.units.informative)
    noise = seed_noise(
        [tuple(scores[name].values()) for name in rows_of_like_noise(claim, results)], len(seeds)
    )
    lower_wins = claim.metric in IMAGE_SCORES and IMAGE_SCORES[claim.metric].lower_is_better
    converged = {name: all(r.run.converged is not False for r in side) for name, side in sides.items()}
    verdict = verdict_on(difference, bounds, noise, (converged[claim.row], converged[claim.over]), lower_wins)
    notes = [f"The SR network of '{name}' had not converged." for name in sides if not converged[name]]
    if claim.metric.startswith("AP"):
        a, b = (sides[name][0].run for name in (claim.row, claim.over))
        if a.detector_steps != b.detector_steps:
            notes.append(f"The detectors had {a.detector_steps} and {b.detector_steps} steps.")
        if a.settings.model.detector != b.settings.model.detector:
            notes.append("The detectors differ.")
    if noise is None and verdict in (Verdict.HOLDS, Verdict.REVERSED):
        notes.append("For these weights only: the noise of seeds is unknown.")
    return Finding(claim, verdict, len(seeds), difference, bounds, noise, " ".join(notes))
