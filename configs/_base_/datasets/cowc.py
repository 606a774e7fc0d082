data = dict(
    root="data/cowc",
    crop=64,  # LR pixels
    batch_size=8,
    augment=[
        dict(type="D4", p=1.0),
        dict(type="MultiplicativeNoise", multiplier=(0.85, 1.15), per_channel=True, p=0.5),  # a gain a band
    ],
)
