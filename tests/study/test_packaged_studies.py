import torch
from torch.utils.flop_counter import FlopCounterMode

from jsrdn.config.loading import CONFIGS, load_settings
from jsrdn.models.sr_detector import SRDetector
from jsrdn.study.plan import make_plan
from jsrdn.study.spec import load_study


def planned(name):
    plan = make_plan(load_study(CONFIGS / "studies" / name), CONFIGS / "studies")
    assert not plan.refused
    return plan.rows


def flops_of(settings):
    model = SRDetector(settings.model.sr, settings.model.detector, ["car"]).eval().requires_grad_(False)
    with FlopCounterMode(display=False) as counter:
        model.detector.net(model.sr(torch.zeros(1, 3, 32, 32)).image)
    return counter.get_total_flops()


def test_the_fast_studys_controls_get_all_that_our_detector_gets():
    rows = planned("fast.py")
    warmup, ours = rows.pop("warm-up"), rows["end to end"].settings
    for name, row in rows.items():
        other = row.settings
        assert (other.model.detector == ours.model.detector) == ("FLOPs" not in name)
        assert (other.optimizers, other.data.augment) == (ours.optimizers, ours.data.augment)
        assert other.model.teacher_weight == (0 if name == "ceiling" else ours.model.teacher_weight)
        inherited = warmup.detector_steps if row.spec.detector_from else 0
        assert inherited + row.detector_steps == ours.schedule.iters
    assert 1 <= flops_of(rows["control of equal FLOPs"].settings) / flops_of(ours) < 1.05


def test_the_study_of_ideas_leads_from_the_compact_detector_to_the_fast_one():
    rows = planned("fast_ideas.py")
    for row, config in (("the compact detector", "jsrdn_compact.py"), ("one level", "jsrdn_fast.py")):
        assert rows[row].settings.model.detector == load_settings(CONFIGS / config).model.detector
