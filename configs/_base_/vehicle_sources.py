# The shipped model's imagery: each set, as each kind of camera would show it.
_base_ = "../shipped.py"

# These places have the long vehicles of data/labels/long_vehicles.json. The teacher's labels leave them out.
_held_out_fine = [
    *(f"*_freeway{number}_*" for number in (38, 47, 69, 87, 88, 92)),
    *(f"*_intersection{number}_*" for number in (24, 32, 33, 87)),
    *(f"*_overpass{number}_*" for number in (10, 19, 63, 73, 83)),
    *(
        "*_storagetanks16_*",
        "*_storagetanks64_*",
        "*_tile_1000_10000_*",
        "*_tile_1500_9000_*",
        "*_tile_500_9000_*",
    ),
    *("*_498000_0_121500_*", "*_498062_5_121187_*", "*_498250_0_121312_*", "*_498375_0_120562_*"),
]
_held_out_naip = [
    *("bishop_20??_5_*", "chico_20??_70_*"),
    *(f"long_beach_20??_{number}_*" for number in (4, 40, 41, 53, 75, 84, 85, 90, 96)),
]


def _taught(root, **keys):
    return dict(root=root, labels=f"data/labels/{root.rpartition('/')[2]}.json", **keys)


_sets = dict(
    naip=dict(root="by-eye/naip", exclude=_held_out_naip),
    fine=dict(root="by-eye/fine", exclude=_held_out_fine, pasting=0.16),
    estonia=dict(root="estonia-cars", gsd=0.2, box_margin=-0.1, on_object=0.45),
    # The Minsk frames are share-alike, which would bind the weights.
    munich=dict(root="street-cars", gsd=0.14, box_margin=-0.1, exclude=["minsk*"]),
    generated=dict(root="generated", gsd=0.2, on_object=0.25, pasting=0.0, augment=[]),
    # Full car parks hold most of the labels, and would take most of the crops.
    usgs=_taught("open-imagery/usgs-30cm", exclude=["parkinglot*"], on_object=0.4),
    car_parks=_taught("open-imagery/usgs-30cm", exclude=["[!p]*.jpg"], pasting=0.03),
    japan=_taught("open-imagery/japan-20cm", on_object=0.45, pasting=0.16),
    geneva=_taught("open-imagery/geneva-25cm", on_object=0.45, pasting=0.16),
    nepal=_taught("open-imagery/nepal-13cm", on_object=0.35, pasting=0.16),
    tropics=_taught("open-imagery/tropics-15cm", on_object=0.35, pasting=0.16),
    tartu=_taught("open-imagery/tartu-20cm", on_object=0.3, pasting=0.16),
    more_naip=_taught("naip/unlabelled"),
)

_degrees = _base_.data.sensor.degrees
_cameras = dict(
    usual=dict(),
    satellite=dict(
        inputs=[0.45, 0.5, 0.5, 0.6],
        jitter=1.3,  # a product's true resolution varies with the angle of view
        on_object=0.8,
        sensor=dict(
            _base_.data.sensor,
            clean=0.0,
            bloom=dict(p=0.9, low=0.2, high=2.0),
            blur=dict(p=1.0, low=0.6, high=1.3),
            oversampling=dict(p=0.7, low=0.2, high=0.5),
            fringes=dict(p=0.25, low=1.0, high=4.0),
            colour_blur=dict(p=0.9, low=1.2, high=2.6),
            tint=dict(p=0.8, low=0.05, high=0.25),
            noise=dict(p=0.7, low=0.002, high=0.012),
            regridding=None,
            degrees=dict(_degrees, p=0.25),
        ),
    ),
    # A good image that was only compressed or reprojected.
    resaved=dict(
        inputs=[0.5, 0.6, 0.6, 0.6, 0.72],
        on_object=0.65,
        sensor=dict(degrees=dict(_degrees, p=0.45), jpeg=dict(p=0.7, low=62, high=85)),
    ),
    # Drawn one by one, the sensor's faults seldom all come together.
    poor=dict(
        inputs=[0.6, 0.72, 0.8, 0.8, 0.8, 0.9],
        jitter=1.08,
        on_object=0.65,
        sensor=dict(
            blur=dict(p=1.0, low=0.45, high=0.75),
            noise=dict(p=1.0, low=0.008, high=0.02),
            jpeg=dict(p=1.0, low=68, high=85),
        ),
    ),
)
_shares = dict(
    usual=dict(
        naip=11,
        fine=9,
        estonia=17,
        munich=1.5,
        generated=2,
        usgs=9,
        car_parks=3,
        japan=2.5,
        geneva=2.5,
        nepal=1,
        tropics=1,
        tartu=6,
        more_naip=5,
    ),
    satellite=dict(naip=4, fine=9, estonia=2, usgs=2, car_parks=4),
    resaved=dict(naip=3, estonia=5, usgs=2, more_naip=2),
    poor=dict(fine=2, estonia=8, usgs=2, car_parks=3, tartu=1),
)
_sources = {}
for _camera in _shares:
    for _name, _share in _shares[_camera].items():
        _keys = dict(augment=_base_._freely) | _sets[_name] | _cameras[_camera]
        _validates = _camera == "usual" and _name in ("naip", "fine")
        _sources[f"{_camera}_{_name}"] = dict(_keys, share=_share, val=_validates)

data = dict(
    root="data",
    gsd=None,
    sources=_sources,
    pasting=dict(p=0.08, long=0.75, coarsest=0.3),
    hard_negatives="data/labels/hard_negatives.json",
)
