schedule = dict(warmup_iters=20_000, joint_iters=60_000, val_interval=5_000, checkpoint_interval=1_000)
optimizers = dict(
    sr=dict(type="Adam", lr=1e-4, betas=(0.9, 0.99)),
    detector=dict(type="SGD", lr=0.005, momentum=0.9, weight_decay=1e-4, max_norm=10),
    discriminator=dict(type="Adam", lr=1e-4, betas=(0.9, 0.99)),
)
