"""The errors that users are meant to see."""


class DistgraphError(Exception):
    """A fault that the user can mend. The message says where, what, and how to fix it."""


class Stopped(KeyboardInterrupt):
    """Ctrl-C or SIGTERM has ended a job. The message says what was saved first, if anything."""

    signal = 2
