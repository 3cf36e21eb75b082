"""What a decision on an update says: how the objects differ, what each difference leads to, and the verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from unstuck_core.annotations import Accept
from unstuck_core.objects import Json


class Change(StrEnum):
    """The names under which `plan`, `status` and the metrics list differences."""

    GROW = "grow"
    SHRINK = "shrink"
    CLAIM_METADATA = "claim-metadata"
    CLAIM_ORDER = "claim-order"
    CLAIM_SPEC = "claim-spec"
    STORAGE_CLASS = "storage-class"
    ADD_CLAIM = "add-claim"
    DROP_CLAIM = "drop-claim"
    SELECTOR = "selector"
    SERVICE_NAME = "service-name"
    POD_MANAGEMENT = "pod-management"
    HISTORY_LIMIT = "history-limit"


@dataclass(frozen=True, slots=True)
class Difference:
    change: Change
    spec_field: str  # the field of the spec that it lies in
    old: Any
    new: Any
    template: str = ""  # the claim template, if it lies in one
    path: tuple[str, ...] = ()  # and where in that template

    @property
    def field(self) -> str:
        return ".".join((f"spec.{self.spec_field}" + (f"[{self.template}]" if self.template else ""), *self.path))


class Effect(StrEnum):
    NONE = "claims and pods stay as they are"
    GROW = "existing claims grow"
    RELABEL = "additions and new values reach existing claims"
    REMAKE = "the claims, which never bound, and their pods are deleted and created again"
    ROLL = "pods roll, one at a time"
    REPLACE = "pods are replaced, one at a time"
    NEW_ONLY = "existing claims stay as they are"
    LEAVE = "pods are replaced, one at a time, and the old claims stay"


RESTARTING = frozenset({Effect.REMAKE, Effect.ROLL, Effect.REPLACE, Effect.LEAVE})


@dataclass(frozen=True, slots=True)
class Ruling:
    """What one difference needs, and what is then done about it."""

    difference: Difference
    needs: Accept | None
    effect: Effect
    why: str = ""  # why the row before this one did not match
    wrong_classes: tuple[str | None, ...] = ()  # of the PVCs that are deleted and created again


@dataclass(frozen=True, slots=True)
class Cause:
    """An entry of a refusal's `details.causes`, which is what kubectl prints."""

    field: str
    text: str


class Verdict(StrEnum):
    ALLOW = "allow"
    REWRITE = "rewrite"
    REFUSE = "refuse"


@dataclass(frozen=True, slots=True)
class Decision:
    verdict: Verdict
    differences: Sequence[Difference] = ()
    rulings: Sequence[Ruling] = ()
    message: str = ""
    causes: Sequence[Cause] = ()
    status: int = 200
    warnings: Sequence[str] = ()
    admitted: Json | None = None  # the object to store, if it is not the incoming one
    silent: bool = False  # the refusal is left to Kubernetes
    dropped: str = ""  # why this update drops a pending change that its author still wants


@dataclass(frozen=True, slots=True)
class Request:
    """What is known of an update beyond the two objects."""

    field_manager: str = ""
    # The acceptances to go by instead of all others. The auditor trusts only those that admission recorded.
    granted: frozenset[str] | None = None
