"""Going through a study's runs in order. A row that fails takes only its dependants with it."""

import gc
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import accumulate
from pathlib import Path

from jsrdn.errors import UserError, first_line
from jsrdn.study.runs import Run, RunStore
from jsrdn.utils.files import read_json
from jsrdn.utils.progress import Progress


@dataclass(frozen=True)
class Result:
    run: Run
    scores: Path
    metrics: dict[str, float]


Results = dict[str, dict[int, Result]]  # by row and seed


def first_seeds(results: Results) -> dict[str, Result]:
    return {name: next(iter(seeds.values())) for name, seeds in results.items()}


@dataclass
class Outcome:
    results: Results = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)  # row and seed in words → the cause
    trained: int = 0  # runs that were not found finished


def run_study(store: RunStore, on_result: Callable[[Outcome], None], progress: Progress) -> Outcome:
    plan, runs = store.plan, dict[tuple[str, int], Run]()
    outcome = Outcome(failures=dict(plan.refused))
    # A row that is given a time counts as the steps of its config, however many it takes.
    steps = [0, *accumulate(plan.rows[name].steps for name, _ in plan.jobs)]
    for number, (name, seed) in enumerate(plan.jobs, 1):
        row, title = plan.rows[name], f"[{number}/{len(plan.jobs)}] {name}, seed {seed}"
        progress.update("study", steps[number - 1], steps[-1], title)
        try:
            if lost := [source for source in row.spec.sources.values() if (source, seed) not in runs]:
                raise UserError(f"It needs the row '{lost[0]}', which failed.")
            sources = {network: runs[source, seed] for network, source in row.spec.sources.items()}
            folder = store.folder(row, seed, sources)
            row = replace(row, settings=store.settings(row, seed, folder))
            if not (reused := store.is_done(folder)):
                equal_time = f", the time of '{row.spec.same_time_as}'" if row.spec.same_time_as else ""
                progress.say(f"{title}: {row.steps} steps{equal_time}")
                store.train(row, folder, sources, progress)
                outcome.trained += 1
                gc.collect()  # a Runner refers to itself, and holds a model and its optimisers
            run = runs[name, seed] = store.load(row, folder, sources)
            metrics = {}
            if name in plan.study.shown:
                scores = store.score(run, progress)
                metrics = read_json(scores / "metrics.json")
                outcome.results.setdefault(name, {})[seed] = Result(run, scores, metrics)
        except Exception as error:  # a row may hold the user's own code
            cause = outcome.failures[f"{name}, seed {seed}"] = _explain(error, store.root / "errors.log")
            progress.say(f"{title}: failed. {cause}")
        else:
            shown = [f"{key} {metrics[key]:.2f}" for key in ("AP", "PSNR") if key in metrics]
            progress.say(", ".join([f"{title}: done{' before' * reused}", *shown]))
            if not reused:
                on_result(outcome)
    progress.update("study", steps[-1], steps[-1])
    return outcome


def _explain(error: Exception, log: Path) -> str:
    if isinstance(error, UserError):
        return str(error)
    with log.open("a", encoding="utf-8") as file:
        traceback.print_exception(error, file=file)
    return f"{type(error).__name__}: {first_line(error)}. The traceback is in {log.parent.name}/{log.name}."
