"""One training run, from its settings to final.safetensors."""

import hashlib
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.logging import MMLogger
from mmengine.visualization import Visualizer
from torch.utils.data import DataLoader

from jsrdn.allocator import keep_freed_memory
from jsrdn.config import Network, Schedule, Settings
from jsrdn.datasets.crops import RandomCrops, plain_crops
from jsrdn.datasets.records import DataSet
from jsrdn.engine.checkpoint import CHECKPOINT, FINAL, load_checkpoint
from jsrdn.engine.hardware import Hardware
from jsrdn.engine.hooks import SampleHook, SaveHook, ScheduleHook
from jsrdn.engine.optimizers import build_optimizers
from jsrdn.engine.runner import QuietRunner, ResumingLoop
from jsrdn.engine.testing import scored_records, tile_loader, write_alignment
from jsrdn.engine.trainer import Trainer
from jsrdn.errors import UserError, first_line
from jsrdn.evaluation.metric import SplitMetric
from jsrdn.files import write_json, written_whole
from jsrdn.models.model_file import ModelFile
from jsrdn.models.sr_detector import SRDetector
from jsrdn.structures import RGB, Bands

LOG_INTERVAL = 20
SAMPLE_CROPS = 4
START_FLAGS: dict[Network, str] = {"sr": "--init", "detector": "--init-detector"}


def build_trainer(
    settings: Settings, classes: Sequence[str], hardware: Hardware, bands: Bands = RGB, fresh: bool = True
) -> Trainer:
    """With `fresh` the detector gets its starting weights; without, the caller loads some."""
    if not MMLogger.check_instance_created("jsrdn"):
        MMLogger.get_instance("jsrdn", log_level="WARNING")  # or MMEngine prints a line for every weight
    torch.manual_seed(settings.seed)
    deployed = SRDetector(settings.model.sr, settings.model.detector, classes, bands)
    if deployed.detector:
        if fresh:
            torch.manual_seed(settings.seed + 1)  # whatever the SR network drew
            deployed.detector.init_weights()
        _try_out(deployed)
    return Trainer(deployed, settings.model, hardware)


def _try_out(model: SRDetector) -> None:
    """A detector whose parts don't fit each other would otherwise fail only after the warm-up."""
    try:
        model.eval().detect(torch.zeros(1, 3, 64, 64))
    except (AssertionError, AttributeError, RuntimeError) as error:
        raise UserError(
            f"model.detector cannot run: {first_line(error)}. Correct it in the config."
        ) from error


def check_work_dir(work_dir: Path, resume: bool) -> bool:
    """Whether there is a checkpoint to go on from. Refuses a folder whose model would be overwritten."""
    if resume and (work_dir / CHECKPOINT).exists():
        return True
    if (work_dir / CHECKPOINT).exists():
        raise UserError(f"{work_dir} holds an earlier run. Add --resume, or choose another --work-dir.")
    if (work_dir / FINAL).exists():
        raise UserError(f"{work_dir} holds a finished model. Choose another --work-dir.")
    return False


def train(
    settings: Settings,
    data: DataSet,
    work_dir: Path,
    resume: bool = False,
    starts: Mapping[Network, ModelFile] | None = None,
    hooks: Sequence[Hook] = (),
    validate: bool = True,
) -> dict[str, float]:
    """Trains, writes the model into `work_dir`, and returns its scores on val.

    `starts` has the model files that the networks take their first weights from. A model with a
    detector must `validate`, which chooses its score threshold.
    """
    resuming = check_work_dir(work_dir, resume)
    schedule, batch = settings.schedule, settings.data.batch_size
    train_records, val_records = (scored_records(data, split, settings) for split in ("train", "val"))
    starts = starts or {}
    hardware = Hardware.choose(settings.runtime)
    trainer = build_trainer(
        settings, data.classes, hardware, data.bands, fresh=not (resuming or "detector" in starts)
    )
    keep_freed_memory()
    if not resuming:
        _load_starts(trainer.deployed, settings, starts)
    steps = steps_of(settings, trainer.sr_learns)
    _check_losses(trainer, schedule, steps)
    _check_box_sizes(trainer.deployed, data)
    warmed_up = trainer.detector_warms_up and schedule.warmup_iters > 0
    if trainer.teacher and not (warmed_up or resuming or "detector" in starts):
        raise UserError(
            "The teacher would be an untrained detector. Give it a warm-up with model.hr_warmup, "
            "start from --init-detector, or set model.teacher_weight=0."
        )
    if trainer.sr_learns and (coarse := next((r for r in train_records if not r.real_hr), None)):
        raise UserError(
            f"{coarse.image.path} is coarser than data.resample.gsd, so it has no detail for SR to learn. "
            "Freeze the SR network, as finetune.py does, or remove the image."
        )
    optimizers = build_optimizers(trainer.parts(), settings.optimizers)

    run = _identity(settings, data)
    first = steps.start
    if resuming:
        first = load_checkpoint(work_dir / CHECKPOINT, trainer, optimizers, run)

    scale = trainer.deployed.sr.scale
    crops = RandomCrops(train_records, settings.data, scale, settings.seed, steps.stop * batch)
    on_objects = settings.data.model_copy(update={"on_object": 1.0})
    validation: dict[str, Any] = {}
    if validate:
        loader = tile_loader(val_records, trainer.deployed, hardware)
        validation = {"val_dataloader": loader, "val_cfg": {}, "val_evaluator": [SplitMetric(val_records)]}
    saver = SaveHook(schedule.checkpoint_interval, data.gsd, run)

    _write_config(settings, work_dir / "resolved_config.py")
    write_alignment(data, work_dir)
    name = f"jsrdn-{uuid.uuid4().hex}"  # MMEngine shares loggers and visualisers that have one name
    runner = QuietRunner(
        model=trainer,
        work_dir=str(work_dir),
        train_dataloader=DataLoader(
            crops,
            batch,
            sampler=range(first * batch, len(crops)),
            num_workers=hardware.workers,
            collate_fn=list,
        ),
        train_cfg={
            "type": ResumingLoop,
            "first": first,
            "max_iters": steps.stop,
            "val_interval": schedule.val_interval,
        },
        optim_wrapper=optimizers,
        **validation,
        default_hooks={
            "logger": {"type": "LoggerHook", "interval": LOG_INTERVAL, "log_metric_by_epoch": False},
            **dict.fromkeys(("checkpoint", "param_scheduler", "sampler_seed")),
        },
        custom_hooks=[
            ScheduleHook(schedule, settings.seed),
            *([SampleHook(plain_crops(val_records, on_objects, scale, SAMPLE_CROPS))] if validate else []),
            saver,
            *hooks,
        ],
        log_processor={"by_epoch": False, "window_size": LOG_INTERVAL},
        visualizer=Visualizer.get_instance(
            name,
            vis_backends=[{"type": "TensorboardVisBackend", "save_dir": str(work_dir / "tensorboard")}],
            save_dir=str(work_dir),
        ),
        randomness={"seed": settings.seed},
        env_cfg={"cudnn_benchmark": True},
        experiment_name=name,
    )
    try:
        runner.train()
    except torch.OutOfMemoryError as error:
        raise UserError("The GPU ran out of memory. Lower data.batch_size or data.crop.") from error
    write_json(work_dir / "val_metrics.json", saver.metrics, indent=2)
    return saver.metrics


def steps_of(settings: Settings, sr_learns: bool) -> range:
    """A run that skips the warm-up keeps the joint phase's step numbers, and so sees the same crops."""
    schedule, model = settings.schedule, settings.model
    last = schedule.warmup_iters if schedule.only == "warmup" else schedule.iters
    if not (sr_learns or model.detector_learns):
        return range(last, last)
    warms_up = (sr_learns or model.detector_warms_up) and schedule.only != "joint"
    return range(0 if warms_up else schedule.warmup_iters, last)


def _load_starts(model: SRDetector, settings: Settings, starts: Mapping[Network, ModelFile]) -> None:
    needed = set(settings.model.frozen)
    if settings.schedule.only == "joint":
        needed |= {"sr", "detector"} if settings.model.detector_warms_up else {"sr"}
    for name, flag in START_FLAGS.items():
        if (network := getattr(model, name)) is None:
            continue
        if name in starts:
            file = starts[name]
            file.load_network(model, name, split_class=name not in needed)
            known = file.description.classes
            if name == "detector" and name in needed and len(known) > 1 and known != model.classes:
                raise UserError(
                    f"The frozen detector in {file.path} knows {', '.join(known)}, but the data has "
                    f"{', '.join(model.classes)}. Use a detector that was trained on these classes."
                )
        elif name in needed and network.state_dict():
            raise UserError(
                f"This config starts from a trained model.{name}. Give its model file with {flag}, "
                f"or in a study name its row with {name}_from."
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


def _check_box_sizes(model: SRDetector, data: DataSet) -> None:
    """A few long lorries only get short boxes. A class that is mostly too long could not be learnt."""
    if model.detector is None:
        return
    objects = [record.objects[~record.objects.crowd] for record in data.split("train")]
    boxes, labels = np.vstack([o.boxes for o in objects]), np.hstack([o.labels for o in objects])
    lengths, longest = (
        (boxes[:, 2:] - boxes[:, :2]).max(1),
        model.detector.longest_box * model.sr.detector_step,
    )
    for label in np.unique(labels):
        if (usual := np.median(lengths[labels == label])) > longest:
            raise UserError(
                f"In {data.root}, a '{data.classes[label]}' is about {usual:.0f} pixels long, but this "
                f"detector's boxes end at {longest}. Reduce the images with data.resample, or train a new "
                f"detector whose model.detector.bbox_head.reg_max is {usual / longest:.1f} times as high."
            )


def _identity(settings: Settings, data: DataSet) -> Any:
    """What must not change on resuming. The machine, and where the data lies on it, may."""
    digest = hashlib.sha256()
    for record in data.split("train"):
        digest.update(repr((record.image.path.name, record.bounds)).encode())
        digest.update(record.objects.boxes.tobytes() + record.objects.labels.tobytes())
    # Without defaults, so that a key added by a later release doesn't orphan a checkpoint.
    chosen = settings.shaping_weights(exclude_defaults=True)
    if not data.bands.eight_bit:
        # To three digits, since a pair's correction differs in its last ones from machine to machine.
        chosen["value range"] = [f"{high - low:.3g}" for low, high in data.bands.value_range]
    return chosen | {"seed": settings.seed, "classes": data.classes, "labels": digest.hexdigest()[:16]}


def _write_config(settings: Settings, path: Path) -> None:
    with written_whole(path) as partial:
        content = {key: value for key, value in settings.model_dump().items() if value is not None}
        partial.write_text(Config(content).pretty_text, encoding="utf-8")
