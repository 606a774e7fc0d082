"""The keys of a config. Any other key is refused, since nothing would read it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from jsrdn import Device, Precision
from jsrdn.errors import suggest
from jsrdn.inference.model_format import Values
from jsrdn.limits import MAX_SCALE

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


class DataSource(Section):
    """The `data` keys that say how a folder is read and scored."""

    root: str
    gsd: PositiveFloat | None = None
    resample: Resample | None = None
    rgb_bands: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    class_field: str | None = None
    overfit: PositiveInt | None = None
    test_degrade: list[Part] = []
    test_reduce: Annotated[float, Field(ge=1, le=MAX_SCALE)] | None = None  # None: the model's scale


class DataSettings(DataSource):
    crop: PositiveInt
    crop_scale: PositiveInt | None = None
    batch_size: PositiveInt
    on_object: Share = 0.75
    min_visible: Share = 0.3
    augment: list[Part] = []
    surround: NonNegativeInt = 0
    degrade: list[Part] = []
    direct: Share = 0.0
    corruption: Corruption | None = None
    values: Values | None = None

    def values_for(self, has_boxes: bool) -> Values:
        """Unless `values` says otherwise, objects are sought at any exposure, and radiometry is kept."""
        return self.values or ("evened" if has_boxes else "fixed")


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
    threshold_objects: NonNegativeInt = 0  # with fewer in val, the starting detector's threshold is kept


class Runtime(Section):
    device: Device = "auto"
    precision: Precision = "auto"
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

    def training_keys(self, exclude_defaults: bool = False) -> Part:
        """The keys that decide what the weights become, as JSON: not hardware, paths or scoring."""
        free: Any = {
            "runtime": True,
            "metrics": True,
            "data": {"root", "test_degrade", "test_reduce"},
            "schedule": {"val_interval", "checkpoint_interval"},
        }
        return self.model_dump(mode="json", exclude=free, exclude_defaults=exclude_defaults)
