"""The chart's `files/rights.yaml`: the RBAC rules of each kind and check, from which Helm picks what a config needs."""

from typing import Any

import yaml

from unstuck.audit.cache import Reach
from unstuck.audit.check import Check, InputPerEntry, Right
from unstuck.audit.checks import CHECKS
from unstuck.changes import rights
from unstuck.changes.kinds import KINDS
from unstuck.config.model import Config
from unstuck.kube.objects import Json

_HEADER = """\
# `make generate` writes this file from what the checks and the steps of changes declare. Do not edit it.
#
# Each part gets its `read` rules unless its mode is off, and its `fix` rules only in mode fix. `default` is its mode if
# the config gives none, but `workloads` then follows `statefulsets`. So do `claims`, `jobs` and `services`, unless
# the config has the list `objects`.
#
# A rule with `onlyWith` is granted only while that list in the part's config has entries, and those entries replace
# the rule's `resourceNames`. `lists` holds the defaults of such lists. With `where`, only the entries that contain it
# count. With `nameAt`, that key of each gives the `resourceNames`, unless one is a glob. A rule with `unlessFalse` is
# not granted if that key of `statefulsets` is false. If `moves.keepOldFor` is a duration, a check that has
# `ordered` rules gets those and its `read` rules whatever its own mode is.
"""


def to_report(check: Check[Any]) -> list[Right]:
    """What the inputs need. The chart grants namespaces to every part, and its Role covers the install namespace."""
    needed = []
    for source in (*check.examines, *check.context):
        if isinstance(source, InputPerEntry):
            needed.append(Right(source, ("list", "watch")))
        elif source.reach is not Reach.INSTALLATION:
            needed.append(Right(source.resource, ("get", "list", "watch") if source.needs_body else ("list", "watch")))
    watched = {right.on for right in needed}
    return list(dict.fromkeys((*needed, *(right for right in check.rights_to_follow_up if right.on not in watched))))


def as_yaml() -> str:
    parts = {kind.section: _kinds_part(kind.section) for kind in KINDS.values()}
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


def _rule(right: Right) -> Json:
    return {"apiGroups": [right.resource.group], "resources": [right.rbac_name], "verbs": list(right.verbs)}


def _kinds_part(section: str) -> Json:
    kinds = [kind for kind in KINDS.values() if kind.section == section]
    read = dict.fromkeys(right for kind in kinds for right in kind.reads)
    fix = dict.fromkeys(right for kind in kinds for right in rights.to_fix(kind) if right not in read)
    to_move = dict.fromkeys(right for kind in kinds for right in rights.to_move(kind))
    return {
        "default": kinds[0].rules.mode(Config()).value,
        "read": list(map(_rule, read)),
        "fix": [*map(_rule, fix), *(_rule(right) | {"unlessFalse": "moveData"} for right in to_move)],
    }


def _part(check: Check[Any]) -> Json:
    defaults, lists = check.settings().model_dump(mode="json", by_alias=True), {}

    def rule(right: Right) -> Json:
        plain = _rule(right)
        if not isinstance(right.on, InputPerEntry):
            return plain
        key = check.settings.model_fields[right.on.setting].alias
        lists[key] = defaults[key]
        names = {"resourceNames": defaults[key]} if right.on.entries_are_names else {}
        narrowing = {"where": right.on.where, "nameAt": right.on.name_at}
        return plain | names | {"onlyWith": key} | {word: value for word, value in narrowing.items() if value}

    rules = {"read": list(map(rule, to_report(check))), "fix": list(map(rule, check.rights_to_fix))}
    rules["ordered"] = list(map(rule, check.rights_if_ordered))
    return {key: value for key, value in {"default": defaults["mode"], "lists": lists, **rules}.items() if value}
