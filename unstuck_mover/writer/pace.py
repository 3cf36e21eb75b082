"""How fast a round may read, and when it must give way to the last pass."""

import time
from collections.abc import Callable

POLL_SECONDS = 0.02


class Pace:
    def __init__(self, bandwidth: int = 0, is_over: Callable[[], bool] = lambda: False) -> None:
        """In bytes a second, or 0 for no limit."""
        self._bandwidth, self.is_over = bandwidth, is_over
        self._next_at = self._slept = 0.0

    def clock(self) -> float:
        """It stands still during a wait, so it tells how long the same work would take with no limit."""
        return time.monotonic() - self._slept

    def may_read(self, size: int) -> bool:
        """Waits until the bytes before these are paid for. Time that went unused buys nothing."""
        began = time.monotonic()
        while not self.is_over():
            if (now := time.monotonic()) >= self._next_at:
                self._slept += now - began
                self._next_at = now + size / self._bandwidth if self._bandwidth else 0
                return True
            time.sleep(min(self._next_at - now, POLL_SECONDS))
        return False
