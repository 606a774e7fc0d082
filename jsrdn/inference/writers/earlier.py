"""The results that a folder already holds under a scene's name, and whether this very run made them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from jsrdn import __version__
from jsrdn.inference.job import Job
from jsrdn.inference.pipeline import Options
from jsrdn.inference.predictor import Predictor
from jsrdn.inference.writers.image import RUN_TAG, sr_tags
from jsrdn.inference.writers.names import PREVIEW_ENDING, SR_ENDING
from jsrdn.inference.writers.preview import preview_stamp
from jsrdn.raster.georeference import enlarged_georeferencing
from jsrdn.raster.opening import opened
from jsrdn.utils.files import digest, file_digest

HEAD_BYTES = 2**14
DERIVED = (".aux.xml", ".aux", ".ovr", ".rrd")
OUR_BOXES = re.compile(rb'"jsrdn": ?\{|^\[\n(\]\n$|\{"bbox": [^}]*"score")')
STAMP = re.compile(rb'"run": ?"(\w+-\w+)"')


class Stamp(NamedTuple):
    """Digests of all that decides the image, and of all that decides the boxes."""

    image: str = ""
    boxes: str = ""

    @classmethod
    def of(cls, predictor: Predictor, sources: list[Path], options: Options, job: Job) -> "Stamp":
        # QGIS adds statistics and overviews beside an input, so of such sidecars only the meaning counts.
        files = (path for path in sources if not path.name.lower().endswith(DERIVED) and os.path.isfile(path))  # noqa: PTH113
        with opened(job.scene.image.path) as file:
            meaning = repr((enlarged_georeferencing(file, 1), job.scene.image.layout, job.scene.nodata))
        contents = sorted(map(file_digest, files))
        image = digest(__version__, predictor.name, predictor.backend.precision, contents, meaning)
        # Not --gsd itself, which means nothing to a file that states its own.
        gsd = job.scene.image.gsd or options.gsd
        return cls(image, digest(image, f"{gsd or 0:.6g}", job.box_pass and job.box_pass.min_score))

    def __str__(self) -> str:
        return "-".join(self)


@dataclass(frozen=True)
class EarlierResults:
    """The SR image and the preview carry the stamp, or else the GeoJSON, or a hidden file beside the JSON."""

    images: list[Path]
    boxes: list[Path]
    others: list[Path]  # the preview, the hidden file, and what QGIS has left beside the image
    stamp: Stamp

    @classmethod
    def find(cls, folder: Path, name: str, targets: list[Path]) -> "EarlierResults":
        """Files in the way of `targets`, whoever wrote them, and our own other results."""
        candidates = (folder / f"{name}{SR_ENDING}{suffix}" for suffix in (".tif", ".png"))
        tags = {path: sr_tags(path) for path in candidates if path.exists()}
        images = [path for path in tags if tags[path] or path in targets]
        heads = {
            path: _head(path)
            for path in (folder / f"{name}{end}" for end in (".geojson", ".json"))
            if path.exists()
        }
        boxes = [path for path in heads if OUR_BOXES.search(heads[path]) or path in targets]
        preview, hidden = folder / f"{name}{PREVIEW_ENDING}", stamp_file(folder, name)
        sidecars = [
            Path(f"{image}{ending}") for image in tags for ending in (".aux.xml", ".ovr") if image in images
        ]
        # Earlier releases did not mark their previews.
        ours = preview in targets or preview_stamp(preview) or any(tags.values())
        others = list(filter(os.path.exists, [*[preview] * bool(ours), hidden, *sidecars]))
        texts = [*(heads[path] for path in boxes), *([_head(hidden)] if hidden in others else [])]
        stamps = [found[1].decode() for found in map(STAMP.search, texts) if found]
        stamps += [(tags[path] or {}).get(RUN_TAG, "") for path in images]
        stamps += filter(None, [preview_stamp(preview)])
        return cls(images, boxes, others, Stamp(*(stamps or [""])[0].split("-")[:2]))

    @property
    def files(self) -> list[Path]:
        """In the order to delete them, with the stamp last."""
        return [*self.boxes, *self.others, *self.images]

    def of_another_run(self, stamp: Stamp) -> Path | None:
        if self.boxes and self.stamp != stamp:
            return self.boxes[0]
        visible = [path for path in [*self.images, *self.others] if not path.name.startswith(".")]
        return visible[0] if visible and self.stamp.image != stamp.image else None


def stamp_file(folder: Path, name: str) -> Path:
    return folder / f".{name}.run"


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)
