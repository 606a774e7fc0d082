"""ONNX Runtime on a CPU, for a model file that has graphs."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

import numpy as np
import onnxruntime

from jsrdn.errors import UserError, first_line
from jsrdn.inference.backends.onnx_filter import filter_graph
from jsrdn.inference.merging import distinct_rectangles
from jsrdn.inference.model_format import DETECT, DETECT_INT8, ENLARGE, Description
from jsrdn.structures import Detections
from jsrdn.utils.environment import thread_count
from jsrdn.utils.threads import own_cores

FATAL_ONLY = 4  # its errors are raised as well
MAX_CALLERS = 4  # each holds a tile in memory

onnxruntime.disable_telemetry_events()  # for a program that imported it before JSRDN


class OnnxBackend:
    """`tensors` are those of the model file at `path`. With `int8`, the detector runs so if it can."""

    batch_pixels = 0  # a CPU gains nothing from a batch

    def __init__(
        self, path: Path, description: Description, tensors: Mapping[str, np.ndarray], int8: bool
    ) -> None:
        assert description.geometry is not None
        self.path, self.description, self.geometry = path, description, description.geometry
        # A tile on each core is faster than each tile on all: reading and reshaping use only one.
        self.callers = min(MAX_CALLERS, thread_count())
        self.precision = "int8" if int8 and DETECT_INT8 in tensors else "fp32"
        self._detector = DETECT_INT8 if self.precision == "int8" else DETECT
        self._session = cache(partial(_session, tensors))
        with self._explained():  # a damaged graph is refused now
            self._session(ENLARGE, own_cores())
            if description.detector:
                self._session(self._detector, own_cores())

    def enlarge(self, images: np.ndarray) -> np.ndarray:
        (_, height, width, bands), scale = images.shape, self.description.scale
        with self._explained():
            session = self._session(ENLARGE, own_cores())
            results = [session.run(None, {"image": image[None]})[0] for image in images]
            if results[0].shape != (1, height * scale, width * scale, bands):
                raise ValueError(f"its graph does not enlarge ×{scale}")
        return results[0] if len(results) == 1 else np.concatenate(results)

    def detect(self, images: np.ndarray, min_score: float) -> list[Detections]:
        found, threshold = [], np.array(min_score, np.float32)
        with self._explained():
            session = self._session(self._detector, own_cores())
            for image in images:
                own = Detections.of(*session.run(None, {"image": image[None], "min_score": threshold}))
                if not np.isin(own.labels, range(len(self.description.classes))).all():
                    raise ValueError("its graph has more classes than it names")
                if own.corners is not None:  # ONNX's own NMS knows only upright boxes
                    own = own.select(distinct_rectangles(own.corners, own.scores))
                found.append(own)
        return [each.select(each.scores >= min_score) for each in found]  # the graph compares in float32

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            if isinstance(error, MemoryError) or any(s in str(error) for s in ("bad_alloc", "to allocate")):
                raise MemoryError from error
            raise UserError(f"{self.path} cannot run: {first_line(error)}. Export it again.") from error


def _session(tensors: Mapping[str, np.ndarray], name: str, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, FATAL_ONLY
    options.enable_mem_pattern = False  # it would keep a block of memory for each shape of tile
    # Or one network's idle threads would take cores from the other network, and from compression.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.load_model_format", "ONNX")  # the only one that is filtered
    graph = filter_graph(tensors[name].tobytes(), tensors)
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], enable_fallback=False)
