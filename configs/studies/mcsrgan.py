# The multi-constraint SRGAN's experiments at compact size. docs/studies.md explains each key.
title = "The multi-constraint SRGAN"

control = "bicubic"
_first, _second = "ours, first weights", "ours, second weights"


def _after_warm_up(config, seeds=1):
    return dict(config=config, options={"schedule.only": "joint"}, sr_from="warm-up", seeds=seeds)


rows = {
    control: dict(config="mcsrgan_compact.py", options={"model.sr": dict(type="Bicubic")}),
    "SR4RS": dict(config="baselines/sr4rs.py", seeds=2),
    "warm-up": dict(config="mcsrgan_compact.py", options={"schedule.only": "warmup"}),
    _first: _after_warm_up("mcsrgan_compact.py", seeds=2),
    _second: _after_warm_up("ablation/mcsrgan/second_weights.py", seeds=2),
    "Charbonnier alone": _after_warm_up("ablation/mcsrgan/charbonnier_alone.py"),
    "no perceptual loss": _after_warm_up("ablation/mcsrgan/no_perceptual.py"),
    "no adversarial loss": _after_warm_up("ablation/mcsrgan/no_gan.py"),
    "no Charbonnier loss": _after_warm_up("ablation/mcsrgan/no_charbonnier.py"),
    "no dilation": "ablation/mcsrgan/no_dilation.py",
    "plain blocks": "ablation/mcsrgan/plain_blocks.py",
}
_ablations = list(rows)[5:]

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
            seeds=3 if _corruption else 1,
        )

tables = {
    "1": dict(title="Against the baselines", rows=[control, "SR4RS", _first, _second]),
    "2": dict(title="Ablations of the first weights", rows=[_first, *_ablations]),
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
    *_claims("Ours beats bicubic", _first, control, "PSNR", "LPIPS", "SAM"),
]
for _loss in _losses[1:]:
    _noisy = [f"{loss}, noise and clouds" for loss in ("Charbonnier", _loss)]
    claims += _claims("Charbonnier withstands noise and clouds", *_noisy, "PSNR", "SSIM")
for _name in _ablations:
    claims += _claims("Each part helps", _first, _name, "PSNR", "LPIPS")

figures = dict(strip=_first, methods=[control, "SR4RS", _first, _second, "Charbonnier alone"])
