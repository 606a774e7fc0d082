# The fixed degraded test: a soft lens, a noisy sensor and JPEG, one after the other on every input.
_base_ = "../shipped.py"

model = dict(_delete_=True, from_file=True, losses=_base_.model.losses)  # so that it tests any model
data = dict(
    # So that every image is reduced by the scale.
    resolutions=None,
    resample=None,
    test_degrade=[
        dict(type="GaussianBlur", sigma_limit=(0.6, 0.6), blur_limit=(5, 5), p=1.0),  # LR pixels
        dict(type="GaussNoise", std_range=(0.015, 0.015), p=1.0),  # about 3.5 grey levels
        dict(type="ImageCompression", quality_range=(75, 75), p=1.0),
    ],
)
