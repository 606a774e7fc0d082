import numpy as np
import pytest
from rasters import share_matched

from jsrdn.inference.merging import BoxMerger
from jsrdn.structures import Detections, Window


@pytest.mark.parametrize("seed", range(10))
def test_an_object_on_a_seam_is_kept_once(seed):
    rng = np.random.default_rng(seed)
    # A lattice that puts many centres right on the seams.
    centres = np.dstack(np.meshgrid(*[np.arange(16, 250, 16)] * 2)).reshape(-1, 2)
    objects, merger = np.hstack([centres - 5, centres + 5]), BoxMerger(slack=4)
    for core in Window(0, 0, 256, 256).cut(int(rng.choice([32, 48, 64]))):
        seen = objects[core.grown(24).holds_centres(objects)]
        boxes = seen + rng.uniform(-0.5, 0.5, seen.shape)
        merger.add(Detections(boxes, rng.random(len(seen)), np.zeros(len(seen), int)), core)
    found = merger.result()
    assert len(found.boxes) == len(objects)
    assert share_matched(found.boxes, objects) == 1


def test_a_seam_keeps_other_classes_and_what_one_tile_told_apart():
    merger, box = BoxMerger(slack=4), np.array([27.0, 10, 37, 20])
    merger.add(
        Detections(np.array([box, box + 1]), np.array([0.9, 0.8]), np.array([0, 0])), Window(0, 0, 32, 32)
    )
    merger.add(
        Detections(np.array([box - 1.1, box]), np.array([0.7, 0.6]), np.array([1, 0])), Window(32, 0, 32, 32)
    )
    assert merger.result().scores.tolist() == [0.9, 0.8, 0.7]


def test_an_object_keeps_only_its_best_class():
    merger, boxes = BoxMerger(slack=4), np.array([[10.0, 10, 20, 20], [10, 10, 20, 21], [14, 10, 24, 20]])
    merger.add(Detections(boxes, np.array([0.6, 0.9, 0.5]), np.array([0, 1, 0])), Window(0, 0, 32, 32))
    assert merger.result().scores.tolist() == [0.9, 0.5]
