"""The limit on how many fixes each check may make in a span of time."""

from collections import defaultdict, deque

from unstuck.config import model as config


class FixBudget:
    def __init__(self, limit: config.Budget) -> None:
        self._limit = limit
        self._spent: defaultdict[str, deque[float]] = defaultdict(deque)

    def wait(self, check: str, now: float) -> float:
        """Returns the seconds until this check may fix again."""
        spent = self._spent[check]
        while spent and spent[0] <= now - self._limit.per:
            spent.popleft()
        if len(spent) < self._limit.fixes:
            return 0
        return spent[0] + self._limit.per - now if spent else max(self._limit.per, 1)

    def spend(self, check: str, now: float) -> None:
        self._spent[check].append(now)
