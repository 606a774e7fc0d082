# The control: the same detector, steps and crops, on bicubic images. It has no warm-up to run.
_base_ = "../jsrdn_compact.py"

model = dict(sr=dict(_delete_=True, type="Bicubic", scale=4))
