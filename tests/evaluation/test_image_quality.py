import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image as Pillow
from safetensors.torch import load_file
from scipy import signal
from torchmetrics.functional.image import error_relative_global_dimensionless_synthesis
from torchmetrics.functional.image.lpips import _LPIPS

from jsrdn.evaluation.image_quality import image_scores, quality_sums
from jsrdn.evaluation.lpips import LPIPS
from jsrdn.models.tensors import to_tensor
from jsrdn.raster.resample import reduce
from jsrdn.structures import RGB, Bands, Objects, Sample, Window

DEEP = Bands(((100, 900), (0, 2000), (300, 1500), (50, 4000)), (2, 1, 0))
WHOLE = Window(0, 0, 48, 40)


def noisy_pair(rng, bands):
    hr = rng.random((40, 48, len(bands)), np.float32)
    image = np.clip(hr + rng.normal(0, 0.1, hr.shape), 0, 1).astype(np.float32)
    if bands.eight_bit:
        image, hr = ((255 * each).astype(np.uint8) for each in (image, hr))
    return image, Sample(reduce(hr, 4), hr, np.ones(hr.shape[:2], bool), Objects())


def scores_of(image, sample, bands):
    return image_scores([quality_sums(image, sample, Window(0, 0, *image.shape[1::-1]), bands)])


@pytest.mark.parametrize(("bands", "peak"), [(RGB, 255), (DEEP, 1)], ids=["8-bit", "deep"])
def test_psnr_and_ssim_equal_their_formulas(rng, bands, peak):
    image, sample = noisy_pair(rng, bands)
    scores = scores_of(image, sample, bands)
    a, b = image.astype(float), sample.hr.astype(float)
    assert scores["PSNR"] == pytest.approx(10 * math.log10(peak**2 / ((a - b) ** 2).mean()))

    bell = signal.windows.gaussian(11, 1.5)
    window = np.outer(bell, bell)[..., None] / bell.sum() ** 2
    mean_a, mean_b, aa, bb, ab = (signal.convolve(x, window, "valid") for x in (a, b, a * a, b * b, a * b))
    c1, c2 = (0.01 * peak) ** 2, (0.03 * peak) ** 2
    luminance = (2 * mean_a * mean_b + c1) / (mean_a**2 + mean_b**2 + c1)
    structure = (2 * (ab - mean_a * mean_b) + c2) / (aa - mean_a**2 + bb - mean_b**2 + c2)
    assert scores["SSIM"] == pytest.approx((luminance * structure).mean(), abs=1e-5)


def test_spectral_scores_are_of_the_stored_values(rng):
    image, sample = noisy_pair(rng, DEEP)
    a, b = (np.array([100, 0, 300, 50]) + x * np.array([800, 2000, 1200, 3950]) for x in (image, sample.hr))
    scores = scores_of(image, sample, DEEP)
    cosines = (a * b).sum(axis=2) / np.linalg.norm(a, axis=2) / np.linalg.norm(b, axis=2)
    assert scores["SAM"] == pytest.approx(np.degrees(np.arccos(cosines)).mean())
    ergas = error_relative_global_dimensionless_synthesis(to_tensor([a]), to_tensor([b]), ratio=4)
    assert scores["ERGAS"] == pytest.approx(ergas.item())


def test_consistency_is_the_psnr_of_the_reduced_output_against_the_input(rng):
    image, sample = noisy_pair(rng, DEEP)
    sample = replace(sample, lr=sample.lr + 0.01)  # a real LR image is no exact reduction of HR
    again = np.dstack(
        [Pillow.fromarray(band).resize((12, 10), Pillow.BICUBIC) for band in image.transpose(2, 0, 1)]
    )
    expected = -10 * math.log10(np.square(again - sample.lr).mean())
    assert scores_of(image, sample, DEEP)["consistency"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("bands", [RGB, DEEP], ids=["8-bit", "deep"])
def test_missing_pixels_count_in_no_score(rng, bands):
    image, sample = noisy_pair(rng, bands)
    sample.valid[:, 32:] = False
    masked = scores_of(image, sample, bands)
    cut = Sample(sample.lr[:, :8], sample.hr[:, :32], sample.valid[:, :32], Objects())
    for name in ("PSNR", "SSIM", "SAM", "ERGAS"):
        assert masked[name] == pytest.approx(scores_of(image[:, :32], cut, bands)[name])
    sample.lr[:, 8:] = 0
    assert scores_of(image, sample, bands) == masked
    sample.valid[:] = False
    assert scores_of(image, sample, bands) == {}


def test_a_perfect_image_has_finite_scores_even_where_it_is_black(rng):
    _, sample = noisy_pair(rng, RGB)
    sample.hr[:8] = 0
    perfect = {"PSNR": 58.92, "SSIM": 1, "SAM": 0, "ERGAS": 0, "consistency": 58.92}
    assert scores_of(sample.hr, replace(sample, lr=reduce(sample.hr, 4)), RGB) == pytest.approx(
        perfect, abs=0.01
    )


def test_one_band_has_no_spectral_angle(rng):
    grey = Bands(((0, 1000),), (0, 0, 0))
    assert set(scores_of(*noisy_pair(rng, grey), grey)) == {"PSNR", "SSIM", "ERGAS", "consistency"}


def test_lpips_equals_torchmetrics_and_ignores_missing_pixels(rng, vgg_files):
    file = vgg_files["vgg16.tv_in1k"]
    theirs = _LPIPS(net="vgg", pnet_rand=True)
    weights = load_file(file)
    theirs.net.load_state_dict(
        {key: weights["features." + key.split(".", 1)[1]] for key in theirs.net.state_dict()}
    )
    image, sample = noisy_pair(rng, DEEP)
    ours = LPIPS(file, "cpu")
    (total, count), (nothing, _) = ours.sums([image, sample.hr], sample, WHOLE, DEEP.rgb)
    with torch.no_grad():
        expected = theirs(*(to_tensor([each[..., [2, 1, 0]]]) for each in (image, sample.hr)), normalize=True)
    assert (total / count, nothing) == pytest.approx((expected.item(), 0), rel=1e-3)

    sample.valid[:, 32:] = False
    before = ours.sums([image], sample, WHOLE, DEEP.rgb)
    image[:, 32:] = 0
    np.testing.assert_array_equal(ours.sums([image], sample, WHOLE, DEEP.rgb), before)
    assert before[0, 1] == 32 * 40
