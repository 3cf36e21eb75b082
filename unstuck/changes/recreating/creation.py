"""Creating a workload again, around the pods that the old one left.

Its name is free for a moment, and another writer may take it. The API server may also refuse the new workload after
all, and the old one is then put back.
"""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic

from msgspec.structs import replace

from unstuck.changes.deciding import acceptance, rewrite
from unstuck.changes.deciding.inquiry import is_over_count
from unstuck.changes.journal import Ending
from unstuck.changes.recreating import managers
from unstuck.changes.recreating.journal import R
from unstuck.changes.steps import Gone, J, Run
from unstuck.errors import Waiting
from unstuck.formats import annotations, stored
from unstuck.kube import managed_fields
from unstuck.kube.client import KubeError, unless
from unstuck.kube.objects import Json, annotations_of, format_time, is_deleting, uid_of, with_annotation
from unstuck.kube.resources import NAMESPACE, Ref


@dataclass(frozen=True)
class Creation(Generic[R]):
    run: Run[R]
    # Makes what is labelled for the first workload fit to be adopted by the second. It must be safe to repeat.
    hand_over: Callable[[Run[R], Json, Json], Awaitable[None]]
    entries: list[Json]  # the managedFields to keep
    finish: Callable[[Json], Json] = lambda new: new  # a last edit of whichever workload is created
    # Whether the workload may exist before it gets the pods. It may if it cannot start others beside them.
    can_precede_pods: bool = False

    async def create(self) -> tuple[Json, Json, Json]:
        """Creates the old workload instead if the change has been called off, or if the new one is refused.

        Gives the old workload, the wanted one, and the one that exists now.
        """
        run, journal = self.run, self.run.journal
        old = with_annotation(journal.workload, annotations.PENDING, None)
        wanted = run.rules.join(old, journal.pending)
        if not acceptance.is_in_git(old, journal.pending.manager):
            wanted = with_annotation(wanted, annotations.ACCEPT, None)
        live = await run.kube.get(run.ref)
        if not live and journal.ending is Ending.APPLIED:
            live = await self._create_wanted(old, wanted)
        if not live:
            namespace = await run.kube.get(Ref(NAMESPACE, "", run.ref.namespace))
            if not namespace or is_deleting(namespace):
                raise Gone("its namespace was deleted")
            live = await self._put_back(old, wanted)

        previous = stored.previous_of(live)
        ours = previous is not None and previous.replaced == uid_of(old)
        if journal.cause or not ours:
            for labelled_for in (old, wanted):
                await self.hand_over(run, labelled_for, live)
        if not ours and journal.ending is Ending.APPLIED and not run.rules.between(live, wanted):
            live = await self._with_way_back(old, live)
        journal.uid, journal.created_by_another = uid_of(live), not ours
        if ours:
            # Another webhook may alter the workload as it is created, so a difference alone proves no refusal.
            if journal.cause and run.rules.between(live, wanted) and journal.ending is Ending.APPLIED:
                cause = f"the new {run.rules.noun} was refused, so the old one was put back: {journal.cause}"
                journal.end(Ending.REFUSED, cause)
            with unless(409):  # the controller was quicker with its status; the next step tries again
                await managers.restore_after_create(run, self.entries, live)
        return old, wanted, live

    async def create_or_give_way(self) -> None:
        """For a kind that has nothing more to do for a workload that somebody else has created."""
        run, journal = self.run, self.run.journal
        old, wanted, live = await self.create()
        if journal.created_by_another and run.rules.between(live, wanted):
            ending = Ending.DROPPED if run.rules.between(live, old) else Ending.CANCELLED
            journal.end(ending, f"somebody else created the {run.rules.noun} meanwhile, and theirs stands")

    async def _with_way_back(self, old: Json, theirs: Json) -> Json:
        """A GitOps tool that heals itself may be the first to create what was asked for. A revert must still work."""
        run, entries = self.run, managers.without_ours(managed_fields.entries_of(theirs))
        if annotations.PREVIOUS not in annotations_of(theirs):
            patch = with_annotation({}, annotations.PREVIOUS, stored.encode(way_back(run, old)))
            patch = managed_fields.packed(patch, entries, annotations_of(theirs))
            theirs = await run.kube.patch(Ref.to(run.ref.resource, theirs), patch)
        return await managers.replace_ours(run, theirs, entries)

    async def _create_wanted(self, old: Json, wanted: Json) -> Json | None:
        """None if it is refused. The pods then keep the old labels as long as they can: Services select on them."""
        previous = replace(way_back(self.run, old), replaced=uid_of(old))
        if self.run.journal.cause:
            if self.can_precede_pods:
                return await self._unless_refused(wanted, previous)
            if not await self._unless_refused(wanted, previous, dry_run=True):
                return None
        await self.hand_over(self.run, old, wanted)
        return await self._unless_refused(wanted, previous)

    async def _unless_refused(self, wanted: Json, previous: stored.Previous, *, dry_run: bool = False) -> Json | None:
        run, journal = self.run, self.run.journal
        try:
            return await self._send(wanted, previous, dry_run=dry_run)
        except KubeError as error:
            if not _is_refusal(error):
                raise
            if not journal.cause:
                journal.cause = str(error)
                await run.save()
        return None

    async def _put_back(self, old: Json, wanted: Json) -> Json:
        journal, earlier = self.run.journal, stored.previous_of(old) or stored.Previous(fields="", at=format_time(0))
        await self.hand_over(self.run, wanted, old)
        try:
            return await self._send(old, replace(earlier, replaced=uid_of(old)))
        except KubeError as error:
            if not (_is_refusal(error) and journal.ending is Ending.APPLIED):
                raise
            both = f"the new {self.run.rules.noun} was refused ({journal.cause}), and so is the old one: {error}"
            raise KubeError(error.status, both) from None

    async def _send(self, workload: Json, previous: stored.Previous, *, dry_run: bool = False) -> Json:
        resource = self.run.ref.resource
        new = rewrite.for_create(with_annotation(workload, annotations.PREVIOUS, stored.encode(previous)))
        new = managed_fields.packed(new, managers.for_new(self.entries, new), annotations_of(new))
        try:
            return await self.run.kube.create(resource, self.finish(new), dry_run=dry_run)
        except KubeError as error:
            if is_over_count(resource, error):  # as a rule its controller has only not yet counted the old one out
                raise Waiting(f"a quota has no room for the {self.run.rules.noun} yet: {error}") from None
            raise


def way_back(run: Run[J], old: Json) -> stored.Previous:
    journal = run.journal
    spent = acceptance.is_in_git(old, journal.pending.manager) and acceptance.is_spent(journal.workload)
    fields, moved = run.rules.fingerprint(old), journal.pending.moves
    return stored.Previous(fields=fields, at=format_time(time.time()), moved=moved, spent=spent)


def _is_refusal(error: KubeError) -> bool:
    return not error.transient and error.status not in (401, 409)
