"""Saying plainly that the manifests do not fit into the memory that this process may have."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from unstuck.errors import UnstuckError
from unstuck.text import size


@contextmanager
def naming_the_limit() -> Iterator[None]:
    """Turns a MemoryError into an error for the user. It is a decorator too."""
    spare = bytes(4 << 20)  # even the message needs some room
    try:
        yield
    except MemoryError as error:
        del spare
        traceback.clear_frames(error.__traceback__)
        raise UnstuckError(f"the manifests need more memory than {_limit()}; plan fewer at a time") from None


def _limit() -> str:
    if sys.platform != "win32":
        import resource

        if (cap := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            return f"the limit of {size(cap)} (ulimit -v)"
    return "there is"
