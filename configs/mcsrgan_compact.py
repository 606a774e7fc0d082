# Every part and loss of the multi-constraint SRGAN and a spectral loss, narrow enough for two CPU cores.
_base_ = "mcsrgan.py"

model = dict(
    sr=dict(width=32, blocks=4, upsampler="subpixel", bicubic_skip=True),
    discriminator=dict(widths=(8, 16, 32, 64)),
    losses=dict(
        perceptual=dict(network="vgg16.tv_in1k", stage=4),
        # In so short a run, the paper's weight draws a grid, and costs both PSNR and LPIPS.
        adversarial=dict(weight=0.002),
        # Not the paper's. Without it, the two above leave the spectra further from HR than bicubic does.
        spectral=dict(type="SpectralAngleLoss", on="image", weight=0.5),
    ),
    joint_only=["perceptual", "adversarial", "spectral"],
)
data = dict(crop=24, batch_size=8)
schedule = dict(
    warmup_iters=2_000,
    joint_iters=250,
    ramp=0.05,
    step_decay=dict(stairs=60),
    joint_sr_lr_factor=0.05,
    val_interval=1_000,
    checkpoint_interval=250,
)
# At the paper's rate, the discriminator would still be guessing when the run ends.
optimizers = dict(sr=dict(lr=3e-3), discriminator=dict(lr=2e-3))
