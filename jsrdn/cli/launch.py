"""What a command does differently when torchrun has started it several times."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

from jsrdn.files import new_folder


def is_one_of_many() -> bool:
    return "RANK" in os.environ and os.environ.get("WORLD_SIZE", "1") != "1"


def is_follower() -> bool:
    return is_one_of_many() and os.environ["RANK"] != "0"


def together(device: str) -> AbstractContextManager[None]:
    from jsrdn import ranks

    return ranks.joined(device) if is_one_of_many() else nullcontext()


@contextmanager
def work_folder(given: Path | None, default: Path) -> Iterator[Path]:
    """The user's, or a new numbered one that every process agrees on."""
    from jsrdn import ranks

    with ExitStack() as held:
        yield ranks.on_first(lambda: given or held.enter_context(new_folder(default)))
