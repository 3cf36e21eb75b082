"""A set's change as the caller of a move: which claims are due, and that each replica holds its own."""

from collections import defaultdict
from collections.abc import Sequence

from unstuck.changes.statefulsets.journal import SetRun, Work
from unstuck.changes.statefulsets.rules import sources as move_sources
from unstuck.changes.statefulsets.rules.sources import Source
from unstuck.changes.steps import Write
from unstuck.errors import Waiting
from unstuck.formats import stored
from unstuck.formats.annotations import By
from unstuck.kube.claims import Claim, StorageClasses, is_scaled_away, origin_of
from unstuck.kube.client import Kube, Query
from unstuck.kube.objects import Json, is_deleting, name_of
from unstuck.kube.resources import CLAIM, STATEFUL_SET, STORAGE_CLASS
from unstuck.kube.statefulset import templates_by_name
from unstuck.moves.copiers.by_pods import ByPods
from unstuck.moves.holders.replica import ReplicaHolder
from unstuck.moves.move import Caller, Move
from unstuck.moves.steps import turns
from unstuck.moves.transfers import Due, Transfer, misfits

NEWER_CHANGE = "a newer change of the set is pending"


def due(
    wanted: Json, work: Work, claims: Sequence[Json], classes: StorageClasses, mark: str, plain: Json, *, renamed: bool
) -> Due:
    """From the lowest replica up. Until the claims have been `renamed`, those with the old names count."""
    templates, by_name = templates_by_name(wanted), {name_of(claim): claim for claim in claims}
    sources = {}
    for name, todo in work.claims.items():
        if (to := todo.renamed_from.to if todo.renamed_from else "") in plain:  # whose spec stands in for a template
            templates[name] = {"metadata": {"name": name}, "spec": plain[to]["spec"]}
        if todo.copies_for and name in templates:
            now = Source(claim=to) if to else Source(template=name)
            sources[name] = now if renamed else todo.renamed_from or now
    found = defaultdict(list)
    for listed, name, replica in move_sources.pairs(wanted, sources, claims):
        claim, template = by_name.get(origin_of(listed), listed), templates[name]
        lasts = Claim.of(claim).bound and not is_deleting(claim) and not is_scaled_away(claim)
        if lasts and set(misfits(claim, template, classes)) & set(work.claims[name].copies_for):
            found[replica].append(Transfer.of(claim, template, f"{name}-{replica}", mark))
    return dict(sorted(found.items(), key=lambda pair: (len(pair[0]), pair[0])))


async def storage_in(kube: Kube, namespace: str) -> tuple[list[Json], StorageClasses]:
    return await kube.select(Query(CLAIM, namespace)), StorageClasses.of(await kube.select(Query(STORAGE_CLASS)))


async def due_in(move: Move, *, renamed: bool = True) -> Due:
    run: SetRun = move.run
    wanted, found = run.live if renamed else run.wanted, await storage_in(move.kube, move.namespace)
    return due(wanted, run.journal.work, *found, move.mark, move.state.plain, renamed=renamed)


def replica_in(move: Move) -> ReplicaHolder:
    return ReplicaHolder(move, move.run.journal.work.end_ordinal)


def _why_pause(move: Move) -> str | None:
    if stored.pending_of(move.run.live) and move.run.cache:  # `unstuck resume` begins none
        return NEWER_CHANGE
    return turns.in_a_lower_mode(move)


def _give_way(move: Move) -> Waiting:
    return Waiting(f"somebody is moving this set's data. If they have stopped, run: {move.again} --cancel")


AUDITOR = Caller(
    by=By.AUDITOR,
    due=due_in,
    holder=replica_in,
    writes=(Write("patch", STATEFUL_SET, "status", bookkeeping=True),),
    copier=ByPods,
    why_pause=_why_pause,
    give_way=_give_way,
)
