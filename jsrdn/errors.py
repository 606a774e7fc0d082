"""Errors that a user can mend."""

import difflib
from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError


class UserError(Exception):
    """Names a cause and its remedy. Commands print it without a traceback and exit with status 2."""


def format_error(error: UserError | OSError) -> str:
    remedy = ". Check the path, its permissions and the free space." if isinstance(error, OSError) else ""
    return f"{error}{remedy}"


def suggest(word: str, choices: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the nearest valid one, or else the list."""
    names = sorted(choices)
    if close := difflib.get_close_matches(word, names, n=1):
        return f"Did you mean '{close[0]}'?"
    if 0 < len(names) <= 20:
        return f"Choose from: {', '.join(names)}."
    return "Check its spelling."


def first_line(error: BaseException) -> str:
    """A library's message, short enough to quote inside one of ours."""
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        reason = problem["msg"].removeprefix("Value error, ")
        return f"{place}: {reason}" if place else reason
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(". ") if lines else type(error).__name__


def first_difference(ours: Any, theirs: Any, where: str = "") -> str | None:
    """Describes the first key on which two JSON values differ. None if they are equal."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in sorted(ours.keys() | theirs.keys(), key=lambda key: (key != "type", key)):
            if found := first_difference(ours.get(key), theirs.get(key), f"{where}.{key}".lstrip(".")):
                return found
        return None
    return None if ours == theirs else f"'{where}' is {theirs!r:.80} there and {ours!r:.80} here"
