"""The one way in which long work reports how far it is."""


class Progress:
    """Reports to nobody. The commands subclass it."""

    def update(self, task: str, done: int, total: int, note: str = "") -> None:
        """`done` of the task's `total` steps are finished."""

    def say(self, message: str) -> None:
        """A line for the user."""


SILENT = Progress()
