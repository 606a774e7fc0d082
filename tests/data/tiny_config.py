# A model that trains in seconds. No narrower: with AVX2, torch 2.14 corrupts memory in the backward pass of a
# strided channels-last 1×1 convolution of 4 channels.
_base_ = "format_1/config.py"

model = dict(detector=dict(backbone=dict(options=dict(channels=(8, 8, 8, 8))), neck=dict(in_channels=[8])))
