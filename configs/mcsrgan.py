# The multi-constraint SRGAN at full size. docs/method.md says what its paper states and what we chose.
model = dict(
    sr=dict(type="MultiScaleResNet", scale=4, width=64, blocks=16, dilations=(1, 2, 4)),
    detector=None,
    discriminator=dict(type="StridedDiscriminator", widths=(64, 128, 256, 512)),
    losses=dict(
        perceptual=dict(type="SquaredPerceptualLoss", network="vgg19.tv_in1k", stage=5, weight=1.0),
        content=dict(type="CharbonnierLoss", on="image", eps=1e-3, weight=0.5),
        adversarial=dict(type="GANLoss", weight=0.1),
    ),
)
data = dict(root="data/pairs", crop=32, batch_size=16, on_object=0.0, augment=[dict(type="D4", p=1.0)])
metrics = dict(lpips=True)
schedule = dict(
    warmup_iters=0,
    joint_iters=100_000,
    ramp=0.0,
    step_decay=dict(factor=0.95, stairs=20),
    val_interval=5_000,
    checkpoint_interval=5_000,
)
optimizers = dict(
    sr=dict(type="Adam", lr=2e-4, max_norm=0.1),
    discriminator=dict(type="Adam", lr=2e-4, max_norm=0.1),
)
