"""All that `decide` must know about one kind. A plain claim, a Job and a Service count as workloads here."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from unstuck.audit.check import Right
from unstuck.changes.deciding.decision import Cause, Change, Difference, Ruling
from unstuck.changes.deciding.facts import Facts
from unstuck.config.model import Config
from unstuck.formats.annotations import Accept, Mode
from unstuck.formats.stored import Pending, Previous
from unstuck.kube.objects import Json, controller_of, name_of, namespace_of
from unstuck.kube.resources import Resource
from unstuck.text import printable, quoted

# Whether data may be moved into the claim template of the first name, from what has the second.
MayMove = Callable[[str, str], bool]


@dataclass(frozen=True)
class Operator:
    """Whatever is not carried out for one gets Kubernetes' own status, since that is what it knows how to answer."""

    has_all: str = ""  # why every change is left to it, if that is so
    has_costly: str = ""  # or why each is that needs an acceptance
    granted: frozenset[Right] = frozenset()  # the rights that whoever asks for a change of its objects need not have

    @classmethod
    def owning(cls, obj: Json) -> "Operator | None":
        if not (owner := controller_of(obj)):
            return None
        return cls(f"It belongs to a {quoted(str(owner.get('kind')))}, so it is left to that operator.")


@dataclass(frozen=True, kw_only=True)
class Rules:
    """Every function here is pure. One that is given the facts may raise FactNeeded."""

    resource: Resource
    noun: str  # what a message calls the workload once it has named it
    frozen: Sequence[str]  # the fields of its spec that a pending change can hold
    promise: Callable[[Sequence[Ruling]], str]  # the sentence that says what kube-unstuck will do
    mode: Callable[[Config], Mode]
    standing_acceptances: Callable[[Config], Iterable[Accept]] = lambda config: ()

    check_shape: Callable[[Json], None]  # raises Malformed unless the functions below can rely on the object
    between: Callable[[Json, Json], list[Difference]]
    # Those of the differences that this cluster refuses.
    refused: Callable[[list[Difference], Json, Json, Facts], list[Difference]] = lambda found, *_: found
    fingerprint: Callable[[Json], str]  # of the immutable fields. The annotation `previous` stores it.
    # Whether a workload is like the one with this fingerprint, if it can be so without having the same.
    is_like: Callable[[str, Json], bool] = lambda fingerprint, wanted: False
    rule: Callable[[list[Difference], Json, Json, Facts], list[Ruling]]
    # The legal part of an update from the old to the wanted workload, and the rest. It is given the field manager.
    split: Callable[[Json, Json, list[Difference], str], tuple[Json, Pending]]
    # Whether this finalizer of the workload goes by itself once that is deleted.
    lets_go: Callable[[str, Json], bool] = lambda finalizer, workload: False

    operator_of: Callable[[Json, Config], Operator | None] = lambda old, config: Operator.owning(old)
    # Why the change from the old to the wanted workload could not be carried out, even if it were accepted.
    obstacles: Callable[[Json, Json, Sequence[Ruling], Facts], Iterable[str]]
    # The words in which the API server itself would refuse the wanted workload.
    kubernetes_says: Callable[[Json, Facts], Cause]
    # Some clients answer those words by deleting the workload. True keeps them in every refusal, and False only in
    # one that an operator gets.
    may_be_forced: bool
    deletes_claims: Callable[[Json], bool]  # whether PVCs would be deleted with it
    # The rulings on an update from the old to the wanted workload, as they are if `move-data` is accepted.
    with_moves: Callable[[Sequence[Ruling], Json, Json, MayMove], list[Ruling]] = lambda rulings, *_: [*rulings]
    # Whether the pods would find other storage where their data is now.
    would_strand_data: Callable[[Json, Json, Facts], bool] = lambda old, wanted, facts: False

    def is_way_back(self, previous: Previous | None, wanted: Json) -> bool:
        if previous is None:
            return False
        return previous.fields == self.fingerprint(wanted) or self.is_like(previous.fields, wanted)

    def join(self, live: Json, pending: Pending) -> Json:
        return pending.applied_to(live, self.frozen)

    def changes_in(self, live: Json, pending: Pending) -> set[Change]:
        """What the pending change would really do, whatever it says of itself.

        Raises Malformed, since anyone who may update the workload can have written the annotation.
        """
        wanted = self.join(live, pending)
        self.check_shape(wanted)
        return {difference.change for difference in self.between(live, wanted)}

    def title(self, workload: Json) -> str:
        return printable(f"{self.resource.kind} {namespace_of(workload)}/{name_of(workload)}")
