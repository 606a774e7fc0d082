"""Reading a config file, and refusing keys that nothing would read."""

import copy
import json
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from mmengine.config import Config
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from jsrdn.compat import replaced_configs
from jsrdn.errors import UserError, first_line, suggest

# A wheel holds the configs inside the package; a checkout holds them beside it.
_PACKAGE = Path(__file__).parent
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"

Part = dict[str, Any]
Network = Literal["sr", "detector"]
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping) and (unknown := sorted(values.keys() - cls.model_fields.keys())):
            raise ValueError(f"unknown key '{unknown[0]}'. {suggest(unknown[0], cls.model_fields)}")
        return values


class LossSettings(Section):
    perceptual: Part | None = None
    content: Part | None = None
    adversarial: Part | None = None
    image_consistency: Part | None = None
    edge_consistency: Part | None = None
    spectral: Part | None = None


class ModelSettings(Section):
    sr: Part
    detector: Part | None
    frozen: list[Network] = []
    discriminator: Part | None = None
    losses: LossSettings = LossSettings()
    joint_only: list[str] = []
    cut_detection_gradient: bool = False
    hr_warmup: bool = False
    teacher_weight: NonNegativeFloat = 0.0

    @property
    def detector_learns(self) -> bool:
        return self.detector is not None and "detector" not in self.frozen

    @property
    def detector_warms_up(self) -> bool:
        return self.hr_warmup and self.detector_learns

    @model_validator(mode="after")
    def _check_loss_names(self) -> Self:
        for name in self.joint_only:
            if name not in LossSettings.model_fields:
                raise ValueError(f"joint_only names '{name}'. {suggest(name, LossSettings.model_fields)}")
        return self


class Corruption(Section):
    noise: Share = 0.0  # its standard deviation, as a share of the value range
    clouds: Share = 0.0  # the chance that a crop has some


class Resample(Section):
    gsd: PositiveFloat  # metres an HR pixel
    scale: PositiveInt


class DataSettings(Section):
    root: str
    gsd: PositiveFloat | None = None
    resample: Resample | None = None
    rgb_bands: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    crop: PositiveInt
    crop_scale: PositiveInt | None = None
    batch_size: PositiveInt
    on_object: Share = 0.75
    min_visible: Share = 0.3
    augment: list[Part] = []
    surround: NonNegativeInt = 0
    degrade: list[Part] = []
    test_degrade: list[Part] = []
    direct: Share = 0.0
    corruption: Corruption | None = None
    overfit: PositiveInt | None = None


class StepDecay(Section):
    factor: Annotated[float, Field(gt=0, le=1)]
    stairs: PositiveInt  # in each phase; a count, so that a rescaled schedule keeps its shape


class Schedule(Section):
    warmup_iters: NonNegativeInt
    joint_iters: PositiveInt
    only: Literal["warmup", "joint"] | None = None
    ramp: Share = 0.05
    step_decay: StepDecay | None = None
    joint_sr_lr_factor: PositiveFloat = 1.0
    val_interval: PositiveInt
    checkpoint_interval: PositiveInt

    @property
    def iters(self) -> int:
        return self.warmup_iters + self.joint_iters

    def rescaled(self, iters: int) -> "Schedule":
        """The same proportions in `iters` steps, with at least one joint step."""
        ratio = iters / self.iters
        warmup = min(round(self.warmup_iters * ratio), iters - 1)
        # In a very short run, validating at the scaled interval would cost more than the training.
        intervals = {
            name: max(round(getattr(self, name) * ratio), min(getattr(self, name), 50))
            for name in ("val_interval", "checkpoint_interval")
        }
        return self.model_copy(update={"warmup_iters": warmup, "joint_iters": iters - warmup, **intervals})


class Optimizers(Section):
    sr: Part
    detector: Part | None = None
    discriminator: Part | None = None


class Metrics(Section):
    lpips: bool | str = False  # True downloads VGG-16; a string is the path of its weights


class Runtime(Section):
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    workers: NonNegativeInt | None = None


class Settings(Section):
    """A whole config. docs/configuration.md explains each key."""

    model: ModelSettings
    data: DataSettings
    schedule: Schedule
    optimizers: Optimizers
    metrics: Metrics = Metrics()
    runtime: Runtime = Runtime()
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    custom_imports: Part | None = None

    @model_validator(mode="after")
    def _check_phases(self) -> Self:
        detector_waits = self.model.detector is not None and not self.model.detector_warms_up
        if self.schedule.only == "warmup" and detector_waits:
            raise ValueError(
                "a warm-up alone would leave the detector untrained. Set model.detector=None, "
                "or let it learn with model.hr_warmup"
            )
        return self

    def shaping_weights(self, exclude_defaults: bool = False) -> Part:
        """As JSON, without the machine, the data's place on it, and how a model is watched and scored."""
        free: Any = {
            "runtime": True,
            "metrics": True,
            "data": {"root", "test_degrade"},
            "schedule": {"val_interval", "checkpoint_interval"},
        }
        return self.model_dump(mode="json", exclude=free, exclude_defaults=exclude_defaults)


def find_config(path: Path, folder: Path = Path()) -> Path:
    """A file in `folder`, or the packaged config of that name."""
    if found := next(
        (p for p in (folder / path, CONFIGS / path, CONFIGS.parent / path) if p.is_file()), None
    ):
        return found
    packaged = [str(p.relative_to(CONFIGS)) for p in CONFIGS.rglob("*.py") if "_base_" not in p.parts]
    raise UserError(f"There is no config {path}. {suggest(path.name, packaged)}")


def read_config(path: Path, replace: Mapping[Path, Path] | None = None) -> Part:
    """The keys of a config and its bases. `replace` maps a file to the one that is read in its place."""
    found = find_config(path)
    search_path = sys.path.copy()
    sys.path += [str(found.parent.absolute()), str(Path.cwd())]  # for `custom_imports`
    try:
        with replaced_configs(replace or {}):
            everything = Config.fromfile(found, lazy_import=False).to_dict()
    except Exception as error:  # a config is a program, and can fail in any way
        raise UserError(f"Cannot read {path}: {first_line(error)}. Correct the config.") from error
    finally:
        sys.path[:] = search_path
    return {key: value for key, value in everything.items() if not key.startswith("_")}


def load_settings(path: Path, options: Mapping[str, Any] | None = None) -> Settings:
    """Reads a config, a file or the name of a packaged one, and applies `a.b.c=value` options."""
    return settings_of(read_config(path), path, options or {})


def settings_of(content: Part, path: Path, *options: Mapping[str, Any]) -> Settings:
    """Applies each set of options in turn to the keys that were read from `path`."""
    if "rows" in content:
        raise UserError(f"{path} is a study. Run it with: jsrdn study {path}")
    content = copy.deepcopy(content)
    for key, value in (item for each in options for item in each.items()):
        _assign(content, key, copy.deepcopy(value))
    try:
        json.dumps(content)  # a model file stores its parts as JSON
        return Settings.model_validate(content)
    except (TypeError, ValidationError) as error:
        raise UserError(f"In the config {path} or its options, {first_line(error)}") from error


def _assign(content: Part, key: str, value: Any) -> None:
    """Sets a dotted key. Whatever reads a dict checks its keys, so a new one is let through here."""
    node: Any = content
    names = key.split(".")
    for depth, name in enumerate(names, 1):
        index: str | int = name
        if isinstance(node, list) and name.isdigit() and int(name) < len(node):
            index = int(name)
        elif not isinstance(node, dict):
            parent = ".".join(names[: depth - 1])
            raise UserError(f"Cannot set '{key}': '{parent}' has no '{name}'. Set '{parent}' as a whole.")
        if depth == len(names):
            node[index] = value
        else:
            child = node.setdefault(name, {}) if isinstance(node, dict) else node[index]
            node[index] = node = list(child) if isinstance(child, tuple) else child


def first_difference(ours: Any, theirs: Any, where: str = "") -> str | None:
    """Words for the first key on which two JSON values differ, or None if they are equal."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in sorted(ours.keys() | theirs.keys(), key=lambda key: (key != "type", key)):
            if found := first_difference(ours.get(key), theirs.get(key), f"{where}.{key}".lstrip(".")):
                return found
        return None
    return None if ours == theirs else f"'{where}' is {theirs!r:.80} there and {ours!r:.80} here"
