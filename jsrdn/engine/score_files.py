"""The files that a test writes. docs/commands.md describes them."""

from dataclasses import asdict
from pathlib import Path

from jsrdn.datasets.records import SplitData
from jsrdn.evaluation.coco_export import coco_labels, coco_results
from jsrdn.evaluation.metric import RecordResult
from jsrdn.utils.files import write_json


def write_scores(
    data: SplitData, split: str, results: list[RecordResult], metrics: dict[str, float], work_dir: Path
) -> None:
    founds = [result.detections for result in results if result.detections is not None]
    _write_or_remove(work_dir / "detections.json", coco_results(data, split, founds) if founds else None)
    _write_or_remove(work_dir / "ground_truth.json", coco_labels(data, split) if data.classes else None)
    by_image = [
        {
            "image_id": record.image_id,
            "image": record.image.path.name,
            "window": record.bounds,
            **own.image_scores,
        }
        for record, own in zip(data.split(split), results, strict=True)
    ]
    write_json(work_dir / "image_scores.json", by_image)
    write_alignment(data, work_dir)
    write_json(work_dir / "metrics.json", metrics, indent=2)


def write_alignment(data: SplitData, work_dir: Path) -> None:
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
