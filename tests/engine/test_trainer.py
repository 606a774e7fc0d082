import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from jsrdn.config.loading import CONFIGS
from jsrdn.config.schema import Runtime, Schedule
from jsrdn.datasets.crops import RandomCrops
from jsrdn.datasets.sources import read_sources
from jsrdn.deploy.hardware import Hardware
from jsrdn.engine.optimizers import build_optimizers, lr_factor
from jsrdn.engine.setup import build_trainer
from jsrdn.errors import UserError
from jsrdn.structures import Bands, Objects

ALL_CONFIGS = sorted(
    str(path.relative_to(CONFIGS))
    for path in CONFIGS.rglob("*.py")
    # These have nothing to train, and test_protocols.py runs them.
    if not {"_base_", "studies", "bicubic.py", "hr_detector.py", "hr_detector_on_lr.py"} & set(path.parts)
)
SR_LOSSES = {"perceptual", "content", "adversarial", "image_consistency", "edge_consistency"}
LOSSES_LEFT_OUT = {
    "ablation/control.py": SR_LOSSES,
    "ablation/no_edge_consistency.py": {"edge_consistency"},
    "ablation/no_een.py": {"edge_consistency"},
    "ablation/no_gan.py": {"adversarial"},
    "ablation/no_perceptual.py": {"perceptual"},
    "jsrdn_demo.py": {"perceptual"},
    **dict.fromkeys(
        [
            "jsrdn_fast.py",
            "shipped.py",
            "stages/sr.py",
            "stages/joint.py",
            "protocols/degraded_test.py",
        ],
        SR_LOSSES - {"content"},
    ),
    **dict.fromkeys(
        ["finetune.py", "stages/teacher.py", "stages/control.py", "stages/detector.py"], SR_LOSSES
    ),
    "baselines/srgan.py": {"image_consistency", "edge_consistency"},
    **{
        f"baselines/{name}.py": SR_LOSSES - {"content"}
        for name in ("srcnn", "vdsr", "lgcnet", "edsr", "edsr_large", "drdan")
    },
    **dict.fromkeys(["protocols/ceiling.py", "protocols/separate.py"], SR_LOSSES),
    **dict.fromkeys(
        ["variants/sr1.py", "variants/sr1_alone.py"], frozenset({"perceptual", "edge_consistency"})
    ),
    **dict.fromkeys(["variants/sr2.py", "variants/sr2_alone.py"], frozenset({"edge_consistency"})),
    **{
        name: {"image_consistency", "edge_consistency", *more}
        for name, more in {
            "mcsrgan.py": [],
            "mcsrgan_compact.py": [],
            "baselines/sr4rs.py": [],
            "ablation/mcsrgan/first_weights.py": [],
            "ablation/mcsrgan/no_spectral.py": [],
            "ablation/mcsrgan/plain_blocks.py": [],
            "ablation/mcsrgan/no_dilation.py": [],
            "ablation/mcsrgan/wgan_gp.py": [],
            "ablation/mcsrgan/no_gan.py": ["adversarial"],
            "ablation/mcsrgan/no_perceptual.py": ["perceptual"],
            "ablation/mcsrgan/no_charbonnier.py": ["content"],
            "ablation/mcsrgan/charbonnier_alone.py": ["perceptual", "adversarial"],
        }.items()
    },
    "ablation/mcsrgan/second_weights.py": {"edge_consistency"},
}


def prepare(settings, precision=None):
    data = read_sources(settings.data, bool(settings.model.detector))
    hardware = Hardware("cpu", precision) if precision else Hardware.choose(settings.runtime)
    trainer = build_trainer(settings, data.classes, hardware).train()
    crops = RandomCrops(data.split("train"), settings.data, trainer.deployed.sr.scale, seed=0, length=2)
    return trainer, build_optimizers(trainer.parts(), settings.optimizers), [crops[0], crops[1]]


def weights(module):
    return {name: weight.detach().clone() for name, weight in module.named_parameters()}


def moved(module, before):
    return {name for name, weight in module.named_parameters() if not torch.equal(weight, before[name])}


@pytest.mark.parametrize("name", ALL_CONFIGS)
def test_every_config_takes_a_step_with_the_losses_it_names(small_settings, name):
    trainer, optimizers, batch = prepare(small_settings(name))
    before = {part: weights(module) for part, module in trainer.parts().items()}
    logged = {key.removeprefix("loss/") for key in trainer.train_step(batch, optimizers)}
    assert logged & SR_LOSSES == SR_LOSSES - LOSSES_LEFT_OUT.get(name, set())
    assert (trainer.discriminator is not None) == ("adversarial" in logged)
    for part, module in trainer.parts().items():
        assert moved(module, before[part]), part


@pytest.mark.parametrize("name", ["bicubic", "srcnn", "vdsr", "lgcnet", "srgan", "edsr", "drdan", "sr4rs"])
def test_a_baseline_is_a_generator_that_the_detection_loss_reaches(small_settings, name):
    generator = small_settings(f"baselines/{name}.py").model.sr
    settings = small_settings(model__sr__generator=generator, model__losses={}, data__crop=8)
    settings.optimizers.sr = dict(type="SGD", lr=10.0, max_norm=0.01)
    trainer, optimizers, batch = prepare(settings)
    learner = trainer.deployed.sr if name == "bicubic" else trainer.deployed.sr.generator
    before = weights(learner)
    trainer.train_step(batch, optimizers)
    assert moved(learner, before)


def test_the_paper_config_has_the_papers_sizes_and_weights(small_settings):
    trainer, _, _ = prepare(small_settings("jsrdn_cowc.py"))
    assert sum(weight.numel() for weight in trainer.deployed.sr.generator.parameters()) == 16_697_987
    assert {name: (getattr(loss, "on", None), loss.weight) for name, loss in trainer.losses.items()} == {
        "perceptual": ("coarse", 1),
        "content": ("coarse", 0.01),
        "adversarial": (None, 0.001),
        "image_consistency": ("image", 5),
        "edge_consistency": ("edges", 5),
    }


@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.parametrize("detector", ["jsrdn_compact.py", "jsrdn_cowc.py"], ids=["one-stage", "two-stage"])
def test_detection_alone_moves_the_sr_weights_unless_it_is_cut(small_settings, detector, cut):
    settings = small_settings(
        model__losses={},
        model__cut_detection_gradient=cut,
        model__detector=small_settings(detector).model.detector,
    )
    # Plain SGD: a weight that moves was moved by its gradient, not by decay.
    settings.optimizers.sr = dict(type="SGD", lr=10.0, max_norm=0.01)
    trainer, optimizers, batch = prepare(settings)
    sr, before = trainer.deployed.sr, weights(trainer.deployed.sr)
    for _ in range(3):
        trainer.train_step(batch, optimizers)
    if cut:
        assert not moved(sr, before)
    else:
        assert {
            "generator.head.weight",
            "generator.trunk.2.weight",
            "down.0.weight",
            "up.conv.weight",
        } <= moved(sr, before)


@pytest.mark.parametrize(
    "name",
    [
        "jsrdn_compact.py",
        "jsrdn_cowc.py",
        "jsrdn_demo.py",
        "jsrdn_fast.py",
        "mcsrgan_compact.py",
        "variants/multi_scale_generator.py",
    ],
)
def test_every_trainable_parameter_has_a_gradient_by_the_third_step(small_settings, name):
    trainer, optimizers, batch = prepare(small_settings(name, data__crop=32), "fp32")
    # A lorry, since the coarser levels of a detector learn only from large boxes.
    batch[1] = replace(batch[1], objects=Objects.of([[4, 4, 124, 124], [30, 30, 80, 76]]))
    waiting = {name for name, weight in trainer.named_parameters() if weight.requires_grad}
    for key, weight in trainer.named_parameters():
        if weight.requires_grad:
            weight.register_hook(lambda gradient, key=key: waiting.discard(key) if gradient.any() else None)
    for _ in range(3):
        trainer.train_step(batch, optimizers)
    assert waiting == set()


@pytest.mark.parametrize("name", ["jsrdn_compact.py", "mcsrgan_compact.py", "baselines/sr4rs.py"])
def test_each_side_of_the_gan_learns_from_its_own_loss_only(small_settings, name):
    trainer, _, batch = prepare(small_settings(name))
    with trainer.hardware.autocast():
        terms, own = trainer(batch)
    sr, judge = list(trainer.deployed.sr.parameters()), list(trainer.discriminator.parameters())

    def reaches(loss, parameters):
        gradients = torch.autograd.grad(loss, parameters, retain_graph=True, allow_unused=True)
        return any(gradient is not None and gradient.any() for gradient in gradients)

    assert [reaches(terms["adversarial"], sr), reaches(terms["adversarial"], judge)] == [True, False]
    assert [reaches(own, sr), reaches(own, judge)] == [False, True]


def test_the_warm_up_leaves_the_detector_alone(small_settings):
    trainer, optimizers, batch = prepare(small_settings())
    trainer.joint = False
    before = copy.deepcopy(trainer.deployed.detector.state_dict())
    logged = trainer.train_step(batch, optimizers)
    assert set(logged) == {"loss/content", "loss/image_consistency", "loss/edge_consistency", "loss/total"}
    torch.testing.assert_close(trainer.deployed.detector.state_dict(), before, rtol=0, atol=0)


def test_the_control_starts_from_the_same_detector(small_settings):
    first, second = (prepare(small_settings(name))[0] for name in ("jsrdn_compact.py", "ablation/control.py"))
    assert not moved(first.deployed.detector, weights(second.deployed.detector))


@pytest.mark.parametrize("term", ["content", "edge_consistency", "adversarial"])
def test_a_non_finite_loss_stops_before_the_update_and_names_the_term(small_settings, term):
    trainer, optimizers, batch = prepare(small_settings())
    trainer.losses[term].weight = float("nan")
    before = weights(trainer)
    with pytest.raises(UserError, match=f"'{term}' is nan"):
        trainer.train_step(batch, optimizers)
    assert not moved(trainer, before)


def test_a_non_finite_detection_loss_is_named(small_settings):
    trainer, optimizers, batch = prepare(small_settings())
    trainer.deployed.detector.net.bbox_head.loss_bbox.loss_weight = float("inf")
    with pytest.raises(UserError, match=r"'detection\.bbox'"):
        trainer.train_step(batch, optimizers)


def test_missing_pixels_count_in_no_pixel_loss(small_settings):
    trainer, _, (sample, _) = prepare(small_settings(), "fp32")
    trainer.joint = False
    valid, spoilt = sample.valid.copy(), sample.hr.copy()
    valid[:, 30:], spoilt[:, 32:] = False, 255
    clean, dirty = (trainer([replace(sample, hr=hr, valid=valid)])[0] for hr in (sample.hr, spoilt))
    torch.testing.assert_close(clean, dirty)


def test_a_batch_without_boxes_trains(small_settings):
    trainer, optimizers, batch = prepare(small_settings())
    logged = trainer.train_step([replace(sample, objects=Objects()) for sample in batch], optimizers)
    assert logged["loss/detection.bbox"] == 0
    assert logged["loss/detection.cls"] > 0


def test_fp16_scales_the_loss_and_takes_the_step_that_fp32_takes(small_settings):
    steps = []
    for precision in ("fp32", "fp16"):
        settings = small_settings("jsrdn_demo.py", data__crop=8, optimizers__sr=dict(type="SGD", lr=0.1))
        trainer, optimizers, batch = prepare(settings, precision)
        trainer.joint = False
        trainer.train_step(batch, optimizers)
        steps.append(trainer.deployed.sr.generator.tail[-1].conv.weight.detach())  # it started at zero
    assert trainer.scaler.get_scale() > 1
    assert (steps[0] - steps[1]).norm() < 0.02 * steps[0].norm()


def test_learning_rates_ramp_and_decay_in_each_phase():
    schedule = Schedule(
        warmup_iters=100, joint_iters=200, joint_sr_lr_factor=0.25, val_interval=1, checkpoint_interval=1
    )
    factors = [
        lr_factor(schedule, name, step)
        for name, step in [("sr", 0), ("sr", 50), ("sr", 200), ("detector", 100)]
    ]
    np.testing.assert_allclose(factors, [0.2, 0.5, 0.125, 0.1])
    assert 0 < lr_factor(schedule, "detector", 299) < 1e-3


@pytest.mark.parametrize(
    ("gpu", "bf16", "expected"),
    [
        (False, True, ("cpu", "bf16")),
        (False, False, ("cpu", "fp32")),
        (True, True, ("cuda", "bf16")),
        (True, False, ("cuda", "fp16")),
    ],
)
def test_the_default_is_the_tuned_path_of_the_machine(monkeypatch, gpu, bf16, expected):
    monkeypatch.setattr("torch.cuda.is_available", lambda: gpu)
    monkeypatch.setattr("torch.cuda.is_bf16_supported", lambda including_emulation: bf16)
    monkeypatch.setattr("jsrdn.deploy.hardware.cpu_has_bf16", lambda: bf16)
    hardware = Hardware.choose(Runtime())
    assert (hardware.device, hardware.precision) == expected


def test_the_second_papers_config_has_its_weights_optimiser_and_decay(small_settings):
    settings = small_settings("mcsrgan.py")
    trainer, optimizers, _ = prepare(settings)
    assert {name: (type(loss).__name__, loss.weight) for name, loss in trainer.losses.items()} == {
        "perceptual": ("SquaredPerceptualLoss", 1),
        "content": ("CharbonnierLoss", 0.5),
        "adversarial": ("GANLoss", 0.1),
    }
    for wrapper in optimizers.values():
        assert (type(wrapper.optimizer), wrapper.optimizer.defaults["lr"]) == (torch.optim.Adam, 2e-4)
        assert wrapper.clip_grad_kwargs == {"max_norm": 0.1}
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    theirs, short = torch.optim.lr_scheduler.StepLR(optimizer, 5, 0.95), settings.schedule.rescaled(100)
    for step in range(100):
        assert lr_factor(short, "sr", step) == pytest.approx(theirs.get_last_lr()[0])
        assert lr_factor(settings.schedule, "sr", 1000 * step) == lr_factor(short, "sr", step)
        optimizer.step()
        theirs.step()


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_critics_loss_includes_its_gradient_penalty(small_settings, precision):
    trainer, optimizers, batch = prepare(small_settings("baselines/sr4rs.py", data__crop=8), precision)
    torch.nn.init.zeros_(trainer.discriminator.logit[-1].weight)  # no gap, and a slope of 0 instead of 1
    assert trainer.train_step(batch, optimizers)["loss/discriminator"] == pytest.approx(10)


def test_a_critic_with_batch_norm_is_refused(small_settings):
    with pytest.raises(UserError, match="batch_norm=False"):
        prepare(small_settings("baselines/sr4rs.py", model__discriminator__batch_norm=True))


def test_the_losses_know_the_datas_bands(small_settings):
    bands = Bands(((0, 9),) * 5, (3, 2, 1))
    trainer = build_trainer(small_settings("mcsrgan_compact.py"), [], Hardware("cpu", "fp32"), bands)
    assert trainer.losses["perceptual"].bands == trainer.losses["spectral"].bands == bands


def test_the_detector_trains_on_a_direct_view_in_the_place_of_the_sr_image(small_settings):
    trainer, _, batch = prepare(small_settings(model__losses={}), "fp32")
    seen = []
    trainer.deployed.detection_losses = lambda images, objects: seen.append(images) or {}
    trainer([batch[0], replace(batch[1], direct=np.full_like(batch[1].hr, 51))])
    assert torch.equal(seen[0][1], torch.full_like(seen[0][1], 0.2))
    assert seen[0][0].std() > 0.01
