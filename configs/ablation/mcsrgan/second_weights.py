# The paper's other set of weights: next to no perceptual loss, and a heavy L1 loss beside Charbonnier.
_base_ = "first_weights.py"

model = dict(
    losses=dict(perceptual=dict(weight=3e-5), image_consistency=dict(type="L1Loss", on="image", weight=200.0))
)
