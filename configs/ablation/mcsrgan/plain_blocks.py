# SRGAN's plain residual blocks in the place of the multi-scale ones.
_base_ = "../../mcsrgan_compact.py"

model = dict(sr=dict(dilations=(1,)))
