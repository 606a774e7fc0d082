# What `jsrdn demo` trains on generated scenes. It downloads nothing, so it has no perceptual loss.
_base_ = "jsrdn_compact.py"

model = dict(
    sr=dict(generator=dict(blocks=1), widths=(16, 16, 16), growth=8),
    detector=dict(
        backbone=dict(network="resnet10t", pretrained=False, out_indices=(1, 2)),
        neck=dict(in_channels=[64, 128], start_level=1, num_outs=2, add_extra_convs="on_output"),
    ),
    losses=dict(perceptual=None),
)
data = dict(root="work_dirs/demo/scenes", gsd=0.2, crop=24)
schedule = dict(warmup_iters=400, joint_iters=500, val_interval=300, checkpoint_interval=300)
optimizers = dict(detector=dict(lr=2e-3))
