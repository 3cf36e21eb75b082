"""Checking that what arrived as a StatefulSet has the shape that the rules rely on."""

import re
from typing import Any

import msgspec
from msgspec import Struct

from unstuck_core.objects import quantity
from unstuck_core.text import excerpt, quoted

Path = tuple[str | int, ...]
_Texts = dict[str, str | None] | None
_Amounts = dict[str, str | int | float] | None
_PLAIN_WORDS = {
    "Object missing required field": "has no",
    "Expected": "must be",
    ", got": ", not",
    " | null": "",
    "`str`": "text",
    "`int`": "a whole number",
    "`float`": "a number",
    "`bool`": "true or false",
    "`object`": "a mapping",
    "`array`": "a list",
    "`null`": "empty",
    "`int | float | str`": "a quantity",
}


class Malformed(ValueError):
    def __init__(self, path: Path, cause: str) -> None:
        where = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
        super().__init__(f"{excerpt(where) or 'the object'} {cause}")
        self.path = path


class _Shape(Struct, rename="camel", gc=False):
    pass


class _Meta(_Shape):
    name: str | None = None
    namespace: str | None = None
    labels: _Texts = None
    annotations: _Texts = None
    finalizers: list[str] | None = None


class _Term(_Shape):
    key: str
    operator: str
    values: list[str] | None = None


class _Selector(_Shape):
    match_labels: _Texts = None
    match_expressions: list[_Term] | None = None


class _Resources(_Shape):
    requests: _Amounts = None
    limits: _Amounts = None


class _ClaimSpec(_Shape):
    resources: _Resources | None = None
    storage_class_name: str | None = None


class _Claim(_Shape):
    metadata: _Meta
    spec: _ClaimSpec | None = None


class _PodTemplate(_Shape):
    metadata: _Meta | None = None


class _Rolling(_Shape):
    partition: int | None = None


class _Strategy(_Shape):
    rolling_update: _Rolling | None = None


class _Spec(_Shape):
    selector: _Selector | None = None
    template: _PodTemplate | None = None
    service_name: str | None = None
    pod_management_policy: str | None = None
    revision_history_limit: int | None = None
    update_strategy: _Strategy | None = None
    volume_claim_templates: list[_Claim] | None = None


class _StatefulSet(_Shape):
    metadata: _Meta
    spec: _Spec


def check(statefulset: Any) -> None:
    """Raises Malformed."""
    try:
        shaped = msgspec.convert(statefulset, _StatefulSet)
    except msgspec.ValidationError as error:
        cause, _, where = str(error).partition(" - at ")
        for old, new in _PLAIN_WORDS.items():
            cause = cause.replace(old, new)
        path = tuple(name or int(index) for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", where))
        raise Malformed(path, f"has a value that {cause}" if "[...]" in where else cause) from None
    for index, claim in enumerate(shaped.spec.volume_claim_templates or ()):
        resources = claim.spec and claim.spec.resources
        for side, amounts in (("requests", resources.requests), ("limits", resources.limits)) if resources else ():
            for name, amount in amounts.items() if amounts else ():
                try:
                    quantity(amount)
                except ValueError:
                    path = ("spec", "volumeClaimTemplates", index, "spec", "resources", side, name)
                    raise Malformed(path, f"must be a quantity such as 10Gi, not {quoted(str(amount))}") from None
