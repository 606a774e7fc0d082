"""The `jsrdn` command. Only the chosen command's module is imported, so `predict` needs no torch."""

import importlib
import io
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence

from jsrdn.cli.arguments import build_parser
from jsrdn.errors import UserError, format_error
from jsrdn.utils.environment import is_distributed, needs_train_extra
from jsrdn.utils.signals import Stopped, raise_on_signals

SHARED_AMONG_PROCESSES = ("train", "test", "predict")
SIGNALLED = 128  # plus the signal's number, as shells report it


def main(argv: Sequence[str] | None = None) -> int:
    return exit_status(_run_command, build_parser().parse_args(argv))


def _run_command(args: Namespace) -> None:
    if is_distributed() and args.command not in SHARED_AMONG_PROCESSES:
        raise UserError(f"'{args.command}' runs in one process. Start it without torchrun.")
    with needs_train_extra(f"'{args.command}'"):
        importlib.import_module(f"jsrdn.cli.{args.command.replace('-', '_')}").run(args)


def exit_status(run: Callable[[Namespace], None], args: Namespace) -> int:
    """Runs a command or a tool. What a user can mend is printed without a traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a log's encoding may lack a file name's letters
    try:
        with raise_on_signals():
            run(args)
    except (UserError, OSError) as error:
        print(f"jsrdn: {format_error(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        print(f"jsrdn: interrupted. {stop}".strip(), file=sys.stderr)
        return SIGNALLED + (stop.number if isinstance(stop, Stopped) else signal.SIGINT)
    return 0
