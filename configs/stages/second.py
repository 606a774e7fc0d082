# The shipped model's second stage: its SR network alone, on fine pictures. A step is a third as long.
_base_ = "../_base_/vehicles.py"

model = dict(detector=None)
_pictures = dict(root="open-imagery", boxes=False, exclude=["usgs*", "nepal*", "tropics*"], val=False)
_estonia = dict(root="estonia-cars", boxes=False, gsd=0.2)
data = dict(
    sources=dict(
        _delete_=True,
        estonia=dict(**_estonia, share=25),
        poor_estonia=dict(**_estonia, share=15, sensor=_base_._poor_camera, val=False),
        pictures=dict(**_pictures, share=30),
        poor_pictures=dict(**_pictures, share=15, sensor=_base_._poor_camera),
        # Its val crops keep their pictures out of the two sources above.
        fine=dict(root="by-eye/fine", boxes=False, share=8, val=False),
        munich=dict(root="street-cars", boxes=False, share=7, exclude=["minsk*"], val=False),
    ),
    resolutions=None,
    sensor=dict(clean=0.55),
    crop=32,
    surround=0,
    values="evened",
)
schedule = dict(joint_iters=5_000, val_interval=2_500)
optimizers = dict(sr=dict(lr=2e-3))
