"""The `jsrdn` command. Each command imports torch only when it runs, so that help is quick."""

import argparse
import io
import sys
from collections.abc import Sequence

from jsrdn import __version__
from jsrdn.cli import benchmark, demo, export, predict, study, test, train
from jsrdn.errors import UserError, in_words

COMMANDS = {
    "predict": predict,
    "train": train,
    "test": test,
    "study": study,
    "export": export,
    "benchmark": benchmark,
    "demo": demo,
}
INTERRUPTED = 130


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
        COMMANDS[args.command].run(args)
    except (UserError, OSError) as error:
        print(f"jsrdn: {in_words(error)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("jsrdn: interrupted.", file=sys.stderr)
        return INTERRUPTED
    return 0
