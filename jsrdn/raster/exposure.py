"""Evening out a scene's exposure: which of its values the networks should see as black and white.

The answer comes from small sharp things, such as cars and their shadows, so fills, clouds and open water have
no say in it. It is built of ratios, so a scene looks much the same whatever its gain, offset and bit depth.
"""

import numpy as np

BLOCK = 16  # pixels a side
PERCENTILES = (5, 95)  # of the detail's values
LEVELS = (0.22, 0.77)  # what those become, as in a well-exposed photograph
# The kurtosis of a block's gradients is about 2 for waves, cloud and noise, and far more with edges.
MIN_KURTOSIS = 3.5
MIN_ROUGHNESS = 0.05  # of a pixel's distance from the usual level: cloud is smoother for its brightness
FAINTEST_BLOCK = 0.25  # of the roughest blocks' roughness: a wide sea must not outvote its harbour
GAP_PERCENTILES = 4  # this few lie between the ground's values and a glare's
MIN_LAND_BLOCKS = 4
# Built-up ground has edges in this share of its blocks, and keeps this share of its variance when averaged.
BUILT_UP_EDGES, BUILT_UP_VARIANCE = 0.4, 0.38
GLARE_RATIOS = (2.5, 12)  # of the spans with and without glare; beyond the second, the dim part is water
FEATURELESS_SHARE = 0.15  # with fewer blocks that have edges, the scene is mostly texture
TEXTURE_SPAN = 80  # the least span of such a scene, in its texture's standard deviations
COLOUR_GAIN, COLOUR_OFFSET = 0.15, 0.1  # how far the ground makes a band differ from the others, in spans
USUAL_WHITES = (1, 255, 65535)
WELL_EXPOSED = (-0.35, 0.2)  # the share of the way from 0 to such a white that may lie unused at either end
MAX_TINT = 0.2  # how far one band of such a picture may lie from the others
MIN_STEPS = 10  # the least span of any scene, in steps between stored values


def evened_range(blocks: np.ndarray) -> np.ndarray:
    """For each band, the values that become 0 and 1. `blocks` is N×BLOCK×BLOCK×C, and none is flat."""
    grey = blocks.mean(axis=3, dtype=np.float64)
    steps = np.array([_step(band) for band in np.moveaxis(blocks, 3, 0)])
    edged = _has_edges(grey, steps.mean())
    low, high = _detail_range(blocks, grey, edged)
    if (ground := _below_glare(grey, edged, (high - low).mean())) is not None:
        low, high = _detail_range(blocks[ground], grey[ground], edged[ground])
    # The rim of a cloud or a collar has an edge too, but does not make the water beside it ground.
    near = np.abs(grey - (low + high).mean() / 2).max(axis=(1, 2)) <= 1.5 * (high - low).mean()
    texture = np.zeros(len(steps))
    if ground is None and near.any() and (featureless := 1 - edged[near].mean() / FEATURELESS_SHARE) > 0:
        texture = featureless * np.percentile(blocks[near].std(axis=(1, 2), dtype=np.float64), 25, axis=0)
    span = np.max([high - low, TEXTURE_SPAN * texture, MIN_STEPS * steps], axis=0)
    middle, span = _keeping_colour((low + high) / 2, np.where(span > 0, span, span.max()))
    span /= LEVELS[1] - LEVELS[0]
    black = middle - span * np.mean(LEVELS)
    ranges = np.column_stack([black, black + span])
    # A picture that is well exposed already says better than any estimate what its black and white are.
    white = next((white for white in USUAL_WHITES if _is_well_exposed(ranges / white)), None)
    return np.full(ranges.shape, (0.0, white)) if white else ranges


def _detail_range(blocks: np.ndarray, grey: np.ndarray, edged: np.ndarray) -> np.ndarray:
    """The low values of the bands, and their high ones."""
    weights = _detail_weights(grey, edged)
    values = blocks[:, 1:-1, 1:-1][weights > 0]
    return np.array([_percentiles(band, weights[weights > 0], PERCENTILES) for band in values.T]).T


def _below_glare(grey: np.ndarray, edged: np.ndarray, span: float) -> np.ndarray | None:
    """The other blocks, if bright ones with detail of their own, such as white roofs, have set `span`."""
    tops = np.percentile(grey, 95, axis=(1, 2))
    dim = tops <= np.percentile(tops, 60)
    if not _is_built_up(grey[dim], edged[dim]):
        return None  # fields and water beside a town are dim too
    ((low,), (high,)) = _detail_range(grey[dim, ..., None], grey[dim], edged[dim])
    has_shadows = low - np.percentile(grey, 1) < (high - low) / 2
    is_glare = has_shadows and GLARE_RATIOS[0] * (high - low) < span < GLARE_RATIOS[1] * (high - low)
    ground = grey.max(axis=(1, 2)) <= high + 1.5 * (high - low)
    return ground if is_glare and ground.any() else None


def _is_built_up(grey: np.ndarray, edged: np.ndarray) -> bool:
    """Glittering water has edges too, but only specks, which averaging removes."""
    if not len(grey) or edged.mean() < BUILT_UP_EDGES:
        return False
    averaged = grey.reshape(-1, BLOCK // 4, 4, BLOCK // 4, 4).mean(axis=(2, 4))
    return bool(np.median(averaged.var(axis=(1, 2)) - BUILT_UP_VARIANCE * grey.var(axis=(1, 2))) > 0)


def _is_well_exposed(ranges: np.ndarray) -> bool:
    unused = (ranges - (0, 1)) * (1, -1)
    usual = unused.mean(axis=0)
    is_tinted = np.abs(unused - usual).max() > MAX_TINT
    return bool(WELL_EXPOSED[0] <= usual.min() and usual.max() <= WELL_EXPOSED[1] and not is_tinted)


def _keeping_colour(middle: np.ndarray, span: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One range for all bands, unless they differ by more than the ground's own colour would make them."""
    offsets, gains = np.abs(middle - middle.mean()) / span.min(), np.abs(span / span.mean() - 1)
    if offsets.max() > COLOUR_OFFSET or gains.max() > COLOUR_GAIN:
        return middle, span
    return np.full_like(middle, middle.mean()), np.full_like(span, span.mean())


def _step(band: np.ndarray) -> float:
    steps = np.diff(np.unique(band))
    return float(steps.min()) if steps.size else 0.0


def _has_edges(grey: np.ndarray, step: float) -> np.ndarray:
    gradients = np.array([np.diff(grey, axis=1)[:, :, 1:], np.diff(grey, axis=2)[:, 1:]])
    # A slope is no edge, and neither is the step from one stored value to the next.
    energy = np.square(gradients - gradients.mean(axis=(2, 3), keepdims=True)).sum(axis=0) + step**2
    return np.square(energy).mean(axis=(1, 2)) > MIN_KURTOSIS * energy.mean(axis=(1, 2)) ** 2


def _detail_weights(grey: np.ndarray, edged: np.ndarray) -> np.ndarray:
    """How much each of the blocks' inner pixels counts."""
    inner, usual = grey[:, 1:-1, 1:-1], float(np.median(grey))
    chosen = edged if edged.any() else ~edged
    # A median filter keeps slopes and long edges, so what it removes is small.
    smooth = _middle(grey[:, :-2], grey[:, 1:-1], grey[:, 2:])
    roughness = np.abs(inner - _middle(smooth[..., :-2], smooth[..., 1:-1], smooth[..., 2:]))
    roughness *= (roughness > MIN_ROUGHNESS * np.abs(inner - usual)) & chosen[:, None, None]
    weights = np.ones(inner.shape)
    for _ in range(3):  # there may be glare of more than one brightness
        of_block = np.percentile(roughness, 90, axis=(1, 2), keepdims=True)
        counted = roughness * (of_block >= FAINTEST_BLOCK * np.percentile(of_block[chosen], 98))
        if not counted.any():
            break
        weights = np.minimum(counted, np.percentile(counted[counted > 0], 90))
        if (cut := _gap(inner[weights > 0], usual)) is None:
            break
        beyond = (inner < cut) != (usual < cut)
        # Glare has edges only at its rim. With edges inside too, it is land beside a dark sea.
        inside = edged[beyond.mean(axis=(1, 2)) > 0.95]
        others = ~beyond.any(axis=(1, 2))
        is_land = inside.sum() > max(MIN_LAND_BLOCKS, len(inside) / 3) and not _is_built_up(
            grey[others], edged[others]
        )
        roughness *= beyond == is_land
    return weights


def _gap(values: np.ndarray, usual: float) -> float | None:
    """A value between two groups that lie further apart than either is wide."""
    levels = np.percentile(values, np.arange(1, 100), method="inverted_cdf")
    levels = np.sort([*levels, *[usual] * GAP_PERCENTILES])  # the ground is one group, even with no detail
    gaps = levels[GAP_PERCENTILES:] - levels[:-GAP_PERCENTILES]
    below, above = levels[: gaps.argmax() + 1], levels[gaps.argmax() + GAP_PERCENTILES :]
    return (below[-1] + above[0]) / 2 if gaps.max() > max(np.ptp(below), np.ptp(above)) else None


def _middle(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))


def _percentiles(values: np.ndarray, weights: np.ndarray, shares: tuple[int, ...] | np.ndarray) -> np.ndarray:
    return np.percentile(values, shares, weights=weights, method="inverted_cdf").astype(np.float64)
