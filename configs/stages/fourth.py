# The shipped model's fourth stage: softer satellite imagery, and tighter boxes.
_base_ = "third.py"

model = dict(detector=dict(train_cfg=dict(pos_weight=0.8), test_cfg=dict(nms=dict(iou_threshold=0.45))))
# The third stage scores soft satellite images too low, and its boxes are too wide.
_satellite = dict(
    inputs=[0.45, 0.5, 0.5, 0.6],
    on_object=0.8,
    augment=_base_._freely,
    val=False,
    sensor=dict(
        _base_.data.sensor,
        clean=0.0,
        bloom=dict(p=0.9, low=0.2, high=2.0),
        blur=dict(p=1.0, low=0.6, high=1.3),
        oversampling=dict(p=0.7, low=0.2, high=0.5),
        fringes=dict(p=0.25, low=1.0, high=4.0),
        colour_blur=dict(p=0.9, low=1.2, high=2.6),
        noise=dict(p=0.7, low=0.002, high=0.012),
        regridding=None,
    ),
)
_car_parks = dict(_base_._usgs, exclude=["[!p]*.jpg"], box_margin=-0.1)
data = dict(
    sources=dict(
        satellite_fine=dict(_satellite, root="by-eye/fine", share=11, box_margin=0.1),
        satellite_naip=dict(_satellite, root="by-eye/naip", share=4, box_margin=0.1),
        satellite_car_parks=dict(_satellite, **_car_parks, share=5),
        satellite_estonia=dict(_satellite, **_base_._estonia, share=4, augment=[]),
        naip=dict(share=11, box_margin=0.1),
        fine=dict(share=8, box_margin=0.1),
        estonia=dict(share=16),
        poor_estonia=dict(share=12, inputs=[0.6, 0.72, 0.72, 0.9]),
        usgs=dict(share=9, box_margin=-0.15),
        car_parks=dict(share=3, box_margin=-0.1),
        japan=dict(box_margin=-0.15),
        geneva=dict(box_margin=-0.15),
        tartu=dict(box_margin=-0.15),
        more_naip=dict(box_margin=-0.15),
    ),
    long_weight=4,
)
schedule = dict(joint_iters=3_600, val_interval=3_600)
optimizers = dict(sr=dict(lr=3e-4), detector=dict(lr=1.5e-3))
