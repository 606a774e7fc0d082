"""What a user would assemble from spandrel and SAHI. Only this module imports them."""

from collections.abc import Callable
from typing import Any

import numpy as np
import spandrel
import torch
from sahi.models.base import DetectionModel
from sahi.predict import get_sliced_prediction
from sahi.prediction import ObjectPrediction

from jsrdn.models.sr import RRDBNet
from jsrdn.models.sr.esrgan import basicsr_name
from jsrdn.structures import Detections, Objects

SLICE = 640  # with SAHI's default overlap of a fifth


def spandrel_esrgan(ours: RRDBNet) -> Any:
    """With the weights of `ours`. Its `model` computes our `detail`."""
    weights = {basicsr_name(name): tensor for name, tensor in ours.state_dict().items()}
    return spandrel.ModelLoader().load_from_state_dict(weights).eval()


class _OurDetector(DetectionModel):
    def set_model(self, model: Any, **kwargs: Any) -> None:
        self.model = model

    def perform_inference(self, image: np.ndarray) -> None:
        self._original_predictions = self.model(image)

    def _create_object_prediction_list_from_original_predictions(
        self, shift_amount_list: Any = None, full_shape_list: Any = None
    ) -> None:
        found = self._original_predictions
        place = {"shift_amount": shift_amount_list[0], "full_shape": full_shape_list[0]}
        self._object_prediction_list_per_image = [
            [
                ObjectPrediction(box.tolist(), int(label), str(label), score=float(score), **place)
                for box, score, label in zip(*found[:3], strict=True)
            ]
        ]


@torch.no_grad()
def sahi_detect(detect: Callable[[np.ndarray], Detections], image: np.ndarray) -> Detections:
    """Without SAHI's further pass over the whole image, which only large objects need."""
    model = _OurDetector(model=detect, device="cpu")
    found = get_sliced_prediction(
        image, model, SLICE, SLICE, perform_standard_pred=False, verbose=0
    ).object_prediction_list
    objects = Objects.of([each.bbox.to_xyxy() for each in found], [each.category.id for each in found])
    return Detections(objects.boxes, np.array([each.score.value for each in found]), objects.labels)
