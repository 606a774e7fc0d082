# The shipped model's SR network alone, from scratch, on fine pictures.
_base_ = "../_base_/vehicle_sources.py"

model = dict(detector=None)
_estonia = dict(root="estonia-cars", boxes=False, gsd=0.2)


def _pictures(name, share):
    """The teacher's labels list those that are not held out."""
    return dict(_base_._sets[name], boxes=False, share=share, augment=[], pasting=None, val=False)


data = dict(
    sources=dict(
        _delete_=True,
        estonia=dict(**_estonia, share=38),
        poor_estonia=dict(**_estonia, share=6, sensor=_base_._cameras.poor.sensor, val=False),
        tartu=_pictures("tartu", 20),
        japan=_pictures("japan", 12),
        geneva=_pictures("geneva", 13),
        munich=dict(root="street-cars", boxes=False, share=7, exclude=["minsk*"], val=False),
    ),
    resolutions=None,
    sensor=dict(clean=0.7),
    pasting=None,
    hard_negatives=None,
    crop=32,
    surround=0,
    values="evened",
)
schedule = dict(joint_iters=6_000, val_interval=6_000)
optimizers = dict(sr=dict(lr=4e-3))
