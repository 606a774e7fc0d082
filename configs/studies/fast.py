# jsrdn_fast.py between its ceiling and its controls, which share its detector, crops, steps and optimiser.
title = "The fast recipe"
replace = {"jsrdn_compact.py": "jsrdn_fast.py"}

_fast = "jsrdn_fast.py"
# The backbone's third stage costs about what the SR network does.
_third_stage = {
    "model.detector.backbone.out_indices": (1, 2, 3),
    "model.detector.neck.in_channels": [64, 128, 256],
    "model.detector.neck.num_outs": 3,
    "model.detector.bbox_head.anchor_generator.strides": [4, 8, 16],
}

rows = {
    "ceiling": dict(config="protocols/ceiling.py", seeds=3),
    "control": dict(config="ablation/control.py", seeds=3),
    "control of equal FLOPs": dict(config="ablation/control.py", options=_third_stage, seeds=3),
    "SR warm-up": dict(config=_fast, options={"schedule.only": "warmup", "model.detector": None}),
    "separate": dict(config="protocols/separate.py", sr_from="SR warm-up", seeds=3),
    "end to end": dict(config=_fast, sr_from="SR warm-up", options={"schedule.only": "joint"}, seeds=3),
}
ceiling, control = "ceiling", "control"
tables = {"1": dict(title="Accuracy", rows=[_name for _name in rows if _name != "SR warm-up"])}
claims = [
    dict(row="end to end", over="control"),
    dict(row="end to end", over="control", metric="PSNR"),
    dict(row="end to end", over="control of equal FLOPs"),
    dict(row="end to end", over="separate"),
]
