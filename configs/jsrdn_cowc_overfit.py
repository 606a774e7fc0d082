# A check, not a result: the full-size model should learn four images by heart.
_base_ = "jsrdn_cowc.py"

data = dict(overfit=4, batch_size=1, augment=[])
schedule = dict(warmup_iters=75, joint_iters=225, val_interval=75, checkpoint_interval=75)
