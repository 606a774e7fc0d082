schedule = dict(
    warmup_iters=4_000,
    joint_iters=2_000,
    joint_sr_lr_factor=0.25,
    val_interval=1_000,
    checkpoint_interval=250,
)
optimizers = dict(
    sr=dict(type="AdamW", lr=2e-3, betas=(0.9, 0.99), weight_decay=0.0, max_norm=10),
    detector=dict(type="AdamW", lr=1e-3, weight_decay=0.05, max_norm=10),
    discriminator=dict(type="AdamW", lr=2e-4, betas=(0.9, 0.99), weight_decay=0.0),
)
