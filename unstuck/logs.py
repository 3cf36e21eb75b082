"""The daemons' log: one line of JSON for each record, on stderr. Commands that a person runs never switch it on.

The text of an exception is never logged, because it may quote a Secret.
"""

import asyncio
import json
import logging
import sys
import traceback
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from unstuck.kube.objects import format_time

_logger = logging.getLogger("kube-unstuck")
_logger.disabled = True


class _JsonLines(logging.Handler):
    """Writes once for each turn of the event loop, so that a burst of refusals costs one system call."""

    def __init__(self) -> None:
        super().__init__()
        self._unwritten: list[bytes] = []

    def emit(self, record: logging.LogRecord) -> None:
        self._unwritten.append(_line(record))
        if len(self._unwritten) == 1:
            try:
                asyncio.get_running_loop().call_soon(self.flush)
            except RuntimeError:
                self.flush()

    def flush(self) -> None:
        lines, self._unwritten = self._unwritten, []
        with suppress(OSError):  # a closed log must not fail a request
            sys.stderr.buffer.write(b"".join(lines))
            sys.stderr.buffer.flush()


def enable() -> None:
    """Log our own records, and the warnings and errors of libraries."""
    # The logging HOWTO's switches for what no line shows: the caller, the thread and the process.
    logging._srcfile = None
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging.basicConfig(level=logging.WARNING, handlers=[_JsonLines()], force=True)
    logging.captureWarnings(True)
    _logger.setLevel(logging.INFO)
    _logger.disabled = False


def info(message: str, **fields: Any) -> None:
    _logger.info(message, extra={"fields": fields})


def warning(message: str, **fields: Any) -> None:
    _logger.warning(message, extra={"fields": fields})


def bug(message: str, error: BaseException, **fields: Any) -> None:
    """Log an exception that nothing expected, with its type and the last lines of code that it passed through."""
    frames = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__, -5)]
    _logger.error(message, extra={"fields": {**fields, "error": type(error).__name__, "where": frames}})


def _line(record: logging.LogRecord) -> bytes:
    moment = f"{_second(int(record.created))}.{int(record.msecs):03}Z"
    entry = {"time": moment, "level": record.levelname.lower(), "message": record.getMessage()}
    if record.name == _logger.name:
        entry |= vars(record)["fields"]
    elif record.exc_info and record.exc_info[1]:
        entry["error"] = type(record.exc_info[1]).__name__
    line = msgspec.json.encode(entry)
    if not line.isascii():  # escaped, so that no character can steer the terminal of whoever reads the log
        line = json.dumps(json.loads(line), separators=(",", ":")).encode()
    return line + b"\n"


@lru_cache(maxsize=1)
def _second(moment: int) -> str:
    return format_time(moment).removesuffix("Z")
