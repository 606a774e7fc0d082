# jsrdn_fast.py between its ceiling and its controls, which share its detector, crops, steps and optimiser.
title = "The fast recipe"
replace = {"jsrdn_compact.py": "jsrdn_fast.py"}

_fast = "jsrdn_fast.py"
# The backbone's third stage and a wider head cost a little more than the SR network does.
_third_stage = {
    "model.detector.backbone.out_indices": (1, 2, 3),
    "model.detector.neck.in_channels": [64, 128, 256],
    "model.detector.neck.out_channels": 40,
    "model.detector.bbox_head.in_channels": 40,
    "model.detector.bbox_head.feat_channels": 40,
}
# In the warm-up the detector sees HR whatever the SR network is, so one warm-up serves all these rows.
_warm = dict(detector_from="warm-up", seeds=3)
_joint = {"schedule.only": "joint"}

rows = {
    "warm-up": dict(config=_fast, options={"schedule.only": "warmup"}),
    # A teacher would see no more than the ceiling does, and would hold it to its earlier self.
    "ceiling": dict(config="protocols/ceiling.py", options=_joint | {"model.teacher_weight": 0.0}, **_warm),
    "control": dict(config="ablation/control.py", options=_joint, **_warm),
    "end to end": dict(config=_fast, sr_from="warm-up", options=_joint, **_warm),
    # Not frozen: SR gets as many steps as end to end, and lacks only the detector's gradient.
    "separate": dict(
        config=_fast, sr_from="warm-up", options=_joint | {"model.cut_detection_gradient": True}, **_warm
    ),
    "control of equal FLOPs": dict(config="ablation/control.py", options=_third_stage),
}
ceiling, control = "ceiling", "control"
tables = {"1": dict(title="Accuracy", rows=list(rows)[1:])}
claims = [
    dict(row="end to end", over="control"),
    dict(row="end to end", over="control", metric="PSNR"),
    dict(row="end to end", over="control of equal FLOPs"),
    dict(row="end to end", over="separate"),
]
