# The multi-constraint SRGAN's experiments at compact size. docs/studies.md explains each key.
title = "The multi-constraint SRGAN"

control = "bicubic"
_first, _second, _compact = (f"ours, {which} weights" for which in ("first", "second", "compact"))


def _after_warm_up(name):
    return dict(config=f"ablation/mcsrgan/{name}.py", options={"schedule.only": "joint"}, sr_from="warm-up")


_ablations = {
    "Charbonnier alone": _after_warm_up("charbonnier_alone"),
    "no perceptual loss": _after_warm_up("no_perceptual"),
    "no adversarial loss": _after_warm_up("no_gan"),
    "no Charbonnier loss": _after_warm_up("no_charbonnier"),
    "no spectral loss": "ablation/mcsrgan/no_spectral.py",
    "plain blocks": "ablation/mcsrgan/plain_blocks.py",
}
rows = {
    control: "ablation/mcsrgan/bicubic.py",
    _compact: "mcsrgan_compact.py",
    "SR4RS": "baselines/sr4rs.py",
    "warm-up": dict(config="mcsrgan_compact.py", options={"schedule.only": "warmup"}),
    _first: _after_warm_up("first_weights"),
    _second: _after_warm_up("second_weights"),
    **_ablations,
}

# The main claim: one generator under each pixel loss alone, on a shorter schedule. Scoring is on clean pairs.
_losses = ["Charbonnier", "L1", "L2"]
_pairs = {"clean": None, "noise and clouds": dict(noise=0.02, clouds=0.3)}
for _kind, _corruption in _pairs.items():
    for _loss in _losses:
        rows[f"{_loss}, {_kind}"] = dict(
            config="ablation/mcsrgan/charbonnier_alone.py",
            options={
                "model.losses.content": dict(type=f"{_loss}Loss", on="image"),
                "data.corruption": _corruption,
                "schedule.only": "warmup",
                "schedule.warmup_iters": 1_000,
                "metrics.lpips": False,
            },
            seeds=2 if _corruption else 1,
        )

tables = {
    "1": dict(title="Against the baselines", rows=[control, "SR4RS", _first, _second, _compact]),
    "2": dict(title="Ablations of the compact weights", rows=[_compact, *_ablations]),
    "3": dict(
        title="Pixel losses by what they were trained on",
        rows=[control, *[f"{loss}, {kind}" for kind in _pairs for loss in _losses]],
    ),
}


def _claims(text, row, over, *metrics):
    return [dict(text=text, row=row, over=over, metric=metric) for metric in metrics]


claims = [
    *_claims("Ours beats SR4RS", _first, "SR4RS", "PSNR", "SSIM", "LPIPS"),
    *_claims("Ours beats SR4RS", _second, "SR4RS", "PSNR", "SSIM", "LPIPS"),
    *_claims("Ours beats bicubic", _compact, control, "PSNR", "LPIPS", "SAM"),
]
for _loss in _losses[1:]:
    _noisy = [f"{loss}, noise and clouds" for loss in ("Charbonnier", _loss)]
    claims += _claims("Charbonnier withstands noise and clouds", *_noisy, "PSNR", "SSIM")
for _name in _ablations:
    claims += _claims("Each part helps", _compact, _name, "PSNR", "LPIPS", "SAM")

figures = dict(strip=_compact, methods=[control, "SR4RS", _first, _second, _compact, "Charbonnier alone"])
