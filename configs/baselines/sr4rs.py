# SR4RS's recipe: plain residual blocks under L1, VGG and WGAN-GP losses, at the size of mcsrgan_compact.py.
_base_ = "../mcsrgan_compact.py"

model = dict(
    sr=dict(dilations=(1,)),
    discriminator=dict(batch_norm=False),
    losses=dict(
        perceptual=dict(weight=3e-5),
        content=dict(_delete_=True, type="L1Loss", on="image", weight=200.0),
        adversarial=dict(type="WassersteinLoss", weight=1.0),
        spectral=None,
    ),
)
