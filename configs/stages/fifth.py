# The shipped model's fifth stage: copies as users save them, tinted detail, and poor cameras on more ground.
_base_ = "fourth.py"

_degrees = dict(p=0.15, low=20, high=62)
_tint = dict(p=0.3, low=0.05, high=0.25)
_usual = dict(_base_.data.sensor, degrees=_degrees, tint=_tint)
_satellite = dict(_base_._satellite.sensor, degrees=dict(_degrees, p=0.25), tint=dict(_tint, p=0.8))
# A good image that was only compressed or reprojected.
_resaved = dict(
    sensor=dict(degrees=dict(_degrees, p=0.45), jpeg=dict(p=0.7, low=62, high=85)),
    inputs=[0.5, 0.6, 0.6, 0.6, 0.72],
    on_object=0.75,
    val=False,
)
_poor = dict(sensor=_base_._poor_camera, inputs=[0.6, 0.72, 0.72, 0.72, 0.9], on_object=0.8, val=False)


def _like(name, sources=_base_.data.sources, **changes):
    return dict(sources[name], **changes)


data = dict(
    sensor=_usual,
    sources=dict(
        naip=dict(share=8),
        fine=dict(share=7),
        estonia=dict(share=9),
        munich=dict(share=1.5),
        generated=dict(share=1.5),
        seas=_like("generated", share=2, on_object=0.0, sensor=dict(_usual, clean=0.7)),
        usgs=dict(share=7),
        car_parks=dict(share=2),
        japan=dict(share=2),
        geneva=dict(share=2),
        nepal=dict(share=1),
        tropics=dict(share=1),
        tartu=dict(share=3),
        more_naip=dict(share=2),
        satellite_fine=dict(share=10, sensor=_satellite),
        satellite_naip=dict(share=4, sensor=_satellite),
        satellite_car_parks=dict(share=4, sensor=_satellite),
        satellite_estonia=dict(share=3, sensor=_satellite),
        resaved_naip=_like("naip", **_resaved, share=5),
        resaved_more_naip=_like("more_naip", **_resaved, share=2),
        resaved_estonia=_like("estonia", **_resaved, share=6),
        resaved_usgs=_like("usgs", **_resaved, share=3),
        poor_estonia=dict(share=9, on_object=0.75, augment=_base_._a_little),
        poor_fine=_like("fine", **_poor, share=3),
        poor_usgs=_like("usgs", **_poor, share=3),
        poor_car_parks=_like("car_parks", **_poor, share=4),
        poor_tartu=_like("tartu", **_poor, share=1),
        detail=dict(share=5),
        poor_detail=dict(share=4),
        clean_detail=dict(share=3),
    ),
    augment=[*_base_.data.augment[:-1], dict(type="ToGray", p=0.18)],
    batch_size=24,
)
schedule = dict(joint_iters=9_000, val_interval=3_000)
optimizers = dict(sr=dict(lr=8e-4), detector=dict(lr=3e-3))
