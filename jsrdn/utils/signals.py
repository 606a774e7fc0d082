"""Ctrl-C and SIGTERM, which schedulers send before they kill."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Stopped(KeyboardInterrupt):
    """A signal ended the work. The message says what was saved."""

    def __init__(self, number: int, message: str = "") -> None:
        super().__init__(message)
        self.number = number


@contextmanager
def _handled(handle: Callable[[int, Any], None]) -> Iterator[None]:
    # Only the main thread may set handlers, and a signal that the caller ignores stays ignored.
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [n for n in STOP_SIGNALS if is_main and signal.getsignal(n) not in (signal.SIG_IGN, None)]
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def raise_on_signals() -> Iterator[None]:
    """SIGTERM too unwinds the stack, so that temporary files are removed."""

    def handle(number: int, _: Any) -> None:
        raise Stopped(number)

    with _handled(handle):
        yield


@contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Yields the signals that have come, for the block to act on. A second Ctrl-C raises at once."""
    caught: list[int] = []

    def handle(number: int, _: Any) -> None:
        if number == signal.SIGINT and number in caught:
            raise Stopped(number)
        caught.append(number)

    with _handled(handle):
        yield caught
