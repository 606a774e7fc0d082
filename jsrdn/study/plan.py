"""From a study's rows to the runs that it needs, each with its whole settings."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from jsrdn.config.loading import find_config, read_config, settings_of
from jsrdn.config.schema import Settings
from jsrdn.engine.setup import steps_of
from jsrdn.errors import UserError, first_line
from jsrdn.models.sr.base import build_sr
from jsrdn.study.spec import Row, Study

SHARED_DATA_KEYS = ("root", "gsd", "overfit", "rgb_bands", "sources")


@dataclass(frozen=True)
class PlannedRow:
    name: str
    spec: Row
    settings: Settings
    scale: int
    sr_learns: bool

    @property
    def steps(self) -> int:
        return len(steps_of(self.settings, self.sr_learns))

    @property
    def detector_steps(self) -> int:
        model = self.settings.model
        if model.detector_warms_up:
            return self.steps
        return self.settings.schedule.joint_iters if model.detector_learns else 0


@dataclass
class Plan:
    study: Study
    rows: dict[str, PlannedRow] = field(default_factory=dict)
    refused: dict[str, str] = field(default_factory=dict)  # row → why it cannot run
    jobs: list[tuple[str, int]] = field(default_factory=list)  # row and seed, in the order of running

    def sr_lineage(self, name: str) -> list[PlannedRow]:
        """A row, and the earlier ones that its SR weights came through."""
        row = self.rows[name]
        return [row, *(self.sr_lineage(row.spec.sr_from) if row.spec.sr_from else [])]


def make_plan(
    study: Study, folder: Path, data: str | None = None, iters: int | None = None, seeds: int | None = None
) -> Plan:
    """`folder` holds the study's file. `data`, `iters` and `seeds` apply to every row."""
    plan = Plan(study)
    replace = {find_config(Path(a), folder): find_config(Path(b), folder) for a, b in study.replace.items()}
    for name, row in study.rows.items():
        try:
            plan.rows[name] = _planned(name, row, _settings(row, plan, folder, replace, data, iters), plan)
        except UserError as error:
            plan.refused[name] = str(error)
        except Exception as error:  # a row may hold the user's own code
            plan.refused[name] = f"{type(error).__name__}: {first_line(error)}."

    counts = {name: seeds or row.seeds for name, row in study.rows.items()}
    for name in reversed(plan.rows):
        for source in study.rows[name].sources.values():
            counts[source] = max(counts[source], counts[name])
    # Seed by seed, so that a study that is cut short has whole tables.
    first = next((row.settings.seed for row in plan.rows.values()), 0)
    plan.jobs = [(n, first + i) for i in range(max(counts.values())) for n in plan.rows if i < counts[n]]
    return plan


def _settings(
    row: Row, plan: Plan, folder: Path, replace: dict[Path, Path], data: str | None, iters: int | None
) -> Settings:
    for needed in [*row.sources.values(), row.same_time_as]:
        if needed in plan.refused:
            raise UserError(f"It needs the row '{needed}', which failed.")
    path = find_config(Path(row.config), folder)
    content = read_config(path, replace)
    plain = settings_of(content, path).model_dump()
    shared = {key: value for key, value in plan.study.options.items() if not _in_an_absent_part(plain, key)}
    own = row.options | ({"data.root": data} if data else {})
    frozen = (shared | own).get("model.frozen", plain["model"]["frozen"])
    # A frozen network is the source row's, so that one protocol config serves every network.
    taken = {
        f"model.{network}": getattr(plan.rows[source].settings.model, network)
        for network, source in row.sources.items()
        if network in frozen
    }
    settings = settings_of(content, path, shared, taken, own)
    if iters:
        settings.schedule = settings.schedule.rescaled(iters)
    return settings


def _in_an_absent_part(node: Any, key: str) -> bool:
    """Whether a dotted key lies inside something that is None, such as a row's perceptual loss."""
    for name in key.split(".")[:-1]:
        if not isinstance(node, dict) or name not in node:
            return False
        if (node := node[name]) is None:
            return True
    return False


def _planned(name: str, row: Row, settings: Settings, plan: Plan) -> PlannedRow:
    first, model = next(iter(plan.rows.values()), None), settings.model
    if first and settings.seed != first.settings.seed:
        raise UserError(f"Its seed is not that of '{first.name}'. Set 'seed' in the study's options alone.")
    for key in SHARED_DATA_KEYS:
        if first and getattr(settings.data, key) != getattr(first.settings.data, key):
            raise UserError(f"Its data.{key} is not that of '{first.name}'. Give every row the same data.")
    if row.detector_from and not (model.detector and plan.rows[row.detector_from].settings.model.detector):
        raise UserError(f"It and '{row.detector_from}' must both have a detector. Correct its detector_from.")
    sr = build_sr(model.sr, "model.sr")
    sr_learns = "sr" not in model.frozen and any(True for _ in sr.parameters())
    if row.same_time_as and (model.detector is not None or not sr_learns):
        raise UserError(
            "same_time_as is for an SR network that trains alone, since compared detectors get equal steps. "
            "Set model.detector=None."
        )
    if row.same_time_as and not any(other.sr_learns for other in plan.sr_lineage(row.same_time_as)):
        raise UserError(
            f"'{row.same_time_as}' trains no SR network, so it has no time to give. Name another row."
        )
    return PlannedRow(name, row, settings, sr.scale, sr_learns)
