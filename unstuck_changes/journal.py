"""The journal: a Secret from which any auditor, or `unstuck resume`, can finish a change. A stored format."""

import base64
from dataclasses import dataclass
from enum import StrEnum

from msgspec import Struct, field

from unstuck_core import stored
from unstuck_core.audit.inputs.journals import JOURNAL_LABEL, JOURNAL_SET, JOURNAL_TEMPLATES
from unstuck_core.errors import UnstuckError
from unstuck_core.kube.client import Kube
from unstuck_core.kube.resources import SECRET, STATEFUL_SET, Ref
from unstuck_core.objects import Json, digest, name_of, namespace_of, text_at
from unstuck_core.sets import rewrite
from unstuck_core.sets.statefulset import templates_by_name


class Waiting(Exception):
    """The change cannot go on yet. `blocked` if it is unlikely to without a person."""

    def __init__(self, reason: str, *, blocked: bool = False) -> None:
        super().__init__(reason)
        self.blocked = blocked


class Step(StrEnum):
    PROTECT = "protect"  # untie the claims from the old set
    DELETE = "delete"  # the old set may be gone from here on
    CREATE = "create"
    ADOPT = "adopt"
    CLAIMS = "claims"
    PODS = "pods"
    STORAGE = "storage"
    FINISH = "finish"


class Ending(StrEnum):
    APPLIED = "applied"
    CANCELLED = "cancelled"
    REFUSED = "refused"  # the API server refused the new set, and the old one was put back
    OVERTAKEN = "overtaken"  # somebody else deleted or created the set


class ClaimWork(Struct, rename="camel", omit_defaults=True):
    """What is to be done to the existing claims of one template."""

    size: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    wrong_classes: list[str | None] = []  # claims of these classes that never bound are made anew


class Work(Struct, rename="camel"):
    """What remains once the new set stands."""

    claims: dict[str, ClaimWork] = {}
    restart: bool = False
    dropped: list[str] = []  # claim templates that pods must stop mounting
    old_pods: list[str] = []  # the UIDs of the pods that stood before any was replaced
    cleared: list[str] = []  # `<pod>@<revision>` for each dead end that was deleted to make way for that revision
    end_ordinal: int = 0  # a pod from here on that is missing has not been lost: it never existed


class Policy(Struct, rename="camel"):
    """That `whenDeleted` was `Delete`, and must be again."""

    owners: list[tuple[str, bool]]
    last_applied: str
    marked: bool = False  # the set's managedFields show an apply that leaves the policy out


class Journal(stored.Stored, kw_only=True):
    version: int = 1
    step: Step
    statefulset: Json  # the old set, as last seen
    pending: stored.Pending
    summary: str
    uid: str  # of the set that stands now
    work: Work
    inherited: Work = field(default_factory=Work)  # from a change that this one interrupted
    policy: Policy | None = None
    claim_owners: dict[str, Json] = field(default_factory=dict)  # by claim UID, what tied it to the old set
    ending: Ending = Ending.APPLIED
    cause: str = ""  # why it was not applied; at `create`, why the new set was refused
    postponed: bool = False  # it was called off before the delete, and the change is still pending
    waiting: str = ""

    @property
    def ref(self) -> Ref:
        return Ref(STATEFUL_SET, namespace_of(self.statefulset), name_of(self.statefulset), self.uid)

    def end(self, ending: Ending, cause: str) -> None:
        self.ending, self.cause = ending, cause
        self.work = Work() if ending is Ending.OVERTAKEN else self.inherited


def read(secret: Json) -> Journal:
    what = f"the journal {namespace_of(secret)}/{name_of(secret)}"
    if journal := stored.decode(Journal, base64.b64decode(text_at(secret, "data", "journal")), what):
        return journal
    raise UnstuckError(f"{what} is damaged, and is left as it is")


@dataclass
class Book:
    """Where one set's journal is kept. A write fails with 409 if another process has written since the last read."""

    kube: Kube
    ref: Ref

    @classmethod
    def of(cls, kube: Kube, install_namespace: str, statefulset: Ref) -> "Book":
        name = f"kube-unstuck-journal-{digest([statefulset.namespace, statefulset.name])[:20]}"
        return cls(kube, Ref(SECRET, install_namespace, name))

    async def load(self) -> Journal | None:
        secret = await self.kube.get(self.ref)
        self.ref = Ref.to(SECRET, secret) if secret else Ref(SECRET, self.ref.namespace, self.ref.name)
        return read(secret) if secret else None

    async def save(self, journal: Journal, step: Step | None = None) -> None:
        if step:
            journal.step, journal.waiting = step, ""
        old = journal.statefulset
        templates = {**templates_by_name(old), **templates_by_name(rewrite.join(old, journal.pending))}
        notes = {JOURNAL_SET: f"{namespace_of(old)}/{name_of(old)}", JOURNAL_TEMPLATES: ",".join(templates)}
        metadata = {
            "namespace": self.ref.namespace,
            "name": self.ref.name,
            "labels": {JOURNAL_LABEL: "true"},
            "annotations": notes,
        }
        body = {"metadata": metadata, "data": {"journal": base64.b64encode(stored.encode(journal).encode()).decode()}}
        self.ref = Ref.to(
            SECRET, await (self.kube.patch(self.ref, body) if self.ref.uid else self.kube.create(SECRET, body))
        )

    async def close(self) -> None:
        await self.kube.delete(self.ref)
