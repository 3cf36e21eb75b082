"""The error that reaches a person as one plain message."""


class UnstuckError(Exception):
    """The job cannot be done, and the message says why."""
