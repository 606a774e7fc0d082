# Our own recipe.
_base_ = "jsrdn_compact.py"

model = dict(
    sr=dict(_delete_=True, type="RRDBNet", width=32, blocks=2, growth=16, upsampler="subpixel", bicubic_skip=True),
    discriminator=None,
    losses=dict(_delete_=True, content=dict(type="CharbonnierLoss", on="image", weight=60.0)),
    joint_only=[],
)
data = dict(augment=[dict(type="D4", p=1.0), dict(type="ColorJitter", brightness=(0.6, 1.4), contrast=(0.7, 1.5), saturation=(0.4, 1.7), hue=0.06, p=0.8),
 dict(type="MultiplicativeNoise", multiplier=(0.88, 1.12), per_channel=True, p=0.5)])
