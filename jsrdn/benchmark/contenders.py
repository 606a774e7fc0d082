"""The pieces of work that are timed. Each is set up, warmed up and repeated."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from jsrdn.allocator import keep_freed_memory
from jsrdn.config import Runtime
from jsrdn.engine.hardware import DTYPES, Hardware
from jsrdn.evaluation.detection import detection_scores
from jsrdn.inference.predictor import Options, Predictor
from jsrdn.inference.results import ResultFolder
from jsrdn.models.sr import RRDBNet
from jsrdn.raster.image import Image
from jsrdn.structures import Detections, Objects, to_pixels, to_tensor

CONV_WIDTH = 256
CONV_SIDES = {"cpu": 128, "cuda": 1024}


@dataclass(frozen=True)
class Task:
    model: Path
    runtime: Runtime
    repeats: int
    scene: Path
    cars: Objects


@dataclass(frozen=True)
class Timing:
    pixels: int
    times: list[float]  # seconds, of each repeat
    flops: float | None = None  # of one repeat
    extras: dict[str, float] = field(default_factory=dict)

    @property
    def seconds(self) -> float:
        return statistics.median(self.times)


def _now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


def _timed(work: Callable[[], Any], repeats: int) -> tuple[list[float], Any]:
    """The times after a warm-up, and the last result."""
    times = []
    for _ in range(1 + repeats):
        start = _now()
        result = work()
        times.append(_now() - start)
    return times[1:], result


def _flops(work: Callable[[], Any]) -> int:
    with FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops()


def _pixels_of(task: Task) -> np.ndarray:
    image = Image.open(task.scene)
    return image.read(image.bounds)[0]


def _area(task: Task) -> int:
    image = Image.open(task.scene)
    return image.width * image.height


def _paper_generator() -> RRDBNet:
    """Its time does not depend on its weights, so they are drawn."""
    torch.manual_seed(0)
    return RRDBNet().eval().requires_grad_(False)


def _generator_flops(task: Task) -> int:
    with torch.device("meta"):
        network, pixel = RRDBNet(), torch.empty(1, 3, 1, 1)
    return _flops(lambda: network.detail(pixel)) * _area(task)


@torch.no_grad()
def convolution(task: Task) -> Timing:
    """One large 3×3 convolution: the most that this machine does."""
    keep_freed_memory()  # or page faults would lower the rate
    hardware = Hardware.choose(task.runtime)
    side, dtype = CONV_SIDES[hardware.device], DTYPES[hardware.precision]
    layer = hardware.place(nn.Conv2d(CONV_WIDTH, CONV_WIDTH, 3, padding=1)).to(dtype)
    maps = torch.randn(1, side, side, CONV_WIDTH, device=hardware.device, dtype=dtype).permute(0, 3, 1, 2)
    return Timing(side**2, _timed(lambda: layer(maps), 5 * task.repeats)[0], _flops(lambda: layer(maps)))


def our_esrgan(task: Task) -> Timing:
    hardware = Hardware.choose(task.runtime)
    network, lr = hardware.place(_paper_generator()), to_tensor([_pixels_of(task)], hardware.device)
    with hardware.autocast():
        return Timing(_area(task), _timed(lambda: network(lr), task.repeats)[0], _generator_flops(task))


def _spandrel(hardware: Hardware) -> Callable[[Tensor], Tensor]:
    from jsrdn.benchmark.peers import spandrel_esrgan

    dtype = DTYPES[hardware.precision]
    network = spandrel_esrgan(_paper_generator()).to(hardware.device, dtype)
    return lambda lr: network(lr.contiguous().to(dtype))  # bands first, as its README has them


def spandrels_esrgan(task: Task) -> Timing:
    hardware = Hardware.choose(task.runtime)
    network, lr = _spandrel(hardware), to_tensor([_pixels_of(task)], hardware.device)
    return Timing(_area(task), _timed(lambda: network(lr), task.repeats)[0], _generator_flops(task))


class _Stopwatch:
    """Adds up the time in a model's networks, without the decoding of boxes."""

    def __init__(self, predictor: Predictor) -> None:
        self.seconds = 0.0
        model = predictor.model
        assert model.detector is not None
        for network in (model.sr, *model.detector.net.children()):
            network.register_forward_pre_hook(lambda *_: self._add(-_now()))
            network.register_forward_hook(lambda *_: self._add(_now()))

    def _add(self, seconds: float) -> None:
        self.seconds += seconds


def our_predict(task: Task) -> Timing:
    """From the file to all its results, with the model loaded."""
    predictor = Predictor(task.model, task.runtime)
    folder = ResultFolder(task.scene.with_suffix(""), [task.scene], overwrite=True)
    watch = _Stopwatch(predictor)

    def work() -> float:
        watch.seconds = 0
        folder.write(predictor, task.scene, "result", Options(), lambda *_: None)
        return watch.seconds

    times, in_networks = _timed(work, task.repeats)
    return Timing(_area(task), times, extras={"network_share": in_networks / times[-1]})


def our_forward(task: Task) -> Timing:
    """One tile through SR and the detector, to its boxes."""
    predictor = Predictor(task.model, task.runtime)
    model, lr = (
        predictor.model.requires_grad_(False),
        to_tensor([_pixels_of(task)], predictor.hardware.device),
    )

    def work() -> list[Detections]:
        return model.detect(model.sr(lr).image)

    with predictor.hardware.autocast():
        return Timing(_area(task), _timed(work, task.repeats)[0], _flops(work))


def _detector(predictor: Predictor) -> Callable[[np.ndarray], Detections]:
    """As `predict` runs it, so that only the slicing differs."""

    def detect(pixels: np.ndarray) -> Detections:
        images = to_tensor([pixels], predictor.hardware.device)
        with predictor.hardware.autocast():
            return predictor.model.detect(images, predictor.description.score_threshold)[0]

    return detect


@torch.no_grad()
def assembled(task: Task, esrgan: bool) -> Timing:
    """SR in one pass, then SAHI with our detector. It reads and writes no file, which is in its favour."""
    from jsrdn.benchmark.peers import sahi_detect

    predictor, pixels = Predictor(task.model, task.runtime), _pixels_of(task)
    enlarge = _spandrel(predictor.hardware) if esrgan else lambda lr: predictor.model.sr(lr).image

    def work() -> Detections:
        image = to_pixels(enlarge(to_tensor([pixels], predictor.hardware.device))[0], pixels)
        return sahi_detect(_detector(predictor), image)

    return Timing(_area(task), _timed(work, task.repeats)[0])


def _with_ap(task: Task, work: Callable[[], Detections]) -> Timing:
    times, found = _timed(work, task.repeats)
    scores = detection_scores([task.cars], [found._replace(labels=np.zeros(len(found.scores), int))])
    return Timing(_area(task), times, extras={name: scores[name] for name in ("AP", "AP50")})


def our_slicing(task: Task) -> Timing:
    predictor = Predictor(task.model, task.runtime)

    def work() -> Detections:
        with predictor.opened(task.scene, Options(image=False)) as job:
            return job.run(None)

    return _with_ap(task, work)


def sahis_slicing(task: Task) -> Timing:
    from jsrdn.benchmark.peers import sahi_detect

    predictor = Predictor(task.model, task.runtime)
    return _with_ap(task, lambda: sahi_detect(_detector(predictor), _pixels_of(task)))
