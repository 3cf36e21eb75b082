"""Keeping a journal in a Secret in the install namespace. It is a Secret because a pod template may hold passwords."""

import base64
from dataclasses import dataclass

from unstuck.audit.inputs import journals
from unstuck.changes.journal import Journal
from unstuck.changes.kinds import KINDS
from unstuck.errors import UnstuckError
from unstuck.formats import annotations, stored
from unstuck.kube.client import Kube
from unstuck.kube.objects import Json, name_of, namespace_of, text_at, union
from unstuck.kube.resources import SECRET, Ref
from unstuck.text import quoted

BY_HAND_LABEL = annotations.PREFIX + "move-journal"


def read(secret: Json) -> Journal:
    what, kind = f"the journal {namespace_of(secret)}/{name_of(secret)}", journals.kind_of(secret)
    if kind not in KINDS:
        raise stored.NewerFormat(f"{what} is for a {quoted(kind)}, which this release cannot change")
    journal: Journal | None = stored.decode(
        KINDS[kind].journal, base64.b64decode(text_at(secret, "data", "journal")), what
    )
    if not journal:
        raise UnstuckError(f"{what} is damaged, and is left as it is")
    return journal


@dataclass
class JournalSecret:
    """One workload's journal. A write fails with 409 if another process has written since the last read."""

    kube: Kube
    workload: Ref
    ref: Ref
    _stored: str = ""
    label: str = journals.JOURNAL_LABEL

    @classmethod
    def of(cls, kube: Kube, install_namespace: str, workload: Ref) -> "JournalSecret":
        return cls(kube, workload, Ref(SECRET, install_namespace, journals.secret_name(workload)))

    @classmethod
    def by_hand(cls, kube: Kube, workload: Ref) -> "JournalSecret":
        """That of `unstuck move`, beside its workload. Whoever works there can edit it, so no auditor reads it."""
        name = journals.secret_name(workload).replace("-journal-", "-move-")
        return cls(kube, workload, Ref(SECRET, workload.namespace, name), label=BY_HAND_LABEL)

    async def load(self) -> Journal | None:
        secret = await self.kube.get(self.ref)
        self.ref = Ref.to(SECRET, secret) if secret else Ref(SECRET, self.ref.namespace, self.ref.name)
        journal = read(secret) if secret else None
        self._stored = stored.encode(journal) if journal else ""
        return journal

    async def save(self, journal: Journal) -> None:
        if (text := stored.encode(journal)) == self._stored:
            return
        place = {"namespace": self.ref.namespace, "name": self.ref.name, "annotations": journal.annotations()}
        body = {
            "metadata": union(place, journals.metadata_for(self.workload, self.label)),
            "data": {"journal": base64.b64encode(text.encode()).decode()},
        }
        secret = await (self.kube.patch(self.ref, body) if self.ref.uid else self.kube.create(SECRET, body))
        self.ref, self._stored = Ref.to(SECRET, secret), text

    async def delete(self) -> None:
        await self.kube.delete(self.ref)
