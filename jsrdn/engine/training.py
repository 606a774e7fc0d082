"""One training run, from its settings to final.safetensors."""

import uuid
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.config import Config
from mmengine.hooks import Hook
from mmengine.visualization import Visualizer

from jsrdn.config.schema import Network, Settings
from jsrdn.datasets.checks.footprints import distinct, footprints
from jsrdn.datasets.crops import RandomCrops, plain_crops
from jsrdn.datasets.records import Record, SplitData
from jsrdn.datasets.transforms.resampling import model_gsd
from jsrdn.deploy.hardware import Hardware
from jsrdn.deploy.torch_backend import TorchBackend
from jsrdn.engine import distributed
from jsrdn.engine.checkpoint import CHECKPOINT, has_checkpoint, load_checkpoint, run_identity
from jsrdn.engine.checks import check_run
from jsrdn.engine.hooks import DEFAULT_THRESHOLD, ProgressHook, SampleHook, SaveHook, ScheduleHook
from jsrdn.engine.loading import CropLoader
from jsrdn.engine.optimizers import build_optimizers
from jsrdn.engine.runner import QuietRunner, ResumingLoop, ValidationLoop
from jsrdn.engine.score_files import write_alignment
from jsrdn.engine.setup import START_FLAGS, build_trainer, load_starts, steps_of
from jsrdn.errors import UserError
from jsrdn.evaluation.metric import Evaluator
from jsrdn.inference.model_format import Description, Footprint, read_description
from jsrdn.inference.pipeline import Pipeline
from jsrdn.models.model_file import ModelFile, describe
from jsrdn.utils.allocator import keep_freed_memory
from jsrdn.utils.files import atomic_write, locked
from jsrdn.utils.progress import SILENT, Progress

LOG_INTERVAL = 20
SAMPLE_CROPS = 4


def train(
    settings: Settings,
    data: SplitData,
    work_dir: Path,
    resume: bool = False,
    starts: Mapping[Network, ModelFile] | None = None,
    hooks: Sequence[Hook] = (),
    validate: bool = True,
    progress: Progress = SILENT,
) -> dict[str, float]:
    """Trains, writes the model into `work_dir`, and returns its scores on val.

    `starts` has the model files that the networks take their first weights from. A model with a
    detector must `validate`, which chooses its score threshold.
    """
    resuming, starts, schedule = has_checkpoint(work_dir, resume), starts or {}, settings.schedule
    if len(set(distributed.all_gather(resuming))) > 1:
        raise UserError(f"Only some machines see the checkpoint in {work_dir}. Put it on shared storage.")
    run, earlier = run_identity(settings, data), read_description(work_dir / CHECKPOINT) if resuming else None
    # A run goes on with the values that it began with.
    values = earlier.values if earlier else settings.data.values_for(bool(data.classes))
    if earlier and values == "fixed" and earlier.bands == len(data.bands):
        data = data.with_bands(earlier.band_ranges)
    crop_settings = settings.data.model_copy(update={"values": values})
    train_records, val_records = (
        data.split(name, bool(settings.model.detector)) for name in ("train", "val")
    )
    hardware = Hardware.choose(settings.runtime)
    loaded = START_FLAGS if resuming else starts
    bands = data.bands if values == "fixed" else data.bands.as_eight_bit()
    trainer = build_trainer(settings, data.classes, hardware, bands, loaded)
    keep_freed_memory()
    if not resuming:
        load_starts(trainer.deployed, settings, starts)
    steps, scale = steps_of(settings, trainer.sr_learns), trainer.deployed.sr.scale
    check_run(trainer, data, settings, steps, "detector" in loaded)
    optimizers = build_optimizers(trainer.parts(), settings.optimizers)
    threshold = _kept_threshold(settings, val_records, earlier, starts)
    trained_on = (earlier and earlier.trained_on) or _training_ground(train_records, starts)
    so_far = earlier.score_threshold if earlier else threshold or DEFAULT_THRESHOLD
    gsd = model_gsd(data, settings.data)
    description = describe(trainer.deployed, gsd, so_far, values, trained_on)
    saver = SaveHook(description, run)
    first = load_checkpoint(work_dir / CHECKPOINT, trainer, optimizers, run) if resuming else steps.start
    crops = RandomCrops(
        train_records, crop_settings, scale, settings.seed, steps.stop * settings.data.batch_size
    )
    parts: dict[str, Any] = {
        "model": trainer,
        "optim_wrapper": optimizers,
        "train_dataloader": CropLoader(crops, first, hardware.workers),
        "train_cfg": {
            "type": ResumingLoop,
            "first": first,
            "max_iters": steps.stop,
            "val_interval": schedule.val_interval,
            "save_interval": schedule.checkpoint_interval,
            "save": saver.checkpoint,
        },
        "custom_hooks": [
            ScheduleHook(schedule, settings.seed),
            saver,
            ProgressHook(progress, schedule),
            *hooks,
        ],
    }
    if validate:
        for record in val_records:
            record.prepare(scale)  # a bad pair is refused now, and not after the warm-up
        pipeline = Pipeline(TorchBackend(trainer.deployed, hardware), description)
        evaluator = Evaluator(
            pipeline, val_records, np.arange(len(data.classes)), settings.data.test_reduce, by_config=True
        )
        parts |= {
            "val_dataloader": val_records,
            "val_cfg": {"type": ValidationLoop, "threshold": threshold},
            "val_evaluator": evaluator,
        }
        on_objects = crop_settings.model_copy(update={"on_object": 1.0})
        parts["custom_hooks"].insert(1, SampleHook(plain_crops(val_records, on_objects, scale, SAMPLE_CROPS)))

    def claim_folder() -> None:
        held.enter_context(locked(work_dir))
        has_checkpoint(work_dir, resuming)  # another run may have come and gone since the first look
        _write_config(settings, work_dir / "resolved_config.py")
        write_alignment(data, work_dir)

    with ExitStack() as held:
        distributed.run_on_main(claim_folder)
        held.enter_context(trainer.sharing_gradients())
        _run(parts, work_dir, settings.seed)
    return saver.metrics


def _kept_threshold(
    settings: Settings, val: list[Record], earlier: Description | None, starts: Mapping[Network, ModelFile]
) -> float | None:
    """None lets validation choose."""
    if settings.metrics.threshold is not None:
        return settings.metrics.threshold
    before = earlier or (starts["detector"].description if "detector" in starts else None)
    too_few = sum(record.objects.count for record in val) < settings.metrics.threshold_objects
    return before.score_threshold if before and too_few else None


def _training_ground(records: list[Record], starts: Mapping[Network, ModelFile]) -> list[Footprint]:
    inherited = [each for file in starts.values() for each in file.description.trained_on]
    return distinct([*inherited, *footprints(records)])


def _run(parts: dict[str, Any], work_dir: Path, seed: int) -> None:
    name = f"jsrdn-{uuid.uuid4().hex}"  # MMEngine shares loggers and visualisers that have one name
    runner = QuietRunner(
        **parts,
        work_dir=str(work_dir),
        default_hooks={
            "logger": {"type": "LoggerHook", "interval": LOG_INTERVAL, "log_metric_by_epoch": False},
            **dict.fromkeys(("checkpoint", "param_scheduler", "sampler_seed")),
        },
        log_processor={"by_epoch": False, "window_size": LOG_INTERVAL},
        visualizer=Visualizer.get_instance(
            name,
            vis_backends=[{"type": "TensorboardVisBackend", "save_dir": str(work_dir / "tensorboard")}],
            save_dir=str(work_dir),
        ),
        randomness={"seed": seed},
        env_cfg={"cudnn_benchmark": True},
        experiment_name=name,
    )
    try:
        runner.train()
    except torch.OutOfMemoryError as error:
        raise UserError("The GPU ran out of memory. Lower data.batch_size or data.crop.") from error


def _write_config(settings: Settings, path: Path) -> None:
    with atomic_write(path) as partial:
        content = {key: value for key, value in settings.model_dump().items() if value is not None}
        partial.write_text(Config(content).pretty_text, encoding="utf-8")
