# The generator alone. Image consistency stays, so that the pixel losses weigh as much as before.
_base_ = "../jsrdn_compact.py"

model = dict(sr=dict(_delete_=True, **_base_.model.sr.generator), losses=dict(edge_consistency=None))
