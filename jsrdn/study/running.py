"""Going through a study's runs in order. A row that fails takes only its dependants with it."""

import gc
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from mmengine.hooks import Hook

from jsrdn.errors import UserError, first_line
from jsrdn.files import read_json
from jsrdn.study.plan import PlannedRow
from jsrdn.study.runs import Run, RunStore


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


class Listener(Protocol):
    def starting(self, row: PlannedRow, seed: int) -> Hook:
        """Called before a run trains. The hook sees its steps."""

    def finished(self, name: str, seed: int, metrics: dict[str, float], reused: bool) -> None: ...

    def failed(self, name: str, seed: int, cause: str) -> None: ...


def run_study(store: RunStore, listener: Listener, on_result: Callable[[Outcome], None]) -> Outcome:
    plan, runs = store.plan, dict[tuple[str, int], Run]()
    outcome = Outcome(failures=dict(plan.refused))
    for name, seed in plan.jobs:
        row = plan.rows[name]
        try:
            if lost := [source for source in row.spec.sources.values() if (source, seed) not in runs]:
                raise UserError(f"It needs the row '{lost[0]}', which failed.")
            sources = {network: runs[source, seed] for network, source in row.spec.sources.items()}
            folder = store.folder(row, seed, sources)
            row = replace(row, settings=store.settings(row, seed, folder))
            if not (reused := store.is_done(folder)):
                store.train(row, folder, sources, [listener.starting(row, seed)])
                outcome.trained += 1
                gc.collect()  # a Runner refers to itself, and holds a model and its optimisers
            run = runs[name, seed] = store.load(row, folder, sources)
            metrics = {}
            if name in plan.study.shown:
                scores = store.score(run)
                metrics = read_json(scores / "metrics.json")
                outcome.results.setdefault(name, {})[seed] = Result(run, scores, metrics)
        except Exception as error:  # a row may hold the user's own code
            cause = outcome.failures[f"{name}, seed {seed}"] = _explain(error, store.root / "errors.log")
            listener.failed(name, seed, cause)
        else:
            listener.finished(name, seed, metrics, reused)
            if not reused:
                on_result(outcome)
    return outcome


def _explain(error: Exception, log: Path) -> str:
    if isinstance(error, UserError):
        return str(error)
    with log.open("a", encoding="utf-8") as file:
        traceback.print_exception(error, file=file)
    return f"{type(error).__name__}: {first_line(error)}. The traceback is in {log.parent.name}/{log.name}."
