# The shipped model's networks and crops, for one folder of your own. stages/ has the runs that made it.
_base_ = "_base_/vehicles.py"

model = dict(
    sr=dict(width=24, depth=4),
    detector=dict(
        _delete_=True,
        type="mmdet.SingleStageDetector",
        backbone=dict(type="jsrdn.PlainBackbone", widths=(32, 64, 96), depths=(1, 3, 3), out_indices=(1, 2)),
        neck=dict(type="jsrdn.FinestLevel", in_channels=[64, 96], out_channels=64),
        bbox_head=dict(type="jsrdn.OrientedHead", num_classes=1, in_channels=64, stride=8, subcells=2),
        train_cfg=dict(pos_weight=0.8),
        test_cfg=dict(score_thr=0.02),
    ),
)
data = dict(
    gsd=0.18,  # for images that state no resolution
    resolutions=dict(
        gsd=0.165,
        inputs=[0.2, 0.2, 0.3, 0.4, 0.5, 0.5, 0.6, 0.6, 0.6, 0.72, 0.8, 0.8, 1.0, 1.2, 1.3],
        jitter=1.15,
    ),
    crop=48,
    surround=10,
    on_object=0.7,
    on_negative=0.65,
    long_weight=5,
)
schedule = dict(joint_iters=6_000, val_interval=2_000)
optimizers = dict(detector=dict(lr=5e-3))
