"""Write a model without its training state, as safetensors or ONNX."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", type=Path, help="a model file, a checkpoint, or the word 'shipped'")
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE", help="ends in .safetensors or .onnx"
    )
    parser.add_argument("--half", action="store_true", help="store safetensors' kernels in 16 bits")
    parser.add_argument("--sr-only", action="store_true", help="leave the detector out")
    parser.add_argument("--overwrite", action="store_true", help="replace FILE if it exists")


def run(args: argparse.Namespace) -> None:
    from jsrdn.cli.display import console
    from jsrdn.inference.export import export

    export(args.checkpoint, args.out, args.half, args.sr_only, args.overwrite)
    console.print(f"Model: {args.out} ({args.out.stat().st_size / 1e6:.1f} MB)")
