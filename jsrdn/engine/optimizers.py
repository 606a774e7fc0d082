"""An optimiser for each network that learns, and its learning rate at any step."""

import math
from collections.abc import Mapping

import torch
from mmengine.optim import OptimWrapper, OptimWrapperDict
from torch import nn

from jsrdn.config.schema import Optimizers, Schedule
from jsrdn.engine.muon import ConvMuon
from jsrdn.registry import accepted_keys, construct

_OPTIMIZERS = {
    name: value
    for name, value in vars(torch.optim).items()
    if isinstance(value, type) and issubclass(value, torch.optim.Optimizer)
} | {"ConvMuon": ConvMuon}


def build_optimizers(parts: Mapping[str, nn.Module], settings: Optimizers) -> OptimWrapperDict:
    wrappers = {}
    for name, part in parts.items():
        config = dict(getattr(settings, name) or {})
        max_norm = config.pop("max_norm", None)
        if "fused" in accepted_keys(_OPTIMIZERS.get(config.get("type", ""), object)):
            config.setdefault("fused", True)  # one pass over the weights instead of ten
        weights = [weight for weight in part.parameters() if weight.requires_grad]
        optimizer = construct(_OPTIMIZERS, config, f"optimizers.{name}", params=weights)
        wrappers[name] = OptimWrapper(optimizer, clip_grad={"max_norm": max_norm} if max_norm else None)
    return OptimWrapperDict(**wrappers)


def lr_factor(schedule: Schedule, optimizer: str, step: int) -> float:
    """Each phase ramps up and then decays. A function of the step has nothing to resume."""
    joint = step >= schedule.warmup_iters
    done, length = (
        (step - schedule.warmup_iters, schedule.joint_iters) if joint else (step, schedule.warmup_iters)
    )
    ramp = min(1.0, (done + 1) / max(1.0, schedule.ramp * length))
    peak = schedule.joint_sr_lr_factor if joint and optimizer == "sr" else 1.0
    if decay := schedule.step_decay:
        return peak * ramp * decay.factor ** (done * decay.stairs // length)
    return peak * ramp * (1 + math.cos(math.pi * done / length)) / 2
