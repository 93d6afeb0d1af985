"""The errors that users are meant to see."""


class DistgraphError(Exception):
    """A fault that the user can mend. The message says where, what, and how to fix it."""


class FolderTaken(DistgraphError):
    """A folder holds other work, or another process has it. The command is at fault, not a run."""


class Stopped(KeyboardInterrupt):
    """Ctrl-C or SIGTERM has ended a job. The message says what was saved first, if anything."""

    signal = 2


class NoEvents(DistgraphError):
    """The input is sound, and holds no event. For an append that is a quiet day."""
