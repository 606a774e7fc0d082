"""Say what a data folder holds, draw some of it, and find what would make a result wrong."""

import argparse
from pathlib import Path

import numpy as np
from rich.table import Table
from rich.text import Text

from jsrdn.cli.display import print_data
from jsrdn.cli.progress import TerminalProgress, console
from jsrdn.cli.runs import WORK_DIRS, work_folder
from jsrdn.config.loading import load_settings
from jsrdn.datasets.checks.findings import Findings
from jsrdn.datasets.checks.inspection import inspect
from jsrdn.datasets.readers.folder import Folder
from jsrdn.datasets.records import SplitData
from jsrdn.datasets.sources import read_sources
from jsrdn.errors import UserError
from jsrdn.structures import longer_sides
from jsrdn.utils.files import atomic_write
from jsrdn.visualization.contact_sheet import contact_sheet

SHEET = "contact_sheet.png"
SHOWN = 20
DEFAULT_SCALE = 4
PERCENTILES = (5, 50, 95)


def run(args: argparse.Namespace) -> None:
    if args.work_dir and (args.work_dir / SHEET).exists():
        raise UserError(f"{args.work_dir / SHEET} exists. Choose another --work-dir.")
    findings = Findings(keep_going=True)
    try:
        _check(args, findings)
    except UserError as error:
        if not findings.faults:
            raise
        findings.faults.append(str(error))
    faults = list(dict.fromkeys(findings.faults))
    for kind, messages in (("Note", findings.notes), ("Fault", faults)):
        for message in messages[: None if args.all else SHOWN]:
            console.print(f"{kind}: {message}")
        if len(messages) > SHOWN and not args.all:
            console.print(f"{kind}: {len(messages) - SHOWN:,} more, which --all lists.")
    if faults:
        count = "a fault" if len(faults) == 1 else f"{len(faults):,} faults"
        raise UserError(f"{args.data} has {count}. Mend that before you train. The first: {faults[0]}")
    console.print("No fault was found.")


def _check(args: argparse.Namespace, findings: Findings) -> None:
    flags = {"data.root": str(args.data), "data.gsd": args.gsd, "data.class_field": args.class_field}
    options = {key: value for key, value in flags.items() if value is not None}
    settings = load_settings(args.config or Path("jsrdn_fast.py"), options)
    if args.config:
        needs_boxes = bool(settings.model.detector)
    else:
        needs_boxes = args.data.is_dir() and bool(Folder(args.data, findings).label_files)
    data = read_sources(settings.data, needs_boxes, findings)
    print_data(data, settings.data)
    stored = (round(record.image.width / record.lr.width) for record in data.records if record.lr)
    scale = args.scale or (data.pairings[0].scale if data.pairings else next(stored, DEFAULT_SCALE))
    if data.classes:
        _print_boxes(data, scale)
    with TerminalProgress() as progress:
        inspect(data, scale, findings, progress)
    with findings.caught():
        console.print(f"Contact sheet: {_draw(data, scale, args)}")


def _print_boxes(data: SplitData, scale: int) -> None:
    table = Table(
        "split",
        "class",
        caption=f"The last columns are percentiles of length, in pixels after ×{scale} reduction.",
    )
    for heading in ("images", "boxes", *(f"{share}%" for share in PERCENTILES)):
        table.add_column(heading, justify="right")
    for split, records in data.splits.items():
        objects = [record.objects[~record.objects.crowd] for record in records]
        lengths = longer_sides(np.vstack([each.boxes for each in objects])) / scale
        labels = np.hstack([each.labels for each in objects])
        images = np.arange(len(objects)).repeat([len(each) for each in objects])
        for label in np.unique(labels):
            own = labels == label
            sizes = (f"{length:.1f}" for length in np.percentile(lengths[own], PERCENTILES))
            table.add_row(
                split, Text(data.classes[label]), f"{len(set(images[own])):,}", f"{own.sum():,}", *sizes
            )
        if bare := len(objects) - len(set(images)):
            table.add_row(split, "(background)", f"{bare:,}", end_section=True)
    console.print(table)


def _draw(data: SplitData, scale: int, args: argparse.Namespace) -> Path:
    figure = contact_sheet(data, scale)
    with (
        work_folder(args.work_dir, WORK_DIRS / "check-data") as folder,
        atomic_write(folder / SHEET) as draft,
    ):
        figure.savefig(draft, format="png")
    return folder / SHEET
