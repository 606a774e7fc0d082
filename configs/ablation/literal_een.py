# The EEN as the paper writes it: the raw Laplacian, and edges predicted from nothing.
_base_ = "../jsrdn_compact.py"

model = dict(sr=dict(kernel_divisor=1, edge_skip=False))
