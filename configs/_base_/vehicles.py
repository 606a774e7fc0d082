# What the shipped model and its teacher share: the labelled imagery, and how its crops are made.
_base_ = "../jsrdn_fast.py"

model = dict(
    detector=dict(bbox_head=dict(type="jsrdn.CentreHead")),
    hr_warmup=False,
    losses=dict(content=dict(weight=200.0)),  # only a third of the crops have real HR
    teacher_weight=0.0,
)

_turn = dict(type="Affine", rotate_method="ellipse", interpolation=2)  # cubic
# An upright box doesn't say how its car is turned, so only labels with corners turn freely.
_freely = [dict(**_turn, rotate=(-45, 45), p=0.7)]
_a_little = [dict(**_turn, rotate=(-20, 20), p=0.4)]

# Drawn one by one, the sensor's faults seldom all come together. Later stages give some sources this.
_poor_camera = dict(
    blur=dict(p=0.9, low=0.35, high=0.8),
    noise=dict(p=0.9, low=0.008, high=0.024),
    jpeg=dict(p=0.9, low=62, high=90),
)

data = dict(
    root="data",
    sources=dict(
        # Tight boxes get a margin, which brings them near to Estonia's loose ones.
        naip=dict(root="by-eye/naip", share=25, box_margin=0.2, augment=_freely),
        fine=dict(root="by-eye/fine", share=45, box_margin=0.2, augment=_freely),
        estonia=dict(root="estonia-cars", share=22, gsd=0.2, augment=_a_little, val=False),
        # The Minsk frames are share-alike, which would bind the weights.
        munich=dict(root="street-cars", share=8, gsd=0.14, exclude=["minsk*"], augment=_a_little, val=False),
    ),
    resolutions=dict(
        gsd=0.18, inputs=[0.2, 0.3, 0.4, 0.5, 0.5, 0.5, 0.6, 0.6, 0.6, 0.72, 0.72, 0.9, 1.0, 1.2], jitter=1.3
    ),
    # docs/sources.md says how these ranges were chosen.
    sensor=dict(
        clean=0.22,
        bloom=dict(p=0.6, low=0.01, high=1.5),
        blur=dict(p=0.85, low=0.2, high=1.1),
        oversampling=dict(p=0.35, low=0.1, high=0.5),
        fringes=dict(p=0.15, low=1.0, high=4.0),
        colour_blur=dict(p=0.55, low=0.6, high=2.4),
        noise=dict(p=0.7, low=0.002, high=0.02),
        sharpening=dict(p=0.4, low=0.2, high=1.2),
        regridding=dict(p=0.1, low=0.1, high=0.5),
        jpeg=dict(p=0.55, low=60, high=96),
    ),
    crop=40,
    surround=9,
    batch_size=16,
    on_object=0.62,
    on_negative=0.6,
    long_weight=4,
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
        dict(type="ToGray", p=0.12),
    ],
)
schedule = dict(warmup_iters=0, joint_sr_lr_factor=1.0, ramp=0.02, checkpoint_interval=500)
optimizers = dict(sr=dict(bf16=True, lr=2.5e-3), detector=dict(bf16=True, weight_decay=0.05))
metrics = dict(threshold=0.5)  # a score is a probability
