"""What each row's model costs to run."""

from collections.abc import Mapping
from pathlib import Path

from torch.utils.flop_counter import FlopCounterMode

from jsrdn.datasets.records import Record, make_sample
from jsrdn.deploy.hardware import Hardware
from jsrdn.engine.testing import load_model
from jsrdn.engine.timing import median_seconds
from jsrdn.models.model_file import ModelFile
from jsrdn.structures import Objects, Window
from jsrdn.study.runs import Run
from jsrdn.utils.allocator import keep_freed_memory
from jsrdn.utils.files import digest, read_json, write_json

SIDE = 384  # HR pixels

Costs = dict[str, dict[str, float]]  # by row


def measure_costs(runs: Mapping[str, Run], record: Record, grid: int, folder: Path) -> Costs:
    """All models one after the other on the same pixels, once for each set of runs and hardware."""
    keys = {
        name: digest(
            run.settings.model.sr, run.settings.model.detector, str(Hardware.choose(run.settings.runtime))
        )
        for name, run in runs.items()
    }
    path = folder / f"costs-{digest(sorted(run.folder.name for run in runs.values()), keys)}.json"
    if not path.exists():
        keep_freed_memory()
        side = SIDE + -SIDE % grid
        distinct = {keys[name]: run for name, run in runs.items()}
        write_json(path, {key: _measure(run, record, side) for key, run in distinct.items()}, indent=2)
    measured = read_json(path)
    return {name: measured[key] for name, key in keys.items()}


def _measure(run: Run, record: Record, side: int) -> dict[str, float]:
    hardware = Hardware.choose(run.settings.runtime)
    model = load_model(run.settings, ModelFile.read(run.model), hardware).requires_grad_(False)
    window, scale = Window(record.bounds.x, record.bounds.y, side, side), model.sr.scale
    batch, megapixels = [make_sample(*record.read(window, scale), Objects(), scale).lr], side**2 / 1e6
    with hardware.autocast():
        with FlopCounterMode(display=False) as counter:
            model(batch)
        seconds = median_seconds(lambda: model(batch))
    return {
        "sr_parameters": sum(weight.numel() for weight in model.sr.parameters()),
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "GFLOPs": counter.get_total_flops() / 1e9 / megapixels,
        "seconds_per_megapixel": seconds / megapixels,
    }
