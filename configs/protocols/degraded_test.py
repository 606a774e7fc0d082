# The fixed degraded test: a soft lens, a noisy sensor and JPEG, one after the other on every input.
_base_ = "../shipped.py"

data = dict(
    resolutions=None,  # so that every image is reduced by the scale
    test_degrade=[
        dict(type="GaussianBlur", sigma_limit=(0.6, 0.6), blur_limit=(5, 5), p=1.0),  # LR pixels
        dict(type="GaussNoise", std_range=(0.015, 0.015), p=1.0),  # about 3.5 grey levels
        dict(type="ImageCompression", quality_range=(75, 75), p=1.0),
    ],
)
