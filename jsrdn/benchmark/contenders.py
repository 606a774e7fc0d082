"""The pieces of work that are timed. Each is set up, warmed up and repeated."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from jsrdn import load
from jsrdn.benchmark.onnx_peer import OnnxPeer
from jsrdn.benchmark.process import measure_command
from jsrdn.config.schema import Runtime
from jsrdn.deploy.hardware import DTYPES, Hardware
from jsrdn.evaluation.detection import detection_scores
from jsrdn.inference.model_format import read_description
from jsrdn.inference.pipeline import Options
from jsrdn.inference.predictor import Predictor
from jsrdn.inference.writers.folder import ResultFolder
from jsrdn.models.model_file import ModelFile
from jsrdn.models.sr import RRDBNet
from jsrdn.models.tensors import to_pixels, to_tensor
from jsrdn.raster.image import Image
from jsrdn.structures import Detections, Objects, as_float, as_uint8
from jsrdn.utils.allocator import keep_freed_memory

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


def _load(task: Task) -> Predictor:
    return load(task.model, device=task.runtime.device, precision=task.runtime.precision)


def our_predict(task: Task) -> Timing:
    """From the file to all its results, with the model loaded."""
    predictor, in_networks = _load(task), list[float]()
    folder = ResultFolder(task.scene.with_suffix(""), {task.scene: task.scene.stem}, overwrite=True)

    def watched(method: Callable[..., Any], *arguments: Any) -> Any:
        start, result = _now(), method(*arguments)
        in_networks.append(_now() - start)
        return result

    for name in ("enlarge", "detect"):
        setattr(predictor.backend, name, partial(watched, getattr(predictor.backend, name)))

    def work() -> None:
        in_networks.clear()
        folder.write(predictor, task.scene, "result", Options())

    times = _timed(work, task.repeats)[0]
    return Timing(_area(task), times, extras={"network_share": sum(in_networks) / times[-1]})


def our_forward(task: Task) -> Timing:
    """One tile through SR and the detector, to its boxes."""
    predictor, lr = _load(task), as_float(_pixels_of(task))
    backend, threshold = predictor.backend, predictor.description.score_threshold
    times = _timed(lambda: backend.detect(backend.enlarge(lr[None]), threshold), task.repeats)[0]
    model = ModelFile.read(task.model).build().requires_grad_(False)
    return Timing(_area(task), times, _flops(lambda: model([lr])))


def _detector(predictor: Predictor) -> Callable[[np.ndarray], Detections]:
    """As `predict` runs it, so that only the slicing differs."""
    threshold = predictor.description.score_threshold
    return lambda pixels: predictor.backend.detect(as_float(pixels)[None], threshold)[0]


@torch.no_grad()
def assembled(task: Task, esrgan: bool) -> Timing:
    """SR in one pass, then SAHI with our detector. It reads and writes no file, which is in its favour."""
    from jsrdn.benchmark.peers import sahi_detect

    predictor, pixels, hardware = _load(task), _pixels_of(task), Hardware.choose(task.runtime)
    network = _spandrel(hardware) if esrgan else None

    def work() -> Detections:
        if network:
            image = to_pixels(network(to_tensor([pixels], hardware.device))[0], pixels)
        else:
            image = as_uint8(predictor.backend.enlarge(as_float(pixels)[None])[0])
        return sahi_detect(_detector(predictor), image)

    return Timing(_area(task), _timed(work, task.repeats)[0])


def _with_ap(task: Task, work: Callable[[], Detections]) -> Timing:
    times, found = _timed(work, task.repeats)
    scores = detection_scores([task.cars], [found._replace(labels=np.zeros(len(found.scores), int))])
    return Timing(_area(task), times, extras={name: scores[name] for name in ("AP", "AP50")})


def our_slicing(task: Task) -> Timing:
    predictor = _load(task)

    def work() -> Detections:
        with predictor.opened(task.scene, Options(image=False)) as job:
            return job.run()

    return _with_ap(task, work)


def sahis_slicing(task: Task) -> Timing:
    from jsrdn.benchmark.peers import sahi_detect

    predictor = _load(task)
    return _with_ap(task, lambda: sahi_detect(_detector(predictor), _pixels_of(task)))


def onnx_peer(task: Task, path: Path) -> Timing:
    """Its enlargement and its network, with the model loaded and the pixels in memory."""
    peer, pixels, scale = OnnxPeer(path), _pixels_of(task), read_description(task.model).scale
    times, slices = _timed(lambda: peer.run(pixels, scale), task.repeats)
    return Timing(_area(task), times, extras={"slices": slices})


def our_command(task: Task) -> Timing:
    """All of `jsrdn predict --no-image`: start-up, reading, both networks, merging and writing."""
    options = f"--no-image --overwrite --device cpu --precision {task.runtime.precision}".split()
    with TemporaryDirectory(prefix="jsrdn-") as folder:
        arguments = ["predict", str(task.scene), "--model", str(task.model), "--out", folder, *options]
        times, peaks = zip(*(measure_command(arguments) for _ in range(1 + task.repeats)), strict=True)
    return Timing(_area(task), list(times[1:]), extras={"peak_bytes": max(peaks)})
