"""PVCs that have outlived their StatefulSet, and the volumes that were set aside when such a PVC was deleted.

By default, deleting a StatefulSet leaves its PVCs behind, and nothing records when that was. The condition `Unused`
does not, since the PVC of a replica that was scaled away has it while its set exists. So the auditor writes the time
into the annotation `unused-since`, where it survives a restart.
"""

from collections.abc import Iterator
from functools import partial

from unstuck.audit import set_aside_volumes
from unstuck.audit.cache import View
from unstuck.audit.check import Check, Right
from unstuck.audit.claim_use import CLAIM_USERS, RARELY_READABLE, Demand, Use, not_in_use, unseen_users
from unstuck.audit.expiry_settings import ExpirySettings
from unstuck.audit.findings import Bookkeeping, Delete, Finding, Fix, Patch, SetClaimAside, latest
from unstuck.audit.inputs.storage import CLAIMS, VOLUMES, PersistentVolumeClaim
from unstuck.audit.orphan_proof import Siblings, doubt_about
from unstuck.formats import annotations
from unstuck.formats.annotations import lowest
from unstuck.kube.objects import format_time
from unstuck.kube.resources import CLAIM, VOLUME, Ref
from unstuck.text import command, kubectl, size


def find(view: View, settings: ExpirySettings, now: float) -> Iterator[Finding | Bookkeeping]:
    demand, siblings = Demand.of(view), Siblings(view)
    unseen = unseen_users(view) + [VOLUME.full_name] * view.lacks(VOLUMES)
    orphans = [claim for claim, use in not_in_use(view, settings, demand) if use is Use.ORPHANED]
    timed = set()  # the UIDs of those whose `unused-since` is to stay
    for claim in orphans:
        doubt = doubt_about(claim, siblings)
        yield _orphan(claim, view, doubt, unseen)
        if unseen or not doubt:
            timed.add(claim.uid)
        if settings.after and not (unseen or doubt) and _since(claim) is None:
            yield _set_unused_since(claim, format_time(now))
    for claim in view[CLAIMS]:
        if (
            claim.has_unused_since
            and claim.uid not in timed
            and claim.namespace == view.namespace
            and not claim.deleted
        ):
            yield _set_unused_since(claim, None)
    yield from set_aside_volumes.find(view, demand, {claim.uid for claim in orphans}, settings)


def _since(claim: PersistentVolumeClaim) -> float | None:
    # An `unused-since` that is older than the PVC was copied from another one, as by a restore from a backup.
    return latest(claim.unused_since, claim.created, claim.mounted_at or claim.unmounted_at or 0)


def _set_unused_since(claim: PersistentVolumeClaim, value: str | None) -> Bookkeeping:
    ref = Ref(CLAIM, claim.namespace, claim.name, claim.uid)
    return Bookkeeping(
        Patch(ref, {"metadata": {"annotations": {annotations.UNUSED_SINCE: value}}}), claim.mode, bool(value)
    )


def _orphan(claim: PersistentVolumeClaim, view: View, doubt: str, unseen: list[str]) -> Finding:
    target, volume = claim.ref(CLAIM), view.named(VOLUMES, claim.volume)
    found = partial(
        Finding,
        target,
        lowest(claim.mode, volume.mode) if volume else claim.mode,
        since=_since(claim),
        watched=True,
        needs_naming=bool(doubt),
        size=0 if claim.never_bound else claim.size,
    )
    why = "nothing mounts or names it, and no StatefulSet would make a claim of this name; "
    why += "it never bound" if claim.never_bound else f"it holds {size(claim.size)}"
    why += f". But {doubt}, so it is fixed only if you name it" if doubt else ""
    look = f"look at it: {kubectl(claim.namespace, 'describe', 'pvc', claim.name)}"
    if claim.never_bound and claim.has_data_source:
        return found("has-data-source", f"{why}. It has a data source, and may still be filled from that", remedy=look)
    if unseen:
        again = command("unstuck", "audit", "-n", claim.namespace, "--object", f"{CLAIM.kind}/{claim.name}")
        evidence = f"{why}. Only somebody who may read these can fix it: {', '.join(unseen)}"
        return found("not-checked", evidence, remedy=f"ask an administrator to look at it: {again}")
    if claim.never_bound:
        delete = Fix("deleted the claim, which never bound", (Delete(target),))
        return found("unproven" if doubt else "never-bound", why, fix=delete)
    if not volume or volume.claim_uid != claim.uid or volume.deleted or volume.newer_format:
        return found("volume-unclear", f"{why}. Its volume {claim.volume} cannot be set aside", remedy=look)
    undo = command("unstuck", "restore", "-n", claim.namespace, claim.name)
    fix = Fix(
        f"removed the claim and kept its volume {volume.name}; to undo: {undo}", (SetClaimAside(target, volume.name),)
    )
    return found("unproven" if doubt else "creator-gone", why, fix=fix)


CHECK = Check(
    id="orphaned-claim",
    settings=ExpirySettings,
    examines=(CLAIMS, VOLUMES),
    also_reads=CLAIM_USERS,
    can_lack=(VOLUME, *(source.resource for source in RARELY_READABLE)),
    find=find,
    rights_to_fix=(Right(CLAIM, ("get", "patch", "delete")), Right(VOLUME, ("get", "patch"))),
    rights_if_ordered=(Right(VOLUME, ("get", "patch")),),
    finds="a claim whose StatefulSet is gone",
    after_counts_from="the annotation `unused-since`",
    fix="delete the claim and keep its volume",
    position=50,
)
