"""A sensor model: LR from a finer image, as optics, a detector array and a provider's processing make it."""

import math

import cv2
import numpy as np
from PIL import Image

from jsrdn.config.schema import Effect, SensorSettings
from jsrdn.raster.resample import resize
from jsrdn.structures import as_float, as_uint8

GAMMA = 2.2
KNEE = 0.6  # of white, in linear light: above it, a photograph has compressed or clipped the highlights
OWN_BLUR = 0.35  # what a real image has already, in its own pixels
MOVING = 0.4  # the share of the objects that move, in a crop that has fringes
TINT_REACH = 3.0  # pixels: detail is what a Gaussian of this sigma removes
JPEG_BLOCK = 16
NEAREST = 0.75  # the share of reprojections that use gdalwarp's default kernel


def sensed(
    pixels: np.ndarray,
    side: int,
    boxes: np.ndarray,
    settings: SensorSettings | None,
    rng: np.random.Generator,
) -> np.ndarray:
    """A square image as `side` pixels, in the same type. A copy in degrees is wider and less high.

    `boxes` are the objects that may be moving.
    """
    if settings is None or rng.random() < settings.clean:
        return resize(pixels, (side, side))
    bands = pixels.shape[2]
    if (pixels == pixels[..., :1]).all():  # a grey image has one band, so its noise has no colour
        return _with_effects(pixels[..., :1], side, boxes, settings, rng).repeat(bands, axis=2)
    return _with_effects(pixels, side, boxes, settings, rng)


def _with_effects(
    pixels: np.ndarray, side: int, boxes: np.ndarray, settings: SensorSettings, rng: np.random.Generator
) -> np.ndarray:
    def draw(effect: Effect | None) -> float:
        return rng.uniform(effect.low, effect.high) if effect and rng.random() < effect.p else 0.0

    sampled = max(1, round(side / (1 + draw(settings.oversampling))))
    blur = draw(settings.blur) * len(pixels) / side
    # 8-bit pictures are gamma-encoded, and deeper data is mostly linear in light.
    bloom = draw(settings.bloom) if pixels.dtype == np.uint8 else 0.0
    image = _exposed(as_float(pixels), sampled, blur, bloom)
    if lag := draw(settings.fringes):
        moving = boxes[rng.random(len(boxes)) < MOVING] * sampled / len(pixels)
        image = _with_fringes(image, moving, lag * sampled / side, rng)
    if sigma := draw(settings.colour_blur):
        image = _with_colour_of(image, _blurred(image, sigma * sampled / side))
    if spread := draw(settings.tint):
        image = _tinted(image, spread, TINT_REACH * sampled / side, rng)
    if sigma := draw(settings.noise):
        image = image + sigma * _noise(image.shape, rng)
    if amount := draw(settings.sharpening):
        image = image + amount * (image - _blurred(image, rng.uniform(0.6, 1.2)))
    image = resize(image, (side, side))
    if finer := draw(settings.regridding):
        image = _regridded(image, finer, rng)
    if latitude := draw(settings.degrees):
        image = _in_degrees(image, latitude, rng)
    if pixels.dtype != np.uint8:
        return image
    quality = draw(settings.jpeg)
    return _as_jpeg(as_uint8(image), round(quality), rng) if quality else as_uint8(image)


def _blurred(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma, borderType=cv2.BORDER_REPLICATE).reshape(image.shape)


def _exposed(image: np.ndarray, side: int, blur: float, bloom: float) -> np.ndarray:
    """Light mixes before it is sampled, so a white car spills over its dark neighbours and then clips."""
    if bloom:
        light = image**GAMMA
        light += bloom * np.square((light - KNEE).clip(0) / (1 - KNEE))
        # Without a floor, bicubic's ringing would leave black rims beside highlights.
        return _exposed(light, side, blur, 0).clip(light.min() / 2, 1) ** (1 / GAMMA)
    return resize(_blurred(image, (blur**2 - OWN_BLUR**2) ** 0.5) if blur > OWN_BLUR else image, (side, side))


def _with_colour_of(image: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Pansharpening: the brightness of one image, and the colour of another."""
    return colour + (image - colour).mean(axis=2, keepdims=True)


def _tinted(image: np.ndarray, spread: float, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Pansharpening adds the detail to each band with its own gain, so a black car may come out green."""
    gains = spread * rng.standard_normal(image.shape[2:], np.float32)
    grey = image.mean(axis=2, keepdims=True)
    return image + (gains - gains.mean()) * (grey - _blurred(grey, sigma))


def _with_fringes(image: np.ndarray, boxes: np.ndarray, lag: float, rng: np.random.Generator) -> np.ndarray:
    """Each band sees a moving object at another moment, so its colour lies ahead of it or behind."""
    colour, ground = image.copy(), np.median(image, axis=(0, 1))
    for x, y, right, bottom in boxes:
        window = slice(round(y), round(bottom)), slice(round(x), round(right))
        body = np.zeros_like(image)
        body[window] = image[window] - ground
        heading = np.array([right - x, bottom - y]) ** 4 * rng.choice([-1, 1], 2)  # along its longer side
        colour -= body
        for band, delay in enumerate(lag * rng.random(image.shape[2:])):
            shift = np.column_stack([np.eye(2), delay * heading / np.linalg.norm(heading)])
            colour[..., band] += cv2.warpAffine(body[..., band], shift, image.shape[1::-1])
    return _with_colour_of(image, colour)


def _noise(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Of unit variance. Some of it is common to the bands, as a panchromatic band's is."""
    common, own = (rng.standard_normal((*shape[:2], bands), np.float32) for bands in (1, shape[2]))
    share = rng.random()
    return share**0.5 * common + (1 - share) ** 0.5 * own


def _regridded(image: np.ndarray, finer: float, rng: np.random.Generator) -> np.ndarray:
    """Reprojecting by nearest neighbour repeats some rows and columns, which makes edges ragged."""
    height, width = (round(len(image) * (1 + finer * rng.random())) for _ in range(2))
    return resize(resize(image, (height, width), kernel=Image.Resampling.NEAREST), image.shape[:2])


def _in_degrees(image: np.ndarray, latitude: float, rng: np.random.Generator) -> np.ndarray:
    """gdalwarp keeps the number of pixels on the diagonal, so it drops rows and repeats columns."""
    stretch = np.array([1, 1 / math.cos(math.radians(latitude))])
    height, width = np.maximum(1, np.round(image.shape[:2] * stretch / np.sqrt(np.mean(stretch**2)))).astype(
        int
    )
    kernel = Image.Resampling.NEAREST if rng.random() < NEAREST else Image.Resampling.BILINEAR
    return resize(image, (height, width), kernel=kernel)


def _as_jpeg(pixels: np.ndarray, quality: int, rng: np.random.Generator) -> np.ndarray:
    if pixels.shape[2] not in (1, 3):
        return pixels
    # The blocks may start anywhere in a tile.
    top, left = rng.integers(JPEG_BLOCK, size=2)
    padded = np.pad(pixels[..., ::-1], ((top, 0), (left, 0), (0, 0)), "edge")
    _, saved = cv2.imencode(".jpg", padded, (cv2.IMWRITE_JPEG_QUALITY, quality))
    loaded = np.reshape(np.asarray(cv2.imdecode(saved, cv2.IMREAD_UNCHANGED)), padded.shape)
    return np.ascontiguousarray(loaded[top:, left:, ::-1])
