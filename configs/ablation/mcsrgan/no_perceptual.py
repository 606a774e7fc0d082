# No perceptual loss, and so no VGG.
_base_ = "../../mcsrgan_compact.py"

model = dict(losses=dict(perceptual=None))
