"""Every command's arguments. Nothing heavy is imported here, so that help is quick."""

import argparse
import math
from pathlib import Path
from typing import Any, get_args

from jsrdn import Device, Precision, __version__

DATA_HELP = "a folder of images and their labels; for SR alone, also hr/ and lr/ or plain images"
CONFIG_HELP = "a config file, or the name of a packaged one"
MODEL_HELP = "a model file, a checkpoint, or the word 'shipped'"


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number from 1 up, not {text!r}")
    return int(text)


def positive_float(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"needs a number above 0, not {text!r}")
    return float(text)


def new_path(text: str) -> Path:
    if Path(text).exists():
        raise argparse.ArgumentTypeError(f"{text} exists. Choose another name.")
    return Path(text)


def _band_numbers(text: str) -> list[int]:
    return [positive_int(part.strip()) for part in text.split(",")]


COUNT: Any = {"type": positive_int, "metavar": "N"}
FOLDER: Any = {"type": Path, "metavar": "DIR"}
FILE: Any = {"type": Path, "metavar": "FILE"}
FLAG: Any = {"action": "store_true"}
SHARED: dict[str, Any] = {
    "--data": {"metavar": "DIR", "help": f"{DATA_HELP} (default: the config's)"},
    "--cfg-options": {"nargs": "+", "action": "extend", "default": [], "metavar": "KEY=VALUE"}
    | {"help": "override config keys, such as data.batch_size=4"},
    "--iters": COUNT | {"help": "rescale the whole schedule to N steps"},
    "--work-dir": FOLDER | {"help": "default: a new folder in work_dirs/"},
    "--model": FILE | {"help": "default: the shipped vehicle model"},
    "--gsd": {"type": float, "metavar": "M", "help": "metres a pixel of images that don't say it"},
    "--bands": {
        "type": _band_numbers,
        "metavar": "3,2,1",
        "help": "red, green and blue, or the model's bands",
    },
    "--class-field": {"metavar": "NAME", "help": "the field of GIS labels that holds the class, or 'none'"},
    "--device": {"choices": get_args(Device), "default": "auto"},
    "--precision": {"choices": get_args(Precision), "default": "auto"},
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("jsrdn", description="Find small objects in coarse overhead imagery.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, words: str, shared: str = "") -> Any:
        own = commands.add_parser(name, help=words, description=words)
        for option in shared.split():
            own.add_argument(option, **SHARED[option])
        return own.add_argument

    words = "Sharpen scenes of any size and find the vehicles in them. Needs no training."
    add = command("predict", words, "--model --gsd --bands --device --precision")
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="a raster, a picture or a folder of them")
    add("--out", **FOLDER, required=True, help="the folder for the results")
    add("--score", type=float, metavar="X", help="the lowest score of a box (default: the model's)")
    add("--no-image", **FLAG, help="write the boxes alone")
    add("--overwrite", **FLAG, help="replace earlier results")
    add("--tile", **COUNT, help="input pixels on a side of a tile; fewer need less memory")

    words = "Say what a data folder holds, draw some of it, and find what would make a result wrong."
    add = command("check-data", words, "--gsd --class-field --work-dir")
    add("data", **FOLDER, help=DATA_HELP)
    add("--config", type=Path, help="read the folder as this config would")
    add("--scale", **COUNT, help="of the reduction (default: 4, or the pairs')")
    add("--all", **FLAG, help="list every finding, not only the first")

    words = "Train a model: a warm-up, then SR and detector together."
    add = command("train", words, "--data --cfg-options --iters --work-dir --gsd --class-field")
    add("config", type=Path, help=CONFIG_HELP)
    add("--seed", type=int, metavar="N", help="default: the config's")
    add("--resume", **FLAG, help="go on from the work folder's checkpoint")
    add("--init", type=Path, metavar="MODEL", help="start from this file's weights, or 'shipped'")
    add("--init-detector", type=Path, metavar="MODEL", help="take the detector from this file")

    words = "Score a model on labelled images: its boxes, its counts, and its SR image beside bicubic's."
    add = command("test", words, "--data --cfg-options --gsd --bands --class-field --device --precision")
    add("config", type=Path, metavar="[config]", help=f"{CONFIG_HELP}; without one, images are not reduced")
    add("model", type=Path, help=MODEL_HELP).required = False  # nargs="?" allows no option between the two
    add("--split", choices=["val", "test", "all"], help="default: test")
    add("--reduce", type=float, metavar="N", help="reduce the images by this factor first")
    add("--reduce-to", type=positive_float, metavar="M", help="or each finer one to so many metres a pixel")
    add("--work-dir", **FOLDER, help="default: a new folder beside the model")
    add("--show-dir", **FOLDER, help="draw LR, edges, SR and HR of each image")

    words = "Train and test many configs, and report which of their differences are more than noise."
    add = command("study", words, "--data --iters --gsd")
    add("study", type=Path, help="a study file, or the name of a packaged one")
    add("--work-dir", **FOLDER, help="default: work_dirs/study-<name>")
    add("--seeds", **COUNT, help="run every row under N seeds")
    add("--split", choices=["val", "test"], default="test", help="default: test")

    add = command("export", "Write a model that predicts without torch, or an ONNX graph for other programs.")
    add("model", type=Path, help=MODEL_HELP)
    add("--out", **FILE, required=True, help="ends in .safetensors or .onnx")
    add("--half", **FLAG, help="store safetensors' kernels in 16 bits")
    add("--sr-only", **FLAG, help="leave the detector out")
    add("--overwrite", **FLAG, help="replace FILE if it exists")

    words = "Time JSRDN beside spandrel's ESRGAN and SAHI's sliced prediction, on this machine."
    add = command("benchmark", words, "--model --device --precision")
    add("--json", **FILE, help="also write the figures to a new file")
    add("--peer", **FILE, nargs="+", action="extend", help="time boxes alone, beside these ONNX detectors")
    add("--scene", **FILE, help="with --peer, an 8-bit GeoTIFF (default: a generated scene at 60 cm)")
    add("--side", **COUNT, default=2000, help="of the scene (default: 2000)")
    add("--repeats", **COUNT, default=3, help="after a warm-up (default: 3)")

    words = "Train, test and draw a small JSRDN on generated scenes. Needs no data and no download."
    command("demo", words, "--iters --work-dir")
    return parser
