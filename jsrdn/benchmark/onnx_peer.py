"""The fastest thing that a user would assemble: bicubic enlargement, and any detector in ONNX Runtime."""

import math
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import onnxruntime

from jsrdn.errors import UserError, first_line
from jsrdn.inference.backends.onnx_runtime import FATAL_ONLY
from jsrdn.utils.environment import thread_count

OVERLAP = 0.2  # SAHI's default
FREE_SIDE = 1024  # of a slice, if the network takes any
TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16, "tensor(uint8)": np.uint8}


def slice_starts(length: int, side: int) -> list[int]:
    """As SAHI places them: the last one ends at the edge."""
    last = max(0, length - side)
    return [*range(0, last, side - int(OVERLAP * side)), last]


class OnnxPeer:
    """Its outputs are neither decoded nor merged, which is in its favour."""

    def __init__(self, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = thread_count(), FATAL_ONLY
        try:
            self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no base class of their own
            raise UserError(f"Cannot load {path}: {first_line(error)}. Give an ONNX file.") from error
        self.path, inputs = path, self.session.get_inputs()
        shape = inputs[0].shape if len(inputs) == 1 and inputs[0].type in TYPES else []
        if len(shape) != 4 or 3 not in shape[1::2]:
            raise UserError(f"{path} takes no batch of RGB images. Export it with that one input.")
        self.name, self.dtype, self.bands_first = inputs[0].name, TYPES[inputs[0].type], shape[1] == 3
        self.batch = shape[0] if isinstance(shape[0], int) else 1
        sides = shape[2:] if self.bands_first else shape[1:3]
        self.height, self.width = (side if isinstance(side, int) else FREE_SIDE for side in sides)

    def run(self, pixels: np.ndarray, scale: int) -> int:
        """Takes 8-bit RGB. Returns the number of slices."""
        large = cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
        places = list(
            product(slice_starts(len(large), self.height), slice_starts(large.shape[1], self.width))
        )
        shape = (3, self.height, self.width) if self.bands_first else (self.height, self.width, 3)
        batch = np.zeros((self.batch, *shape), self.dtype)
        slots = batch.transpose(0, 2, 3, 1) if self.bands_first else batch
        for first in range(math.ceil(len(places) / self.batch)):
            for slot, (y, x) in zip(slots, places[first * self.batch :], strict=False):
                part = large[y : y + self.height, x : x + self.width]
                slot[: len(part), : part.shape[1]] = part
            if self.dtype != np.uint8:
                batch *= 1 / 255
            try:
                self.session.run(None, {self.name: batch})
            except Exception as error:
                raise UserError(f"{self.path} cannot run: {first_line(error)}. Export it again.") from error
        return len(places)
