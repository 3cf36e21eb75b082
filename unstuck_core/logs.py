"""JSON log lines, for the daemons. Commands that a person runs never switch them on."""

import json
import logging
import sys
import time
import traceback
from typing import Any

from unstuck_core.objects import format_time

_enabled = False


class _Libraries(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        error = record.exc_info[1] if record.exc_info else None
        _write(record.levelname.lower(), record.getMessage(), {"error": type(error).__name__} if error else {})


def enable() -> None:
    global _enabled
    _enabled = True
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
    if _enabled:
        line = {"time": format_time(time.time(), "milliseconds"), "level": level, "message": message, **fields}
        sys.stderr.write(json.dumps(line) + "\n")
