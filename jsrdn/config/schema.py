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


Jitter = Annotated[float, Field(ge=1, le=2)]  # objects look up to this much larger or smaller


class Resolutions(Section):
    gsd: PositiveFloat  # metres a pixel at the detector
    inputs: list[PositiveFloat] = Field(min_length=1)  # metres a pixel; each crop draws one
    jitter: Jitter = 1.0


class Effect(Section):
    """With the chance `p`, a crop gets it at a strength between `low` and `high`."""

    p: Share
    low: NonNegativeFloat
    high: Annotated[float, Field(ge=0, le=100)]

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.low > self.high:
            raise ValueError("low is above high")
        return self


MAX_LATITUDE, MAX_NOISE = 85, 0.5


class SensorSettings(Section):
    """Lengths are in LR pixels."""

    clean: Share = 0.0  # the share of crops that are only reduced
    bloom: Effect | None = None  # the light that is added to white, in multiples of it
    blur: Effect | None = None  # a Gaussian's sigma
    oversampling: Effect | None = None  # how much larger the sensor's pixels are: 0.4 is 40%
    fringes: Effect | None = None  # how far an object moves between bands
    colour_blur: Effect | None = None  # a Gaussian's sigma
    tint: Effect | None = None  # how unequally the bands get the fine detail
    noise: Effect | None = None  # its standard deviation, as a share of the value range
    sharpening: Effect | None = None  # the amount of an unsharp mask
    regridding: Effect | None = None  # how much finer the grid of a nearest-neighbour copy is
    degrees: Effect | None = None  # the latitude of a copy in geographic coordinates
    jpeg: Effect | None = None  # the quality

    @model_validator(mode="after")
    def _check_units(self) -> Self:
        if self.noise and self.noise.high > MAX_NOISE:
            raise ValueError(
                f"noise is a share of the value range, of at most {MAX_NOISE}: 0.02 is 5 grey levels"
            )
        if self.jpeg and self.jpeg.low < 1:
            raise ValueError("jpeg is a quality from 1 to 100")
        if self.degrees and self.degrees.high > MAX_LATITUDE:
            raise ValueError(f"degrees is a latitude, of at most {MAX_LATITUDE}")
        return self


class Pasting(Section):
    p: Share  # the chance that a crop gets rows of cut-outs
    long: Share = 0.5  # the share of those whose vehicles are long
    coarsest: PositiveFloat | None = None  # metres a pixel: coarser images give no cut-outs


class Source(Section):
    """One of several folders that a run trains on."""

    root: str  # from data.root
    share: PositiveFloat
    boxes: bool = True  # or it trains SR alone
    labels: str | None = None  # a COCO file that is kept apart from the images
    exclude: list[str] = []
    gsd: PositiveFloat | None = None
    rgb_bands: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    class_field: str | None = None
    box_margin: Annotated[float, Field(ge=-0.5)] = 0.0  # metres
    on_object: Share | None = None
    augment: list[Part] = []  # before data.augment
    inputs: list[PositiveFloat] = []  # in the place of data.resolutions.inputs
    jitter: Jitter | None = None  # and of its jitter
    sensor: SensorSettings | None = None  # in the place of data.sensor
    pasting: Share | None = None  # in the place of data.pasting.p
    val: bool = True  # whether its val split takes part in validation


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
    sources: dict[str, Source | None] = {}  # None removes one that a base config has
    resolutions: Resolutions | None = None
    sensor: SensorSettings | None = None
    pasting: Pasting | None = None
    crop: PositiveInt
    crop_scale: PositiveInt | None = None
    batch_size: PositiveInt
    on_object: Share = 0.75
    on_negative: Share = 0.0
    hard_negatives: str | None = None  # a file of more of them, for any layout
    long_weight: Annotated[int, Field(ge=1, le=100)] = 1
    min_visible: Share = 0.3
    augment: list[Part] = []
    surround: NonNegativeInt = 0
    degrade: list[Part] = []
    direct: Share = 0.0
    corruption: Corruption | None = None
    values: Values | None = None

    @model_validator(mode="after")
    def _check_routes(self) -> Self:
        for key in ("resample", "direct", "crop_scale"):
            if self.resolutions and getattr(self, key):
                raise ValueError(f"resolutions decides each crop's size and route, so remove {key}")
        if not self.resolutions and any(
            source.inputs or source.jitter for source in self.used_sources.values()
        ):
            raise ValueError("a source's inputs and jitter need data.resolutions")
        if not self.pasting and any(source.pasting for source in self.used_sources.values()):
            raise ValueError("a source's pasting needs data.pasting")
        if self.hard_negatives and not self.on_negative:
            raise ValueError(
                "hard_negatives have no effect while on_negative is 0, so set it, such as to 0.6"
            )
        return self

    @property
    def used_sources(self) -> dict[str, Source]:
        return {name: source for name, source in self.sources.items() if source}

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
    threshold: Share | None = None  # None lets validation choose the score threshold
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
            "data": {
                **dict.fromkeys(("root", "test_degrade", "test_reduce"), True),
                "sources": {"__all__": {"root", "labels", "val"}},
            },
            "schedule": {"val_interval", "checkpoint_interval"},
        }
        return self.model_dump(mode="json", exclude=free, exclude_defaults=exclude_defaults)
