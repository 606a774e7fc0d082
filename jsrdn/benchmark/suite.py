"""Which contenders run on which scene, and the ratios between them."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from jsrdn import load
from jsrdn.benchmark import contenders
from jsrdn.benchmark.contenders import Task, Timing
from jsrdn.benchmark.onnx_peer import OnnxPeer
from jsrdn.benchmark.process import RSS_UNIT
from jsrdn.benchmark.scenes import write_scene
from jsrdn.config.schema import Runtime
from jsrdn.deploy.hardware import Hardware
from jsrdn.errors import UserError
from jsrdn.inference.pipeline import DEFAULT_TILE
from jsrdn.models.model_file import ModelFile
from jsrdn.raster.image import Image
from jsrdn.structures import RGB, Objects
from jsrdn.utils.allocator import use_huge_pages
from jsrdn.utils.progress import Progress

INT8 = "int8"  # of the detector, in ONNX Runtime
PEERS = ("spandrel", "sahi")
ANY_GSD = 0.2  # for a model that knows none
# Sides in input pixels. ESRGAN would take a quarter of an hour on the whole scene.
ESRGAN_SIDE, ASSEMBLED_SIDE, SMALL_ASSEMBLED_SIDE, SLICED_SIDE = 128, 192, 512, 1024
PEER_GSD, PEER_REDUCTION = 0.6, 3
MAX_PEER_SIDE = 8_000  # a peer holds the whole enlargement

Row = dict[str, Any]


class Entry(NamedTuple):
    work: str
    tool: str  # "jsrdn", or what needs the peers
    precision: str
    side: int
    run: Callable[[Task], Timing]


def entries(precision: str, fastest: str, side: int) -> list[Entry]:
    """The first of each work is what the others are compared with.

    `precision` is torch's on this machine, and `fastest` is that of `predict`.
    """

    def each(
        work: str, tool: str, limit: int, run: Callable[[Task], Timing], best: str = precision
    ) -> list[Entry]:
        return [Entry(work, tool, own, min(limit, side), run) for own in dict.fromkeys(("fp32", best))]

    with_esrgan, with_ours = (partial(contenders.assembled, esrgan=esrgan) for esrgan in (True, False))
    return [
        *each("convolution", "torch", side, contenders.convolution),
        *each("paper's generator", "spandrel", ESRGAN_SIDE, contenders.spandrels_esrgan),
        *each("paper's generator", "jsrdn", ESRGAN_SIDE, contenders.our_esrgan),
        Entry("whole scene", "spandrel, then SAHI", "fp32", min(ASSEMBLED_SIDE, side), with_esrgan),
        Entry("whole scene", "our generator, then SAHI", "fp32", min(SMALL_ASSEMBLED_SIDE, side), with_ours),
        *each("whole scene", "jsrdn", side, contenders.our_predict, fastest),
        Entry("slicing", "SAHI", fastest, min(SLICED_SIDE, side), contenders.sahis_slicing),
        Entry("slicing", "jsrdn", fastest, min(SLICED_SIDE, side), contenders.our_slicing),
        *each("forward pass", "jsrdn", DEFAULT_TILE, contenders.our_forward, fastest),
    ]


def has_peers() -> bool:
    return all(map(find_spec, PEERS))


def _model_file(model: Path) -> ModelFile:
    if sys.platform == "win32":
        raise UserError("The benchmark reads peak memory as Linux and macOS give it. Run it under WSL.")
    file = ModelFile.read(model)
    if not file.description.detector or file.bands != RGB:
        raise UserError(f"{file.path} is no 8-bit RGB model with a detector. Choose another --model.")
    return file


def run_against(
    peers: Sequence[Path],
    model: Path,
    runtime: Runtime,
    scene: Path | int,
    repeats: int,
    progress: Progress,
) -> list[Row]:
    """Boxes alone on the CPU, beside detectors in ONNX. `scene` is a raster, or a generated one's side."""
    file, measured = _model_file(model), []
    for path in peers:
        OnnxPeer(path)  # a bad one is refused before the work
    precision = load(model, device="cpu", precision=runtime.precision).backend.precision
    with TemporaryDirectory(prefix="jsrdn-") as folder:
        if (scene if isinstance(scene, int) else max(Image.open(scene).bounds)) > MAX_PEER_SIDE:
            raise UserError(
                f"With --peer, a scene may be {MAX_PEER_SIDE:,} pixels a side. Give a smaller one."
            )
        if isinstance(scene, int):
            side, scene = scene, Path(folder, "scene.tif")
            write_scene(scene, side, PEER_GSD, PEER_REDUCTION)
        if not ((image := Image.open(scene)).gsd and image.layout.eight_bit):
            raise UserError(f"{scene} is no 8-bit raster that states its resolution. Choose another --scene.")
        runs: list[tuple[str, str, Callable[[Task], Timing]]] = [
            (f"bicubic, then {path.name}", "as exported", partial(contenders.onnx_peer, path=path))
            for path in peers
        ]
        for tool, own, run in [*runs, ("jsrdn", precision, contenders.our_command)]:
            progress.say(f"Timing {tool}")
            entry = Entry("boxes alone", tool, own, 0, run)
            measured.append(
                (entry, *_in_its_own_process(entry, Task(file.path, runtime, repeats, scene, Objects())))
            )
    return rows_of(measured)


def run_benchmark(model: Path, runtime: Runtime, side: int, repeats: int, progress: Progress) -> list[Row]:
    file = _model_file(model)
    scale, gsd = file.description.scale, file.description.gsd or ANY_GSD
    fastest, measured = load(model, device=runtime.device, precision=runtime.precision).backend.precision, []
    with TemporaryDirectory(prefix="jsrdn-") as folder:
        scene = Path(folder, "scene.tif")
        for entry in entries(Hardware.choose(runtime).precision, fastest, side):
            if entry.tool not in ("jsrdn", "torch") and not has_peers():
                continue
            progress.say(f"Timing {entry.work}: {entry.tool}, {entry.precision}")
            if entry.work == "slicing":  # the detector alone, on a scene of its own resolution
                cars = write_scene(scene, entry.side * scale, gsd)
            else:
                cars = write_scene(scene, entry.side, gsd * scale, scale)
            own = runtime.model_copy(
                update={"precision": "auto" if entry.precision == INT8 else entry.precision}
            )
            measured.append((entry, *_in_its_own_process(entry, Task(file.path, own, repeats, scene, cars))))
    return rows_of(measured)


def _with_peak(entry: Entry, task: Task) -> tuple[Timing, int]:
    import resource

    return entry.run(task), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_UNIT


def _in_its_own_process(entry: Entry, task: Task) -> tuple[Timing, int]:
    """So that none inherits another's peak memory."""
    # As `predict` runs. The peers keep their defaults, but in slicing the detector must be the same.
    prepare = use_huge_pages if entry.tool == "jsrdn" or entry.work == "slicing" else None
    try:
        with ProcessPoolExecutor(1, get_context("spawn"), prepare) as pool:
            return pool.submit(_with_peak, entry, task).result()
    except BrokenProcessPool as error:
        raise UserError(f"The process that timed {entry.tool} was killed. Free some memory.") from error


def rows_of(measured: list[tuple[Entry, Timing, int]]) -> list[Row]:
    first: dict[str, float] = {}
    peaks = {e.precision: (t.flops or 0) / t.seconds for e, t, _ in measured if e.work == "convolution"}
    rows = []
    for entry, timing, memory in measured:
        speed = timing.pixels / timing.seconds
        row = {
            "work": entry.work,
            "tool": entry.tool,
            "precision": entry.precision,
            "pixels": timing.pixels,
            "seconds": timing.times,
            "pixels_per_second": speed,
            "ratio": speed / first.setdefault(entry.work, speed),
            "peak_bytes": memory,
        }
        if timing.flops:
            rate = timing.flops / timing.seconds
            row["flops_per_second"] = rate
            if entry.precision in peaks:
                row["convolution_share"] = rate / peaks[entry.precision]
        rows.append(row | timing.extras)
    return rows
