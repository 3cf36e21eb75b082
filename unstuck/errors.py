"""The two ways in which any work stops short: it cannot be done, or not yet."""

import math


class UnstuckError(Exception):
    """The job cannot be done, and the message says why."""


class Waiting(Exception):
    """The work cannot go on yet, and is tried again later.

    It is `blocked` if it is unlikely to without a person, and `advancing` if what it waits for is seen to get on.
    The next try comes `within` so many seconds, however long the wait has lasted.
    """

    def __init__(
        self, reason: str, *, blocked: bool = False, advancing: bool = False, within: float = math.inf
    ) -> None:
        super().__init__(reason)
        self.blocked, self.advancing, self.within = blocked, advancing, within


class AtWork(Waiting):
    """It waits for work of our own, and not for somebody."""
