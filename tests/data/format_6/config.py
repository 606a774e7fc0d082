# The model of the two files beside this one.
_base_ = "../format_1/config.py"

model = dict(
    sr=dict(_delete_=True, type="PlainNet", width=4, depth=1),
    detector=dict(
        _delete_=True,
        type="mmdet.SingleStageDetector",
        backbone=dict(type="jsrdn.PlainBackbone", widths=(4, 8, 8), depths=(0, 1, 0), out_indices=(1, 2)),
        neck=dict(type="jsrdn.FinestLevel", in_channels=[8, 8], out_channels=8),
        bbox_head=dict(type="jsrdn.OrientedHead", num_classes=1, in_channels=8, stride=8, subcells=2),
        test_cfg=dict(score_thr=0.001),
    ),
)
