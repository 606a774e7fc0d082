# The model that `jsrdn predict` uses by default. tools/make_shipped_data.py makes its data.
_base_ = "jsrdn_fast.py"

data = dict(
    root="data/shipped",
    gsd=0.18,  # the middle of what it sees: 20 cm and about 14 cm, zoomed both ways
    on_object=0.7,
    surround=8,
    augment=[
        # Only a little rotation beside D4's: an upright box doesn't say how its car is turned.
        dict(
            type="Affine",
            scale=(0.75, 1.35),
            rotate=(-15, 15),
            keep_ratio=True,
            balanced_scale=True,
            rotate_method="ellipse",
            interpolation=2,  # cubic
            p=0.8,
        ),
        dict(type="D4", p=1.0),
        dict(type="ChannelShuffle", p=0.05),
        dict(
            type="ColorJitter",
            brightness=(0.6, 1.4),
            contrast=(0.7, 1.5),
            saturation=(0.4, 1.7),
            hue=0.06,
            p=0.8,
        ),
        dict(type="RandomGamma", gamma_limit=(65, 160), p=0.4),
        dict(type="MultiplicativeNoise", multiplier=(0.88, 1.12), per_channel=True, p=0.5),
        # Haze: less contrast on a brighter ground.
        dict(
            type="RandomBrightnessContrast",
            contrast_limit=(-0.55, -0.2),
            brightness_limit=(0.1, 0.35),
            p=0.15,
        ),
        dict(type="ToGray", p=0.1),
    ],
    degrade=[
        # Half the crops stay clean. The others mostly get several faults at once, as a sensor gives them.
        dict(
            type="Sequential",
            transforms=[
                dict(type="GaussianBlur", sigma_limit=(0.3, 0.8), blur_limit=(5, 5), p=0.65),
                dict(type="GaussNoise", std_range=(0.004, 0.025), p=0.65),
                dict(type="ImageCompression", quality_range=(60, 95), p=0.65),
            ],
            p=0.5,
        )
    ],
    direct=0.35,
)
schedule = dict(warmup_iters=2_400, joint_iters=4_400, val_interval=2_400)
