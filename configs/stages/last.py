# The shipped model's last stage. The model card has the commands.
_base_ = "fifth.py"

# Blur merges a row of cars, and then only their known size tells how many there are.
_poor = dict(
    inputs=[0.6, 0.72, 0.8, 0.8, 0.8, 0.9],
    jitter=1.08,
    sensor=dict(
        blur=dict(p=1.0, low=0.45, high=0.75),
        noise=dict(p=1.0, low=0.008, high=0.02),
        jpeg=dict(p=1.0, low=68, high=85),
    ),
)
_nominal = dict(jitter=1.3)  # a satellite product's true resolution varies with the angle of view
data = dict(
    resolutions=dict(inputs=[0.2, 0.3, 0.4, 0.5, 0.5, 0.6, 0.6, 0.6, 0.72, 0.8, 0.8, 1.0, 1.2], jitter=1.15),
    sources=dict(
        poor_estonia=dict(_poor, share=26, on_object=0.65, augment=[]),
        poor_fine=dict(_poor, share=4),
        poor_usgs=dict(_poor, share=3),
        poor_car_parks=dict(_poor, share=6),
        poor_tartu=dict(_poor, share=3),
        poor_detail=dict(sensor=_poor["sensor"], share=2),
        satellite_fine=dict(_nominal, share=13),
        satellite_naip=dict(_nominal, share=5),
        satellite_car_parks=dict(_nominal, share=5),
        satellite_estonia=_nominal,
        detail=dict(share=6),
        clean_detail=dict(share=5),
    ),
)
schedule = dict(joint_iters=3_600, val_interval=3_600)
optimizers = dict(sr=dict(lr=6e-4), detector=dict(lr=1.5e-3))
