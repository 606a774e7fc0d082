# Only the three losses that the paper has.
_base_ = "../../mcsrgan_compact.py"

model = dict(losses=dict(spectral=None))
