"""The `jsrdn` command. Only the chosen command's module is imported, so `predict` needs no torch."""

import importlib
import io
import signal
import sys
from collections.abc import Sequence

from jsrdn.cli.arguments import build_parser
from jsrdn.errors import UserError, format_error
from jsrdn.utils.environment import is_distributed, needs_train_extra
from jsrdn.utils.signals import Stopped, raise_on_signals

SHARED_AMONG_PROCESSES = ("train", "test", "predict")
SIGNALLED = 128  # plus the signal's number, as shells report it


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a log's encoding may lack a file name's letters
    try:
        if is_distributed() and args.command not in SHARED_AMONG_PROCESSES:
            raise UserError(f"'{args.command}' runs in one process. Start it without torchrun.")
        with raise_on_signals(), needs_train_extra(f"'{args.command}'"):
            importlib.import_module(f"jsrdn.cli.{args.command.replace('-', '_')}").run(args)
    except (UserError, OSError) as error:
        print(f"jsrdn: {format_error(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        print(f"jsrdn: interrupted. {stop}".strip(), file=sys.stderr)
        return SIGNALLED + (stop.number if isinstance(stop, Stopped) else signal.SIGINT)
    return 0
