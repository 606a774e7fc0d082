import cv2
import numpy as np
import pytest
import shapely

from jsrdn.rectangles import angles_between, boxes_around, corners_of, rectangles_of, shortened


@pytest.fixture
def rectangles(rng):
    return rng.uniform((-50, -50, 11, 2, 0), (50, 50, 60, 10, np.pi), (40, 5))


def test_corners_are_opencvs(rectangles):
    for (x, y, length, width, angle), ours in zip(rectangles, corners_of(rectangles), strict=True):
        theirs = cv2.boxPoints(((x, y), (length, width), np.degrees(angle)))
        assert shapely.Polygon(ours).hausdorff_distance(shapely.Polygon(theirs)) < 1e-3


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("first", range(4))
def test_a_rectangle_is_measured_alike_from_any_corner_and_either_way_round(rectangles, first, step):
    corners = np.roll(corners_of(rectangles), first, axis=1)[:, ::step]
    np.testing.assert_allclose(rectangles_of(corners), rectangles, atol=1e-9)


def test_a_rectangle_has_no_front():
    between = angles_between(np.radians([179, 10, 0]), np.radians([1, 100, 120]))
    np.testing.assert_allclose(np.degrees(between), [2, 90, 60])


def test_a_cut_rectangle_keeps_the_part_of_its_axis_that_shows(rectangles):
    corners, window = corners_of(rectangles), shapely.box(-30, -30, 30, 30)
    axes = shapely.linestrings((corners[:, :2] + corners[:, :1:-1]) / 2)
    parts = shapely.intersection(axes, window)
    shown = shapely.length(parts) > rectangles[:, 3]
    ours = shortened(rectangles, boxes_around(corners).clip(-30, 30))[shown]
    assert (ours[:, 2] < rectangles[shown, 2] - 1).sum() > 5
    np.testing.assert_allclose(ours[:, 2], shapely.length(parts[shown]), atol=1e-5)
    np.testing.assert_allclose(
        ours[:, :2], shapely.get_coordinates(shapely.centroid(parts[shown])), atol=1e-5
    )
    np.testing.assert_array_equal(ours[:, 3:], rectangles[shown, 3:])
