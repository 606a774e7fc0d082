from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import ndimage
from torch import nn

from jsrdn.config.loading import load_settings
from jsrdn.models.discriminators import StridedDiscriminator, VGGDiscriminator
from jsrdn.models.sr import Bicubic, EdgeEnhanced, PlainNet, RRDBNet
from jsrdn.models.sr.base import build_sr
from jsrdn.models.sr.drdan import DualAttentionBlock
from jsrdn.models.sr.edge_enhanced import laplacian
from jsrdn.models.sr.multi_scale import MultiScaleBlock
from jsrdn.models.sr.rrdbnet import RRDB

KERNEL = np.array([[-1, -1, -1], [-1, 8, -1], [-1, -1, -1]])
NARROW = dict(type="RRDBNet", width=8, blocks=1, growth=4)


def narrow_een(generator=NARROW, **options):
    return EdgeEnhanced(generator, widths=(8, 8, 8), blocks=1, growth=4, **options)


def scipy_laplacian(image):
    return torch.from_numpy(ndimage.convolve(image.detach().numpy(), KERNEL[None, None], mode="nearest"))


def convs(module):
    return [layer for layer in module.modules() if isinstance(layer, nn.Conv2d)]


def test_the_generator_has_the_parameters_of_esrgan():
    assert sum(weight.numel() for weight in RRDBNet().parameters()) == 16_697_987


def test_an_rrdb_scales_every_residual_by_a_fifth():
    block = RRDB(4, 2)
    for dense in block:
        nn.init.zeros_(dense.fuse.weight)
        nn.init.ones_(dense.fuse.bias)
    features = torch.rand(1, 4, 5, 5)
    torch.testing.assert_close(block(features), features + 0.2 * (features + 3 * 0.2))


def test_the_een_has_the_layers_that_the_paper_states():
    een = EdgeEnhanced(NARROW)
    assert [(c.out_channels, c.stride[0]) for c in convs(een.down)] == [(128, 2), (256, 2), (64, 1)]
    assert len(een.trunk) == 5
    assert len(convs(een.mask)) == 3
    assert isinstance(een.mask[-1], nn.Sigmoid)


def test_the_laplacian_equals_scipys_even_under_mixed_precision():
    image = torch.rand(2, 3, 9, 7)
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(laplacian(image), scipy_laplacian(image))


@pytest.mark.parametrize(("divisor", "skip"), [(16, True), (1, False)])
def test_the_image_is_coarse_plus_edges_minus_laplacian(divisor, skip):
    een = narrow_een(kernel_divisor=divisor, edge_skip=skip)
    nn.init.normal_(een.up.conv.weight, std=0.5)
    output = een(torch.rand(1, 3, 8, 8))
    assert (output.image - output.coarse).abs().max() > 1e-3
    torch.testing.assert_close(
        output.image, output.coarse + output.edges - scipy_laplacian(output.coarse) / divisor
    )
    hr = torch.rand(1, 3, 8, 8)
    torch.testing.assert_close(een.ideal(hr).edges, scipy_laplacian(hr) / divisor)


def test_a_closed_mask_silences_the_edge_branch():
    een = narrow_een()
    nn.init.normal_(een.up.conv.weight)
    nn.init.constant_(een.mask[-2].bias, -100)
    output = een(torch.rand(1, 3, 8, 8))
    torch.testing.assert_close(output.image, output.coarse)


def test_the_compact_network_starts_as_bicubic():
    lr = torch.rand(1, 3, 8, 8)
    network = narrow_een(NARROW | dict(upsampler="subpixel", bicubic_skip=True))
    assert torch.equal(network(lr).image, Bicubic()(lr).image)


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("upsampler", ["nearest", "subpixel"])
def test_any_size_is_enlarged_by_the_scale_and_stays_float32(scale, upsampler):
    network = narrow_een(NARROW | dict(scale=scale, upsampler=upsampler))
    with torch.autocast("cpu", torch.bfloat16):
        output = network(torch.rand(1, 3, 7, 5))
    assert {(field.shape, field.dtype) for field in output} == {((1, 3, 7 * scale, 5 * scale), torch.float32)}


@pytest.mark.parametrize("make", [Bicubic, lambda: narrow_een(NARROW | dict(blocks=3), edge_skip=False)])
@torch.no_grad()
def test_input_beyond_the_margin_changes_less_than_a_grey_level(make):
    network, lr = make(), torch.rand(1, 3, 16, 64)
    whole = network(lr).image[..., :32]
    assert (network(lr[..., : 8 + network.margin]).image[..., :32] - whole).abs().max() < 1 / 255
    assert (network(lr[..., :8]).image - whole).abs().max() > 1 / 255


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("bicubic", 0),
        ("srcnn", 69_251),
        ("vdsr", 668_227),
        ("lgcnet", 193_283),
        ("srgan", 1_549_462),
        ("edsr", 1_517_571),
        ("edsr_large", 43_089_923),
    ],
)
def test_a_baseline_has_its_published_parameter_count(name, count):
    with torch.device("meta"):
        network = build_sr(load_settings(Path(f"baselines/{name}.py")).model.sr, "model.sr")
    assert sum(weight.numel() for weight in network.parameters()) == count


COMPARED = [
    dict(type="SRCNN", bicubic_skip=True),
    dict(type="VDSR", width=8, depth=6),
    dict(type="LGCNet", width=8),
    dict(type="SRResNet", width=8, blocks=2, bicubic_skip=True),
    dict(type="EDSR", width=8, blocks=2, bicubic_skip=True),
    dict(type="DRDAN", width=8, blocks=2, bicubic_skip=True),
    dict(type="MultiScaleResNet", width=8, blocks=2, bicubic_skip=True),
    dict(type="MultiScaleResNet", width=8, blocks=2, upsampler="subpixel", bicubic_skip=True),
]


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("config", COMPARED, ids=lambda config: config["type"])
@torch.no_grad()
def test_a_compared_network_starts_as_bicubic_and_keeps_to_its_margin(config, scale):
    network, lr = build_sr(config | dict(scale=scale), "model.sr").eval(), torch.rand(1, 3, 5, 40)
    assert torch.equal(network(lr).image, Bicubic(scale)(lr).image)
    for layer in convs(network):
        nn.init.kaiming_normal_(layer.weight)
    whole, kept = network(lr).image[..., : 8 * scale], lr[..., : 8 + (network.margin or 24)]
    difference = (network(kept).image[..., : 8 * scale] - whole).abs().max()
    assert (difference < 1e-4) == (network.margin is not None)


def test_edsr_scales_its_residuals():
    block = build_sr(dict(type="EDSR", width=4, blocks=1, residual_scale=0.1), "model.sr").layers[1][0]
    features = torch.rand(1, 4, 5, 5)
    torch.testing.assert_close(block(features), features + 0.1 * block[2](block[0](features).relu()))


@pytest.mark.parametrize("attention", ["by_channel", "by_place"])
def test_either_attention_can_silence_a_drdan_block(attention):
    block, features = DualAttentionBlock(8), torch.rand(1, 8, 5, 5)
    assert not torch.allclose(block(features), features)
    nn.init.constant_(getattr(block, attention)[-2].bias, -100)
    torch.testing.assert_close(block(features), features)


def test_the_discriminator_has_vgg19s_layout_and_takes_any_size():
    discriminator = VGGDiscriminator()
    assert [c.out_channels for c in convs(discriminator)] == [64] * 2 + [128] * 2 + [256] * 4 + [512] * 8
    logits = discriminator(torch.rand(2, 3, 13, 21))
    assert logits.shape == (2, 1)
    assert abs(logits[0] - logits[1]) > 1e-4  # the image gets through sixteen layers


@pytest.mark.parametrize(
    ("dilations", "reached"), [((1,), [-1, 0, 1]), ((1, 2, 4), [-4, -2, -1, 0, 1, 2, 4])]
)
def test_a_multi_scale_block_looks_as_far_as_its_dilations(dilations, reached):
    block, impulse = MultiScaleBlock(4, dilations), torch.zeros(1, 4, 11, 11)
    impulse[..., 5, 5] = 1
    assert (block[0](impulse)[0, 0, 5].nonzero().flatten() - 5).tolist() == reached
    assert [type(layer) for layer in block][1:] == [nn.BatchNorm2d, nn.ReLU, nn.Conv2d, nn.BatchNorm2d]


def test_srgans_discriminator_widens_as_it_halves_and_takes_any_size():
    discriminator = StridedDiscriminator(bands=5)
    assert [(c.out_channels, c.stride[0]) for c in convs(discriminator)] == [
        (width, stride) for width in (64, 128, 256, 512) for stride in (1, 2)
    ]
    assert discriminator(torch.rand(2, 5, 13, 21)).shape == (2, 1)


@pytest.mark.parametrize(("scale", "bands"), [(4, 3), (3, 1), (2, 5)])
def test_an_untrained_plain_net_is_bicubic_even_under_mixed_precision(scale, bands):
    lr = torch.rand(2, bands, 9, 13)
    with torch.autocast("cpu", torch.bfloat16):
        image = PlainNet(scale, bands, width=8, depth=1)(lr).image
    expected = nn.functional.interpolate(lr, scale_factor=scale, mode="bicubic")
    torch.testing.assert_close(image, expected, atol=1e-5, rtol=0)
