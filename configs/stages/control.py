# The shipped model's joint stage with bicubic in the place of SR. Start it with --init-detector.
_base_ = "joint.py"

model = dict(sr=dict(_delete_=True, type="Bicubic", scale=4))
