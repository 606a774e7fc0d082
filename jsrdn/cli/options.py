"""The arguments that commands share."""

import argparse
import ast
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jsrdn.config import Settings

DATA_HELP = "a COWC, COCO, YOLO or GeoTIFF and GeoJSON folder; for SR alone, also hr/ and lr/ or plain images"


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number from 1 up, not {text!r}")
    return int(text)


def _option(text: str) -> tuple[str, Any]:
    from mmengine.config import DictAction

    key, equals, value = text.partition("=")
    if key and equals:
        with suppress(ValueError, SyntaxError, TypeError):
            return key, ast.literal_eval(value)
        with suppress(AssertionError):  # its answer to brackets that don't pair
            return key, DictAction._parse_iterable(value)  # MMEngine's forms: true, [a,b], bare text
    raise argparse.ArgumentTypeError(f"needs KEY=VALUE, not {text!r}")


def add_gsd_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--gsd", type=float, metavar="M", help="metres a pixel of images that don't say it")


def add_hardware_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--precision", choices=["auto", "fp32", "bf16", "fp16"], default="auto")


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", type=Path, help="a config file, or the name of a packaged one")
    parser.add_argument("--data", metavar="DIR", help=f"{DATA_HELP} (default: the config's)")
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        type=_option,
        default=[],
        metavar="KEY=VALUE",
        help="override config keys, such as data.batch_size=4",
    )


def settings_from(args: argparse.Namespace, flags: dict[str, Any] | None = None) -> "Settings":
    """`flags` maps config keys to the values of the command's own flags, None where not given."""
    from jsrdn.config import load_settings

    given = {
        key: value for key, value in {"data.root": args.data, **(flags or {})}.items() if value is not None
    }
    return load_settings(args.config, dict(args.cfg_options) | given)
