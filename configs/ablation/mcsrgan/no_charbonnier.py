# No pixel loss, so the others run from the first step.
_base_ = "../../mcsrgan_compact.py"

model = dict(losses=dict(content=None), joint_only=[])
