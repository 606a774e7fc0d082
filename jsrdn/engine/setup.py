"""A run's networks with their first weights, and the steps that it takes."""

from collections.abc import Collection, Mapping, Sequence

import torch
from mmengine.logging import MMLogger

from jsrdn.config.schema import Network, Settings
from jsrdn.deploy.hardware import Hardware
from jsrdn.engine.trainer import Trainer
from jsrdn.errors import UserError, first_line
from jsrdn.models.model_file import ModelFile
from jsrdn.models.sr import ESRGAN
from jsrdn.models.sr_detector import SRDetector
from jsrdn.structures import RGB, Bands

START_FLAGS: dict[Network, str] = {"sr": "--init", "detector": "--init-detector"}


def build_trainer(
    settings: Settings,
    classes: Sequence[str],
    hardware: Hardware,
    bands: Bands = RGB,
    loaded: Collection[Network] = (),
) -> Trainer:
    """The networks get their starting weights, but for those that the caller has `loaded` ones for."""
    if not MMLogger.check_instance_created("jsrdn"):
        MMLogger.get_instance("jsrdn", log_level="WARNING")  # or MMEngine prints a line for every weight
    torch.manual_seed(settings.seed)
    deployed = SRDetector(settings.model.sr, settings.model.detector, classes, bands)
    for network in deployed.sr.modules():
        if "sr" not in loaded and isinstance(network, ESRGAN):
            network.load_pretrained()
    if deployed.detector:
        if "detector" not in loaded:
            torch.manual_seed(settings.seed + 1)  # whatever the SR network drew
            deployed.detector.init_weights()
        _dry_run(deployed)
    return Trainer(deployed, settings.model, hardware)


def _dry_run(model: SRDetector) -> None:
    """A detector whose parts don't fit each other would otherwise fail only after the warm-up."""
    try:
        model.eval().detect(torch.zeros(1, 3, 64, 64))
    except (AssertionError, AttributeError, RuntimeError) as error:
        raise UserError(
            f"model.detector cannot run: {first_line(error)}. Correct it in the config."
        ) from error


def steps_of(settings: Settings, sr_learns: bool) -> range:
    """A run that skips the warm-up keeps the joint phase's step numbers, and so sees the same crops."""
    schedule, model = settings.schedule, settings.model
    last = schedule.warmup_iters if schedule.only == "warmup" else schedule.iters
    if not (sr_learns or model.detector_learns):
        return range(last, last)
    warms_up = (sr_learns or model.detector_warms_up) and schedule.only != "joint"
    return range(0 if warms_up else schedule.warmup_iters, last)


def load_starts(model: SRDetector, settings: Settings, starts: Mapping[Network, ModelFile]) -> None:
    needed = set(settings.model.frozen)
    if settings.schedule.only == "joint":
        needed |= {"sr", "detector"} if settings.model.detector_warms_up else {"sr"}
    for name, flag in START_FLAGS.items():
        if (network := getattr(model, name)) is None:
            continue
        if name in starts:
            file = starts[name]
            file.load_network(model, name, learns=name not in needed)
            known = file.description.classes
            if name == "detector" and name in needed and len(known) > 1 and known != model.classes:
                raise UserError(
                    f"The frozen detector in {file.path} knows {', '.join(known)}, but the data has "
                    f"{', '.join(model.classes)}. Use a detector that was trained on these classes."
                )
        elif name in needed and network.state_dict() and not getattr(network, "pretrained", None):
            raise UserError(
                f"This config starts from a trained model.{name}. Give its model file with {flag}, "
                f"or in a study name its row with {name}_from."
            )
