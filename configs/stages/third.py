# The shipped model's third stage: both networks again, with the first stage's false boxes as hard negatives.
_base_ = "first.py"

model = dict(detector=dict(train_cfg=dict(pos_weight=0.5)), losses=dict(content=dict(weight=500.0)))
_estonia = dict(root="estonia-cars", gsd=0.2, val=False)
_usgs = dict(root="open-imagery/usgs-30cm", labels="data/labels/usgs-30cm.json")
data = dict(
    sources=dict(
        naip=dict(share=12),
        fine=dict(share=13),
        estonia=dict(share=13, on_object=0.45, sensor=dict(_base_.data.sensor, clean=0.55)),
        poor_estonia=dict(**_estonia, share=9, sensor=_base_._poor_camera),
        # Full car parks hold most of the labels, and would take most of the crops.
        usgs=dict(share=12, on_object=0.35, exclude=["parkinglot*"]),
        car_parks=dict(**_usgs, share=5, exclude=["[!p]*.jpg"], augment=_base_._a_little),
        japan=dict(on_object=0.3),
        geneva=dict(on_object=0.3),
        nepal=dict(on_object=0.3),
        tropics=dict(on_object=0.3),
        tartu=dict(share=5, on_object=0.3),
        more_naip=dict(share=3),
        detail=dict(share=6, sensor=dict(clean=1.0)),
        poor_detail=dict(**_estonia, share=4, boxes=False, sensor=_base_._poor_camera),
        clean_detail=dict(**_estonia, share=4, boxes=False, sensor=dict(clean=1.0)),
    ),
    hard_negatives="data/labels/hard_negatives.json",
    resolutions=dict(jitter=1.25),
    on_object=0.55,
    on_negative=0.7,
    long_weight=3,
)
schedule = dict(joint_iters=6_000, val_interval=2_000)
optimizers = dict(sr=dict(lr=6e-4), detector=dict(lr=3e-3))
