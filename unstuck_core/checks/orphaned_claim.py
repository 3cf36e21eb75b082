"""PVCs that have outlived their StatefulSet, and the volumes that were set aside when such a PVC was deleted.

By default, deleting a StatefulSet leaves its PVCs behind, and Kubernetes does not record since when a PVC has been
unused. The auditor therefore writes that time into the annotation `unused-since`, where it survives a restart.
"""

from collections.abc import Iterator
from functools import partial

import msgspec
from pydantic import Field

from unstuck_core import annotations, stored
from unstuck_core.annotations import lowest
from unstuck_core.audit.check import Check, Right
from unstuck_core.audit.claim_use import CLAIM_USERS, ClaimSettings, Demand, Use, not_in_use
from unstuck_core.audit.findings import Bookkeeping, Delete, Finding, Fix, Patch, SetClaimAside
from unstuck_core.audit.inputs.storage import CLAIMS, VOLUMES, PersistentVolumeClaim, SetAsideMark, Volume
from unstuck_core.audit.snapshot import View
from unstuck_core.kube.resources import CLAIM, VOLUME, Ref
from unstuck_core.objects import format_time
from unstuck_core.settings import DurationOrForever
from unstuck_core.text import command, kubectl, size


class OrphanedClaimSettings(ClaimSettings):
    keep_for: DurationOrForever = Field(None, description="how long a volume stays set aside")


def find(view: View, settings: OrphanedClaimSettings, now: float) -> Iterator[Finding | Bookkeeping]:
    orphans, demand = set(), Demand.of(view)
    for claim, use in not_in_use(view, settings, demand):
        if use is Use.ORPHANED:
            orphans.add(claim.uid)
            yield _orphan(claim, view)
            if claim.unused_since is None and settings.after:
                yield _set_unused_since(claim, format_time(now))
    for claim in view[CLAIMS]:
        if (
            claim.has_unused_since
            and claim.uid not in orphans
            and claim.namespace == view.namespace
            and not claim.deleted
        ):
            yield _set_unused_since(claim, None)
    aside = {volume.name for volume in view[VOLUMES] if volume.aside}
    claim_for = {
        one.volume: one.name for one in view[CLAIMS] if one.volume in aside and one.namespace == view.namespace
    }
    for volume in view[VOLUMES]:
        if volume.newer_format:
            yield Finding(
                volume.ref(VOLUME),
                volume.mode,
                "newer-format",
                volume.newer_format,
                None,
                "upgrade kube-unstuck",
                at_once=True,
            )
        elif volume.aside and volume.claim_uid not in orphans:
            is_missed = volume.aside.claim in demand and not volume.aside.moved
            wanted_as = claim_for.get(volume.name) or (volume.aside.claim if is_missed else None)
            yield from _set_aside_volume(volume, volume.aside, view, settings, wanted_as)


def _set_unused_since(claim: PersistentVolumeClaim, value: str | None) -> Bookkeeping:
    ref = Ref(CLAIM, claim.namespace, claim.name, claim.uid)
    return Bookkeeping(
        Patch(ref, {"metadata": {"annotations": {annotations.UNUSED_SINCE: value}}}), claim.mode, bool(value)
    )


def _orphan(claim: PersistentVolumeClaim, view: View) -> Finding:
    target, volume = claim.ref(CLAIM), view.named(VOLUMES, claim.volume)
    # An `unused-since` that is older than the PVC was copied from another one, as by a restore from a backup.
    since = claim.unused_since and max(claim.unused_since, claim.created)
    found = partial(
        Finding, target, lowest(claim.mode, volume.mode) if volume else claim.mode, since=since, watched=True
    )
    why = "nothing mounts or names it, and no StatefulSet would make a claim of this name"
    if claim.never_bound:
        return found(
            "never-bound", f"{why}; it never bound", fix=Fix("deleted the claim, which never bound", (Delete(target),))
        )
    if not volume or volume.claim_uid != claim.uid or volume.deleted or volume.newer_format:
        remedy = f"look at it: {kubectl(claim.namespace, 'describe', 'pvc', claim.name)}"
        return found(
            "volume-unclear", f"{why}; its volume {claim.volume} cannot be set aside", remedy=remedy, size=claim.size
        )
    undo = command("unstuck", "restore", "-n", claim.namespace, claim.name)
    fix = Fix(
        f"removed the claim and kept its volume {volume.name}; to undo: {undo}", (SetClaimAside(target, volume.name),)
    )
    return found("creator-gone", f"{why}; it holds {size(claim.size)}", fix=fix, size=claim.size)


def _set_aside_volume(
    volume: Volume, aside: SetAsideMark, view: View, settings: OrphanedClaimSettings, wanted_as: str | None
) -> Iterator[Finding | Bookkeeping]:
    target = volume.ref(VOLUME)
    put_back = Patch(
        target,
        {
            "metadata": {"annotations": {annotations.SET_ASIDE: None}},
            "spec": {"persistentVolumeReclaimPolicy": aside.reclaim_policy},
        },
    )
    holder, namesake = view.named(CLAIMS, volume.claim), view.named(CLAIMS, aside.claim)
    keep_for = settings.keep_for
    if holder and holder.uid == volume.claim_uid:
        is_being_moved = aside.moved and holder.uid == aside.claim_uid
        if volume.phase == "Bound" and holder.volume == volume.name and not holder.deleted and not is_being_moved:
            evidence = f"it is marked as set aside, but the claim {holder.name} has it"
            fix = Fix(f"put its reclaim policy back to {aside.reclaim_policy}", (put_back,))
            yield Finding(target, volume.mode, "back-in-use", evidence, None, fix=fix)
    elif namesake and namesake.uid != aside.claim_uid and namesake.volume != volume.name and not aside.moved:
        evidence = (
            f"an earlier claim of this name was set aside on {format_time(aside.at)}; "
            f"its data is on volume {volume.name}, not here"
        )
        restore = _restore_command(volume, aside, f"{aside.claim}-old")
        mode = lowest(namesake.mode, volume.mode)
        yield Finding(
            namesake.ref(CLAIM),
            mode,
            "name-reused",
            evidence,
            namesake.created,
            restore,
            at_once=True,
            detail=volume.name,
        )
        yield from _stop_expiry(volume, aside)
    elif wanted_as:
        evidence = (
            f"its claim {aside.claim} was set aside on {format_time(aside.at)}, "
            f"and a pod, a workload or a claim in {view.namespace} asks for it again"
        )
        restore = _restore_command(volume, aside, wanted_as)
        yield Finding(target, volume.mode, "wanted-again", evidence, aside.at, restore, at_once=True)
        yield from _stop_expiry(volume, aside)
    elif (
        keep_for is not None
        and volume.phase == "Released"
        and volume.claim_uid == aside.claim_uid
        and not aside.name_reused
    ):
        evidence = f"its claim {aside.claim} was set aside on {format_time(aside.at)}, and keepFor has run out"
        fix = Fix(f"put its reclaim policy back to {aside.reclaim_policy}", (put_back,))
        yield Finding(target, volume.mode, "expired", evidence, aside.at + keep_for, fix=fix, at_once=True)


def _restore_command(volume: Volume, aside: SetAsideMark, name: str) -> str:
    renamed = () if name == aside.claim else ("--as", name)
    return command("unstuck", "restore", "-n", volume.claim_namespace, aside.claim, *renamed, "--volume", volume.name)


def _stop_expiry(volume: Volume, aside: SetAsideMark) -> Iterator[Bookkeeping]:
    """The volume then never expires, since what asks for the name may be away for a moment, as in a reinstall."""
    if not aside.name_reused and (record := stored.decode(stored.SetAside, aside.text, annotations.SET_ASIDE)):
        text = stored.encode(msgspec.structs.replace(record, name_reused=True))
        marked = {"metadata": {"annotations": {annotations.SET_ASIDE: text}}}
        yield Bookkeeping(Patch(volume.ref(VOLUME), marked), volume.mode)


CHECK = Check(
    id="orphaned-claim",
    settings=OrphanedClaimSettings,
    examines=(CLAIMS, VOLUMES),
    also_reads=CLAIM_USERS,
    find=find,
    rights_to_fix=(Right(CLAIM, ("get", "patch", "delete")), Right(VOLUME, ("get", "patch"))),
    finds="a PVC whose StatefulSet is gone",
    after_counts_from="the annotation `unused-since`",
    fix="delete the PVC and keep its volume",
    position=50,
)
