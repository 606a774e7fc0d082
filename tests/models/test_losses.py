import numpy as np
import pytest
import torch
import torchvision
from safetensors.torch import load_file, save_file
from scipy.special import expit
from torchmetrics.functional.image import spectral_angle_mapper

from jsrdn.errors import UserError
from jsrdn.models.losses import (
    CharbonnierLoss,
    GANLoss,
    L1Loss,
    L2Loss,
    PerceptualLoss,
    RelativisticLoss,
    SpectralAngleLoss,
    SquaredPerceptualLoss,
    WassersteinLoss,
)
from jsrdn.models.sr.base import SROutput
from jsrdn.structures import Bands


def outputs():
    return SROutput(*torch.rand(3, 2, 3, 32, 32)), SROutput(*torch.rand(3, 2, 3, 32, 32))


def test_content_loss():
    output, ideal = outputs()
    expected = 0.01 * np.abs(output.coarse.numpy() - ideal.coarse.numpy()).mean()
    assert L1Loss("coarse", 0.01)(output, ideal).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("on", ["image", "edges"])
def test_consistency_losses(on):
    output, ideal = outputs()
    error = getattr(output, on).numpy() - getattr(ideal, on).numpy()
    loss = CharbonnierLoss(on, weight=5)
    assert loss(output, ideal).item() == pytest.approx(5 * np.sqrt(error**2 + 1e-6).mean(), rel=1e-5)
    assert loss(ideal, ideal).item() == pytest.approx(5e-3)


def test_squared_error():
    output, ideal = outputs()
    expected = 2 * np.square(output.image.numpy() - ideal.image.numpy()).mean()
    assert L2Loss("image", 2)(output, ideal).item() == pytest.approx(expected, rel=1e-5)


def test_standard_gan_losses(rng):
    real, fake = rng.normal(1, 2, (6, 1)), rng.normal(-1, 2, (6, 1))
    loss, logits = GANLoss(weight=0.001), (torch.tensor(real), torch.tensor(fake))
    assert loss.for_discriminator(*logits).item() == pytest.approx(
        -np.log(expit(real)).mean() - np.log(1 - expit(fake)).mean()
    )
    assert loss.for_generator(*logits).item() == pytest.approx(-0.001 * np.log(expit(fake)).mean())


def test_relativistic_losses(rng):
    real, fake = rng.normal(1, 2, (6, 1)), rng.normal(-1, 2, (6, 1))
    d_real, d_fake = expit(real - fake.mean()), expit(fake - real.mean())
    loss, logits = RelativisticLoss(weight=0.001), (torch.tensor(real), torch.tensor(fake))
    assert loss.for_discriminator(*logits).item() == pytest.approx(
        -np.log(d_real).mean() - np.log(1 - d_fake).mean()
    )
    assert loss.for_generator(*logits).item() == pytest.approx(
        0.001 * (-np.log(1 - d_real).mean() - np.log(d_fake).mean())
    )


@pytest.mark.parametrize(
    ("network", "layout", "stage", "last_conv"), [("vgg19.tv_in1k", "E", 5, 34), ("vgg16.tv_in1k", "D", 2, 7)]
)
def test_perceptual_loss_and_its_gradient_equal_torchvisions_vgg(
    vgg_files, network, layout, stage, last_conv
):
    vgg = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs[layout])
    vgg.load_state_dict(
        {key.removeprefix("features."): v for key, v in load_file(vgg_files[network]).items()}
    )
    normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    # Channels last, as in training: other kernels round otherwise, and flip a sign here and there.
    image, hr = (torch.rand(2, 32, 32, 3).permute(0, 3, 1, 2) for _ in range(2))
    image.requires_grad_()
    before_relu = vgg[: last_conv + 1]
    expected = (before_relu(normalise(image)) - before_relu(normalise(hr))).abs().mean()

    loss = PerceptualLoss(network, stage, vgg_files[network]).train()
    value = loss(SROutput(hr, image), SROutput(hr, hr))
    torch.testing.assert_close(value, expected, rtol=1e-4, atol=0)
    ours, theirs = (torch.autograd.grad(each, image)[0] for each in (value, expected))
    assert (ours - theirs).norm() < 1e-3 * theirs.norm()
    assert not loss.features.training
    assert not any(weight.requires_grad for weight in loss.parameters())


def test_weights_that_cannot_be_had_are_an_error(tmp_path, monkeypatch):
    with pytest.raises(UserError, match=r"Cannot get the file .*absent"):
        PerceptualLoss(pretrained=str(tmp_path / "absent.safetensors"))

    def offline(*args, **kwargs):
        raise OSError("no connection")

    monkeypatch.setattr("timm.models.load_state_dict_from_hf", offline)
    with pytest.raises(UserError, match=r"(?s)vgg19.tv_in1k.*no connection.*perceptual.pretrained"):
        PerceptualLoss()


def test_weights_of_another_network_are_an_error(vgg_files, tmp_path):
    with pytest.raises(UserError, match="is missing or has another shape"):
        PerceptualLoss("vgg19.tv_in1k", 5, vgg_files["vgg16.tv_in1k"])
    save_file({"other": torch.zeros(1)}, tmp_path / "other.safetensors")
    with pytest.raises(UserError, match=r"features\.0\.weight"):
        PerceptualLoss(pretrained=str(tmp_path / "other.safetensors"))


def test_wasserstein_losses(rng):
    real, fake = rng.normal(1, 2, (6, 1)), rng.normal(-1, 2, (6, 1))
    loss, logits = WassersteinLoss(weight=0.1), (torch.tensor(real), torch.tensor(fake))
    assert loss.for_discriminator(*logits).item() == pytest.approx(fake.mean() - real.mean())
    assert loss.for_generator(*logits).item() == pytest.approx(-0.1 * fake.mean())


def test_the_gradient_penalty_of_a_linear_critic_is_that_of_its_weights():
    critic = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(4 * 6 * 6, 1))
    weight = critic[1].weight
    with torch.autocast("cpu", torch.bfloat16):
        penalty = WassersteinLoss(weight=0.1).penalty(critic, *torch.rand(2, 3, 4, 6, 6))
    expected = 10 * (weight.norm() - 1) ** 2
    torch.testing.assert_close(penalty, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, weight)[0] for each in (penalty, expected)))


def test_the_gradient_penalty_is_taken_between_each_real_image_and_its_fake():
    seen = []

    def critic(images):
        seen.append(images.detach())
        return images.sum(dim=(1, 2, 3))

    WassersteinLoss().penalty(critic, torch.ones(64, 2, 3, 3), torch.zeros(64, 2, 3, 3))
    shares = seen[0].flatten(1)
    assert torch.equal(shares, shares[:, :1].expand_as(shares))
    assert 0 <= shares.min() < 0.1 < 0.9 < shares.max() <= 1


def test_srgans_perceptual_loss_is_the_squared_error_of_scaled_features_of_three_bands(vgg_files):
    file = vgg_files["vgg16.tv_in1k"]
    vgg = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["D"])
    vgg.load_state_dict({key.removeprefix("features."): value for key, value in load_file(file).items()})
    normalise = torchvision.transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    image, hr = torch.rand(2, 5, 16, 16, requires_grad=True), torch.rand(2, 5, 16, 16)
    ours, theirs = (vgg[:9](normalise(each[:, [3, 2, 0]])) / 12.75 for each in (image, hr))
    expected = (ours - theirs).square().mean()

    loss = SquaredPerceptualLoss(network="vgg16.tv_in1k", stage=2, pretrained=file)
    loss.bands = Bands(((0, 1),) * 5, (3, 2, 0))
    value = loss(SROutput(image, image), SROutput(hr, hr))
    torch.testing.assert_close(value, expected, rtol=1e-4, atol=0)
    ours, theirs = (torch.autograd.grad(each, image)[0] for each in (value, expected))
    assert (ours - theirs).norm() < 1e-3 * theirs.norm()


def test_the_spectral_loss_is_the_angle_between_stored_values_and_survives_black():
    loss = SpectralAngleLoss("image")
    loss.bands = Bands(((100, 900), (0, 2000), (300, 1500), (0, 1000)))
    low, span = torch.tensor([[100, 0, 300, 0], [800, 2000, 1200, 1000]])[..., None, None]
    hr = 0.3 + 0.7 * torch.rand(2, 4, 8, 8)
    image = hr + 0.05 * torch.randn_like(hr)
    angle = spectral_angle_mapper(low + span * image, low + span * hr)
    assert loss.distance(image, hr).item() == pytest.approx(angle.item(), rel=0.01)
    brighter = (1.5 * (low + span * hr) - low) / span
    assert loss.distance(brighter, hr) < 1.1e-3
    black = (-low / span).expand_as(hr).clone().requires_grad_()
    assert torch.autograd.grad(loss.distance(black, hr), black)[0].isfinite().all()
