import math

import numpy as np
import pytest
from boxes import found

from jsrdn.evaluation.centres import centre_scores
from jsrdn.structures import Objects


def squares(*centres):
    return np.array([[x - 3, y - 3, x + 3, y + 3] for x, y in centres], float)


def test_a_worked_example():
    # At 0.5 m a pixel: two cars, a bus, and ground that counts neither way.
    first = Objects.of(squares((10, 10), (30, 10), (50, 10), (70, 10)), crowd=[0, 0, 0, 1], long=[0, 0, 1, 0])
    # A hit, the same car again, 2.5 m from a car, 3.5 m from the bus, and on the crowd.
    boxes = found(squares((13, 10), (10, 10), (35, 10), (57, 10), (71, 11)), [0.9, 0.8, 0.7, 0.6, 0.5])
    second = Objects.of(squares((10, 10), (30, 10)), long=[1, 0])
    assert centre_scores([first, second], [boxes, found([])], [(0.5, 0.5)] * 2) == pytest.approx(
        {
            "centre_precision": 50,
            "centre_recall": 40,
            "centre_F1": 400 / 9,
            "count_error": 60,
            "long_recall": 50,
        }
    )


@pytest.mark.parametrize("seed", range(20))
def test_random_scenes_score_as_a_plain_loop_does(seed):
    rng = np.random.default_rng(seed)
    labels, points, sides = (
        rng.uniform(0, 60, (40, 2)),
        rng.uniform(0, 60, (50, 2)),
        tuple(rng.uniform(0.3, 1, 2)),
    )
    crowd, long, scores = rng.random(40) < 0.2, rng.random(40) < 0.2, rng.random(50)
    free, hits, false = set(np.flatnonzero(~crowd)), 0, 0
    for point in points[np.argsort(-scores)]:
        near = [(math.hypot(*(labels[i] - point) * sides), i) for i in free]
        if near := [(metres, i) for metres, i in near if metres <= (4 if long[i] else 2)]:
            free.remove(min(near)[1])
            hits += 1
        else:
            false += not (np.abs(labels[crowd] - point).max(axis=1) <= 3).any()
    truth = Objects.of(squares(*labels), crowd=crowd, long=long)
    ours = centre_scores([truth], [found(squares(*points), scores)], [sides])
    assert ours["centre_recall"] == pytest.approx(100 * hits / truth.count)
    assert ours["centre_precision"] == pytest.approx(100 * hits / (hits + false))
    assert ours["count_error"] == pytest.approx(100 * abs(hits + false - truth.count) / truth.count)
