# JSRDN with the multi-constraint SRGAN's generator in front of its EEN and detector.
_base_ = "../jsrdn_compact.py"

_generator = dict(type="MultiScaleResNet", width=32, blocks=4, upsampler="subpixel", bicubic_skip=True)
model = dict(sr=dict(generator=dict(_delete_=True, **_generator)))
