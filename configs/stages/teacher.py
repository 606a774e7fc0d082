# Labels the unlabelled pictures. It has a ResNet stage more than the shipped model, and sees finer images.
_base_ = "../_base_/vehicles.py"

model = dict(
    sr=dict(_delete_=True, type="Bicubic", scale=4),
    detector=dict(
        backbone=dict(out_indices=(1, 2, 3)),
        neck=dict(in_channels=[64, 128, 256], out_channels=48),
        bbox_head=dict(in_channels=48, feat_channels=48, stacked_convs=1),
    ),
)
data = dict(resolutions=dict(inputs=[0.18, 0.18, 0.2, 0.25, 0.3, 0.3, 0.3, 0.6]), sensor=dict(clean=0.6))
schedule = dict(joint_iters=2_400, val_interval=1_200)
optimizers = dict(detector=dict(lr=3e-3))
