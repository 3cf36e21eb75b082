"""What a decision must know of the cluster. It asks for a fact only when the update depends on it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from unstuck.changes.deciding.decision import Decision
from unstuck.formats.annotations import Mode
from unstuck.kube.claims import Claim, StorageClasses
from unstuck.kube.objects import Json

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Facts:
    """None means that a fact has not been read."""

    namespace_mode: Mode | None = None
    minor: int | None = None  # of Kubernetes' version
    claims: tuple[Claim, ...] | None = None
    classes: StorageClasses | None = None
    auditor_leads: bool | None = None
    create_error: str | None = None  # from a dry run of the wanted workload; empty if it is valid
    lowering_error: str | None = None  # from a dry run of a PVC's lower request; empty if it is allowed
    rivals: tuple[str, ...] | None = None  # the other workloads of its kind whose selectors match its pods
    move_obstacles: tuple[str, ...] | None = None  # what the claims and pods in the namespace have against a move
    expands: bool | None = None  # whether a plain claim's class allows expansion
    hindrances: tuple[str, ...] | None = None  # what other objects have against a plain claim's or a Service's change
    # What the requester would need for the change and does not have. Only admission knows who is asking.
    # `plan` does not check the rights of its own user, since whoever plans is often not whoever deploys.
    missing_rights: str | None = ""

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
