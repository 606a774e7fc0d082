"""Refusing a run that could not learn, before its first step."""

import numpy as np

from jsrdn.config.schema import Schedule
from jsrdn.datasets.records import SplitData
from jsrdn.engine.trainer import Trainer
from jsrdn.errors import UserError
from jsrdn.models.sr_detector import SRDetector
from jsrdn.structures import longer_sides


def check_run(
    trainer: Trainer, data: SplitData, schedule: Schedule, steps: range, has_detector: bool
) -> None:
    """`has_detector` says that the run starts from a trained one."""
    _check_losses(trainer, schedule, steps)
    _check_box_sizes(trainer.deployed, data)
    if trainer.teacher and not (has_detector or (trainer.detector_warms_up and schedule.warmup_iters)):
        raise UserError(
            "The teacher would be an untrained detector. Give it a warm-up with model.hr_warmup, "
            "start from --init-detector, or set model.teacher_weight=0."
        )
    if trainer.sr_learns and (coarse := next((r for r in data.split("train") if not r.real_hr), None)):
        raise UserError(
            f"{coarse.image.path} is coarser than data.resample.gsd, so it has no detail for SR to learn. "
            "Freeze the SR network, as finetune.py does, or remove the image."
        )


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


def _check_box_sizes(model: SRDetector, data: SplitData) -> None:
    """A few long lorries only get short boxes. A class that is mostly too long could not be learnt."""
    if model.detector is None:
        return
    objects = [record.objects[~record.objects.crowd] for record in data.split("train")]
    boxes, labels = np.vstack([o.boxes for o in objects]), np.hstack([o.labels for o in objects])
    lengths, longest = longer_sides(boxes), model.detector.longest_box * model.sr.detector_step
    for label in np.unique(labels):
        if (usual := np.median(lengths[labels == label])) > longest:
            raise UserError(
                f"In {data.root}, a '{data.classes[label]}' is about {usual:.0f} pixels long, but this "
                f"detector's boxes end at {longest}. Reduce the images with data.resample, or train a new "
                f"detector whose model.detector.bbox_head.reg_max is {usual / longest:.1f} times as high."
            )
