"""JSON log lines, for the daemons. Commands that a person runs never switch them on."""

import asyncio
import atexit
import json
import logging
import sys
import time
import traceback
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from unstuck_core.objects import format_time

_enabled = False
_unwritten: list[bytes] = []
_encoder = msgspec.json.Encoder()


class _Libraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        _write(record.levelname.lower(), record.getMessage(), {"error": type(error).__name__} if error else {})


def enable() -> None:
    global _enabled
    _enabled = True
    atexit.register(_flush)
    logging.basicConfig(level=logging.WARNING, handlers=[_Libraries()], force=True)
    logging.captureWarnings(True)


def info(message: str, **fields: Any) -> None:
    _write("info", message, fields)


def warning(message: str, **fields: Any) -> None:
    _write("warning", message, fields)


def bug(message: str, error: BaseException, **fields: Any) -> None:
    """An error that nothing expected. Its text is left out, since it may quote a Secret."""
    frames = [f"{frame.filename}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__, -5)]
    _write("error", message, {**fields, "error": type(error).__name__, "where": frames})


def _write(level: str, message: str, fields: dict[str, Any]) -> None:
    if not _enabled:
        return
    now = time.time()
    moment = f"{_second(int(now))}.{int(now % 1 * 1000):03}Z"
    line = _encoder.encode({"time": moment, "level": level, "message": message, **fields})
    if not line.isascii():  # escaped, so that no character can steer the terminal of whoever reads the log
        line = json.dumps(json.loads(line), separators=(",", ":")).encode()
    _unwritten.append(line + b"\n")
    if len(_unwritten) == 1:
        try:
            asyncio.get_running_loop().call_soon(_flush)  # one system call for all the requests of this turn
        except RuntimeError:
            _flush()


def _flush() -> None:
    lines = b"".join(_unwritten)
    _unwritten.clear()
    with suppress(OSError):  # a closed log must not fail a request
        sys.stderr.buffer.write(lines)
        sys.stderr.buffer.flush()


@lru_cache(maxsize=1)
def _second(moment: int) -> str:
    return format_time(moment).removesuffix("Z")
