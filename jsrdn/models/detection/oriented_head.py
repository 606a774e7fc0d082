"""A head that finds turned rectangles, and learns from oriented, upright and point labels alike."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.models.dense_heads.base_dense_head import BaseDenseHead
from mmengine.structures import InstanceData
from torch import Tensor, nn

from jsrdn.inference.merging import distinct_rectangles
from jsrdn.models.detection.centres import MIN_BOX_TARGET, centre_radii, centre_targets, outside, score_loss
from jsrdn.models.layers import normed_conv
from jsrdn.rectangles import UNIT_CORNERS
from jsrdn.registry import MODELS

# A cell's shape: the offset to the centre, the logarithms of length and width, and the cosine and sine of
# twice the angle, which is the same for both ends. Lengths are in cells.
FIRST_SHAPE = (0, 0, math.log(7), math.log(3), 0.1, 0.1)  # a car
FIRST_SCORE = 0.01
MIN_SCORE = 0.05  # unless `test_cfg` has a score_thr
LONGEST = 64  # cells
MIN_RADIUS = 0.16  # of a side: the middle of an articulated lorry is not marked on it
POINT_SLACK = 1.5  # a point's size is the length to within this factor
CENTRE_WEIGHT, ANGLE_WEIGHT = 0.25, 0.5


@MODELS.register_module()
class OrientedHead(BaseDenseHead):
    """Takes one level of features, `stride` pixels apart, and answers for `subcells`² cells in each.

    Its score is the probability that a centre is near, as `CentreHead`'s is. Besides `bboxes` and `labels`,
    its training instances have `rectangles`, which are NaN without an angle, and `point`.
    """

    def __init__(
        self,
        num_classes: int,
        in_channels: int,
        stride: int,
        subcells: int = 1,
        stacked_convs: int = 0,
        train_cfg: Mapping[str, Any] | None = None,
        test_cfg: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        if not 1 <= subcells <= stride:
            raise ValueError(f"subcells is {subcells}, but must be from 1 to the stride")
        self.subcells, self.cell = subcells, stride / subcells
        self.longest_box = LONGEST * self.cell
        self.train_cfg, self.test_cfg = dict(train_cfg or {}), {"score_thr": MIN_SCORE, **(test_cfg or {})}
        self.convs = nn.Sequential(
            *(nn.Sequential(*normed_conv(in_channels, in_channels), nn.ReLU()) for _ in range(stacked_convs))
        )
        self.score, self.shape = (
            _output_layer(in_channels, first * subcells**2)
            for first in ((math.log(FIRST_SCORE / num_classes),) * num_classes, FIRST_SHAPE)
        )

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Image × row × column × values: each cell's logits, and its shape."""
        if len(levels) != 1:
            raise RuntimeError("OrientedHead takes one level, such as FinestLevel gives")
        features = self.convs(levels[0])
        return self._by_cell(self.score(features)), self._by_cell(self.shape(features))

    def _by_cell(self, maps: Tensor) -> Tensor:
        parts = maps.unflatten(1, (self.subcells, self.subcells, -1))
        return parts.permute(0, 4, 1, 5, 2, 3).flatten(3, 4).flatten(1, 2)

    def decode(self, logits: Tensor, shapes: Tensor, min_score: Tensor | float) -> tuple[Tensor, ...]:
        """One image's boxes, scores, labels and corners, for each cell that outscores its neighbours."""
        # A doubtful class loses no object.
        best = (logits[..., 0] if logits.shape[2] == 1 else logits.logsumexp(2))[None, None]
        peaks, scores = (best == F.max_pool2d(best, 3, 1, 1))[0, 0], best[0, 0].sigmoid()
        kept = peaks & (scores >= min_score) & (scores > self.test_cfg["score_thr"])
        rows, columns = kept.nonzero().unbind(1)
        offsets, log_sides, doubled = shapes[rows, columns].split(2, 1)
        sides, (cos, sin) = log_sides.exp().clamp(max=LONGEST), _direction(doubled).unbind(1)
        axes = torch.stack([cos, sin, -sin, cos], 1).unflatten(1, (2, 2)) * sides[..., None]
        centres = torch.stack([columns, rows], 1) + 0.5 + offsets
        spokes = (shapes.new_tensor(UNIT_CORNERS.tolist())[..., None] * axes[:, None]).sum(2)
        reach = axes.abs().sum(1) / 2
        boxes, corners = torch.cat([centres - reach, centres + reach], 1), centres[:, None] + spokes
        return boxes * self.cell, scores[rows, columns], logits.argmax(2)[rows, columns], corners * self.cell

    def predict_by_feat(
        self, logits: Tensor, shapes: Tensor, batch_img_metas: Any = None, **_: Any
    ) -> list[InstanceData]:
        if batch_img_metas and (cell := batch_img_metas[0]["pad_shape"][0] / logits.shape[1]) != self.cell:
            raise RuntimeError(
                f"its features are {cell * self.subcells:g} pixels apart, and not the head's stride"
            )
        results = []
        for maps in zip(logits, shapes, strict=True):
            boxes, scores, labels, corners = self.decode(*maps, 0.0)
            keep = distinct_rectangles(corners.numpy(force=True), scores.numpy(force=True))
            found = InstanceData(bboxes=boxes, scores=scores, labels=labels, corners=corners)
            results.append(found[torch.from_numpy(keep).to(boxes.device)])
        return results

    def loss_by_feat(
        self,
        logits: Tensor,
        shapes: Tensor,
        batch_gt_instances: Sequence[InstanceData],
        batch_img_metas: Any,
        batch_gt_instances_ignore: Sequence[InstanceData],
    ) -> dict[str, Tensor]:
        rows, columns = (torch.arange(side, device=logits.device) + 0.5 for side in logits.shape[1:3])
        points, logits = torch.cartesian_prod(rows, columns).flip(1), logits.flatten(1, 2)
        targets, wanted = torch.zeros_like(logits), logits.new_zeros(*logits.shape[:2], 7)
        counted = torch.stack([outside(points, own.bboxes / self.cell) for own in batch_gt_instances_ignore])
        for index, own in enumerate(batch_gt_instances):
            if len(own):
                labels = self._as_rectangles(own)
                best, nearest = centre_targets(_in_radii(points[:, None] - labels[:, :2], labels)).max(1)
                targets[index].scatter_(1, own.labels[nearest, None], best[:, None])
                wanted[index] = labels[nearest]
        entropy, total = score_loss(logits, targets, counted, self.train_cfg.get("pos_weight", -1))
        weights = targets.amax(2)
        images, cells = (weights > MIN_BOX_TARGET).nonzero().unbind(1)
        errors = _shape_errors(shapes.flatten(1, 2)[images, cells], points[cells], wanted[images, cells])
        return {"loss_cls": entropy} | {
            name: (error * weights[images, cells]).sum() / total for name, error in errors.items()
        }

    def _as_rectangles(self, own: InstanceData) -> Tensor:
        """In cells, followed by whether each is oriented and whether it is a point. The others are level."""
        starts, ends = own.bboxes.split(2, 1)
        level = torch.cat([(starts + ends) / 2, ends - starts, torch.zeros_like(ends[:, :1])], 1)
        oriented = own.rectangles[:, 4:].isfinite()
        lengths, angles = own.rectangles.where(oriented, level).split(4, 1)
        return torch.cat([lengths / self.cell, angles, oriented, own.point[:, None]], 1)


def _output_layer(inputs: int, first: Sequence[float]) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, len(first), 1)
    nn.init.normal_(layer.weight, std=0.01)
    layer.bias = nn.Parameter(torch.tensor(first))
    return layer


def _direction(doubled: Tensor) -> Tensor:
    """The cosine and sine of half the angle of each vector."""
    angles = torch.atan2(doubled[:, 1], doubled[:, 0]) / 2
    return torch.stack([angles.cos(), angles.sin()], 1)


def _in_radii(offsets: Tensor, rectangles: Tensor) -> Tensor:
    """Along and across each rectangle."""
    (x, y), sides, angles = offsets.unbind(-1), rectangles[:, 2:4], rectangles[:, 4]
    turned = torch.stack([x * angles.cos() + y * angles.sin(), y * angles.cos() - x * angles.sin()], -1)
    return turned / centre_radii(sides).maximum(MIN_RADIUS * sides)


def _extents(sides: Tensor, spans: Tensor) -> Tensor:
    """Across and down, from lengths and widths, and the unsigned cosines and sines of their angles."""
    return sides[:, :1] * spans + sides[:, 1:] * spans.flip(1)


def _shape_errors(shapes: Tensor, points: Tensor, wanted: Tensor) -> dict[str, Tensor]:
    """For each cell, by what its kind of label can tell."""
    offsets, log_sides, doubled = shapes.split(2, 1)
    sides, angles = wanted[:, 2:4].clamp(min=0.5), wanted[:, 4]
    oriented, point = (wanted[:, 5:] > 0).unbind(1)
    size = (log_sides - sides.log()).abs().sum(1)
    angle = (doubled - torch.stack([(2 * angles).cos(), (2 * angles).sin()], 1)).abs().sum(1)
    # An upright box gives the extents across and down. A loose one must not tilt its object, so the angle
    # learns only from their difference, which no margin changes.
    own, spans = log_sides.exp().clamp(max=LONGEST), _direction(doubled).abs()
    upright_size = (_extents(own, spans.detach()).log() - sides.log()).abs().sum(1)
    difference = (_extents(own.detach(), spans).diff() - sides.diff())[:, 0].abs() / sides.amax(1)
    # Or the vector would drift toward 0, where its angle is noise.
    upright_angle = difference + (doubled.norm(dim=1) - 1).abs() / 4
    point_size = ((log_sides[:, 0] - sides.amax(1).log()).abs() - math.log(POINT_SLACK)).relu()
    return {
        "loss_centre": CENTRE_WEIGHT * _in_radii(points + offsets - wanted[:, :2], wanted).abs().sum(1),
        "loss_size": size.where(oriented, point_size.where(point, upright_size)),
        "loss_angle": ANGLE_WEIGHT * angle.where(oriented, upright_angle * ~point),
    }
