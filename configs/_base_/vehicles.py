# What the shipped model and its teacher share: how crops are made.
_base_ = "../jsrdn_fast.py"

model = dict(
    hr_warmup=False,
    losses=dict(content=dict(weight=500.0)),  # most crops have no real HR
    teacher_weight=0.0,
)

_turn = dict(type="Affine", rotate_method="ellipse", interpolation=2)  # cubic
_freely = [dict(**_turn, rotate=(-45, 45), p=0.7)]

data = dict(
    # docs/sources.md says how these ranges were chosen.
    sensor=dict(
        clean=0.3,
        bloom=dict(p=0.6, low=0.01, high=1.5),
        blur=dict(p=0.85, low=0.2, high=1.1),
        oversampling=dict(p=0.35, low=0.1, high=0.5),
        fringes=dict(p=0.15, low=1.0, high=4.0),
        colour_blur=dict(p=0.55, low=0.6, high=2.4),
        noise=dict(p=0.7, low=0.002, high=0.02),
        sharpening=dict(p=0.4, low=0.2, high=1.2),
        regridding=dict(p=0.1, low=0.1, high=0.5),
        jpeg=dict(p=0.55, low=60, high=96),
        degrees=dict(p=0.15, low=20, high=62),
        tint=dict(p=0.3, low=0.05, high=0.25),
    ),
    batch_size=16,
    min_visible=0.4,
    augment=[
        dict(type="D4", p=1.0),
        dict(type="ChannelShuffle", p=0.05),
        dict(
            type="ColorJitter",
            brightness=(0.7, 1.3),
            contrast=(0.75, 1.5),
            saturation=(0.3, 1.6),
            hue=0.06,
            p=0.8,
        ),
        dict(type="RandomGamma", gamma_limit=(70, 150), p=0.4),
        dict(type="MultiplicativeNoise", multiplier=(0.9, 1.1), per_channel=True, p=0.5),
        # Haze: less contrast on a brighter ground.
        dict(
            type="RandomBrightnessContrast", contrast_limit=(-0.4, -0.2), brightness_limit=(0.1, 0.25), p=0.06
        ),
        dict(type="ToGray", p=0.15),
    ],
)
schedule = dict(warmup_iters=0, joint_sr_lr_factor=1.0, ramp=0.02, checkpoint_interval=500)
optimizers = dict(sr=dict(bf16=True, lr=2.5e-3), detector=dict(bf16=True, weight_decay=0.05))
metrics = dict(threshold=0.5)  # a score is a probability
