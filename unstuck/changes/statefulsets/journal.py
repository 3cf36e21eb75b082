"""What the steps of a StatefulSet's change remember in its journal. It is a stored format."""

from msgspec import Struct, field

from unstuck.audit.inputs.journals import JOURNAL_TEMPLATES
from unstuck.changes.deciding.decision import Misfit
from unstuck.changes.journal import Ending
from unstuck.changes.recreating.journal import RecreateJournal
from unstuck.changes.statefulsets.rules.sources import Source, Sources
from unstuck.changes.steps import Run
from unstuck.kube.objects import Json
from unstuck.kube.statefulset import FROZEN, templates_by_name


class ClaimWork(Struct, rename="camel", omit_defaults=True):
    """What is to be done to the existing PVCs of one claim template."""

    size: str = ""
    lower: bool = False  # also for those that ask for more, and have less
    attributes_class: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    wrong_classes: list[str | None] = []  # PVCs of these classes that never bound are deleted and created again
    renamed_from: Source | None = None  # whose volumes its PVCs take over
    copies_for: list[Misfit] = []  # a PVC that differs from the template in one of these gets a new volume


class Work(Struct, rename="camel"):
    """What remains to be done to PVCs and pods once the new set exists."""

    claims: dict[str, ClaimWork] = {}
    restart: bool = False
    dropped: list[str] = []  # claim templates that pods must stop mounting
    old_pods: list[str] = []  # the UIDs of the pods that existed before any was replaced
    cleared: list[str] = []  # `<pod>@<revision>` for each stuck pod that was deleted to make way for that revision
    end_ordinal: int = 0  # a pod from this ordinal on that is missing has not been lost: it never existed

    @property
    def renames(self) -> Sources:
        return {template: todo.renamed_from for template, todo in self.claims.items() if todo.renamed_from}

    @property
    def copies(self) -> bool:
        return any(todo.copies_for for todo in self.claims.values())


class DeletePolicy(Struct, rename="camel"):
    """That `whenDeleted` was `Delete`, and must be again."""

    owners: list[tuple[str, bool]]  # its field managers, and whether each uses server-side apply
    last_applied: str  # a digest of kubectl's last-applied annotation at that time
    marked: bool = False  # the set's managedFields will show it if an apply leaves the policy out
    announced: bool = False  # the set has the annotation `retained`, until somebody asks for `Retain` themselves


class StatefulSetJournal(RecreateJournal, kw_only=True):
    version: int = 1
    workload: Json = field(name="statefulset")
    work: Work = field(default_factory=Work)
    inherited: Work = field(default_factory=Work)  # what a change that this one interrupted had left to do
    only_moves: bool = False  # the set is as asked already, and only its claims are not
    policy: DeletePolicy | None = None
    claim_owners: dict[str, Json] = field(default_factory=dict)  # by PVC UID, its ownerReference to the old set

    def end(self, ending: Ending, cause: str) -> None:
        super().end(ending, cause)
        self.work = Work() if ending is Ending.DROPPED else self.inherited

    def annotations(self) -> dict[str, str]:
        """While the set does not exist, only this tells the checks that its PVCs are still in use."""
        wanted = self.pending.applied_to(self.workload, FROZEN)
        return {JOURNAL_TEMPLATES: ",".join({**templates_by_name(self.workload), **templates_by_name(wanted)})}


SetRun = Run[StatefulSetJournal]
