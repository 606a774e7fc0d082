# What each choice of jsrdn_fast.py adds, on a short schedule. Run it with --split val.
title = "From the compact model to the fast one"
options = {
    "schedule.warmup_iters": 1_000,
    "schedule.joint_iters": 600,
    "model.hr_warmup": False,
    "model.teacher_weight": 0.0,
}

_fast = "jsrdn_fast.py"
_plain_crops = [
    dict(type="D4", p=1.0),
    dict(type="MultiplicativeNoise", multiplier=(0.85, 1.15), per_channel=True, p=0.5),
]

_sr_alone = {"schedule.only": "warmup", "model.detector": None}
_muon_sr = {**_sr_alone, "schedule.warmup_iters": 800, "data.augment": _plain_crops}
_adam_sr = {**_muon_sr, "optimizers.sr.type": "AdamW", "optimizers.sr.lr": 2e-3}
_rrdbs = dict(type="RRDBNet", width=32, blocks=2, growth=16, upsampler="subpixel", bicubic_skip=True)

# Each of these takes one more choice back.
_bicubic = {"model.sr": dict(type="Bicubic", scale=4)}
_fine = {
    **_bicubic,
    "optimizers.detector.lr": 3e-3,
    "model.detector.neck": dict(type="FPN", in_channels=[64, 128], out_channels=32, num_outs=2),
    "model.detector.bbox_head.norm_cfg": None,
    "model.detector.bbox_head.reg_max": 8,
    "model.detector.bbox_head.anchor_generator.scales": [5],
    "model.detector.bbox_head.anchor_generator.strides": [4, 8],
    "model.detector.train_cfg.assigner.topk": 9,
}
_coarse = {
    **_fine,
    "optimizers.detector.lr": 2e-3,
    "model.detector.backbone.out_indices": (2,),
    "model.detector.neck": dict(type="FPN", in_channels=[128], out_channels=64, num_outs=1),
    "model.detector.bbox_head.in_channels": 64,
    "model.detector.bbox_head.feat_channels": 64,
    "model.detector.bbox_head.anchor_generator.scales": [3],
    "model.detector.bbox_head.anchor_generator.strides": [8],
}
_deep = {
    **_coarse,
    "model.detector.backbone.out_indices": (2, 3),
    "model.detector.neck": dict(type="FPN", in_channels=[128, 256], out_channels=64, num_outs=2),
    "model.detector.bbox_head.anchor_generator.strides": [8, 16],
}
_adam = {**_deep, "optimizers.detector.type": "AdamW", "optimizers.detector.lr": 1e-3}

_joint = {"schedule.only": "joint"}
_taught = {**_joint, "model.teacher_weight": 2.0}
_hr = {"model.sr": dict(type="Bicubic", scale=1), "data.crop_scale": 4}
_from_hr = dict(config=_fast, detector_from="HR")

rows = {
    "two RRDBs": dict(config=_fast, options={**_adam_sr, "model.sr": _rrdbs}),
    "plain convolutions": dict(config=_fast, options=_adam_sr),
    "Muon for SR": dict(config=_fast, options=_muon_sr),
    "the compact detector": dict(config=_fast, options={**_adam, "data.augment": _plain_crops}),
    "colour jitter": dict(config=_fast, options=_adam),
    "Muon for the detector": dict(config=_fast, options=_deep),
    "no third stage": dict(config=_fast, options=_coarse),
    "a finer head": dict(config=_fast, options=_fine),
    "one level": dict(config=_fast, options=_bicubic),
    "SR warm-up": dict(config=_fast, options=_sr_alone),
    "SR, end to end": dict(config=_fast, sr_from="SR warm-up", options=_joint),
    "HR": dict(config=_fast, options=_hr),
    "SR, HR warm-up": dict(**_from_hr, sr_from="SR warm-up", options=_joint),
    "SR, taught": dict(**_from_hr, sr_from="SR warm-up", options=_taught),
    "bicubic, taught": dict(**_from_hr, options={**_taught, **_bicubic}),
}
ceiling, control = "HR", "one level"
tables = {
    "1": dict(title="The SR network alone", rows=list(rows)[:3]),
    "2": dict(title="The detector", rows=[_name for _name in list(rows)[3:] if _name != "SR warm-up"]),
}
claims = [dict(row="SR, end to end", over=control), dict(row="SR, taught", over="bicubic, taught")]
