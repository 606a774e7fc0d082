"""Time JSRDN beside spandrel's ESRGAN and SAHI's sliced prediction, or beside any ONNX detector."""

import argparse
from typing import Any

from rich.table import Column, Table

from jsrdn import __version__
from jsrdn.benchmark.suite import has_peers, run_against, run_benchmark
from jsrdn.cli.progress import TerminalProgress, console
from jsrdn.config.schema import Runtime
from jsrdn.deploy.hardware import Hardware
from jsrdn.errors import UserError
from jsrdn.inference.model_format import SHIPPED_FILE
from jsrdn.utils.environment import thread_count
from jsrdn.utils.files import write_json

MIN_SIDE, MAX_SIDE = 64, 20_000
NOTES = {
    "flops_per_second": lambda rate: f"{rate / 1e9:.0f} GFLOP/s",
    "convolution_share": "{:.0%} of conv. rate".format,
    "network_share": "{:.0%} in the networks".format,
    "AP": "AP {:.1f}".format,
}


def run(args: argparse.Namespace) -> None:
    if not MIN_SIDE <= args.side <= MAX_SIDE:
        raise UserError(f"--side is {args.side}. Give {MIN_SIDE} to {MAX_SIDE:,} pixels.")
    if args.scene and not args.peer:
        raise UserError("--scene is for a comparison with --peer. Give one, or leave it out.")
    if args.peer and args.device == "cuda":
        raise UserError("--peer compares on the CPU. Leave --device out.")
    if args.json and args.json.exists():
        raise UserError(f"{args.json} exists. Choose another --json.")

    if args.json:
        args.json.parent.mkdir(parents=True, exist_ok=True)  # a bad path should fail before the work
    model, progress = args.model or SHIPPED_FILE, TerminalProgress()
    runtime = Runtime(device=args.device, precision=args.precision)
    if args.peer:
        hardware = f"CPU, {thread_count()} threads"
        rows = run_against(args.peer, model, runtime, args.scene or args.side, args.repeats, progress)
    else:
        hardware = str(Hardware.choose(runtime))
        if not has_peers():
            console.print("The peers are left out. For them: pip install spandrel sahi")
        rows = run_benchmark(model, runtime, args.side, args.repeats, progress)
    console.print(_table(hardware, rows))
    if args.json:
        write_json(args.json, {"version": __version__, "hardware": hardware, "rows": rows}, indent=2)


def _table(hardware: str, rows: list[dict[str, Any]]) -> Table:
    figures = (Column(heading, justify="right") for heading in ("pixels/s", "ratio", "GB"))
    caption = "A ratio is over the first row of its work. GB is peak memory."
    table = Table("", *figures, "", title=hardware, caption=caption, box=None)
    for number, row in enumerate(rows):
        if not number or row["work"] != rows[number - 1]["work"]:
            table.add_row(row["work"], style="bold")
        table.add_row(
            f" {row['tool']}, {row['precision']}",
            f"{row['pixels_per_second']:,.0f}",
            f"{row['ratio']:.2f}",
            f"{row['peak_bytes'] / 1e9:.1f}",
            "\n".join(words(row[key]) for key, words in NOTES.items() if key in row),
        )
    return table
