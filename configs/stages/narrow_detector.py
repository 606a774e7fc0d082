# The detector alone, from scratch on bicubic images, where a step costs half as much as with SR.
_base_ = "../_base_/narrow_sources.py"

model = dict(
    _delete_=True,
    sr=dict(type="Bicubic", scale=4),
    detector=dict(
        type="mmdet.SingleStageDetector",
        backbone=dict(type="jsrdn.PlainBackbone", widths=(32, 64, 96), depths=(1, 3, 3), out_indices=(1, 2)),
        neck=dict(type="jsrdn.FinestLevel", in_channels=[64, 96], out_channels=64),
        bbox_head=dict(type="jsrdn.OrientedHead", num_classes=1, in_channels=64, stride=8, subcells=2),
        train_cfg=dict(pos_weight=0.8),
        test_cfg=dict(score_thr=0.02),
    ),
)
schedule = dict(joint_iters=9_000, val_interval=3_000)
optimizers = dict(detector=dict(lr=5e-3))
