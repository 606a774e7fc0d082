# No adversarial loss, and so no discriminator.
_base_ = "../../mcsrgan_compact.py"

model = dict(losses=dict(adversarial=None))
