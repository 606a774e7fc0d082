# The paper's model, with a generator that starts from public ESRGAN or Real-ESRGAN ×4 weights.
_base_ = "../jsrdn_cowc.py"

model = dict(sr=dict(generator=dict(type="ESRGAN", pretrained="RealESRGAN_x4plus.pth")))
