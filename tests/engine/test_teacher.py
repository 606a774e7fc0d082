"""The detector's warm-up on HR, and the copy of it that then teaches."""

import math

import pytest
import torch
from safetensors.torch import load_file
from torch.distributions import Categorical, kl_divergence

from jsrdn.datasets.readers import read_data
from jsrdn.engine.teacher import distillation_loss
from jsrdn.engine.training import train
from jsrdn.errors import UserError
from jsrdn.models.model_file import ModelFile

FAST = "jsrdn_fast.py"
BICUBIC = dict(type="Bicubic", scale=4)


def cell(scores, bins):
    return [torch.tensor(scores).logit().view(1, -1, 1, 1)], [bins.reshape(1, -1, 1, 1)]


@pytest.mark.parametrize(("score", "weight"), [(0.8, 0.8), (0.1, 0)])
def test_the_loss_of_one_cell_with_two_classes_follows_its_formula(score, weight):
    ours, theirs = torch.randn(2, 4, 13, generator=torch.Generator().manual_seed(0))
    focal = -(score * math.log(0.3) + (1 - score) * math.log(0.7)) * (score - 0.3) ** 2
    sides = kl_divergence(Categorical(logits=theirs), Categorical(logits=ours)).mean()
    loss = distillation_loss(cell([0.05, 0.3], ours), cell([0.05, score], theirs))
    assert float(loss) == pytest.approx(float(focal + weight * sides) / (1 + weight), rel=1e-4)


@pytest.fixture
def run(small_settings, tmp_path):
    def tensors(name, starts=None, **options):
        short = dict(schedule__warmup_iters=2, schedule__joint_iters=2, runtime__device="cpu")
        settings = small_settings(FAST, **short | options)
        train(settings, read_data(settings.data), tmp_path / name, starts=starts)
        return load_file(tmp_path / name / "checkpoint.safetensors")

    return tensors


def under(prefix, tensors):
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def test_the_teacher_stays_the_detector_of_the_warm_ups_end_whatever_the_sr_network(run, tmp_path):
    warm = under("detector.", run("warm", schedule__only="warmup"))
    assert warm["net.neck.mix.1.num_batches_tracked"] == 2
    start = ModelFile.read(tmp_path / "warm" / "final.safetensors")
    sequel = run("sequel", dict.fromkeys(start.networks, start), schedule__only="joint")
    for whole in (run("ours"), run("control", model__sr=BICUBIC), sequel):
        torch.testing.assert_close(under("training.teacher.detector.", whole), warm, rtol=0, atol=0)
        assert not torch.equal(whole["detector.net.neck.mix.0.weight"], warm["net.neck.mix.0.weight"])
    assert not under("training.", load_file(tmp_path / "ours" / "final.safetensors"))


def test_the_teacher_changes_what_both_networks_learn(run):
    taught, alone = run("taught"), run("alone", model__teacher_weight=0)
    for name in ("sr.layers.0.weight", "detector.net.neck.mix.0.weight"):
        assert not torch.equal(taught[name], alone[name])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (dict(model__hr_warmup=False), "untrained"),
        (dict(schedule__warmup_iters=0), "untrained"),
        (dict(schedule__only="joint", model__sr=BICUBIC), "--init-detector"),
    ],
)
def test_a_teacher_that_knows_nothing_is_refused(run, options, words):
    with pytest.raises(UserError, match=words):
        run("refused", **options)


def test_a_two_stage_detector_is_told_to_do_without_a_teacher(run, small_settings):
    detector = small_settings("jsrdn_cowc.py").model.detector
    detector["backbone"]["network"] = "hrnet_w18_small_v2"
    with pytest.raises(UserError, match="teacher_weight=0"):
        run("refused", model__detector=detector)


def test_objects_that_no_box_could_hold_are_refused(run):
    with pytest.raises(UserError, match=r"boxes end at 8\..*reg_max"):
        run("refused", model__detector__bbox_head__reg_max=1)
