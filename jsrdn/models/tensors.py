"""Between pixel arrays and tensors, and the bicubic enlargement that SR must beat."""

from functools import cache

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from jsrdn.raster.resample import resize


def to_tensor(images: list[np.ndarray], device: torch.device | str = "cpu") -> Tensor:
    """Pixel arrays as one N×C×H×W batch in 0–1, laid out channels-last."""
    batch = torch.from_numpy(np.stack(images)).to(device).permute(0, 3, 1, 2)
    return batch / 255 if batch.dtype == torch.uint8 else batch


def to_pixels(image: Tensor, like: np.ndarray) -> np.ndarray:
    """A C×H×W image in 0–1 as a pixel array of the type of `like`. Only 8-bit pixels are rounded."""
    if like.dtype == np.uint8:
        image = (image * 255).round().clamp(0, 255).byte()
    return image.permute(1, 2, 0).contiguous().cpu().numpy()


def enlarge(lr: Tensor, scale: int) -> Tensor:
    """Networks are trained on top of torch's own kernel, so this is not `raster.resample.resize`."""
    return F.interpolate(lr, scale_factor=scale, mode="bicubic")


def resize_to_square(images: Tensor, side: int) -> Tensor:
    """`raster.resample.resize` with a gradient. As two products it is faster than torch's antialiasing."""
    if images.shape[-2:] == (side, side):
        return images
    down, across = (
        torch.from_numpy(_resize_weights(old, side)).to(images.device) for old in images.shape[-2:]
    )
    with torch.autocast(images.device.type, enabled=False):
        return down @ images @ across.T


@cache
def _resize_weights(old: int, new: int) -> np.ndarray:
    return resize(np.eye(old, dtype=np.float32)[..., None], (new, old))[..., 0]


def enlarge_pixels(lr: np.ndarray, scale: int) -> np.ndarray:
    return to_pixels(enlarge(to_tensor([lr]), scale)[0], lr)
