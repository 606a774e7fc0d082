# Bicubic enlargement, scored as the multi-constraint SRGAN is. There is nothing to train.
_base_ = "../../mcsrgan_compact.py"

model = dict(sr=dict(_delete_=True, type="Bicubic"))
