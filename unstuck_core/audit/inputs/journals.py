"""The journals of the changes that are under way, as far as their metadata shows them."""

from dataclasses import dataclass

from unstuck_core import annotations
from unstuck_core.audit.snapshot import Input, Reach, Record, identity
from unstuck_core.kube import resources
from unstuck_core.objects import Json, annotations_of

JOURNAL_LABEL = annotations.PREFIX + "journal"
JOURNAL_SET = annotations.PREFIX + "statefulset"
JOURNAL_TEMPLATES = annotations.PREFIX + "claim-templates"


@dataclass(frozen=True, slots=True)
class JournalEntry(Record):
    """What every format version of a journal shows in its metadata."""

    set_namespace: str
    set_name: str
    templates: tuple[str, ...]

    @property
    def scopes(self) -> tuple[str, ...]:
        return (self.set_namespace,)


def _journal(raw: Json) -> JournalEntry:
    namespace, _, name = annotations_of(raw).get(JOURNAL_SET, "").partition("/")
    return JournalEntry(
        *identity(raw), namespace, name, tuple(annotations_of(raw).get(JOURNAL_TEMPLATES, "").split(","))
    )


JOURNALS = Input(resources.SECRET, _journal, Reach.INSTALLATION, labels=JOURNAL_LABEL, metadata_only=True)
