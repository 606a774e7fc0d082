"""What test_many_processes.py has torchrun start. One launch serves all its tests, since a launch is slow."""

import json
import signal
import sys
from dataclasses import replace
from pathlib import Path

import torch
from mmengine.hooks import Hook
from paths import STORED_FILES

from jsrdn.config.loading import load_settings
from jsrdn.datasets.readers import read_data
from jsrdn.engine import distributed
from jsrdn.engine.training import train
from jsrdn.errors import UserError
from jsrdn.structures import Objects
from jsrdn.utils.signals import Stopped

TINY = STORED_FILES / "tiny_config.py"
SCHEDULE = dict(warmup_iters=2, joint_iters=4, val_interval=4, checkpoint_interval=100)
SECOND_STAGE = {"model.detector": load_settings(Path("jsrdn_cowc.py")).model.detector}
RECIPES = {
    "plain": {},
    "teacher": {"model.hr_warmup": True, "model.teacher_weight": 1.0},
    "two-stage": SECOND_STAGE
    | {"model.detector.backbone.network": "hrnet_w18_small_v2", "model.detector.backbone.pretrained": False},
    # With no batch norm and no loss across images, the mean of two gradients is that of the whole batch.
    "linear": {
        "model.detector": None,
        "model.losses.adversarial": None,
        "optimizers.sr": dict(type="SGD", lr=0.1),
    },
}


def settings_of(scenes, recipe, **options):
    return load_settings(TINY, {"data.root": str(scenes), "schedule": SCHEDULE} | RECIPES[recipe] | options)


class Meddle(Hook):
    """The second process has no boxes in step 3, and neither has in step 4."""

    def __init__(self, stop_at=None):
        self.stop_at = stop_at

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        self.model = runner.model
        if runner.iter == 4 or (runner.iter, distributed.rank()) == (3, 1):
            data_batch[:] = [replace(sample, objects=Objects()) for sample in data_batch]
        if (runner.iter, distributed.rank()) == (self.stop_at, 1):
            signal.raise_signal(signal.SIGTERM)


def main(scenes, out):
    def run(name, recipe, hook, **options):
        settings = settings_of(scenes, recipe, **options)
        train(settings, read_data(settings.data), out / name, resume=True, hooks=[hook])

    for recipe in RECIPES:
        run(recipe, recipe, hook := Meddle())
        torch.save(hook.model.state_dict(), out / f"{recipe}-{distributed.rank()}.pt")
    messages = []
    for name, hook, options in (("stopped", Meddle(2), {}), ("odd", Meddle(), {"data.batch_size": 3})):
        try:
            run(name, "teacher", hook, **options)
        except (Stopped, UserError) as error:
            messages.append(str(error))
    run("stopped", "teacher", Meddle())
    (out / f"messages-{distributed.rank()}.json").write_text(json.dumps(messages))


if __name__ == "__main__":
    with distributed.process_group("cpu"):
        main(*map(Path, sys.argv[1:]))
    threads = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
    assert not any("gloo" in name for name in threads), threads  # one could abort the process as it exits
