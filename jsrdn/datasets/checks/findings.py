"""What is wrong or odd in a data set."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from jsrdn.errors import UserError, format_error

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class Findings:
    """A fault would make a result wrong, and is raised. With `keep_going` it is only listed."""

    keep_going: bool = False
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def fault(self, message: str) -> None:
        if not self.keep_going:
            raise UserError(message)
        self.faults.append(message)

    @contextmanager
    def caught(self) -> Iterator[None]:
        try:
            yield
        except (UserError, OSError) as error:
            if not self.keep_going:
                raise
            self.faults.append(format_error(error))

    def each(self, read: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """The results of those that have no fault."""
        results = []
        for item in items:
            with self.caught():
                results.append(read(item))
        return results
