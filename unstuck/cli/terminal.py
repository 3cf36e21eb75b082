"""Lending the terminal to a credential plugin, which may ask for a password while our spinner turns."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr

_ERASE_LINE_AND_SHOW_CURSOR = "\r\x1b[2K\x1b[?25h"


@contextmanager
def lent() -> Iterator[None]:
    """rich draws on whatever `sys.stderr` is at the moment, if that is a terminal. A plugin gets the real one."""
    if not (terminal := getattr(sys.stderr, "rich_proxied_file", None)):  # rich is not drawing
        yield
        return
    meanwhile = io.StringIO()
    try:
        with redirect_stderr(meanwhile):
            print(_ERASE_LINE_AND_SHOW_CURSOR, end="", file=terminal, flush=True)
            yield
    finally:
        sys.stderr.write(meanwhile.getvalue())
