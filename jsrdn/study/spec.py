"""A study's config: its rows, and what the report makes of them. docs/studies.md explains each key."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, PositiveInt, ValidationError, model_validator

from jsrdn.config.loading import read_config
from jsrdn.config.schema import Network, Section
from jsrdn.errors import UserError, first_line, suggest


class Row(Section):
    config: str
    options: dict[str, Any] = {}
    sr_from: str | None = None
    detector_from: str | None = None
    same_time_as: str | None = None
    seeds: PositiveInt = 1

    @model_validator(mode="before")
    @classmethod
    def _from_a_config_name(cls, values: Any) -> Any:
        return {"config": values} if isinstance(values, str) else values

    @property
    def sources(self) -> dict[Network, str]:
        """For each network that doesn't start fresh, the row whose weights it takes."""
        named: dict[Network, str | None] = {"sr": self.sr_from, "detector": self.detector_from}
        return {network: row for network, row in named.items() if row is not None}


class Table(Section):
    title: str = ""
    rows: list[str] = Field(min_length=1)


class Claim(Section):
    """That `row` scores better than `over`."""

    row: str
    over: str
    metric: Literal["AP", "AP50", "AP75", "PSNR", "SSIM", "LPIPS", "SAM", "ERGAS", "consistency"] = "AP"
    text: str = ""
    paper: float | None = None


class Figures(Section):
    bars: dict[str, dict[str, str]] = {}
    strip: str | None = None
    methods: list[str] = []


class Study(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    title: str = "Study"
    rows: dict[str, Row] = Field(min_length=1)
    options: dict[str, Any] = {}
    replace: dict[str, str] = {}
    ceiling: str | None = None
    control: str | None = None
    tables: dict[str, Table] = {}
    claims: list[Claim] = []
    figures: Figures = Figures()

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        earlier: list[str] = []
        for name, row in self.rows.items():
            for needed in filter(None, [*row.sources.values(), row.same_time_as]):
                if needed not in earlier:
                    remedy = "Move it up." if needed in self.rows else suggest(needed, self.rows)
                    raise ValueError(f"row '{name}' needs '{needed}', which is no earlier row. {remedy}")
            earlier.append(name)
        for name in self.shown:
            if name not in self.rows:
                raise ValueError(f"there is no row '{name}'. {suggest(name, self.rows)}")
        return self

    @model_validator(mode="after")
    def _default_to_one_table(self) -> Self:
        self.tables = self.tables or {"1": Table(rows=list(self.rows))}
        return self

    @property
    def shown(self) -> list[str]:
        """The rows that the report needs scores of. The others only supply weights."""
        names = [name for table in self.tables.values() for name in table.rows]
        names += [name for claim in self.claims for name in (claim.row, claim.over)]
        names += [name for panel in self.figures.bars.values() for name in panel.values()]
        names += [*self.figures.methods, *filter(None, [self.figures.strip, self.ceiling, self.control])]
        return list(dict.fromkeys(names))


def load_study(path: Path) -> Study:
    content = read_config(path)
    if "rows" not in content:
        raise UserError(f"{path} has no 'rows', so it is no study. See docs/studies.md.")
    try:
        return Study.model_validate(content)
    except ValidationError as error:
        raise UserError(f"In the study {path}, {first_line(error)}") from error
