# Our own recipe. docs/method.md explains each choice.
_base_ = ["_base_/models/jsrdn_gfl_resnet18.py", "_base_/datasets/cowc.py", "_base_/schedules/compact.py"]

model = dict(
    sr=dict(_delete_=True, type="PlainNet", scale=4, width=48, depth=6),
    # A stage fewer, and one fine level with batch norm. ATSS keeps only the best few of its `topk` cells.
    detector=dict(
        backbone=dict(out_indices=(1, 2)),
        neck=dict(_delete_=True, type="jsrdn.FinestLevel", in_channels=[64, 128], out_channels=32),
        bbox_head=dict(
            in_channels=32,
            feat_channels=32,
            norm_cfg=dict(_delete_=True, type="BN"),
            anchor_generator=dict(strides=[4], scales=[6]),
            reg_max=12,
        ),
        train_cfg=dict(assigner=dict(topk=49)),
    ),
    hr_warmup=True,
    teacher_weight=2.0,
    discriminator=None,
    losses=dict(_delete_=True, content=dict(type="CharbonnierLoss", on="image", weight=60.0)),
)
data = dict(
    crop=32,
    augment=[
        dict(type="D4", p=1.0),
        dict(
            type="ColorJitter",
            brightness=(0.6, 1.4),
            contrast=(0.7, 1.5),
            saturation=(0.4, 1.7),
            hue=0.06,
            p=0.8,
        ),
        dict(type="MultiplicativeNoise", multiplier=(0.88, 1.12), per_channel=True, p=0.5),
    ],
)
schedule = dict(warmup_iters=1_000, joint_iters=800, val_interval=1_000)
optimizers = dict(sr=dict(type="ConvMuon", lr=4e-3), detector=dict(type="ConvMuon", lr=8e-3))
