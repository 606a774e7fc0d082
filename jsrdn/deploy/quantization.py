"""A detector's graph in 8-bit integers, by ONNX Runtime's quantiser."""

import logging
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
import onnxscript.optimizer
from onnx import numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

OPERATORS = ["Conv", "Relu", "Add", "MaxPool", "Resize"]
# Without VNNI, pairs of products are summed in 16 bits, which weights of a full 8 bits would overflow.
WEIGHT_LEVELS = 64  # those of `reduce_range`


class _Images(CalibrationDataReader):
    def __init__(self, images: Iterable[np.ndarray]) -> None:
        self._feeds = ({"image": image[None], "min_score": np.array(0.5, np.float32)} for image in images)

    def get_next(self) -> Any:
        return next(self._feeds, None)


def quantize(graph: onnx.ModelProto, images: Iterable[np.ndarray]) -> onnx.ModelProto:
    """`images` set each layer's range. The last convolutions stay in floats, so scores are not rounded."""
    graph = onnxscript.optimizer.optimize(graph)  # folds batch norm
    inner, feeding = [], set[str]()
    for node in reversed(graph.graph.node):
        if feeds_a_convolution := bool(feeding.intersection(node.output)):
            inner.append(node)
        if feeds_a_convolution or node.op_type == "Conv":
            feeding.update(node.input)
    kernels = {node.input[1] for node in inner if node.op_type == "Conv"}
    for tensor in (tensor for tensor in graph.graph.initializer if tensor.name in kernels):
        tensor.raw_data = round_kernels(numpy_helper.to_array(tensor)).tobytes()
    with TemporaryDirectory(prefix="jsrdn-") as folder:
        path = Path(folder, "int8.onnx")
        logging.disable(logging.WARNING)  # it advises on the root logger
        try:
            options: Any = {"per_channel": True, "reduce_range": True, "activation_type": QuantType.QUInt8}
            names = [node.name for node in inner if node.op_type in OPERATORS]
            quantize_static(graph, path, _Images(images), nodes_to_quantize=names, **options)
        finally:
            logging.disable(logging.NOTSET)
        return onnx.load(path)


def round_kernels(weight: np.ndarray) -> np.ndarray:
    """To the quantiser's levels by largest remainders. That keeps the sums, which decide on smooth ground."""
    step = np.abs(weight).max(axis=(1, 2, 3), keepdims=True).clip(1e-12) / WEIGHT_LEVELS
    taps = (weight / step).reshape(*weight.shape[:2], -1)
    remainders = taps - np.floor(taps)
    ranks = np.argsort(np.argsort(-remainders, axis=2), axis=2)
    whole = np.floor(taps) + (ranks < remainders.sum(axis=2, keepdims=True).round())
    return whole.reshape(weight.shape) * step
