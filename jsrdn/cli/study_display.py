"""What a study prints: its progress and its findings."""

from typing import Any

from mmengine.hooks import Hook
from mmengine.runner import Runner
from rich.progress import Progress

from jsrdn.cli.display import console
from jsrdn.cli.progress import LogLines
from jsrdn.study.claims import Finding
from jsrdn.study.plan import Plan, PlannedRow


def print_findings(findings: list[Finding], basis: str) -> None:
    for finding in findings:
        claim = finding.claim
        size = "" if finding.difference is None else f" {finding.difference:+.3g}"
        console.print(f"  {claim.row} over {claim.over}, {claim.metric}{size}: {finding.verdict}")
    if findings:
        console.print(basis)


class StudyProgress(Hook):
    """A bar of all the study's steps. In a log file, a line now and then."""

    priority = "LOW"

    def __init__(self, progress: Progress, plan: Plan) -> None:
        self.progress, self.jobs = progress, plan.jobs
        # A row that is given a time counts as the steps of its config, however many it takes.
        self.weights = {name: row.steps for name, row in plan.rows.items()}
        self.total = sum(self.weights[name] for name, _ in plan.jobs)
        self.task = progress.add_task("study", total=self.total, note="")
        self.done, self.log = 0, LogLines()

    def _title(self, name: str, seed: int) -> str:
        return f"[{self.jobs.index((name, seed)) + 1}/{len(self.jobs)}] {name}, seed {seed}"

    def starting(self, row: PlannedRow, seed: int) -> Hook:
        self.row, self.title = row, self._title(row.name, seed)
        equal_time = f", the time of '{row.spec.same_time_as}'" if row.spec.same_time_as else ""
        console.print(f"{self.title}: {row.steps} steps{equal_time}")
        return self

    def after_train_iter(
        self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        step = self.row.steps - (runner.max_iters - runner.iter - 1)
        done = self.done + self.weights[self.row.name] * step / self.row.steps
        note = f"{self.title}: step {step}/{self.row.steps}"
        self.progress.update(self.task, completed=done, note=note)
        if self.log.is_due():
            console.print(f"{note}; {done / self.total:.0%} of the study")

    def finished(self, name: str, seed: int, metrics: dict[str, float], reused: bool) -> None:
        scores = [f"{key} {metrics[key]:.2f}" for key in ("AP", "PSNR") if key in metrics]
        self._close(name, seed, ", ".join(["done before" if reused else "done", *scores]))

    def failed(self, name: str, seed: int, cause: str) -> None:
        self._close(name, seed, f"failed. {cause}")

    def _close(self, name: str, seed: int, words: str) -> None:
        self.done += self.weights[name]
        self.progress.update(self.task, completed=self.done, note="")
        console.print(f"{self._title(name, seed)}: {words}")
