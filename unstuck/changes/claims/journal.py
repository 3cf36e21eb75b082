"""What the journal of a plain claim's change holds. It is a stored format."""

from unstuck.changes.recreating.journal import RecreateJournal
from unstuck.changes.steps import Run


class ClaimJournal(RecreateJournal, kw_only=True):
    version: int = 1
    grows: bool = False  # Kubernetes has come to allow the update, so that is all
    release: str = ""  # the UID of the newest Helm record that is known to ask for the change

    def reserves_name(self) -> bool:
        return super().reserves_name() or self.guards_data()

    def guards_data(self) -> bool:
        return any({*one.so_far.deleted} - {*one.so_far.reopened} for one in self.replicas.values() if one.is_under_way)


ClaimRun = Run[ClaimJournal]
