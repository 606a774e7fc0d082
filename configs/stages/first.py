# The shipped model's first stage, from ImageNet weights: the labelled sets, and the teacher's labels.
_base_ = "../_base_/vehicles.py"


def _taught(root, share):
    turn = dict(type="Affine", rotate=(-45, 45), rotate_method="ellipse", interpolation=2, p=0.4)
    labels = f"data/labels/{root.rpartition('/')[2]}.json"
    return dict(root=root, labels=labels, share=share, augment=[turn])


data = dict(
    sources=dict(
        naip=dict(share=17),
        fine=dict(share=17),
        estonia=dict(share=16, on_object=0.5),
        munich=dict(share=3),
        generated=dict(root="generated", share=2, gsd=0.2, box_margin=0.2),
        usgs=_taught("open-imagery/usgs-30cm", 21),
        japan=_taught("open-imagery/japan-20cm", 3),
        geneva=_taught("open-imagery/geneva-25cm", 3),
        nepal=_taught("open-imagery/nepal-13cm", 2),
        tropics=_taught("open-imagery/tropics-15cm", 2),
        tartu=_taught("open-imagery/tartu-20cm", 4),
        more_naip=_taught("naip/unlabelled", 5),
        # For SR alone, which costs a fifth of a crop that the detector sees too.
        detail=dict(root="open-imagery", share=8, boxes=False, exclude=["usgs*", "nepal*", "tropics*"]),
    )
)
schedule = dict(joint_iters=8_000, val_interval=2_000)
optimizers = dict(detector=dict(lr=5e-3))
