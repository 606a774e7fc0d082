"""A checkpoint is a model file that also holds what training needs to go on."""

import hashlib
from pathlib import Path
from typing import Any

from mmengine.optim import OptimWrapperDict
from torch import Tensor, nn

from jsrdn.config.schema import Settings
from jsrdn.datasets.readers.shapes import class_name
from jsrdn.datasets.records import SplitData
from jsrdn.engine.trainer import Trainer
from jsrdn.errors import UserError, first_difference
from jsrdn.inference.model_format import Description, TrainingState
from jsrdn.models.model_file import TRAINING_PREFIX, ModelFile

CHECKPOINT = "checkpoint.safetensors"
FINAL = "final.safetensors"
NEGATIVES = "hard negatives"
OPTIMIZER = f"{TRAINING_PREFIX}optimizer."


def has_checkpoint(work_dir: Path, resume: bool) -> bool:
    """Refuses a folder whose model would be overwritten."""
    if resume and (work_dir / CHECKPOINT).exists():
        return True
    if (work_dir / CHECKPOINT).exists():
        raise UserError(f"{work_dir} holds an earlier run. Add --resume, or choose another --work-dir.")
    if (work_dir / FINAL).exists():
        raise UserError(f"{work_dir} holds a finished model. Choose another --work-dir.")
    return False


def run_identity(settings: Settings, data: SplitData) -> Any:
    """What must not change on resuming. The machine, and where the data lies on it, may."""
    digest = hashlib.sha256()
    for record in data.split("train"):
        digest.update(repr((record.image.path.name, record.bounds)).encode())
        digest.update(record.objects.boxes.tobytes() + record.objects.labels.tobytes())
    # Without defaults, so that a key added by a later release doesn't orphan a checkpoint.
    chosen = settings.training_keys(exclude_defaults=True)
    if not data.bands.eight_bit:
        # To three digits, since a pair's correction differs in its last ones from machine to machine.
        chosen["value range"] = [f"{high - low:.3g}" for low, high in data.bands.value_range]
    if any(points := [record.negatives for record in data.split("train")]):
        chosen[NEGATIVES] = hashlib.sha256(repr(points).encode()).hexdigest()[:16]
    return chosen | {"seed": settings.seed, "classes": data.classes, "labels": digest.hexdigest()[:16]}


def _training_networks(trainer: Trainer) -> dict[str, nn.Module]:
    """By the prefix of their tensors."""
    networks = {"discriminator": trainer.discriminator, "teacher": trainer.teacher}
    return {f"{TRAINING_PREFIX}{name}.": each for name, each in networks.items() if each is not None}


def save_checkpoint(
    path: Path, trainer: Trainer, optimizers: OptimWrapperDict, description: Description, step: int, run: Any
) -> None:
    """`run` identifies the config and the data; only the same run may resume."""
    tensors = dict(trainer.deployed.state_dict())
    for prefix, network in _training_networks(trainer).items():
        tensors |= network.state_dict(prefix=prefix)
    for name, wrapper in optimizers.items():
        for index, state in wrapper.optimizer.state_dict()["state"].items():
            tensors |= {f"{OPTIMIZER}{name}.{index}.{k}": v for k, v in state.items() if v is not None}
    training = TrainingState(step=step, run=run, scaler=trainer.scaler.state_dict())
    ModelFile(path, description.model_copy(update={"training": training}), tensors).write()


def load_checkpoint(path: Path, trainer: Trainer, optimizers: OptimWrapperDict, run: Any) -> int:
    """Restores the weights and the optimisers, and returns the steps done."""
    file = ModelFile.read(path)
    training = file.description.training
    if training is None:
        raise UserError(f"{path} is a finished model, not a checkpoint. Start from it with --init.")
    if file.description.format_version < 5 and isinstance(training.run, dict):
        # Fills and glints were part of the measured range then, and class names were not normalised.
        if "value range" in run and "value range" in training.run:
            training.run["value range"] = run["value range"]
        training.run["classes"] = [class_name(name) for name in file.description.classes]
    if NEGATIVES in run and isinstance(training.run, dict):  # release 0.11.0 did not store them
        training.run.setdefault(NEGATIVES, run[NEGATIVES])
    if difference := first_difference(run, training.run):
        raise UserError(
            f"{path} belongs to another run: {difference}.\n"
            "Resume with the config, options and data that it started with, or use a new --work-dir."
        )
    file.load_into(trainer.deployed)
    for prefix, network in _training_networks(trainer).items():
        file.fill(network, file.under(prefix))
    for name, wrapper in optimizers.items():
        optimizer = wrapper.optimizer
        state = _optimizer_state(file, name, optimizer.param_groups[0]["params"])
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    if training.scaler and trainer.scaler.is_enabled():
        trainer.scaler.load_state_dict(trainer.scaler.state_dict() | training.scaler)
    return training.step


def _optimizer_state(file: ModelFile, name: str, weights: list[Tensor]) -> dict[int, dict[str, Tensor]]:
    state: dict[int, dict[str, Tensor]] = {}
    for key, value in file.under(f"{OPTIMIZER}{name}.").items():
        index, _, field = key.partition(".")
        if not (index.isdecimal() and int(index) < len(weights)):
            raise UserError(f"{file.path} has optimiser state for no weight ({key:.80}). Use --init instead.")
        weight = weights[int(index)]
        # Fused optimisers walk memory, so a moment must be laid out like its channels-last weight.
        laid_out = weight.detach().clone().copy_(value) if value.shape == weight.shape else value
        state.setdefault(int(index), {})[field] = laid_out
    return state
