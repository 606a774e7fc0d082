"""A study's pictures: one piece of ground as each row sees it."""

from dataclasses import replace

import numpy as np
from matplotlib.figure import Figure

from jsrdn.datasets.inputs import evened
from jsrdn.datasets.records import make_sample
from jsrdn.deploy.hardware import Hardware
from jsrdn.engine.testing import load_model
from jsrdn.inference.tiling import POOLING_MARGIN
from jsrdn.models.model_file import ModelFile
from jsrdn.raster.resample import repeat_pixels
from jsrdn.structures import Bands, Objects, Prediction, Sample, as_uint8
from jsrdn.study.evidence import Evidence
from jsrdn.study.running import Result, Results, first_seeds
from jsrdn.study.spec import Study
from jsrdn.study.spot import Spot, zoom_areas
from jsrdn.visualization.gallery import View, detections_gallery, zoom_gallery
from jsrdn.visualization.strip import draw_strip


def _rescaled(pixels: np.ndarray, old: Bands, new: Bands) -> np.ndarray:
    if old == new:
        return pixels
    values = new.scaled(old.stored(pixels).astype(np.float32))
    return as_uint8(values) if new.eight_bit else values


def _enlarge(result: Result, spot: Spot) -> tuple[Sample, Prediction]:
    """Runs the row's SR network on the spot and on the context that it needs."""
    settings, window = result.run.settings, spot.window
    hardware = Hardware.choose(settings.runtime)
    model = load_model(settings, file := ModelFile.read(result.run.model), hardware)
    scale = model.sr.scale
    around = window.grown(scale * (model.sr.margin or POOLING_MARGIN))
    seen = make_sample(*spot.record.read(around, scale), Objects(), scale)
    shown = spot.record.bands
    taken = evened(spot.record, scale).bands if file.description.values == "evened" else shown
    with hardware.autocast():
        (whole,) = model([_rescaled(seen.lr, shown, taken)], detect=False)
    whole = replace(whole, image=_rescaled(whole.image, taken, shown))
    area = window.slices_in(around)
    lr = seen.lr[tuple(slice(part.start // scale, part.stop // scale) for part in area)]
    prediction = Prediction(whole.image[area], None if whole.edges is None else whole.edges[area], None)
    return Sample(lr, seen.hr[area], seen.valid[area], spot.objects), prediction


def _classified_boxes(result: Result, spot: Spot, evidence: Evidence) -> dict[str, np.ndarray]:
    """From the detections that were scored, not from a new run."""
    if "AP" not in result.metrics:
        return {}
    matches, threshold = evidence.matches(result), result.metrics["score_threshold"]
    kept = (matches.found.scores >= threshold) & matches.counted[0]
    return {
        "found": spot.local(matches.found.boxes, matches.found_images, kept & matches.hit[0]),
        "false alarm": spot.local(matches.found.boxes, matches.found_images, kept & ~matches.hit[0]),
        "missed": spot.local(matches.truth.boxes, matches.truth_images, matches.truth_scores < threshold),
    }


def strip_row(study: Study, results: Results) -> str | None:
    """The study's choice, or else the last row whose SR network has learnt."""
    learnt = [name for name in study.shown if any(r.run.sr_steps for r in results.get(name, {}).values())]
    return study.figures.strip or next(reversed(learnt), None)


def draw_pictures(
    study: Study, results: Results, evidence: Evidence, spot: Spot
) -> dict[str, Figure | np.ndarray]:
    """Of each row's first seed."""
    first = {name: first_seeds(results)[name] for name in study.shown if name in results}
    bands = spot.record.bands
    methods = [name for name in study.figures.methods or first if name in first]
    strip = strip_row(study, results)
    seen = {name: _enlarge(first[name], spot) for name in first if name in (*methods, strip)}
    pictures: dict[str, Figure | np.ndarray] = {}
    if strip in seen:
        (sample, prediction), result = seen[strip], first[strip]
        if "AP" in result.metrics:
            matches = evidence.matches(result)
            found = matches.found.select(matches.found_images == spot.index)
            found = found.select(spot.window.holds_centres(found.boxes))
            prediction = replace(prediction, detections=found.moved(shift=np.negative(spot.window[:2])))
        pictures["strip"] = draw_strip(sample, prediction, result.metrics.get("score_threshold", 0), bands)
    if methods:
        sample = seen[methods[0]][0]
        views = {
            n: View(bands.picture(seen[n][1].image), _classified_boxes(first[n], spot, evidence))
            for n in methods
        }
        images = {"HR": bands.picture(sample.hr)}
        if any(view.boxes for view in views.values()):
            pictures["detections"] = detections_gallery(views)
        else:
            images["LR input"] = repeat_pixels(bands.picture(sample.lr), len(sample.hr) // len(sample.lr))
            pictures["comparison"] = detections_gallery(
                {n: View(image, {}) for n, image in images.items()} | views
            )
        for name, view in views.items():
            if not any(np.array_equal(view.pixels, other) for other in images.values()):
                images[name] = view.pixels
        areas = zoom_areas(spot, images["HR"], sample.valid)
        pictures["zoom"] = zoom_gallery({n: [image[area] for area in areas] for n, image in images.items()})
    return pictures
