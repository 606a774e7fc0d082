"""Refusing a run that could not learn, before its first step."""

import numpy as np

from jsrdn.config.schema import Resolutions, Schedule, Settings
from jsrdn.datasets.records import SplitData
from jsrdn.engine.trainer import Trainer
from jsrdn.errors import UserError
from jsrdn.inference.routing import why_no_objects
from jsrdn.models.sr_detector import SRDetector
from jsrdn.structures import longer_sides


def check_run(
    trainer: Trainer, data: SplitData, settings: Settings, steps: range, has_detector: bool
) -> None:
    """`has_detector` says that the run starts from a trained one."""
    schedule, resolutions = settings.schedule, settings.data.resolutions
    _check_losses(trainer, schedule, steps)
    _check_box_sizes(trainer.deployed, data, resolutions)
    if resolutions:
        inputs = [gsd for source in settings.data.used_sources.values() for gsd in source.inputs]
        _check_resolutions(data, resolutions, inputs, trainer.deployed.sr.scale)
    if trainer.teacher and not (has_detector or (trainer.detector_warms_up and schedule.warmup_iters)):
        raise UserError(
            "The teacher would be an untrained detector. Give it a warm-up with model.hr_warmup, "
            "start from --init-detector, or set model.teacher_weight=0."
        )
    if trainer.sr_learns and not any(record.real_hr for record in data.split("train")):
        raise UserError(
            f"The images in {data.root} are coarser than the model's HR, so they have no detail for SR to "
            "learn. Freeze the SR network, as finetune.py does, or add finer ones in data.sources."
        )


def _check_resolutions(data: SplitData, resolutions: Resolutions, inputs: list[float], scale: int) -> None:
    """Training should not meet a resolution at which prediction would refuse to search."""
    labelled = {str(r.image.path): r.gsd for r in data.split("train") if r.gsd and r.objects.count}
    for name, gsd in (labelled | {"the coarsest of inputs": max(resolutions.inputs + inputs)}).items():
        if reason := why_no_objects((gsd, gsd), resolutions.gsd, scale):
            raise UserError(f"Cannot train on {name}: {reason}. Remove it, or raise data.resolutions.gsd.")


def _check_losses(trainer: Trainer, schedule: Schedule, steps: range) -> None:
    if not trainer.sr_learns:
        return
    if steps.start < schedule.warmup_iters and not set(trainer.losses) - set(trainer.joint_only):
        raise UserError(
            "The warm-up has no loss to train on. Keep a pixel loss, or set schedule.warmup_iters=0."
        )
    detection_trains_more = "detector" in trainer.parts() or not trainer.cut_detection_gradient
    if not trainer.losses and not (trainer.deployed.detector and detection_trains_more):
        raise UserError("No loss reaches a network that learns. Keep a loss in model.losses.")


def _check_box_sizes(model: SRDetector, data: SplitData, resolutions: Resolutions | None) -> None:
    """A few long lorries only get short boxes. A class that is mostly too long could not be learnt."""
    if model.detector is None:
        return
    records = data.split("train")
    zooms = [record.gsd / resolutions.gsd if resolutions and record.gsd else 1 for record in records]
    objects = [r.objects[~r.objects.crowd].scaled(zoom, zoom) for r, zoom in zip(records, zooms, strict=True)]
    boxes, labels = np.vstack([o.boxes for o in objects]), np.hstack([o.labels for o in objects])
    lengths, longest = longer_sides(boxes), model.detector.longest_box * model.sr.detector_step
    remedy = "Check its gsd, which is in metres" if resolutions else "Reduce the images with data.resample"
    for label in np.unique(labels):
        if (usual := np.median(lengths[labels == label])) > longest:
            larger = "reg_max is" if model.detector.is_gfl else "stride over subcells is"
            raise UserError(
                f"In {data.root}, a '{data.classes[label]}' is about {usual:.0f} pixels long, but this "
                f"detector's boxes end at {longest:g}. {remedy}, or train a new "
                f"detector whose model.detector.bbox_head.{larger} {usual / longest:.1f} times as high."
            )
