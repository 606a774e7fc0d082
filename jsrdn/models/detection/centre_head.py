"""A head whose score is the probability that an object is there, however well its box fits."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.models import GFLHead
from mmengine.structures import InstanceData
from torch import Tensor

from jsrdn.models.detection.centres import MIN_BOX_TARGET, centre_radii, centre_targets, outside, score_loss
from jsrdn.registry import MODELS


@MODELS.register_module()
class CentreHead(GFLHead):
    """GFL's layers and boxes, on one level. GFL's score is the IoU that it expects, which blur lowers.
    This one learns by plain cross-entropy whether a centre is near."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.prior_generator.num_levels != 1:
            raise ValueError("CentreHead takes one level, such as FinestLevel gives")
        if self.test_cfg and "nms" in self.test_cfg:
            self.test_cfg["nms"].setdefault("class_agnostic", True)

    def pooled(self, logits: Tensor) -> Tensor:
        """The likeliest class gets the logit of any object, so that a doubtful class loses no object."""
        if self.num_classes == 1:
            return logits
        classes = torch.arange(self.num_classes, device=logits.device)[:, None, None]
        return logits.logsumexp(1, keepdim=True).where(classes == logits.argmax(1, keepdim=True), -math.inf)

    def predict_by_feat(self, cls_scores: Sequence[Tensor], *args: Any, **kwargs: Any) -> Any:
        return super().predict_by_feat([self.pooled(cls_scores[0])], *args, **kwargs)

    def loss_by_feat(
        self,
        cls_scores: Sequence[Tensor],
        bbox_preds: Sequence[Tensor],
        batch_gt_instances: Sequence[InstanceData],
        batch_img_metas: Any,
        batch_gt_instances_ignore: Sequence[InstanceData],
    ) -> dict[str, Tensor]:
        stride, size = self.prior_generator.strides[0][0], cls_scores[0].shape[-2:]
        logits, bins = (maps[0].flatten(2).transpose(1, 2) for maps in (cls_scores, bbox_preds))
        points = (
            self.anchor_center(self.prior_generator.grid_priors([size], device=logits.device)[0]) / stride
        )
        targets, counted = torch.zeros_like(logits), torch.ones_like(logits[..., 0], dtype=torch.bool)
        boxes = logits.new_zeros(*logits.shape[:2], 4)
        for index, (own, crowds) in enumerate(
            zip(batch_gt_instances, batch_gt_instances_ignore, strict=True)
        ):
            counted[index] = outside(points, crowds.bboxes / stride)
            if len(own):
                starts, ends = (own.bboxes / stride).split(2, 1)
                offsets = (points[:, None] - (starts + ends) / 2) / centre_radii(ends - starts)
                best, nearest = centre_targets(offsets).max(1)
                targets[index].scatter_(1, own.labels[nearest, None], best[:, None])
                boxes[index] = own.bboxes[nearest] / stride
        weights = targets.amax(2)
        near = weights > MIN_BOX_TARGET
        entropy, total = score_loss(logits, targets, counted, self.train_cfg.get("pos_weight", -1))
        points, bins, boxes, weights = (
            points.expand(len(near), -1, -1)[near],
            bins[near],
            boxes[near],
            weights[near],
        )
        found = self.bbox_coder.decode(points, self.integral(bins))
        sides = self.bbox_coder.encode(points, boxes, self.reg_max).flatten()
        by_side = bins.reshape(-1, self.reg_max + 1), sides, weights.repeat_interleave(4)
        return {
            "loss_cls": entropy,
            "loss_bbox": self.loss_bbox(found, boxes, weights, avg_factor=total)
            if near.any()
            else bins.sum(),
            "loss_dfl": self.loss_dfl(*by_side, avg_factor=4 * total),
        }
