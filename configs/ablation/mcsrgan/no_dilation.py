# The three branches and all their weights, but none is dilated.
_base_ = "../../mcsrgan_compact.py"

model = dict(sr=dict(dilations=(1, 1, 1)))
