# The EEN learns from the final image and the detector alone.
_base_ = "../jsrdn_compact.py"

model = dict(losses=dict(edge_consistency=None))
