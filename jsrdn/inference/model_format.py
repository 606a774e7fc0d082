"""The model file: tensors and their description in one safetensors file. docs/files.md has the format."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt, PositiveInt, model_validator
from safetensors import SafetensorError, safe_open

from jsrdn.errors import UserError, first_line
from jsrdn.inference.backends.base import TileGeometry
from jsrdn.limits import MAX_SCALE
from jsrdn.structures import Bands

FORMAT_VERSION = 6  # earlier ones are special cases, which the defaults of `Description` express
METADATA_KEY = "jsrdn"
CHECKSUM_KEY = "checksum"
GRAPH_PREFIX = "graph."  # the tensors that hold the bytes of an ONNX graph
ENLARGE, DETECT, DETECT_INT8 = (f"{GRAPH_PREFIX}{name}" for name in ("enlarge", "detect", "detect_int8"))

SHIPPED = Path("shipped")  # stands for the model in the package, wherever a model file is asked for
SHIPPED_FILE = Path(__file__).parents[1] / "weights" / "vehicles.safetensors"


# Whether each scene's exposure is evened out for the model, or `value_range` holds for all scenes.
Values = Literal["evened", "fixed"]
Box = tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat]


class Footprint(BaseModel):
    """Ground that a model trained on, without a path or a pixel."""

    picture: Annotated[str, Field(pattern="^[0-9a-f]{64}$")] | None = None  # a perceptual hash of the image
    part: Box = (0, 0, 1, 1)  # of the image, in shares of its sides
    patches: dict[str, Box] = {}  # the pixels that COWC patches cover of their scene, by a hash of its name
    cells: dict[str, list[tuple[FiniteFloat, FiniteFloat]]] = {}  # its outline in each square degree, by hash


class TrainingState(BaseModel):
    step: NonNegativeInt
    run: Any  # what identifies the config and the data
    scaler: dict[str, int | FiniteFloat]


class Description(BaseModel):
    format_version: PositiveInt = FORMAT_VERSION
    sr: dict[str, Any]
    detector: dict[str, Any] | None
    scale: int = Field(ge=1, le=MAX_SCALE)
    bands: int
    value_range: list[tuple[FiniteFloat, FiniteFloat]]  # for each band, the stored values that become 0 and 1
    values: Values = "fixed"
    rgb_bands: tuple[int, int, int] = (1, 2, 3)
    gsd: Annotated[FiniteFloat, Field(gt=0)] | None  # metres an HR pixel
    classes: list[str]
    score_threshold: float = Field(ge=0, le=1)
    trained_on: list[Footprint] = []
    training: TrainingState | None = None  # only in a checkpoint
    geometry: TileGeometry | None = None  # only with graphs

    @property
    def band_ranges(self) -> Bands:
        return Bands(tuple(self.value_range), tuple(band - 1 for band in self.rgb_bands))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.value_range) != self.bands or any(low >= high for low, high in self.value_range):
            raise ValueError("value_range needs a low and a higher value for each band")
        if not all(1 <= band <= self.bands for band in self.rgb_bands):
            raise ValueError("rgb_bands names a band that the model lacks")
        if self.detector and not self.classes:
            raise ValueError("a detector needs classes")
        if self.geometry and self.geometry.grid % self.scale:
            raise ValueError("its grid is no multiple of its scale")
        return self


def find_model(path: Path) -> Path:
    if path == SHIPPED and not path.is_file():
        return SHIPPED_FILE
    if not path.is_file():
        raise UserError(f"There is no model file {path}. Training writes final.safetensors in its folder.")
    if path.suffix.lower() == ".onnx":
        raise UserError(f"{path} is for other programs. For JSRDN, export the model to a .safetensors file.")
    return path


@contextmanager
def open_model(path: Path, framework: str) -> Iterator[tuple[Description, Any, int | None]]:
    """Yields the description, the open safetensors file and its checksum. Errors blame the file."""
    try:
        with safe_open(path, framework) as file:
            content = json.loads((file.metadata() or {})[METADATA_KEY])
            if content["format_version"] > FORMAT_VERSION:
                raise UserError(f"{path} has the newer format {content['format_version']}. Upgrade JSRDN.")
            yield Description.model_validate(content), file, content.get(CHECKSUM_KEY)
    except (SafetensorError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise UserError(
            f"{path} is damaged or is no JSRDN model file ({first_line(error)}). "
            "Use a .safetensors file that training wrote.\n"
            "For public ESRGAN weights, see variants/from_esrgan.py."
        ) from error


def read_description(path: Path) -> Description:
    with open_model(path, "np") as (description, _, _):
        return description


def checksum(tensors: Mapping[str, np.ndarray]) -> int:
    """safetensors notices a file that was cut short, but not one whose numbers have changed."""
    crc = 0
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].data, zlib.crc32(name.encode(), crc))
    return crc


def verify(tensors: Mapping[str, np.ndarray], expected: int | None) -> None:
    if expected is not None and expected != checksum(tensors):
        raise ValueError("its tensors don't match their checksum")


def read_graphs(path: Path) -> tuple[Description, dict[str, np.ndarray]] | None:
    """The description and all tensors, or None if the file has no graphs that can be trusted."""
    with open_model(path, "np") as (description, file, expected):
        # Without a checksum, another tool has changed the weights since the graphs were made.
        if description.geometry is None or expected is None:
            return None
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is no dict)
        verify(tensors, expected)
    return description, tensors


def require_bands(path: Path, description: Description, count: int, images: str) -> None:
    if description.bands != count:
        raise UserError(
            f"{path} takes {description.bands} bands, but {images} have {count}. "
            "Use a model that was trained on these bands."
        )
