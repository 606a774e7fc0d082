# Both networks together, with more ground that has no vehicles. docs/oriented.md has the commands.
_base_ = "narrow_detector.py"

model = dict(
    sr=dict(_delete_=True, type="PlainNet", scale=4, width=32, depth=4),
    detector=dict(train_cfg=dict(pos_weight=0.7)),
    losses=dict(content=dict(type="CharbonnierLoss", on="image", weight=500.0)),
)
_detail = dict(boxes=False, augment=[], pasting=None, sensor=dict(clean=1.0), val=False)
data = dict(
    sources=dict(
        # Gardens have bushes and greenhouses of a car's size.
        usual_estonia=dict(share=22, on_object=0.35, pasting=0.03),
        usual_tartu=dict(share=7, on_object=0.25, pasting=0.1),
        usual_usgs=dict(on_object=0.4),
        resaved_estonia=dict(share=6, on_object=0.55),
        poor_estonia=dict(share=10, on_object=0.6),
        # For SR alone, which would otherwise learn mostly from spoilt input.
        estonia_detail=dict(_base_._sets.estonia, **_detail, share=9, box_margin=0.0),
        tartu_detail=dict(_base_._sets.tartu, **_detail, share=4),
    )
)
schedule = dict(joint_iters=3_400, val_interval=3_400)
optimizers = dict(sr=dict(lr=5e-4), detector=dict(lr=3e-3))
