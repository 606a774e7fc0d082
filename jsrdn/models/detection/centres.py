"""What the heads share whose score is the probability that an object's centre is near.

Their classes share one softmax with the background, whose logit is 0.
"""

import math

import torch
import torch.nn.functional as F
from mmdet.utils import reduce_mean
from torch import Tensor

# The radius of an object's centre, in cells, is this times the root of its side. A bus's centre is
# harder to place than a car's, but buses park as close together.
RADIUS = 0.55
MIN_BOX_TARGET = 0.1  # cells with a lower target learn no box
BACKGROUND = 1e-3  # and those with a lower one than this belong to no object


def centre_radii(sides: Tensor) -> Tensor:
    return RADIUS * sides.clamp(min=1).sqrt()


def centre_targets(offsets: Tensor) -> Tensor:
    """From cell × object × 2 offsets in radii: 1 at the nearest cell, flat around it, and a half at 1."""
    distances = offsets.square().sum(2).square()
    return torch.exp(-math.log(2) * (distances - distances.amin(0)))


def outside(points: Tensor, boxes: Tensor) -> Tensor:
    """Which points lie in none of the boxes."""
    return ~((boxes[:, :2] <= points[:, None]) & (points[:, None] <= boxes[:, 2:])).all(2).any(1)


def score_loss(logits: Tensor, targets: Tensor, counted: Tensor, pos_weight: float) -> tuple[Tensor, Tensor]:
    """The cross-entropy of image × cell × class logits, and the sum of targets that it is divided by.

    A cell that is not `counted` takes part only if it is near a centre.
    """
    weights = targets.amax(2)
    entropy = F.softplus(logits.logsumexp(2)) - (logits * targets).sum(2)
    # Crops favour objects, which would make a score too high on ordinary ground.
    if pos_weight > 0:
        entropy = entropy.where(weights > BACKGROUND, entropy / pos_weight)
    total = reduce_mean(weights.sum()).clamp(min=1)
    return (entropy * (counted | (weights > MIN_BOX_TARGET))).sum() / total, total
