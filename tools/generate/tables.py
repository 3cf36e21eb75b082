"""The docs' tables of the checks, in Markdown."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from tools.generate.rights import to_report
from unstuck.audit.check import Check, CheckSettings, InputPerEntry, Right
from unstuck.audit.checks import CHECKS
from unstuck.config.settings import DAY, HOUR, MINUTE


def checks() -> str:
    return _table(
        ("check", "finds", "default mode", "`after`", "counted from", "fix"),
        (
            (
                f"[`{check.id}`](#{check.id})",
                check.finds,
                check.settings().mode,
                _as_written(check.settings().after),
                check.after_counts_from,
                check.fix,
            )
            for check in CHECKS
        ),
    )


def own_keys() -> str:
    checks_with: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for check in CHECKS:
        for name, field in check.settings.model_fields.items():
            if name not in CheckSettings.model_fields:
                row = f"`{field.alias}`", f"`{_as_written(field.default)}`", field.description or ""
                checks_with[row].append(f"`{check.id}`")
    return _table(("check", "own key", "default", ""), ((", ".join(ids), *row) for row, ids in checks_with.items()))


def rights() -> str:
    return _table(
        ("check", "to report", "in mode fix also"),
        (
            (f"`{check.id}`", _in_words(check, to_report(check)), _in_words(check, check.rights_to_fix))
            for check in CHECKS
        ),
    )


def _in_words(check: Check[Any], granted: Iterable[Right]) -> str:
    resources_for: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
    for right in granted:
        name = right.rbac_name
        if "." in right.resource.group and not right.resource.group.endswith(".k8s.io"):  # these plurals are not unique
            name = name.replace(right.resource.plural, right.resource.full_name, 1)
        if isinstance(right.on, InputPerEntry):
            key = check.settings.model_fields[right.on.setting].alias
            name += f" (those in `{key}`)" if right.on.entries_are_names else f" (as `{key}` needs)"
        resources_for[right.verbs].append(name)
    return "; ".join(f"{', '.join(verbs)}: {', '.join(names)}" for verbs, names in resources_for.items())


def _as_written(default: Any) -> str:
    """A default as a person would write it in the config file. Every float there is a duration."""
    if default is None:
        return "forever"
    if isinstance(default, tuple):
        return f"[{', '.join(map(_as_written, default))}]"
    if isinstance(default, float):
        units = (("d", DAY), ("h", HOUR), ("m", MINUTE))
        whole = (f"{default / length:g}{unit}" for unit, length in units if default and not default % length)
        return next(whole, f"{default:g}s")
    return str(default)


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = ["|" + "".join(f" {cell} |" if cell else " |" for cell in row) for row in (head, *rows)]
    return "\n".join((lines[0], "|" + "---|" * len(head), *lines[1:]))
