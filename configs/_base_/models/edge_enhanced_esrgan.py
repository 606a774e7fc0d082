# The SR side of the paper. docs/method.md says which values it states and which we chose.
model = dict(
    sr=dict(
        type="EdgeEnhanced",
        generator=dict(type="RRDBNet", scale=4, width=64, blocks=23, growth=32),
        widths=(128, 256, 64),
        blocks=5,
        growth=32,
    ),
    discriminator=dict(type="VGGDiscriminator", widths=(64, 128, 256, 512, 512)),
    losses=dict(
        perceptual=dict(type="PerceptualLoss", network="vgg19.tv_in1k", stage=5, weight=1.0),
        content=dict(type="L1Loss", on="coarse", weight=0.01),
        adversarial=dict(type="RelativisticLoss", weight=0.001),
        image_consistency=dict(type="CharbonnierLoss", on="image", weight=5.0),
        edge_consistency=dict(type="CharbonnierLoss", on="edges", weight=5.0),
    ),
)
