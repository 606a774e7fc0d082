# The shipped model's networks and crops, for one folder of your own. stages/ has the runs that made it.
_base_ = "_base_/vehicles.py"

model = dict(detector=dict(test_cfg=dict(score_thr=0.004, nms=dict(iou_threshold=0.45))))
data = dict(sources=dict(_delete_=True), gsd=0.18)  # for images that state no resolution
schedule = dict(joint_iters=6_000, val_interval=2_000)
optimizers = dict(detector=dict(lr=5e-3))
