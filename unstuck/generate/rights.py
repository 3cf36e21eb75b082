"""The RBAC rules of each check, and the chart's `files/rights.yaml`, from which Helm picks what a config needs."""

from typing import Any

import yaml

from unstuck_core.audit.check import Check, InputPerEntry, Right
from unstuck_core.audit.snapshot import Reach
from unstuck_core.checks import CHECKS
from unstuck_core.config import Config
from unstuck_core.objects import Json

_HEADER = """\
# `make generate` writes this file from what the checks declare. Do not edit it.
#
# Each part gets its `read` rules unless its mode is off, and its `fix` rules only in mode fix. `default` is its mode if
# the config gives none. A rule with `onlyWith` is granted only while that list in the part's config has entries, and
# those entries replace the rule's `resourceNames`. `lists` holds the defaults of such lists.
"""

# For each API group and resource, the verbs that StatefulSet changes need.
STATEFUL_SET_RIGHTS = {
    "read": (
        ("apps", "statefulsets", ("get", "list", "watch")),
        ("", "persistentvolumeclaims", ("list",)),
        ("storage.k8s.io", "storageclasses", ("list",)),
    ),
    "fix": (
        ("apps", "statefulsets", ("create", "patch", "delete")),
        ("apps", "statefulsets/status", ("patch",)),
        ("apps", "statefulsets/finalizers", ("update",)),
        ("apps", "controllerrevisions", ("list", "patch")),
        ("", "persistentvolumeclaims", ("patch", "delete")),
        ("", "pods", ("list", "patch", "delete")),
        ("", "events", ("list",)),
    ),
}


def to_report(check: Check[Any]) -> list[Right]:
    """What the inputs need. The chart grants namespaces to every part, and its Role covers the install namespace."""
    rights = []
    for source in (*check.examines, *check.context):
        if isinstance(source, InputPerEntry):
            rights.append(Right(source, ("list", "watch")))
        elif source.reach is not Reach.INSTALLATION:
            rights.append(Right(source.resource, ("get", "list", "watch") if source.needs_body else ("list", "watch")))
    return list(dict.fromkeys(rights))


def as_yaml() -> str:
    statefulsets = {purpose: [_rule(*row) for row in rows] for purpose, rows in STATEFUL_SET_RIGHTS.items()}
    parts = {"statefulsets": {"default": Config().statefulsets.mode.value, **statefulsets}}
    parts |= {check.id: _part(check) for check in CHECKS}
    lines = []
    for name, part in parts.items():
        lines.append(f"{name}:")
        for key, value in part.items():
            if isinstance(value, list):
                lines += [f"  {key}:", *(f"    - {_one_line(rule)}" for rule in value)]
            else:
                lines.append(f"  {key}: {_one_line(value)}")
    return _HEADER + "\n".join(lines) + "\n"


def _one_line(value: Any) -> str:
    # Inside a list, since PyYAML ends a document that is a bare word with a line of dots.
    return yaml.safe_dump([value], default_flow_style=True, sort_keys=False, width=float("inf")).strip()[1:-1]


def _rule(group: str, resource: str, verbs: tuple[str, ...]) -> Json:
    return {"apiGroups": [group], "resources": [resource], "verbs": list(verbs)}


def _part(check: Check[Any]) -> Json:
    defaults, lists = check.settings().model_dump(mode="json", by_alias=True), {}

    def rule(right: Right) -> Json:
        plain = _rule(right.resource.group, right.rbac_name, right.verbs)
        if not isinstance(right.on, InputPerEntry):
            return plain
        key = check.settings.model_fields[right.on.setting].alias
        lists[key] = defaults[key]
        return plain | ({"resourceNames": defaults[key]} if right.on.entries_are_names else {}) | {"onlyWith": key}

    rules = {"read": list(map(rule, to_report(check))), "fix": list(map(rule, check.rights_to_fix))}
    return {key: value for key, value in {"default": defaults["mode"], "lists": lists, **rules}.items() if value}
