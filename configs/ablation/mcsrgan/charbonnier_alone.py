# The pixel loss alone: the most faithful image, and the softest.
_base_ = "../../mcsrgan_compact.py"

model = dict(losses=dict(perceptual=None, adversarial=None, spectral=None))
