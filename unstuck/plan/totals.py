"""Adding up what an upgrade costs the objects that exist: restarts, bytes to copy, and storage."""

from dataclasses import dataclass, field

from unstuck.changes.claims import completing
from unstuck.changes.deciding.decision import RESTARTING, Change, Effect, Misfit, Verdict
from unstuck.changes.deciding.facts import FactNeeded
from unstuck.changes.statefulsets import move_caller, work
from unstuck.changes.statefulsets.journal import Work
from unstuck.changes.statefulsets.rules import sources as move_sources
from unstuck.changes.statefulsets.rules.sources import Source
from unstuck.kube import set_pods
from unstuck.kube.claims import StorageClasses, class_of, requested_size
from unstuck.kube.objects import Json, byte_count, dig, name_of, namespace_of, with_value
from unstuck.kube.resources import CLAIM, DAEMON_SET, DEPLOYMENT, STATEFUL_SET
from unstuck.kube.statefulset import ordinal_in, ordinals, partition, templates_by_name
from unstuck.plan import planning, stock
from unstuck.plan.planning import Plan, ReadFact
from unstuck.text import excerpt

_BOUND = {"status": {"phase": "Bound"}}


@dataclass
class Costs:
    objects: int = 0  # that would change an immutable field, restart their pods or grow
    restarts: int = 0
    bytes_to_copy: int = 0  # at most, since only a mover can tell how full a volume is
    extra_bytes: int = 0  # until the old volumes of moves are freed
    not_counted: list[str] = field(default_factory=list)


def _has(claim: Json) -> int:
    return max(byte_count(requested_size(claim)), byte_count(dig(claim, "status", "capacity", "storage")))


def _shared(one: range, other: range) -> range:
    return range(max(one.start, other.start), min(one.stop, other.stop))


class Tally:
    def __init__(self, known: stock.Stock, read: ReadFact | None) -> None:
        self.totals = Costs()
        self._stock, self._read = known, read
        self._classes: StorageClasses | None = None

    async def add(self, old: Json, plan: Plan) -> None:
        changes = any(ruling.effect is not Effect.KEEP for ruling in plan.decision.rulings)
        if plan.decision.verdict is Verdict.REFUSE:
            return
        if old["kind"] == CLAIM.kind and not changes:
            self.add_growth(old, plan.workload)
        if not (changes or plan.template_changes):
            return
        self.totals.objects += 1
        if old["kind"] == STATEFUL_SET.kind:
            await self._add_set(old, plan)
        elif old["kind"] == CLAIM.kind and plan.decision.moves_data:
            wanted = completing.with_grown_size(old, plan.workload)
            self._add_copy(old, wanted, 1)
            self._add_restarts(await self._stock.pods_on(namespace_of(wanted), name_of(old)), plan)
        elif old["kind"] in (DEPLOYMENT.kind, DAEMON_SET.kind):
            now = stock.pods_of(old)
            then = now if dig(plan.workload, "spec", "replicas") is None else stock.pods_of(plan.workload)
            self._add_restarts(None if now is None or then is None else min(now, then), plan)

    def add_growth(self, old: Json, new: Json) -> None:
        """Of a plain claim, which Kubernetes grows by itself."""
        if requested_size(old) != requested_size(new) and (more := byte_count(requested_size(new)) - _has(old)) > 0:
            self.totals.objects += 1
            self.totals.extra_bytes += more

    def _add_restarts(self, number: int | None, plan: Plan) -> None:
        if number is None:
            self.totals.not_counted.append(f"the pods of {plan.title}")
        self.totals.restarts += number or 0

    def _add_copy(self, claim: Json, wanted: Json, times: int) -> None:
        """Files that do not fit the new volume are not copied at all."""
        size = byte_count(requested_size(wanted))
        self.totals.bytes_to_copy += min(_has(claim), size) * times
        self.totals.extra_bytes += size * times

    async def _add_set(self, old: Json, plan: Plan) -> None:
        new, rulings = plan.workload, plan.decision.rulings
        if dig(new, "spec", "replicas") is None:  # it is left to an autoscaler
            new = with_value(new, ("spec", "replicas"), dig(old, "spec", "replicas"))
        staying, todo = _shared(ordinals(old), ordinals(new)), work.called_for(rulings)
        added = [one.difference.template for one in rulings if one.difference.change is Change.ADD_CLAIM]
        stopped = 0
        if added or any(one.size or one.copies_for for one in todo.claims.values()):
            stopped = await self._add_claims(old, new, todo, added, staying)
        if any(ruling.effect in RESTARTING for ruling in rulings):
            stopped = len(staying)
        elif plan.template_changes:
            stopped = max(stopped, len(staying[partition(new) :]))
        self.totals.restarts += stopped

    async def _add_claims(self, old: Json, new: Json, todo: Work, added: list[str], staying: range) -> int:
        """Gives how many running replicas are stopped for a copy."""
        listed = await self._stock.claims(namespace_of(new))
        # Without them, the first replica stands for all, since a manifest may ask for any number.
        claims = await self._assumed_claims(old, new, todo) if listed is None else listed
        each = len(ordinals(old)) if listed is None else 1
        templates, by_name = templates_by_name(new), {name_of(claim): claim for claim in claims}
        classes = await self._storage_classes(old) if todo.copies else StorageClasses(frozenset(), None)
        due = move_caller.due(new, todo, claims, classes, "", by_name, renamed=False)
        copied = {transfer.name: transfer for transfers in due.values() for transfer in transfers}
        sources = {name: one.renamed_from or Source(template=name) for name, one in todo.claims.items()}
        for claim, name, _ in move_sources.pairs(new, sources, claims):
            times = 1 if sources[name].claim or sources[name].to else each
            if transfer := copied.get(name_of(claim)):
                self._add_copy(claim, transfer.template, times)
            elif todo.claims[name].size or Misfit.SMALLER in todo.claims[name].copies_for:
                self.totals.extra_bytes += max(byte_count(requested_size(templates[name])) - _has(claim), 0) * times
        for name in added:
            there = (ordinal_in(f"{name}-{name_of(new)}", one) for one in by_name)
            lacking = len(staying) - sum(ordinal is not None and ordinal in staying for ordinal in there)
            self.totals.extra_bytes += byte_count(requested_size(templates[name])) * lacking
        if listed is None:
            return len(staying) if due else 0
        return sum(int(replica.rpartition("-")[2]) in staying for replica in due)

    async def _assumed_claims(self, old: Json, new: Json, todo: Work) -> list[Json]:
        claims = set_pods.claims_for(old, ordinals(new).start) if ordinals(old) else []
        for name in filter(None, (source.claim or source.to for source in todo.renames.values())):
            if plain := await self._stock.claim(namespace_of(new), name):
                claims.append(plain)
            else:
                self.totals.not_counted.append(f"the claim {namespace_of(new)}/{excerpt(name)}")
        default = (await self._storage_classes(old)).default if todo.copies else None
        return [
            _BOUND | (with_value(one, completing.CLASS, default) if class_of(one) is None else one) for one in claims
        ]

    async def _storage_classes(self, old: Json) -> StorageClasses:
        if self._classes is None and self._read:
            self._classes = await self._read(STATEFUL_SET.kind, FactNeeded("classes"), old)
        self._classes = self._classes or planning.ASSUMED_CLASSES
        return self._classes
