# No perceptual loss, and so no VGG.
_base_ = "../jsrdn_compact.py"

model = dict(losses=dict(perceptual=None))
