# The model of the two files beside this one. It stands alone, since they must outlive changes to configs/.
model = dict(
    sr=dict(type="MultiScaleResNet", scale=3, width=8, blocks=1, upsampler="subpixel", bicubic_skip=True),
    detector=None,
    discriminator=dict(type="StridedDiscriminator", widths=(8,)),
    losses=dict(
        content=dict(type="CharbonnierLoss", on="image"), adversarial=dict(type="GANLoss", weight=0.001)
    ),
)
data = dict(root="rasters", rgb_bands=(3, 2, 1), crop=16, batch_size=4)
schedule = dict(warmup_iters=20, joint_iters=40, val_interval=100, checkpoint_interval=100)
optimizers = dict(sr=dict(type="Adam", lr=0.005), discriminator=dict(type="Adam"))
runtime = dict(device="cpu", precision="fp32")
