"""How a scene of any ground resolution reaches a detector that was trained at one."""

from typing import NamedTuple

TOLERANCE = 1.4  # the SR network takes pixels up to this much finer or coarser than its own as they are
COARSEST = 2.0  # times the SR network's own pixels
FINEST = 0.01  # times the detector's own pixels: beyond it, the georeferencing is wrong


class Route(NamedTuple):
    zoom: tuple[float, float]  # across and down, applied first
    through_sr: bool


AS_TRAINED = Route((1, 1), through_sr=True)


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
    if max(across, down) < 1 / TOLERANCE:
        return Route((across * scale, down * scale), through_sr=False)
    if all(1 / TOLERANCE <= ratio <= TOLERANCE for ratio in (across, down)) and (
        max(across, down) <= TOLERANCE**0.5 * min(across, down)  # in degrees, pixels are not square
    ):
        return AS_TRAINED
    return Route((across, down), through_sr=True)
