"""The files that a test writes. docs/commands.md describes them."""

from dataclasses import asdict
from pathlib import Path

from PIL import Image

from jsrdn.datasets.records import DataSet, Record
from jsrdn.evaluation.coco_export import coco_labels, coco_results
from jsrdn.evaluation.metric import SplitMetric
from jsrdn.files import write_json, written_whole
from jsrdn.structures import Prediction, Tile
from jsrdn.visualization.strip import draw_strip


def write_scores(
    data: DataSet, split: str, metric: SplitMetric, metrics: dict[str, float], work_dir: Path
) -> None:
    detections = coco_results(data, split, metric.detections) if metric.detections else None
    _write_or_remove(work_dir / "detections.json", detections)
    _write_or_remove(work_dir / "ground_truth.json", coco_labels(data, split) if data.classes else None)
    by_image = [
        {"image_id": record.image_id, "image": record.image.path.name, "window": record.bounds, **own}
        for record, own in zip(metric.records, metric.image_scores, strict=True)
    ]
    write_json(work_dir / "image_scores.json", by_image)
    write_alignment(data, work_dir)
    write_json(work_dir / "metrics.json", metrics, indent=2)


def write_alignment(data: DataSet, work_dir: Path) -> None:
    """What was corrected in each real pair."""
    pairs = [
        {
            "hr": p.hr,
            "lr": p.lr,
            "scale": p.scale,
            **(asdict(p.correction) if p.correction else {"left_out": True}),
        }
        for p in data.pairings
    ]
    _write_or_remove(work_dir / "alignment.json", pairs or None, indent=2)


def _write_or_remove(path: Path, content: object, indent: int | None = None) -> None:
    if content is None:
        path.unlink(missing_ok=True)  # an earlier test's would pass for this one's
    else:
        write_json(path, content, indent)


def write_picture(tile: Tile, prediction: Prediction, record: Record, threshold: float, folder: Path) -> None:
    place = "" if tile.core == record.image.bounds else f"_x{tile.core.x}_y{tile.core.y}"
    # The number keeps images of one name in two folders apart.
    with written_whole(folder / f"{tile.record + 1:04d}_{record.image.path.stem}{place}.png") as partial:
        Image.fromarray(draw_strip(tile.sample, prediction, threshold, record.bands)).save(
            partial, "PNG", compress_level=3
        )
