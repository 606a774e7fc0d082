"""Training and scoring one row under one seed, or finding that it has been done."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from jsrdn.config.schema import Network, Settings
from jsrdn.datasets.records import SplitData
from jsrdn.engine.checkpoint import FINAL
from jsrdn.engine.testing import config_evaluator, run_test
from jsrdn.engine.timing import StepTimer, estimate_training_seconds
from jsrdn.engine.training import train
from jsrdn.evaluation.image_quality import Sums
from jsrdn.models.model_file import ModelFile
from jsrdn.study.convergence import GainHook
from jsrdn.study.fingerprints import settings_digest, split_digest
from jsrdn.study.plan import Plan, PlannedRow
from jsrdn.utils.files import digest, file_digest, read_json, write_json
from jsrdn.utils.progress import Progress

RECORD = "run.json"  # written last: a folder without it is unfinished


@dataclass(frozen=True)
class Run:
    """A trained model. Its steps and seconds include those of the runs that it took weights from."""

    folder: Path
    settings: Settings
    sr_steps: int
    sr_seconds: float
    detector_steps: int
    converged: bool | None  # judged only for an SR network whose steps were set by time
    val: dict[str, float]

    @property
    def model(self) -> Path:
        return self.folder / FINAL


class RunStore:
    """A run's folder is named by a digest of all that it depends on, so a changed run gets a new one."""

    def __init__(self, plan: Plan, data: SplitData, split: str, work_dir: Path) -> None:
        self.plan, self.data, self.split, self.root = plan, data, split, work_dir / "runs"
        splits = dict.fromkeys(("train", "val", split))
        for name, row in product(splits, plan.rows.values()):
            data.split(name, bool(row.settings.model.detector))  # refuse now, not row by row
        self.digests = {name: split_digest(data, name) for name in splits}
        self._bicubic: dict[object, Sums] = {}
        self._seconds: dict[str, float] = {}
        self.root.mkdir(parents=True, exist_ok=True)

    def folder(self, row: PlannedRow, seed: int, sources: Mapping[Network, Run]) -> Path:
        key = digest(
            settings_digest(row.settings.model_copy(update={"seed": seed})),
            [self.digests["train"], self.digests["val"]],
            {network: file_digest(run.model) for network, run in sources.items()},
            [settings_digest(other.settings) for other in self._time_givers(row)],
        )
        label = re.sub(r"[^a-z0-9]+", "-", row.name.lower())[:60].strip("-") or "row"
        return min(self.root.glob(f"*-{key}"), default=self.root / f"{label}-seed{seed}-{key}")

    def settings(self, row: PlannedRow, seed: int, folder: Path) -> Settings:
        """With the steps that fill the row's time, if it has one. They are measured once."""
        schedule = row.settings.schedule
        if row.spec.same_time_as:
            if not (folder / "steps.json").exists():
                share = self._allowed_seconds(row) / estimate_training_seconds(row.settings, self.data)
                write_json(folder / "steps.json", max(1, round(schedule.iters * share)))
            schedule = schedule.rescaled(read_json(folder / "steps.json"))
        # A validation costs as much as many steps, and the study reads only the last.
        schedule = schedule.model_copy(update={"val_interval": schedule.iters})
        return row.settings.model_copy(update={"seed": seed, "schedule": schedule})

    def _allowed_seconds(self, row: PlannedRow) -> float:
        """Measured now, not taken from the other row's record, which may be of another machine."""
        for other in self._time_givers(row):
            if other.name not in self._seconds:
                self._seconds[other.name] = estimate_training_seconds(other.settings, self.data)
        return sum(self._seconds[other.name] for other in self._time_givers(row))

    def _time_givers(self, row: PlannedRow) -> list[PlannedRow]:
        lineage = self.plan.sr_lineage(row.spec.same_time_as) if row.spec.same_time_as else []
        return [other for other in lineage if other.sr_learns]

    @staticmethod
    def is_done(folder: Path) -> bool:
        return (folder / RECORD).exists() and (folder / FINAL).exists()

    def train(
        self, row: PlannedRow, folder: Path, sources: Mapping[Network, Run], progress: Progress
    ) -> None:
        """`row` has the settings that `settings` returned."""
        schedule = row.settings.schedule
        timer = StepTimer(folder / "step_seconds.json", schedule.checkpoint_interval)
        gains = GainHook(folder / "gain_over_bicubic.json", row.settings, self.data.split("val"))
        hooks = [timer, *([gains] if row.spec.same_time_as else [])]
        starts = {network: ModelFile.read(run.model) for network, run in sources.items()}
        options: Any = {"validate": row.settings.model.detector is not None, "progress": progress}
        train(row.settings, self.data, folder, resume=True, starts=starts, hooks=hooks, **options)
        converged = gains.converged if row.spec.same_time_as else None
        write_json(folder / RECORD, {"seconds": timer.seconds(schedule), "converged": converged}, indent=2)

    def load(self, row: PlannedRow, folder: Path, sources: Mapping[Network, Run]) -> Run:
        record = read_json(folder / RECORD)
        sr_steps, sr_seconds = (row.steps, record["seconds"]) if row.sr_learns else (0, 0.0)
        detector_steps = row.detector_steps
        converged = record["converged"]
        if sr := sources.get("sr"):
            sr_steps, sr_seconds = sr_steps + sr.sr_steps, sr_seconds + sr.sr_seconds
            converged = converged if row.sr_learns else sr.converged
        if detector := sources.get("detector"):
            detector_steps += detector.detector_steps
        val = read_json(folder / "val_metrics.json")
        return Run(folder, row.settings, sr_steps, sr_seconds, detector_steps, converged, val)

    def score(self, run: Run, progress: Progress) -> Path:
        """The folder with the run's scores on the split."""
        scoring = [run.settings.metrics.lpips, run.settings.data.test_degrade, run.settings.data.test_reduce]
        key = digest(self.digests[self.split], file_digest(run.model), *scoring)
        scores = run.folder / f"{self.split}-{key}" / "metrics.json"
        # LPIPS's weights may have been out of reach the last time.
        if not scores.exists() or (run.settings.metrics.lpips and "LPIPS" not in read_json(scores)):
            file = ModelFile.read(run.model)
            evaluator = config_evaluator(run.settings, file, self.data, self.split, progress)
            evaluator.bicubic = self._bicubic
            run_test(evaluator, self.data, self.split, scores.parent, progress=progress)
        return scores.parent
