"""The deployed model together with what only training needs: the discriminator and the losses."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from mmengine.model import BaseModel
from mmengine.optim import OptimWrapper, OptimWrapperDict
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from jsrdn.config.schema import ModelSettings
from jsrdn.deploy.hardware import Hardware
from jsrdn.engine import distributed
from jsrdn.engine.teacher import Teacher
from jsrdn.errors import UserError
from jsrdn.models.losses import ImageLoss, WassersteinLoss
from jsrdn.models.sr.base import SROutput
from jsrdn.models.sr_detector import SRDetector
from jsrdn.models.tensors import resize_to_square, to_tensor
from jsrdn.registry import build, with_bands
from jsrdn.structures import Sample

ADVERSARIAL, DISCRIMINATOR = "adversarial", "discriminator"


class Trainer(BaseModel):
    """While `joint` is False the SR network trains alone, and perhaps the detector on HR beside it."""

    def __init__(self, deployed: SRDetector, settings: ModelSettings, hardware: Hardware) -> None:
        super().__init__()
        self.deployed, self.hardware = deployed, hardware
        self.joint = True
        self.joint_only, self.cut_detection_gradient = settings.joint_only, settings.cut_detection_gradient
        self.frozen = [network for name in settings.frozen if (network := getattr(deployed, name))]
        self.detector_warms_up = settings.detector_warms_up
        self.teacher: Teacher | None = None
        if settings.teacher_weight and deployed.detector and settings.detector_learns:
            self.teacher = Teacher(deployed.detector, settings.teacher_weight)
            self.frozen.append(self.teacher)
        for network in self.frozen:
            network.requires_grad_(False)
        self.sr_learns = _learns(deployed.sr)
        configs = {name: config for name, config in settings.losses if config and self.sr_learns}
        self.losses: Any = nn.ModuleDict({n: build(c, f"model.losses.{n}") for n, c in configs.items()})
        self._check_losses()
        for loss in self.losses.values():
            if isinstance(loss, ImageLoss):
                loss.bands = deployed.bands
        self.discriminator: nn.Module | None = None
        if ADVERSARIAL in self.losses:
            self.discriminator = build(
                with_bands(settings.discriminator or {}, len(deployed.bands)), "model.discriminator"
            )
            self._check_critic(self.discriminator)
        # fp16 gradients underflow unless the loss is scaled. bf16 has fp32's range.
        self.scaler = torch.amp.GradScaler(hardware.device, enabled=hardware.precision == "fp16")
        hardware.place(self)
        self._shared_pass: Callable[..., Any] | None = None

    @contextmanager
    def sharing_gradients(self) -> Iterator[None]:
        """Makes each step average them over the processes.

        MMEngine's wrappers would skip `train_step` or rename the weights. A phase, or a batch without
        boxes, leaves some weights without a gradient, and DDP must not wait for those.
        """
        if distributed.world_size() > 1 and self.parts():
            # A bound method, or the wrapper would become a part of the module that it wraps.
            self._shared_pass = DistributedDataParallel(self, find_unused_parameters=True).__call__
        try:
            yield
        finally:
            self._shared_pass = None  # it would keep the processes' group alive

    def _check_losses(self) -> None:
        for name, loss in self.losses.items():
            if not (hasattr(loss, "for_generator") if name == ADVERSARIAL else isinstance(loss, ImageLoss)):
                raise UserError(
                    f"{type(loss).__name__} cannot be model.losses.{name}. See docs/configuration.md."
                )
            if getattr(loss, "on", None) == "edges" and not self.deployed.sr.makes_edges:
                raise UserError(
                    f"model.losses.{name} needs edges, and model.sr has no EEN. Set that loss to None."
                )

    def _check_critic(self, critic: nn.Module) -> None:
        mixes_images = any(isinstance(layer, nn.BatchNorm2d) for layer in critic.modules())
        if mixes_images and isinstance(self.losses[ADVERSARIAL], WassersteinLoss):
            raise UserError(
                "WassersteinLoss penalises each image's own gradient, and batch norm mixes the images. "
                "Set model.discriminator.batch_norm=False."
            )

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for network in self.frozen:
            network.eval()  # or its batch norm would go on learning
        return self

    def init_weights(self) -> None:
        """Every weight is in place before the Runner starts, and it must not draw them again."""

    @property
    def detecting(self) -> bool:
        return self.deployed.detector is not None and (self.joint or self.detector_warms_up)

    def parts(self) -> dict[str, nn.Module]:
        """The networks that learn, each under the name of its optimiser."""
        parts = {
            "sr": self.deployed.sr,
            "detector": self.deployed.detector,
            "discriminator": self.discriminator,
        }
        return {name: part for name, part in parts.items() if part is not None and _learns(part)}

    def forward(self, batch: Sequence[Sample]) -> tuple[dict[str, Tensor], Tensor | None]:
        """The terms of the model's loss, and the discriminator's loss."""
        terms: dict[str, Tensor] = {}
        images: dict[int, Tensor] = {}
        for group in self._groups(batch):
            samples = [batch[index] for index in group]
            output = self.deployed.sr(to_tensor([sample.lr for sample in samples], self.hardware.device))
            images |= dict(zip(group, output.image, strict=True))
            # Every process must report the same terms, so without real HR they count for nothing.
            if samples[0].real_hr or not terms:
                share = samples[0].real_hr * len(group) / len(batch)
                for name, value in self._image_losses(output, samples).items():
                    terms[name] = terms.get(name, 0) + share * value
        discriminator_loss = terms.pop(DISCRIMINATOR, None)
        if self.detecting:
            # Before the detector, which would trip over NaN boxes without saying where they came from.
            _require_finite(terms)
            labelled = [index for index, sample in enumerate(batch) if sample.labelled]
            chosen = labelled or [0]
            detection = self._detection_losses([batch[i] for i in chosen], [images.get(i) for i in chosen])
            terms |= {f"detection.{name}": bool(labelled) * value for name, value in detection.items()}
        return terms, discriminator_loss

    def _groups(self, batch: Sequence[Sample]) -> list[list[int]]:
        """The samples that need the SR network, by size. Those with real HR come first."""
        groups = defaultdict(list)
        for index, sample in enumerate(batch):
            if sample.real_hr or (self.joint and sample.direct is None):
                groups[not sample.real_hr, sample.lr.shape].append(index)
        return [groups[key] for key in sorted(groups)] or [[0]]

    def _image_losses(self, output: SROutput, samples: Sequence[Sample]) -> dict[str, Tensor]:
        hr = to_tensor([sample.hr for sample in samples], self.hardware.device)
        ideal = self.deployed.sr.ideal(hr)
        scored = _where_valid(output, ideal, np.stack([sample.valid for sample in samples]))
        active = [name for name in self.losses if self.joint or name not in self.joint_only]
        terms = {name: self.losses[name](scored, ideal) for name in active if name != ADVERSARIAL}
        if ADVERSARIAL in active:
            terms[ADVERSARIAL], terms[DISCRIMINATOR] = self._adversarial_losses(scored.coarse, hr)
        return terms

    def _detection_losses(self, batch: Sequence[Sample], sr: Sequence[Tensor | None]) -> dict[str, Tensor]:
        """`sr` has the SR image of each sample that needs one."""
        detector, side = self.deployed.detector, batch[0].detector_side or len(batch[0].hr)
        assert detector is not None
        objects = [sample.objects.scaled(*np.divide(side, sample.hr.shape[1::-1])) for sample in batch]

        def stacked(images: Sequence[Any]) -> Tensor:
            tensors = (
                each if isinstance(each, Tensor) else to_tensor([each], self.hardware.device)[0]
                for each in images
            )
            resized = torch.stack([resize_to_square(each, side) for each in tensors])
            return resized.contiguous(memory_format=torch.channels_last)

        hr = [sample.hr for sample in batch]
        if not self.joint:
            return self.deployed.detection_losses(stacked(hr), objects)
        image = stacked([own if s.direct is None else s.direct for s, own in zip(batch, sr, strict=True)])
        image = image.detach() if self.cut_detection_gradient else image
        if self.teacher is None:
            return self.deployed.detection_losses(image, objects)
        with self.teacher.distilling(detector, self.deployed.detector_input(stacked(hr))) as losses:
            own = self.deployed.detection_losses(image, objects)
        return own | losses

    def _adversarial_losses(self, fake: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
        assert self.discriminator is not None
        discriminator, loss = self.discriminator, self.losses[ADVERSARIAL]
        real_logits = discriminator(real)
        own = loss.for_discriminator(real_logits, discriminator(fake.detach()))
        if isinstance(loss, WassersteinLoss):
            own = own + loss.penalty(discriminator, real, fake.detach())
        # Detached weights, so that the generator's loss leaves the discriminator alone. Freezing them
        # would not do: autocast would reuse the casts above, which carry gradients.
        frozen = {name: weight.detach() for name, weight in discriminator.named_parameters()}
        return loss.for_generator(
            real_logits.detach(), torch.func.functional_call(discriminator, frozen, fake)
        ), own

    def train_step(self, data: Sequence[Sample], optim_wrapper: OptimWrapperDict) -> dict[str, float]:
        with self.hardware.autocast():
            terms, discriminator_loss = (self._shared_pass or self)(data)
        total = torch.stack(list(terms.values())).sum()
        learning = [
            name for name in ("sr", "detector") if name in optim_wrapper and (self.detecting or name == "sr")
        ]
        objective = total
        if discriminator_loss is not None:
            # The two graphs share no weights, so one backward pass serves both.
            terms[DISCRIMINATOR], objective = discriminator_loss, total + discriminator_loss
            learning.append("discriminator")
        values = _require_finite(terms | {"total": total})
        self.scaler.scale(objective).backward()
        for name in learning:
            self._update(optim_wrapper[name])
        self.scaler.update()
        return {f"loss/{name}": value for name, value in values.items()}

    def _update(self, wrapper: OptimWrapper) -> None:
        if self.scaler.is_enabled():
            self.scaler.unscale_(wrapper.optimizer)
            if wrapper.clip_grad_kwargs:
                wrapper._clip_grad()
            self.scaler.step(wrapper.optimizer)
        else:
            wrapper.step()
        wrapper.zero_grad()


def _learns(network: nn.Module) -> bool:
    return any(weight.requires_grad for weight in network.parameters())


def _where_valid(output: SROutput, ideal: SROutput, valid: np.ndarray) -> SROutput:
    """The output with the ideal in place of missing pixels, which then count in no loss."""
    if valid.all():
        return output
    mask = torch.from_numpy(valid[:, None]).to(output.image.device)
    fields: Any = (
        a if a is None or b is None else a.where(mask, b) for a, b in zip(output, ideal, strict=True)
    )
    return SROutput(*fields)


def _require_finite(terms: dict[str, Tensor]) -> dict[str, float]:
    """The means over the processes, so that all of them stop together."""
    means = distributed.all_reduce_mean(torch.stack(list(terms.values()))).tolist() if terms else []
    values = dict(zip(terms, means, strict=True))
    for name, value in values.items():
        if not np.isfinite(value):
            raise UserError(
                f"The loss term '{name}' is {value}, so training stopped. "
                "Lower the learning rate or that term's weight, or set runtime.precision=fp32."
            )
    return values
