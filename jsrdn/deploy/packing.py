"""Adding graphs to a model file, once they have shown that they answer as torch does."""

import copy
import math
from collections.abc import Mapping

import numpy as np
import onnx
import torch
from torch import Tensor

from jsrdn.datasets.generated import draw_scene
from jsrdn.deploy.graphs import detect_graph, enlarge_graph
from jsrdn.deploy.hardware import Hardware
from jsrdn.deploy.quantization import quantize
from jsrdn.deploy.torch_backend import TorchBackend
from jsrdn.errors import UserError
from jsrdn.inference.backends.onnx_filter import filter_graph
from jsrdn.inference.backends.onnx_runtime import OnnxBackend
from jsrdn.inference.model_format import DETECT, DETECT_INT8, ENLARGE
from jsrdn.models.model_file import ModelFile
from jsrdn.raster.resample import reduce
from jsrdn.structures import Detections, as_float, round_up

SCENE_SIDE = 256  # HR pixels
CALIBRATION_SCENES, TRIAL_SCENES = 8, 4
MIN_TRIAL_BOXES = 20  # with fewer, generated scenes say too little about this detector's ranges
FP32_TOLERANCE, INT8_TOLERANCE = 1e-3, 0.02  # of a pixel in 0–1, or of a score on average


def with_graphs(file: ModelFile) -> ModelFile:
    """Raises `UserError` with the reason if the model can have none."""
    model, rng = file.build(), np.random.default_rng(0)
    about = file.description.model_copy(update={"geometry": model.geometry})
    tensors, reference = dict(file.weights), TorchBackend(model, Hardware("cpu", "fp32"))
    side, bands = round_up(SCENE_SIDE, about.scale), np.arange(about.bands) % 3
    hr = np.stack(
        [as_float(draw_scene(rng, side)[0][..., bands]) for _ in range(CALIBRATION_SCENES + TRIAL_SCENES)]
    )
    lr = np.stack([reduce(scene, about.scale) for scene in hr])
    sr = np.concatenate([reference.enlarge(scene[None]) for scene in lr])

    def backend(int8: bool) -> OnnxBackend:
        arrays = {name: (t.float() if t.is_floating_point() else t).numpy() for name, t in tensors.items()}
        return OnnxBackend(file.path, about, arrays, int8)

    if model.detector:
        tensors[DETECT] = _packed(graph := detect_graph(model), file.weights)
    tensors[ENLARGE] = _packed(enlarge_graph(model), file.weights)
    # The scenes have another size than the one that was traced, which shows whether the graph is bound to it.
    if np.abs(backend(False).enlarge(lr[-1:]) - sr[-1:]).max() > FP32_TOLERANCE:
        raise UserError("its SR network gives another image as a graph")
    if model.detector:
        trial, threshold = sr[CALIBRATION_SCENES:], about.score_threshold
        expected = reference.detect(trial, threshold)
        if _score_error(backend(False).detect(trial, threshold / 2), expected) > FP32_TOLERANCE:
            raise UserError("its detector gives other boxes as a graph")
        if sum(len(each.scores) for each in expected) >= MIN_TRIAL_BOXES:
            # With HR too, since a fine scene reaches the detector without SR.
            images = [*sr[:CALIBRATION_SCENES], *hr[:CALIBRATION_SCENES]]
            try:
                tensors[DETECT_INT8] = _packed(quantize(graph, images), {})
                error = _score_error(backend(True).detect(trial, threshold / 2), expected)
            except Exception:  # the quantiser can fail in any way on an unusual backbone
                error = math.inf
            if error > INT8_TOLERANCE:
                tensors.pop(DETECT_INT8, None)
    return ModelFile(file.path, about, tensors)


def _score_error(founds: list[Detections], expected: list[Detections]) -> float:
    """The mean over the expected boxes, of the difference from the nearest found one's score."""
    errors = []
    for found, wanted in zip(founds, expected, strict=True):
        for box, score in zip(wanted.boxes, wanted.scores, strict=True):
            distances = np.abs(found.boxes - box).sum(axis=1)
            errors.append(abs(found.scores[distances.argmin()] - score) if len(distances) else score)
    return float(np.mean(errors)) if errors else 0


def _packed(graph: onnx.ModelProto, weights: Mapping[str, Tensor]) -> Tensor:
    """As bytes, without the weights that the file holds anyway."""
    graph = copy.deepcopy(graph)
    for tensor in graph.graph.initializer:
        if tensor.name in weights and tensor.raw_data == weights[tensor.name].float().numpy().tobytes():
            tensor.ClearField("raw_data")
    return torch.frombuffer(bytearray(filter_graph(graph.SerializeToString(), {})), dtype=torch.uint8)
