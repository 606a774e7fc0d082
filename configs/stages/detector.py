# The detector alone on bicubic images, where a step is a quarter cheaper than with SR.
_base_ = "../_base_/vehicle_sources.py"

model = dict(sr=dict(_delete_=True, type="Bicubic", scale=4))
# The rate stays high, since the joint stage brings it down.
schedule = dict(joint_iters=10_000, val_interval=10_000, ramp=0.005, step_decay=dict(factor=0.8, stairs=5))
optimizers = dict(detector=dict(lr=4e-3))
