# Both networks together. The model card has the commands.
_base_ = "../_base_/vehicle_sources.py"

# For SR alone, which would otherwise learn mostly from spoilt input.
_detail = dict(boxes=False, pasting=None, sensor=dict(clean=1.0), val=False)
data = dict(
    sources=dict(
        # Gardens have bushes and greenhouses of a car's size.
        usual_estonia=dict(share=21, on_object=0.36),
        usual_tartu=dict(share=8, on_object=0.25),
        poor_estonia=dict(share=10, on_object=0.55),
        estonia_detail=dict(_base_._sets.estonia, **_detail, share=11, box_margin=0.0),
        tartu_detail=dict(_base_._sets.tartu, **_detail, share=4),
    )
)
schedule = dict(joint_iters=5_000, val_interval=5_000)
optimizers = dict(sr=dict(lr=5e-4), detector=dict(lr=1.6e-3))
