"""A checkpoint is a model file that also holds what training needs to go on."""

from pathlib import Path
from typing import Any

from mmengine.optim import OptimWrapperDict
from torch import Tensor, nn

from jsrdn.config import first_difference
from jsrdn.engine.trainer import Trainer
from jsrdn.errors import UserError
from jsrdn.models.model_file import TRAINING_PREFIX, Description, ModelFile

CHECKPOINT = "checkpoint.safetensors"
FINAL = "final.safetensors"
OPTIMIZER = f"{TRAINING_PREFIX}optimizer."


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
    training = {"step": step, "run": run, "scaler": trainer.scaler.state_dict()}
    ModelFile(path, description.model_copy(update={"training": training}), tensors).write()


def load_checkpoint(path: Path, trainer: Trainer, optimizers: OptimWrapperDict, run: Any) -> int:
    """Restores the weights and the optimisers, and returns the number of steps done."""
    file = ModelFile.read(path)
    training = file.description.training
    if training is None:
        raise UserError(f"{path} is a finished model, not a checkpoint. Start from it with --init.")
    if difference := first_difference(run, training["run"]):
        raise UserError(
            f"{path} belongs to another run: {difference}.\n"
            "Resume with the config, options and data that it started with, or use a new --work-dir."
        )
    file.load_into(trainer.deployed)
    for prefix, network in _training_networks(trainer).items():
        file.fill(network, file.under(prefix))
    for name, wrapper in optimizers.items():
        optimizer = wrapper.optimizer
        weights = optimizer.param_groups[0]["params"]
        state: dict[int, dict[str, Tensor]] = {}
        for key, value in file.under(f"{OPTIMIZER}{name}.").items():
            index, field = key.split(".")
            weight = weights[int(index)]
            # Fused optimisers walk memory, so a moment must be laid out like its channels-last weight.
            laid_out = weight.detach().clone().copy_(value) if value.shape == weight.shape else value
            state.setdefault(int(index), {})[field] = laid_out
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
    if training["scaler"]:
        trainer.scaler.load_state_dict(training["scaler"])
    return int(training["step"])
