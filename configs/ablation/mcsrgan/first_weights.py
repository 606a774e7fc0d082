# The paper's own weights: 1 perceptual, 0.5 Charbonnier and 0.1 adversarial.
_base_ = "no_spectral.py"

model = dict(losses=dict(adversarial=dict(weight=0.1)))
