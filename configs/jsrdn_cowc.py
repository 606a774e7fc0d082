# The paper, at full size. It needs a GPU to train to the end.
_base_ = [
    "_base_/models/jsrdn_cascade_hrnet.py",
    "_base_/datasets/cowc.py",
    "_base_/schedules/paper.py",
]
