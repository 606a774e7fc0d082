"""How a scene of any ground resolution reaches a detector that was trained at one."""

from typing import NamedTuple

# A scene's pixels, against those that the SR network was trained for.
TOLERANCE = 1.12  # so little finer or coarser costs no accuracy
SAME = 1.02  # not worth resampling, which costs time and sharpness
DIRECT = 0.6  # finer scenes need no SR
COARSEST = 2.2
FINEST = 0.01  # times the detector's own pixels: beyond it, the georeferencing is wrong


class Route(NamedTuple):
    zoom: tuple[float, float]  # across and down, to the detector's resolution: of the SR image, or the scene
    through_sr: bool


def within(factor: float, *ratios: float) -> bool:
    """Whether none is further from 1 than `factor`, either way."""
    return all(1 / factor <= ratio <= factor for ratio in ratios)


def why_no_objects(sides: tuple[float, float], hr_gsd: float, scale: int) -> str | None:
    """`sides` are the width and height of the scene's pixels. All are in metres."""
    if max(sides) > (limit := COARSEST * hr_gsd * scale):
        return (
            f"its pixels of {max(sides):.3g} m are too coarse to show the objects: the limit is {limit:.3g} m"
        )
    if min(sides) < FINEST * hr_gsd:
        return f"its pixels of {min(sides):.3g} m are too fine to be believed: check its georeferencing"
    return None


def choose_route(sides: tuple[float, float], hr_gsd: float, scale: int) -> Route:
    """A fine scene has real detail, which reducing it for the SR network would throw away."""
    across, down = (side / (hr_gsd * scale) for side in sides)
    if within(SAME, across * scale, down * scale) and 1 / scale < DIRECT:
        return Route((1, 1), through_sr=False)
    # In degrees, pixels are not square, and near a pole they are slivers.
    if max(across, down) < DIRECT or min(across, down) < DIRECT / 2:
        return Route((across * scale, down * scale), through_sr=False)
    if within(TOLERANCE, across, down):
        return Route((1, 1), through_sr=True)
    return Route((across, down), through_sr=True)
