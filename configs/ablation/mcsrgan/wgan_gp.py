# WGAN-GP in the place of the standard GAN loss.
_base_ = "../../mcsrgan_compact.py"

model = dict(discriminator=dict(batch_norm=False), losses=dict(adversarial=dict(type="WassersteinLoss")))
