"""One scene from its file to its result files, which appear only when all of them are complete."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from jsrdn import __version__
from jsrdn.errors import UserError
from jsrdn.inference.job import Job
from jsrdn.inference.pipeline import Options
from jsrdn.inference.predictor import Predictor
from jsrdn.inference.writers.boxes import box_suffix, placement_note, write_boxes
from jsrdn.inference.writers.earlier import EarlierResults, Stamp, stamp_file
from jsrdn.inference.writers.image import copy_to_png, image_suffix, sparse_areas, tiff_writer
from jsrdn.inference.writers.names import PREVIEW_ENDING, SR_ENDING
from jsrdn.inference.writers.preview import write_preview
from jsrdn.raster.georeference import prj_file
from jsrdn.raster.opening import opened, require_utf8_name, source_files
from jsrdn.structures import Detections
from jsrdn.utils.files import draft_folder, remove_abandoned_drafts, sync_and_rename
from jsrdn.utils.progress import SILENT, Progress


class Written(NamedTuple):
    files: list[Path]
    notes: list[str]
    error: UserError | None  # the image is there, but the boxes are not
    labels: list[str] | None = None  # of each box; None if none was looked for
    skipped: bool = False  # an earlier call of the same command finished it


class ResultFolder:
    """Writes into `folder`, and never over an input. `names` has the name of each input's results."""

    def __init__(self, folder: Path, names: Mapping[Path, str], overwrite: bool) -> None:
        if folder.exists() and not folder.is_dir():
            raise UserError(f"{folder} is a file. Give a folder as --out.")
        require_utf8_name(folder)
        remove_abandoned_drafts(folder)
        self.folder, self.overwrite = folder, overwrite
        self._inputs = set(map(os.path.realpath, names))
        self._names = set(names.values())

    def write(
        self, predictor: Predictor, path: Path, name: str, options: Options, progress: Progress = SILENT
    ) -> Written:
        with predictor.opened(path, options) as job:
            if job.no_search and not job.image_pass:
                raise job.no_search.error(path)
            with opened(path) as file:
                sources = [*map(Path, source_files(file)), *filter(None, [prj_file(path)])]
            self._inputs |= set(map(os.path.realpath, sources))
            stamp, targets = Stamp.of(predictor, sources, options, job), self._targets(job, name)
            error = job.no_search.error(path) if job.no_search and job.no_search.needs_gsd else None
            written = Written([targets[kind] for kind in targets if kind != "stamp"], _notes(job), error)
            self._follow_renaming(path.stem, name, stamp)
            if (earlier := self._earlier(name, written.files, stamp)) is None:
                return written._replace(skipped=True)
            if error and earlier.boxes:  # a forgotten --gsd must not cost the earlier boxes
                raise error
            with draft_folder(self.folder) as scratch:
                drafts = {kind: scratch / target.name for kind, target in targets.items()}
                found = _draft(drafts, predictor, job, written.notes, stamp, progress)
                # Another process may have written them meanwhile.
                if (earlier := self._earlier(name, written.files, stamp)) is None:
                    return written._replace(skipped=True)
                # Boxes of this same run may have been corrected since.
                kept = [] if self.overwrite else earlier.boxes
                moves = {drafts[kind]: target for kind, target in targets.items() if target not in kept}
                sync_and_rename(moves, removing=[own for own in earlier.files if own not in kept])
        return written._replace(labels=predictor.names_of(found.labels).tolist() if job.box_pass else None)

    def _targets(self, job: Job, name: str) -> dict[str, Path]:
        """The one with the stamp is first, so that a kill among the renames leaves no file unexplained."""
        targets, suffix = {}, box_suffix(job.scene.image)
        if job.image_pass:
            targets["image"] = self.folder / (name + SR_ENDING + image_suffix(job.scene))
            targets["preview"] = self.folder / (name + PREVIEW_ENDING)
        elif suffix == ".json":
            targets["stamp"] = stamp_file(self.folder, name)
        return targets | ({"boxes": self.folder / (name + suffix)} if job.box_pass else {})

    def _follow_renaming(self, stem: str, name: str, stamp: Stamp) -> None:
        """A scene's results get a longer name when a namesake joins the batch, and must not stay twice."""
        if stem in self._names or EarlierResults.find(self.folder, name, []).files:
            return
        if (earlier := EarlierResults.find(self.folder, stem, [])).stamp.image == stamp.image:
            for path in reversed(earlier.files):
                hidden = path == stamp_file(self.folder, stem)
                path.rename(
                    stamp_file(self.folder, name)
                    if hidden
                    else path.with_name(name + path.name.removeprefix(stem))
                )

    def _earlier(self, name: str, targets: list[Path], stamp: Stamp) -> EarlierResults | None:
        """What this run may replace. None if it has nothing left to do."""
        earlier = EarlierResults.find(self.folder, name, targets)
        for path in earlier.files:
            if os.path.realpath(path) in self._inputs:
                raise UserError(f"{path} is an input, and a result would replace it. Choose another --out.")
        if self.overwrite:
            return earlier
        in_the_way = earlier.of_another_run(stamp)
        if not in_the_way and earlier.stamp == stamp and all(map(Path.exists, targets)):
            return None
        if in_the_way := in_the_way or next(
            (p for p in earlier.images + earlier.boxes if p not in targets), None
        ):
            raise UserError(
                f"{in_the_way} exists, and is not of this input, model and options. "
                "Choose another --out, or add --overwrite."
            )
        return earlier


def _notes(job: Job) -> list[str]:
    sparse = job.image_pass and sparse_areas(job.image_pass) is not None
    more = (
        job.box_pass and placement_note(job.scene.image),
        sparse and "it is nearly all missing, so its image is a sparse file without overviews",
    )
    return [*job.notes, *(note for note in more if isinstance(note, str))]


def _draft(
    drafts: dict[str, Path],
    predictor: Predictor,
    job: Job,
    notes: list[str],
    stamp: Stamp,
    progress: Progress,
) -> Detections:
    about = {"version": __version__, "model": predictor.name, "notes": notes}
    if job.image_pass:
        tiff = drafts["image"].with_suffix(".tif")
        with tiff_writer(tiff, job, predictor.name, str(stamp)) as sink:
            found = job.run(sink, progress)
        write_preview(
            drafts["preview"], tiff, job.scene, found.outlines, str(stamp), sparse_areas(job.image_pass)
        )
        if drafts["image"] != tiff:
            copy_to_png(tiff, drafts["image"])
    else:
        found, about["run"] = job.run(None, progress), str(stamp)
    if "stamp" in drafts:
        drafts["stamp"].write_text(json.dumps(about), encoding="utf-8")
    if "boxes" in drafts:
        write_boxes(drafts["boxes"], job, found, predictor.description.classes, about)
    return found
