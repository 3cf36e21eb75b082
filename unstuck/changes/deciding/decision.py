"""What a decision on an update says: how the objects differ, what each difference leads to, and the verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from unstuck.formats.annotations import Accept
from unstuck.kube.objects import Json


class Change(StrEnum):
    """The names under which `plan`, `status` and the metrics list differences."""

    GROW = "grow"
    SHRINK = "shrink"
    CLAIM_METADATA = "claim-metadata"
    CLAIM_ORDER = "claim-order"
    CLAIM_SPEC = "claim-spec"
    STORAGE_CLASS = "storage-class"
    ATTRIBUTES_CLASS = "attributes-class"
    ADD_CLAIM = "add-claim"
    DROP_CLAIM = "drop-claim"
    RENAME = "rename"  # what `move-data` makes of a claim that is dropped and one that is added in its place
    SELECTOR = "selector"
    SERVICE_NAME = "service-name"
    POD_MANAGEMENT = "pod-management"
    HISTORY_LIMIT = "history-limit"
    # Those of plain claims, Jobs and Services, as the table in `unstuck.frozen` has them.
    ACCESS_MODES = "access-modes"
    VOLUME_MODE = "volume-mode"
    VOLUME_NAME = "volume-name"
    DATA_SOURCE = "data-source"
    LIMITS = "limits"
    GROW_UNBOUND = "grow-unbound"
    TEMPLATE = "template"
    COMPLETIONS = "completions"
    COMPLETION_MODE = "completion-mode"
    POD_FAILURE_POLICY = "pod-failure-policy"
    BACKOFF_LIMIT_PER_INDEX = "backoff-limit-per-index"
    MANAGED_BY = "managed-by"
    SUCCESS_POLICY = "success-policy"
    CLUSTER_IP = "cluster-ip"
    HEADLESS = "headless"
    IP_FAMILIES = "ip-families"
    LOAD_BALANCER_CLASS = "load-balancer-class"
    HEALTH_CHECK_PORT = "health-check-port"


ADDING_OR_DROPPING = frozenset({Change.ADD_CLAIM, Change.DROP_CLAIM})


@dataclass(frozen=True, slots=True)
class Difference:
    change: Change
    spec_field: str  # the field of the spec that it lies in
    old: Any
    new: Any
    template: str = ""  # the claim template or the plain claim, if it lies in one
    path: tuple[str, ...] = ()  # and where in that template
    whole_path: str = ""  # of a difference that the table of immutable fields has found

    @property
    def field(self) -> str:
        if self.whole_path:
            return self.whole_path
        return ".".join((f"spec.{self.spec_field}" + (f"[{self.template}]" if self.template else ""), *self.path))


class Effect(StrEnum):
    NONE = "claims and pods stay as they are"
    GROW = "existing claims grow"
    LOWER = "claims that never grew that far ask for the smaller size"
    RETUNE = "existing claims get that class too"
    ADOPT = "pods are relabelled and adopted, and none restarts"
    RELABEL = "additions and new values reach existing claims"
    REMAKE = "the claims, which never bound, and their pods are deleted and created again"
    ROLL = "pods roll, one at a time"
    REPLACE = "pods are replaced, one at a time"
    FOLLOW_STRATEGY = "pods are replaced as its strategy says"
    NEW_ONLY = "existing claims stay as they are"
    LEAVE = "pods are replaced, one at a time, and the old claims stay"
    MOVE = (
        "one replica after another has its files copied to a new volume while it runs, and stops for the last changes"
    )
    MOVE_STOPPED = (
        "one replica after another stops for the whole time that its files take to be copied to a new volume, "
        "because ReadWriteOncePod allows no copy while it runs"
    )
    RENAME = "one replica after another restarts with its volume under the new name, and nothing is copied"
    RENAME_AND_MOVE = (
        "one replica after another restarts with its volume under the new name; unless that volume can grow to fit "
        "the template, the replica's files are then copied to a new one, and it stops again for the last changes"
    )
    ADOPT_CLAIM = (
        "the replica restarts with that claim's volume under the new name; unless the volume fits the template or "
        "can grow to, its files are then copied to a new one, and it stops again for the last changes"
    )
    HAND_BACK = (
        "the replica restarts with its volume under that name, and any volume that a claim of that name has now is set "
        "aside; if that claim has another class or other access modes, the files are then copied to a new volume"
    )
    KEEP = "the value that it has is kept"
    NOT_MADE = "kube-unstuck cannot make this change"
    REMAKE_CLAIM = "the claim, which never bound, is deleted and created again"
    MOVE_CLAIM = "its files are copied to a new volume while its pods run, and they all stop for the last changes"
    MOVE_CLAIM_STOPPED = (
        "its pod stops for the whole time that its files take to be copied to a new volume, because ReadWriteOncePod "
        "allows no copy while it runs"
    )
    RUN_AGAIN = "the Job is deleted with its pods once it has ended, and runs again"
    READDRESS = "the Service is deleted and created again"


RENAMING = frozenset({Effect.RENAME, Effect.RENAME_AND_MOVE, Effect.ADOPT_CLAIM, Effect.HAND_BACK})
# These stop pods by eviction.
MOVING = RENAMING | {Effect.MOVE, Effect.MOVE_STOPPED, Effect.MOVE_CLAIM, Effect.MOVE_CLAIM_STOPPED}
# These need other pods than there are.
RESTARTING = RENAMING | {Effect.REMAKE, Effect.ROLL, Effect.REPLACE, Effect.FOLLOW_STRATEGY, Effect.LEAVE}
STOPPING = RESTARTING | MOVING


class Misfit(StrEnum):
    """A respect in which a claim differs from its template, so that its data may need a new volume."""

    CLASS = "class"
    MODES = "access-modes"
    LARGER = "larger"
    SMALLER = "smaller"


@dataclass(frozen=True, slots=True)
class Ruling:
    """What one difference needs, and what is then done about it."""

    difference: Difference
    needs: Accept | None
    effect: Effect
    why: str = ""  # why the row before this one did not match
    wrong_classes: tuple[str | None, ...] = ()  # of the PVCs that are deleted and created again
    at_once: str = ""  # how many pods the controller may replace at a time, if that is more than one
    copies_for: tuple[Misfit, ...] = ()  # a claim is copied only if it differs from its template in one of these
    cost: str = ""  # what follows from the effect for this very object

    @property
    def from_plain_claim(self) -> bool:
        """Whether `difference.old` names a PVC, and not a claim template."""
        return self.effect is Effect.ADOPT_CLAIM

    @property
    def consequence(self) -> str:
        said = self.effect.replace("one at a time", f"up to {self.at_once} at a time") if self.at_once else self.effect
        return f"{said}: {self.cost}" if self.cost else said


@dataclass(frozen=True, slots=True)
class Cause:
    """An entry of a refusal's `details.causes`, which is what kubectl prints."""

    field: str
    text: str
    reason: str = "FieldValueForbidden"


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
    # kube-unstuck keeps out of this workload. The refusal is Kubernetes' own, and only explained if it has `causes`.
    silent: bool = False
    dropped: str = ""  # why this update drops a pending change that its author still wants
    offered: Sequence[Ruling] = ()  # in a refusal: what the acceptance `move-data` would do instead
    waived: frozenset[str] = frozenset()  # the acceptances that nobody has to give, because this is a rollback

    @property
    def moves_data(self) -> bool:
        return any(ruling.effect in MOVING for ruling in self.rulings)


@dataclass(frozen=True, slots=True)
class Request:
    """What is known of an update beyond the two objects."""

    field_manager: str = ""
    user: str = ""
    # The acceptances to go by instead of all others. The auditor trusts only those that admission recorded.
    granted: frozenset[str] | None = None
    granted_moves: frozenset[str] = frozenset()  # with those, the claim templates whose data may be moved
