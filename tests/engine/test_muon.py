from functools import partial

import pytest
import torch

from jsrdn.engine.muon import ConvMuon, orthogonalised


@pytest.mark.parametrize("shape", [(16, 144), (64, 20)])
def test_every_singular_value_comes_near_one_and_the_vectors_stay(shape):
    left, _, right = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    result = left.T @ orthogonalised(left * torch.logspace(-1, 1, min(shape)) @ right) @ right.T
    assert result.diag().min() > 0.65 and result.diag().max() < 1.25
    torch.testing.assert_close(result, result.diag().diag(), atol=1e-3, rtol=0)


def change_after_steps(make_optimizer, start, gradients):
    weight = start.clone().requires_grad_()
    optimizer = make_optimizer([weight], lr=0.01, weight_decay=0.1)
    for gradient in gradients:
        weight.grad = gradient.reshape(weight.shape).clone()
        optimizer.step()
    return (weight.detach() - start).flatten()


@pytest.mark.parametrize("bf16", [False, True])
def test_a_kernel_steps_as_its_matrix_does_under_torchs_muon(bf16):
    def torchs(*arguments, **options):
        return torch.optim.Muon(*arguments, momentum=0.9, adjust_lr_fn="match_rms_adamw", **options)

    start, *gradients = torch.randn(5, 24, 16, 3, 3)
    ours = change_after_steps(
        partial(ConvMuon, bf16=bf16), start.contiguous(memory_format=torch.channels_last), gradients
    )
    theirs = change_after_steps(torchs, start.flatten(1), gradients)
    assert (ours - theirs).norm() < 0.03 * theirs.norm()  # torch's works in bf16


@pytest.mark.parametrize("shape", [(), (32,), (32, 3, 3, 3)])
def test_biases_and_thin_kernels_step_as_under_adamw(shape):
    def adamw(*arguments, **options):
        return torch.optim.AdamW(*arguments, betas=(0.9, 0.99), **options)

    start, *gradients = torch.randn(5, *shape)
    torch.testing.assert_close(*(change_after_steps(each, start, gradients) for each in (ConvMuon, adamw)))


def test_a_zero_gradient_moves_nothing():
    assert not change_after_steps(ConvMuon, torch.zeros(16, 16), [torch.zeros(16, 16)]).any()


@pytest.mark.parametrize("has_bf16", [False, True])
def test_bf16_is_used_only_where_it_is_not_emulated(monkeypatch, has_bf16):
    seen, weight = [], torch.nn.Parameter(torch.ones(16, 16, 3, 3))
    monkeypatch.setattr("jsrdn.engine.muon.cpu_has_bf16", lambda: has_bf16)
    monkeypatch.setattr(
        "jsrdn.engine.muon.orthogonalised", lambda matrix: seen.append(matrix.dtype) or matrix
    )
    weight.grad = torch.ones_like(weight)
    ConvMuon([weight], bf16=True).step()
    assert seen == [torch.bfloat16 if has_bf16 else torch.float32]
