#!/usr/bin/env python
"""Rescales a model's scores in its last layer (Platt scaling)."""

import argparse
import copy
import sys
from pathlib import Path

from scipy.special import expit, logit

from jsrdn.cli import exit_status
from jsrdn.cli.arguments import new_path
from jsrdn.errors import UserError
from jsrdn.models.detection.oriented_head import MIN_SCORE
from jsrdn.models.model_file import ModelFile


def calibrate(args: argparse.Namespace) -> None:
    file = ModelFile.read(args.model)
    tensors, detector = file.weights, copy.deepcopy(file.description.detector)
    if not (detector and file.score_layer):
        raise UserError(f"{args.model} has no GFLHead, CentreHead or OrientedHead. Give a model that has.")
    shift, layer = float(logit(args.midpoint)), f"detector.{file.score_layer}"
    tensors[f"{layer}.weight"] = args.slope * tensors[f"{layer}.weight"].float()
    tensors[f"{layer}.bias"] = args.slope * (tensors[f"{layer}.bias"] - shift)
    # The floor moves with the scores, or AP would lose its weakest boxes.
    usage = detector["test_cfg"] = detector.get("test_cfg") or {}
    floor = expit(args.slope * (logit(usage.get("score_thr", MIN_SCORE)) - shift))
    usage["score_thr"] = max(0.001, round(float(floor), 3))
    changes = {"detector": detector, "score_threshold": args.threshold, "training": None}
    ModelFile(args.out, file.description.model_copy(update=changes), tensors).write()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--slope", type=float, required=True, help="above 1, scores move away from 0.5")
    parser.add_argument("--midpoint", type=float, required=True, help="the score that becomes 0.5")
    parser.add_argument("--threshold", type=float, default=0.5, help="of the new scores")
    parser.add_argument("--out", type=new_path, required=True, metavar="FILE")
    args = parser.parse_args()
    if not (0 < args.slope <= 10 and 0 < args.midpoint < 1 and 0 < args.threshold < 1):
        parser.error("Give a --slope above 0 and up to 10, and a --midpoint and --threshold between 0 and 1.")
    sys.exit(exit_status(calibrate, args))


if __name__ == "__main__":
    main()
