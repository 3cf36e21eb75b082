"""What a decision must know of the cluster. It asks for a fact only when the update depends on it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from unstuck_core.annotations import Mode
from unstuck_core.decisions.decision import Decision
from unstuck_core.objects import Json, annotations_of, dig, name_of, quantity, text_at
from unstuck_core.sets.statefulset import class_of, requested_size

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Claim:
    name: str
    size: int  # the larger of what it asks for and what it has, in thousandths
    storage_class: str | None
    bound: bool
    may_hold_data: bool

    @classmethod
    def of(cls, raw: Json) -> "Claim":
        phase = text_at(raw, "status", "phase")
        return cls(
            name_of(raw),
            max(quantity(requested_size(raw)), quantity(dig(raw, "status", "capacity", "storage"))),
            class_of(raw),
            bound=phase == "Bound",
            may_hold_data=phase != "Pending"
            or "pv.kubernetes.io/bind-completed" in annotations_of(raw)
            or any(dig(raw, "spec", key) for key in ("volumeName", "dataSource", "dataSourceRef")),
        )


@dataclass(frozen=True, slots=True)
class StorageClasses:
    expanding: frozenset[str]
    default: str | None


@dataclass(frozen=True, slots=True)
class Facts:
    """None means that a fact has not been read."""

    # None while the objects lack their managedFields and pod spec, and `namespace_mode` may be a moment old. That is
    # enough to refuse most updates and to pass a legal one, but nothing is ever rewritten on it.
    whole_request: Literal[True] | None = True
    namespace_mode: Mode | None = None
    history_limit_frozen: bool | None = None
    claims: tuple[Claim, ...] | None = None
    classes: StorageClasses | None = None
    auditor_leads: bool | None = None
    create_error: str | None = None  # from a dry run of the wanted set; empty if it is valid

    def including(self, needed: "FactNeeded", value: Any) -> "Facts":
        return replace(self, **{needed.name: value})


class FactNeeded(Exception):
    """Read this field of Facts, and ask again."""

    def __init__(self, name: str, wanted: Json | None = None) -> None:
        self.name = name
        self.wanted = wanted


def known(value: T | None, name: str, wanted: Json | None = None) -> T:
    if value is None:
        raise FactNeeded(name, wanted)
    return value


async def decide_on_facts(
    decide: Callable[[Facts], Decision], facts: Facts, learn: Callable[[FactNeeded, Facts], Awaitable[Facts]]
) -> Decision:
    """Ask `decide` again and again, each time with the fact that it lacked."""
    while True:
        try:
            return decide(facts)
        except FactNeeded as needed:
            facts = await learn(needed, facts)
