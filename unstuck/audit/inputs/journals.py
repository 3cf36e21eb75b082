"""The name and metadata of a journal's Secret. No format version changes them, so any release can read them."""

from dataclasses import dataclass

from unstuck.audit.cache import Input, Reach, Record, identity
from unstuck.formats import annotations
from unstuck.kube.objects import Json, annotations_of, digest
from unstuck.kube.resources import SECRET, Ref

JOURNAL_LABEL = annotations.PREFIX + "journal"
JOURNAL_TEMPLATES = annotations.PREFIX + "claim-templates"
_KIND = annotations.PREFIX + "kind"
# A stored journal that names no kind is for this one. The names of its Secrets leave the kind out, so that an old and a
# new auditor find the same one while kube-unstuck itself is upgraded or rolled back.
_IMPLIED_KIND = "StatefulSet"


def secret_name(workload: Ref) -> str:
    kind, key = workload.resource.kind, [workload.namespace, workload.name]
    return f"kube-unstuck-journal-{digest(key if kind == _IMPLIED_KIND else [kind, *key])[:20]}"


def metadata_for(workload: Ref, label: str = JOURNAL_LABEL) -> Json:
    kind = workload.resource.kind
    notes = {_KIND: kind, _workload_key(kind): f"{workload.namespace}/{workload.name}"}
    return {"labels": {label: "true"}, "annotations": notes}


def kind_of(secret: Json) -> str:
    return str(annotations_of(secret).get(_KIND, _IMPLIED_KIND))


def _workload_key(kind: str) -> str:
    return annotations.PREFIX + kind.lower()


@dataclass(frozen=True, slots=True)
class JournalEntry(Record):
    kind: str
    workload_namespace: str
    workload_name: str
    templates: tuple[str, ...]  # the claim templates whose PVCs the change still needs

    @property
    def scopes(self) -> tuple[str, ...]:
        return (self.workload_namespace,)


def _journal(raw: Json) -> JournalEntry:
    kind, notes = kind_of(raw), annotations_of(raw)
    namespace, _, name = notes.get(_workload_key(kind), "").partition("/")
    return JournalEntry(*identity(raw), kind, namespace, name, tuple(notes.get(JOURNAL_TEMPLATES, "").split(",")))


JOURNALS = Input(SECRET, _journal, Reach.INSTALLATION, labels=JOURNAL_LABEL, metadata_only=True)
