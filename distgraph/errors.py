"""The one error that users are meant to see."""


class DistgraphError(Exception):
    """A fault that the user can mend. The message says where, what, and how to fix it."""
