"""What the commands print of data and scores."""

import math

from rich.table import Table

from jsrdn.cli.progress import console
from jsrdn.config.schema import DataSettings
from jsrdn.datasets.records import Pairing, Record, SplitData
from jsrdn.evaluation.centres import CENTRE_SCORES
from jsrdn.evaluation.false_alarms import FALSE_ALARM_SCORES
from jsrdn.evaluation.image_quality import IMAGE_SCORES
from jsrdn.evaluation.oriented import ORIENTED_SCORES
from jsrdn.structures import RGB

SHOWN_PAIRS = 10


def print_data(data: SplitData, settings: DataSettings) -> None:
    classes = f"; classes: {', '.join(data.classes)}" if data.classes else ""
    console.print(f"{data.root}: {data.layout}{classes}")
    for name, records in data.splits.items():
        console.print(f"  {name}: {size_of(records, data)}")
    total = sum(source.share for source in settings.used_sources.values())
    for name, source in settings.used_sources.items():
        own = [record for record in data.split("train") if record.source == name]
        size = size_of(own, data) if source.boxes else f"{len(own)} images, for SR alone"
        console.print(f"  {source.share / total:.0%} of the crops from {name}: {size}")
    if settings.overfit:
        console.print(
            "  data.overfit is set: val is the training images, so its scores show only that the model learns"
        )
    if data.bands != RGB and settings.values_for(bool(data.classes)) == "fixed":
        ranges = ", ".join(f"{low:.4g} to {high:.4g}" for low, high in data.bands.value_range)
        console.print(f"  bands: {len(data.bands)}, scaled to 0–1 from {ranges}")
        rgb = ", ".join(str(band + 1) for band in data.bands.rgb)
        console.print(
            f"  the perceptual loss, LPIPS and pictures see bands {rgb} as red, green, blue (data.rgb_bands)"
        )
    print_pairings(data.pairings)


def size_of(records: list[Record], data: SplitData) -> str:
    if data.classes:
        boxes, scenes = sum(r.objects.count for r in records), len({r.scene for r in records})
        return f"{len(records)} images, {boxes} boxes, {scenes} scenes"
    pixels = sum(record.bounds.width * record.bounds.height for record in records)
    kind = "area" if any(record.region for record in records) else "image"
    return f"{len(records)} {kind}{'s' * (len(records) != 1)}, {pixels:,} pixels"


def print_pairings(pairings: list[Pairing]) -> None:
    """Those that were left out, then the largest shifts."""
    ranked = sorted(pairings, key=lambda p: -math.hypot(*p.correction.shift) if p.correction else -math.inf)
    for hr, lr, scale, found in ranked[:SHOWN_PAIRS]:
        if found is None:
            console.print(f"  {hr} and {lr} show no detail in common: left out")
            continue
        gain, offset = (
            ", ".join(f"{value:.4g}" for value in values) for values in (found.gain, found.offset)
        )
        x, y = found.shift
        console.print(
            f"  {hr}, ×{scale}: shift x {x:+.2f}, y {y:+.2f} LR pixels; gain {gain}; offset {offset}"
        )
    if len(ranked) > SHOWN_PAIRS:
        left_out = sum(pairing.correction is None for pairing in ranked)
        console.print(f"  alignment.json has all {len(ranked)} pairs, of which {left_out} are left out")


def print_metrics(title: str, metrics: dict[str, float]) -> None:
    table = Table(title=title, min_width=len(title))
    table.add_column("metric")
    for heading in ("model", "bicubic")[: 1 + ("PSNR" in metrics)]:
        table.add_column(heading, justify="right")
    if "AP" in metrics:
        for name in ("AP", "AP50", "AP75"):
            table.add_row(name, f"{metrics[name]:.1f}")
        for name in ("precision", "recall", "F1"):
            table.add_row(f"{name} at score ≥ {metrics['score_threshold']:.2f}", f"{metrics[name]:.1f}")
    for name, words in (CENTRE_SCORES | ORIENTED_SCORES).items():
        if name in metrics:
            table.add_row(words, f"{metrics[name]:.1f}")
    for name, words in FALSE_ALARM_SCORES.items():
        if name in metrics:
            table.add_row(words, f"{metrics[name]:.0f}")
    for name, score in IMAGE_SCORES.items():
        if name in metrics:
            values = (metrics.get(key, math.nan) for key in (name, f"{name}_bicubic"))
            table.add_row(
                name + " (lower is better)" * score.lower_is_better,
                *(f"{value:.{score.digits}f}" for value in values),
            )
    console.print(table)
