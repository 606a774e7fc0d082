"""Write a model that predicts without torch, or an ONNX graph for other programs."""

import argparse

from jsrdn.cli.progress import console
from jsrdn.deploy.export import export


def run(args: argparse.Namespace) -> None:
    for note in export(args.model, args.out, args.half, args.sr_only, args.overwrite):
        console.print(f"Note: {note}.")
    console.print(f"Model: {args.out} ({args.out.stat().st_size / 1e6:.1f} MB)")
