"""One scene from its file to its result files, which appear only when all of them are complete."""

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from jsrdn import __version__
from jsrdn.errors import UserError
from jsrdn.inference.pipeline import Options
from jsrdn.inference.predictor import Predictor
from jsrdn.inference.writers.boxes import box_suffix, write_boxes
from jsrdn.inference.writers.image import copy_to_png, image_suffix, tiff_writer
from jsrdn.inference.writers.names import PREVIEW_ENDING, SR_ENDING
from jsrdn.inference.writers.preview import write_preview
from jsrdn.raster.image import opened
from jsrdn.utils.files import sync_and_rename
from jsrdn.utils.progress import SILENT, Progress


class Written(NamedTuple):
    files: list[Path]
    labels: list[str] | None  # of each box; None if none was looked for
    notes: list[str]


class ResultFolder:
    """Writes into `folder`, and never over one of `inputs`."""

    def __init__(self, folder: Path, inputs: Iterable[Path], overwrite: bool) -> None:
        if folder.exists() and not folder.is_dir():
            raise UserError(f"{folder} is a file. Give a folder as --out.")
        self.folder, self.overwrite = folder, overwrite
        self._inputs = {path.resolve() for path in inputs}

    def write(
        self, predictor: Predictor, path: Path, name: str, options: Options, progress: Progress = SILENT
    ) -> Written:
        with predictor.opened(path, options) as job:
            scene, notes = job.scene, list(job.notes)
            with opened(path) as file:
                self._inputs |= {Path(part).resolve() for part in file.files}  # a VRT's sources too
            names = {}
            if job.image_pass:
                names = {"image": name + SR_ENDING + image_suffix(scene), "preview": name + PREVIEW_ENDING}
            if predictor.description.detector:
                names["boxes"] = name + box_suffix(scene.image)
                if box_suffix(scene.image) == ".json" and image_suffix(scene) == ".tif":
                    notes.append("it has no CRS and geotransform, so its boxes are in pixels")
            targets = [self.folder / own for own in names.values()]
            self._require_free(targets)
            self.folder.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(prefix=".partial-", dir=self.folder) as scratch:
                drafts = {kind: Path(scratch) / own for kind, own in names.items()}
                if job.image_pass:
                    tiff = drafts["image"].with_suffix(".tif")
                    with tiff_writer(tiff, job, predictor.name) as sink:
                        found = job.run(sink, progress)
                    write_preview(drafts["preview"], tiff, scene, found.boxes)
                    if drafts["image"] != tiff:
                        copy_to_png(tiff, drafts["image"])
                else:
                    found = job.run(None, progress)
                if "boxes" in drafts:
                    about = {"version": __version__, "model": predictor.name, "notes": notes}
                    write_boxes(drafts["boxes"], scene.image, found, predictor.description.classes, about)
                self._require_free(targets)  # another process may have written them meanwhile
                sync_and_rename(dict(zip(drafts.values(), targets, strict=True)))
        return Written(targets, predictor.names_of(found.labels).tolist() if job.box_pass else None, notes)

    def _require_free(self, targets: list[Path]) -> None:
        for target in filter(Path.exists, targets):
            if target.resolve() in self._inputs:
                raise UserError(f"{target} is an input, and a result would replace it. Choose another --out.")
            if not self.overwrite:
                raise UserError(f"{target} exists. Choose another --out, or add --overwrite.")
