"""The work on one scene: which passes it takes, and what comes of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from jsrdn.inference.merging import Merger
from jsrdn.inference.scene import Scene
from jsrdn.inference.sweep import Sweep
from jsrdn.raster.resized import zoom_between
from jsrdn.structures import Detections, Window, box_areas

SEAM_SLACK = 16  # the detector's pixels

# Takes a window of the SR image, its values and its valid mask.
ImageSink = Callable[[Window, np.ndarray, np.ndarray], None]
# Takes the tiles done, and their total.
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Job:
    """The two sweeps are one where the detector takes the scene's own SR image."""

    scene: Scene
    image_sweep: Sweep | None
    box_sweep: Sweep | None
    notes: list[str]  # what the user should know of this result

    def run(self, sink: ImageSink | None, progress: Progress | None = None) -> Detections:
        """Returns the boxes in the scene's pixels, best first."""
        sweeps = [self.image_sweep] if self.image_sweep else []
        if self.box_sweep and self.box_sweep is not self.image_sweep:
            sweeps.append(self.box_sweep)
        done, total = 0, sum(len(sweep.tiles) for sweep in sweeps)
        merger = Merger(SEAM_SLACK // self.box_sweep.scale if self.box_sweep else 0)
        for sweep in sweeps:
            for core, sr, found in sweep:
                if sink and sweep is self.image_sweep:
                    sink(core.enlarged(sweep.scale), *self.scene.restored(core, sr, sweep.scale))
                if found is not None:
                    merger.add(found, core)
                done += 1
                if progress:
                    progress(done, total)
        found, image = merger.result(), self.scene.image
        if self.box_sweep:
            boxes = image.bounds.clip(found.boxes * np.array(zoom_between(self.box_sweep.view, image) * 2))
            found = found._replace(boxes=boxes).select(box_areas(boxes) > 0)
        return found
