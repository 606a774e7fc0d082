# The model of the two files beside this one. It stands alone, since they must outlive changes to configs/.
model = dict(
    sr=dict(type="SRResNet", width=8, blocks=1, bicubic_skip=True),
    detector=None,
    losses=dict(content=dict(type="L2Loss", on="image")),
)
data = dict(root="scenes", crop=16, batch_size=4)
schedule = dict(warmup_iters=20, joint_iters=40, val_interval=100, checkpoint_interval=100)
optimizers = dict(sr=dict(type="Adam", lr=0.005), detector=dict(type="SGD"))
runtime = dict(device="cpu", precision="fp32")
