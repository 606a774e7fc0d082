import pytest

from jsrdn.config.loading import CONFIGS, load_settings
from jsrdn.errors import UserError


def test_a_misspelt_key_in_a_config_file_is_refused(tmp_path):
    (tmp_path / "mine.py").write_text(
        f"_base_ = {str(CONFIGS / 'jsrdn_compact.py')!r}\n_mine = 3\nschedule = dict(warmup_iter=_mine)"
    )
    with pytest.raises(UserError, match=r"mine\.py.*Did you mean 'warmup_iters'"):
        load_settings(tmp_path / "mine.py")


def test_iters_rescales_every_phase():
    schedule = load_settings(CONFIGS / "jsrdn_cowc.py").schedule
    phases = [(s.warmup_iters, s.joint_iters) for s in map(schedule.rescaled, (1, 4, 8000))]
    assert phases == [(0, 1), (1, 3), (2000, 6000)]
    assert schedule.rescaled(8000).val_interval == 500
