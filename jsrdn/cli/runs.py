"""What the commands that train or test share: their settings and their folder."""

import argparse
import ast
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from mmengine.config import DictAction

from jsrdn.config.loading import load_settings
from jsrdn.config.schema import Settings
from jsrdn.engine import distributed
from jsrdn.errors import UserError
from jsrdn.inference.model_format import SHIPPED, Description
from jsrdn.models.model_file import ModelFile
from jsrdn.utils.files import new_folder

WORK_DIRS = Path("work_dirs")


def _parse_option(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if key and equals:
        with suppress(ValueError, SyntaxError, TypeError):
            return key, ast.literal_eval(value)
        with suppress(AssertionError):  # its answer to brackets that don't pair
            return key, DictAction._parse_iterable(value)  # MMEngine's forms: true, [a,b], bare text
    raise UserError(f"--cfg-options needs KEY=VALUE, not {text!r}.")


def settings_from(args: argparse.Namespace, flags: dict[str, Any], *models: Path | None) -> Settings:
    """`flags` maps config keys to the values of the command's own flags, None where not given.

    `models` are for a config with `model.from_file`: the first has the SR network, and the last the detector.
    """

    def networks() -> Description:
        files = [ModelFile.read(path) for path in dict.fromkeys(filter(None, models)) or [SHIPPED]]
        # Building them first refuses whatever a stranger's file must not name.
        parts = [file.build().parts for file in files]
        changes = {
            "sr": parts[0]["sr"],
            "scale": files[0].description.scale,
            "detector": parts[-1]["detector"],
        }
        return files[-1].description.model_copy(update=changes)

    given = {key: value for key, value in {"data.root": args.data, **flags}.items() if value is not None}
    return load_settings(args.config, dict(map(_parse_option, args.cfg_options)) | given, networks)


@contextmanager
def work_folder(given: Path | None, default: Path) -> Iterator[Path]:
    """The user's, or a new numbered one that every process agrees on."""
    with ExitStack() as held:
        yield distributed.run_on_main(lambda: given or held.enter_context(new_folder(default)))
