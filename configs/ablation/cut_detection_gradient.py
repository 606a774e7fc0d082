# The detector trains on the SR image, but its loss does not reach the SR network.
_base_ = "../jsrdn_compact.py"

model = dict(cut_detection_gradient=True)
