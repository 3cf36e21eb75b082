"""The daemons' log: one line of JSON for each record, on stderr. Commands that a person runs never switch it on.

The text of an exception is never logged, because it may quote a Secret.
"""

import json
import logging
import traceback
from typing import Any

from unstuck.kube.objects import format_time

_logger = logging.getLogger("kube-unstuck")
_logger.disabled = True


class _JsonLine(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = format_time(record.created, "milliseconds")
        entry = {"time": moment, "level": record.levelname.lower(), "message": record.getMessage()}
        if record.name == _logger.name:
            entry |= vars(record)["fields"]
        elif record.exc_info and record.exc_info[1]:
            entry["error"] = type(record.exc_info[1]).__name__
        # In ASCII, so that no character can steer the terminal of whoever reads the log.
        return json.dumps(entry, separators=(",", ":"))


def enable() -> None:
    """Log our own records, and the warnings and errors of libraries."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLine())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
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
