# Labels the unlabelled pictures. It is three stages of ResNet-18, and sees mostly fine images.
_base_ = "../_base_/vehicles.py"

model = dict(
    sr=dict(_delete_=True, type="Bicubic", scale=4),
    detector=dict(
        backbone=dict(out_indices=(1, 2, 3)),
        neck=dict(in_channels=[64, 128, 256], out_channels=48),
        bbox_head=dict(type="jsrdn.CentreHead", in_channels=48, feat_channels=48, stacked_convs=1),
    ),
)
# An upright box doesn't say how its car is turned, so for this head only labels with corners turn freely.
_a_little = [dict(**_base_._turn, rotate=(-20, 20), p=0.4)]
data = dict(
    root="data",
    sources=dict(
        # Tight boxes get a margin, which brings them near to Estonia's loose ones.
        naip=dict(root="by-eye/naip", share=25, box_margin=0.2, augment=_base_._freely),
        fine=dict(root="by-eye/fine", share=45, box_margin=0.2, augment=_base_._freely),
        estonia=dict(root="estonia-cars", share=22, gsd=0.2, augment=_a_little, val=False),
        munich=dict(root="street-cars", share=8, gsd=0.14, exclude=["minsk*"], augment=_a_little, val=False),
    ),
    resolutions=dict(gsd=0.18, inputs=[0.18, 0.18, 0.2, 0.25, 0.3, 0.3, 0.3, 0.6], jitter=1.3),
    sensor=dict(clean=0.6),
    crop=40,
    surround=9,
    on_object=0.62,
    long_weight=4,
)
schedule = dict(joint_iters=2_400, val_interval=1_200)
optimizers = dict(detector=dict(lr=3e-3))
