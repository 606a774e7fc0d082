"""Batch norm folded into the convolution before it, which saves a pass over every map."""

import copy
from collections import Counter
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

TOLERANCE = 1e-4  # of a map's largest value


@torch.no_grad()
def folded(backbone: nn.Module, example: Tensor) -> nn.Module:
    """A copy for prediction only. It is `backbone` itself where folding would change its maps, as it does
    if a convolution also feeds a shortcut."""
    result = copy.deepcopy(backbone).eval()
    for conv, norm in _pairs(result, example):
        result.set_submodule(conv, fuse_conv_bn_eval(result.get_submodule(conv), result.get_submodule(norm)))  # type: ignore[type-var, arg-type]
        result.set_submodule(norm, nn.Identity())
    levels = zip(result(example), backbone(example), strict=True)
    same = all((new - old).abs().max() <= TOLERANCE * old.abs().max() for new, old in levels)
    return result if same else backbone


def _pairs(network: nn.Module, example: Tensor) -> list[tuple[str, str]]:
    """By name, each convolution whose output is the input of a batch norm."""
    names = {layer: name for name, layer in network.named_modules()}
    calls: list[tuple[nn.Module, Tensor, Tensor]] = []

    def note(layer: nn.Module, inputs: Any, output: Tensor) -> None:
        calls.append((layer, inputs[0], output))

    # Not their subclasses, which do more.
    hooks = [
        layer.register_forward_hook(note) for layer in names if type(layer) in (nn.Conv2d, nn.BatchNorm2d)
    ]
    network(example)
    for hook in hooks:
        hook.remove()
    makers = {id(output): layer for layer, _, output in calls if isinstance(layer, nn.Conv2d)}
    pairs = [
        (names[makers[id(given)]], names[layer])
        for layer, given, _ in calls
        if isinstance(layer, nn.BatchNorm2d) and layer.track_running_stats and id(given) in makers
    ]
    uses = Counter(name for pair in pairs for name in pair)
    return [(conv, norm) for conv, norm in pairs if uses[conv] == uses[norm] == 1]
