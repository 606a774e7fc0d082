import json
import resource
import signal
from contextlib import contextmanager

import check_resume
import numpy as np
import pytest
from mmengine.hooks import Hook
from paths import STORED_FILES
from rasters import town, write_tiff
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from jsrdn.cli import main
from jsrdn.config.loading import load_settings
from jsrdn.datasets.readers import read_data
from jsrdn.engine.training import train
from jsrdn.errors import UserError
from jsrdn.inference.model_format import read_description
from jsrdn.structures import box_centres
from jsrdn.utils.files import new_folder
from jsrdn.utils.signals import Stopped, defer_signals, raise_on_signals

TINY = STORED_FILES / "tiny_config.py"
SCHEDULE = dict(warmup_iters=3, joint_iters=4, val_interval=5, checkpoint_interval=100)


class At(Hook):
    """Acts before one step, and keeps the numbers of all."""

    def __init__(self, step=None, act=None):
        self.step, self.act, self.seen = step, act, []

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.seen.append(runner.iter)
        if runner.iter == self.step:
            self.act()


@pytest.fixture(scope="module")
def run(scenes):
    def train_into(folder, *hooks, resume=True, **options):
        settings = load_settings(TINY, {"data.root": str(scenes), "schedule": SCHEDULE} | options)
        return train(settings, read_data(settings.data), folder, resume, hooks=hooks)

    return train_into


@pytest.fixture(scope="module")
def unbroken(run, tmp_path_factory):
    run(folder := tmp_path_factory.mktemp("unbroken"))
    return (folder / "final.safetensors").read_bytes()


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize(("number", "step"), [(signal.SIGINT, 2), (signal.SIGTERM, 3), (signal.SIGTERM, 6)])
def test_a_signal_saves_the_step_that_it_came_in(run, unbroken, tmp_path, number, step):
    with pytest.raises(Stopped, match=f"Step {step + 1} is saved") as stop:
        run(tmp_path, At(step, lambda: signal.raise_signal(number)))
    assert stop.value.number == number
    run(tmp_path, rest := At())
    assert rest.seen == list(range(step + 1, 7))
    assert (tmp_path / "final.safetensors").read_bytes() == unbroken


def test_a_signal_in_a_validation_loses_no_step(run, unbroken, tmp_path):
    class InValidation(Hook):
        def before_val_epoch(self, *_, **__):
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(Stopped), raise_on_signals():
        run(tmp_path, InValidation())
    run(tmp_path, rest := At())
    assert rest.seen == [5, 6]
    assert (tmp_path / "final.safetensors").read_bytes() == unbroken


def test_a_second_ctrl_c_does_not_wait():
    with defer_signals() as caught:
        signal.raise_signal(signal.SIGINT)
        assert caught == [signal.SIGINT]
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_command_exits_with_the_signals_status(monkeypatch, number, status):
    monkeypatch.setattr("jsrdn.cli.demo.run", lambda _: signal.raise_signal(number))
    assert main(["demo"]) == status


@contextmanager
def file_size_limit():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    try:
        yield lambda size: resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_keeps_the_last_checkpoint(run, unbroken, tmp_path):
    checkpoint = tmp_path / "checkpoint.safetensors"
    with pytest.raises(OSError, match=r"checkpoint\.safetensors"), file_size_limit() as limit:
        run(tmp_path, At(6, lambda: limit(checkpoint.stat().st_size - 1000)))
    assert check_resume.saved_step(tmp_path) == 5
    assert not list(tmp_path.glob("*.partial"))
    run(tmp_path)
    assert (tmp_path / "final.safetensors").read_bytes() == unbroken


@pytest.mark.parametrize(("step", "resume"), [(1, False), (6, True)])
def test_two_runs_never_share_a_folder(run, unbroken, tmp_path, monkeypatch, step, resume):
    def second():
        with pytest.raises(UserError, match="Another run is using"):
            run(tmp_path, resume=resume)

    monkeypatch.setattr("jsrdn.utils.files.LOCK_SECONDS", 0.01)
    run(tmp_path, first := At(step, second))
    assert step in first.seen
    assert (tmp_path / "final.safetensors").read_bytes() == unbroken


def test_runs_that_start_together_get_a_folder_each(tmp_path):
    with new_folder(tmp_path / "run") as first, new_folder(tmp_path / "run") as second:
        assert (first.name, second.name) == ("run", "run-2")
        (second / "result").touch()
    assert [path.name for path in tmp_path.iterdir()] == ["run-2"]


def test_a_loader_process_gives_its_message_alone(run, tmp_path, monkeypatch):
    def fail(*_):
        raise UserError("Cannot read a.jpg.")

    monkeypatch.setattr("jsrdn.engine.training.plain_crops", lambda *_: [])
    monkeypatch.setattr("jsrdn.datasets.crops.RandomCrops.__getitem__", fail)
    with pytest.raises(UserError, match=r"^Cannot read a\.jpg\.$"):
        run(tmp_path, **{"runtime.workers": 1})


def test_killed_runs_end_as_an_unbroken_one(scenes, tmp_path, capsys):
    options = ["schedule.checkpoint_interval=2", "runtime.workers=1"]
    check_resume.check([str(TINY), "--data", str(scenes), "--cfg-options", *options], 4, 0, tmp_path)
    assert "After 4 kills" in capsys.readouterr().out


def test_a_checkpoint_of_format_3_goes_on_with_the_range_that_it_has(tmp_path):
    """Glints and fills were part of that range, and data with boxes was not evened out."""
    for seed, split in enumerate(("train", "val")):
        hr, _, boxes = town(seed, 256)
        write_tiff(
            tmp_path / f"data/{split}/a.tif", hr * np.uint16(4) + 9, origin=(500_000 + 900 * seed, 65e5)
        )
        rows = np.hstack([0 * boxes[:, :1], box_centres(boxes), boxes[:, 2:] - boxes[:, :2]])
        np.savetxt(tmp_path / f"data/{split}/a.txt", rows / 256)
    settings = load_settings(TINY, {"data.root": str(tmp_path / "data"), "schedule": SCHEDULE})
    with pytest.raises(Stopped):
        train(
            settings,
            read_data(settings.data),
            tmp_path,
            hooks=[At(2, lambda: signal.raise_signal(signal.SIGINT))],
        )
    with safe_open(path := tmp_path / "checkpoint.safetensors", "np") as file:
        about = json.loads(file.metadata()["jsrdn"])
    del about["values"], about["trained_on"]
    about |= {"format_version": 3, "value_range": [[9, 16000]] * 3}
    about["training"]["run"]["value range"] = ["1.6e+04"] * 3
    save_file(load_file(path), tmp_path / "old", {"jsrdn": json.dumps(about)})
    (tmp_path / "old").replace(path)
    train(settings, read_data(settings.data), tmp_path, resume=True)
    final = read_description(tmp_path / "final.safetensors")
    assert (final.values, final.value_range, len(final.trained_on)) == ("fixed", [(9, 16000)] * 3, 1)
