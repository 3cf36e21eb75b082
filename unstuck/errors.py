"""The two ways in which any work stops short: it cannot be done, or not yet."""


class UnstuckError(Exception):
    """The job cannot be done, and the message says why."""


class Waiting(Exception):
    """The work cannot go on yet, and is tried again later.

    It is `blocked` if it is unlikely to without a person, and `advancing` if what it waits for is seen to get on.
    """

    def __init__(self, reason: str, *, blocked: bool = False, advancing: bool = False) -> None:
        super().__init__(reason)
        self.blocked, self.advancing = blocked, advancing
