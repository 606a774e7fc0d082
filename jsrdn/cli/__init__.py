"""The `jsrdn` command. Each command imports torch only when it runs, so that help is quick."""

import argparse
import io
import signal
import sys
from collections.abc import Sequence

from jsrdn import __version__
from jsrdn.cli import benchmark, check_data, demo, export, predict, study, test, train
from jsrdn.cli.launch import is_one_of_many
from jsrdn.errors import UserError, in_words
from jsrdn.signals import Stopped, signals_raised

COMMANDS = {
    "predict": predict,
    "check-data": check_data,
    "train": train,
    "test": test,
    "study": study,
    "export": export,
    "benchmark": benchmark,
    "demo": demo,
}
SHARED_AMONG_PROCESSES = ("train", "test", "predict")
SIGNALLED = 128  # plus the signal's number, as shells report it


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="jsrdn", description="Find small objects in coarse overhead imagery."
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, command in COMMANDS.items():
        command.add_arguments(commands.add_parser(name, help=command.__doc__, description=command.__doc__))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a log's encoding may lack a file name's letters
    args = parser.parse_args(argv)
    try:
        if is_one_of_many() and args.command not in SHARED_AMONG_PROCESSES:
            raise UserError(f"'{args.command}' runs in one process. Start it without torchrun.")
        with signals_raised():
            COMMANDS[args.command].run(args)
    except (UserError, OSError) as error:
        print(f"jsrdn: {in_words(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as stop:
        print(f"jsrdn: interrupted. {stop}".strip(), file=sys.stderr)
        return SIGNALLED + (stop.number if isinstance(stop, Stopped) else signal.SIGINT)
    return 0
