"""The steps `create`, `adopt` and `claims`: create the set again around the pods and PVCs that the old one left.

A new StatefulSet adopts the pods and ControllerRevisions that match its selector, and finds its PVCs by name. So with
the same pod template it restarts nothing. But the name is free for a moment, and another writer may take it.
"""

from contextlib import suppress
from functools import partial

from unstuck.changes.deciding.inquiry import is_over_quota
from unstuck.changes.journal import Ending
from unstuck.changes.recreating import managers
from unstuck.changes.recreating.creation import Creation
from unstuck.changes.recreating.relabelling import Relabelling
from unstuck.changes.statefulsets import claims, field_owners, kept_claims, ownership, pod_conditions, their_set
from unstuck.changes.statefulsets.journal import SetRun, StatefulSetJournal
from unstuck.changes.statefulsets.move_caller import AUDITOR
from unstuck.changes.statefulsets.rules import differences
from unstuck.errors import Waiting
from unstuck.formats import annotations
from unstuck.kube import set_pods, statefulset
from unstuck.kube.client import Kube, KubeError, unless
from unstuck.kube.objects import Json, contains, labels_of, name_of, text_at, uid_of, with_annotation, with_value
from unstuck.kube.resources import POD, REVISION, STATEFUL_SET, Ref
from unstuck.kube.statefulset import REVISION_LABEL, WHEN_DELETED
from unstuck.moves.move import Move
from unstuck.moves.steps import staging


async def create(run: SetRun) -> None:
    journal, kept = run.journal, field_owners.to_keep(run.journal)
    # The new controller would create such a claim empty. The set does not stay away until it is bound, though.
    with suppress(Waiting, KubeError):
        await kept_claims.bring_back(run, run.rules.join(journal.workload, journal.pending))
    old, wanted, live = await Creation(
        run, _relabel, kept, partial(_on_retain, journal), can_precede_pods=True
    ).create()
    if journal.created_by_another and (differences.between(live, wanted) or journal.ending is not Ending.APPLIED):
        their_set.give_way(journal, old, wanted, live, run.inquiry.config)


def _on_retain(journal: StatefulSetJournal, new: Json) -> Json:
    announced = with_annotation(new, annotations.RETAINED, "true" if journal.policy else None)
    return with_value(announced, WHEN_DELETED, "Retain")


async def _relabel(run: SetRun, source: Json, target: Json) -> None:
    """Give the pods and revisions of one set the labels that the other's selector needs, or it never adopts them."""
    kube = run.kube
    if statefulset.frozen_fields(source)["selector"] == statefulset.frozen_fields(target)["selector"]:
        return
    relabelling = Relabelling(run.journal.workload, source, target)
    for resource, patch_for in ((REVISION, relabelling.for_history), (POD, relabelling.for_adopted_pod)):
        for found in await set_pods.parts_of(kube, source, resource):
            if not contains(found, patch := patch_for(found)):
                with unless(404):
                    await kube.patch(Ref.to(resource, found, unchanged=False), patch)


async def adopt(run: SetRun) -> None:
    if run.journal.uid != uid_of(run.journal.workload):
        run.live = await managers.restore_after_create(run, field_owners.to_keep(run.journal), run.live)
    await ownership.wait_until_observed(run.kube, run.live)
    pod_conditions.wait_until_owned(run.live, await set_pods.pods_of(run.kube, run.live))
    try:
        await kept_claims.bring_back(run, run.live)
    except KubeError as error:
        if run.journal.moving and is_over_quota(str(error)):  # a replica's own claim comes before the move's
            await staging.discard(Move(run, AUDITOR), but=set())
        raise
    await ownership.restore(run)


def has_something_to_pass_on(journal: StatefulSetJournal) -> bool:
    may_have_partition = journal.created_by_another or statefulset.partition(journal.workload) > 0
    return may_have_partition or any(
        todo.labels or todo.annotations or todo.attributes_class for todo in journal.work.claims.values()
    )


async def pass_on(run: SetRun) -> None:
    """What Kubernetes does not carry over by itself: the current revision, and what is new in a claim template."""
    await _keep_current_revision(run.kube, run.journal, run.live)
    await claims.relabel(run.kube, run.live, run.journal.work)
    await claims.retune(run)


async def _keep_current_revision(kube: Kube, journal: StatefulSetJournal, live: Json) -> None:
    """A new set takes its template for the current revision, and would restart pods below a partition on it.

    No rollout is under way at the delete, but a new template can still land on the terminating set.
    """
    current = text_at(journal.workload, "status", "currentRevision")
    if not statefulset.partition(live) or journal.uid == uid_of(journal.workload):
        return
    await ownership.wait_until_observed(kube, live)
    if text_at(live, "status", "currentRevision") == current:
        return
    below = statefulset.ordinals(live)[: statefulset.partition(live)]
    waiting = [pod for ordinal, pod in (await set_pods.pods_of(kube, live)).items() if ordinal in below]
    in_use = current in {labels_of(pod).get(REVISION_LABEL) for pod in waiting}
    if in_use and current in map(name_of, await set_pods.parts_of(kube, live, REVISION)):
        # With observedGeneration reset, the next try waits until the controller has written the status itself.
        status = {"currentRevision": current, "observedGeneration": 0}
        await kube.patch(Ref.to(STATEFUL_SET, live), {"status": status}, "status")
        raise Waiting("the new set is being told which revision is current")
