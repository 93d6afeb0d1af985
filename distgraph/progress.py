"""How long work tells the user where it stands."""


class Progress:
    """A listener that ignores everything. Subclasses draw what they hear, or pass it on."""

    def advance(self, task: str, done: int, total: int) -> None:
        """`done` of the task's `total` events are finished. Call with 0 when the task starts."""

    def say(self, text: str) -> None:
        """Keep a line of plain text on the screen."""


SILENT = Progress()
