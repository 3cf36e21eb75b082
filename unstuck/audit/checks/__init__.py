"""The checks. Every module in this package is one check, and declares it as `CHECK`."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from unstuck.audit.check import Check

CHECKS: tuple[Check[Any], ...] = tuple(
    sorted(
        (import_module(f"{__name__}.{module.name}").CHECK for module in iter_modules(__path__)),
        key=lambda check: (check.position, check.id),
    )
)
