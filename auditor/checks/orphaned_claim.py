"""Claims that outlived their StatefulSet, and the volumes that were set aside for that."""

from collections.abc import Iterator
from functools import partial

import msgspec

from auditor.checks.claim_use import EVIDENCE, Use, uses
from auditor.findings import Check, Chore, Delete, Finding, Fix, Patch, SetAside
from auditor.inputs.storage import CLAIMS, VOLUMES, Aside, Claim, Volume
from auditor.snapshot import View
from unstuck_core import annotations, stored
from unstuck_core.annotations import lowest
from unstuck_core.config import Config
from unstuck_core.kube.resources import CLAIM, VOLUME, Ref
from unstuck_core.objects import format_time
from unstuck_core.text import command, kubectl, size


def find(view: View, config: Config, now: float) -> Iterator[Finding | Chore]:
    orphans = set()
    for claim, use in uses(view, config):
        if use is Use.ORPHANED:
            orphans.add(claim.uid)
            yield _orphan(claim, view)
            if claim.unused_since is None and config.checks.orphaned_claim.after:
                yield _stamp(claim, format_time(now))
        elif claim.stamped:
            yield _stamp(claim, None)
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
            yield from _kept(volume, volume.aside, view, config)


def _stamp(claim: Claim, value: str | None) -> Chore:
    ref = Ref(CLAIM, claim.namespace, claim.name, claim.uid)
    return Chore(Patch(ref, {"metadata": {"annotations": {annotations.UNUSED_SINCE: value}}}), claim.mode, bool(value))


def _orphan(claim: Claim, view: View) -> Finding:
    target, volume = claim.ref(CLAIM), view.named(VOLUMES, claim.volume)
    # A stamp that is older than the claim was copied, as from a backup.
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
    fix = Fix(f"removed the claim and kept its volume {volume.name}; to undo: {undo}", (SetAside(target, volume.name),))
    return found("creator-gone", f"{why}; it holds {size(claim.size)}", fix=fix, size=claim.size)


def _kept(volume: Volume, aside: Aside, view: View, config: Config) -> Iterator[Finding | Chore]:
    target = volume.ref(VOLUME)
    let_go = Patch(
        target,
        {
            "metadata": {"annotations": {annotations.SET_ASIDE: None}},
            "spec": {"persistentVolumeReclaimPolicy": aside.reclaim_policy},
        },
    )
    holder, namesake = view.named(CLAIMS, volume.claim), view.named(CLAIMS, aside.claim)
    keep_for = config.checks.orphaned_claim.keep_for
    if holder and holder.uid == volume.claim_uid:
        if volume.phase == "Bound" and holder.volume == volume.name and not holder.deleted:
            evidence = f"it is marked as set aside, but the claim {holder.name} has it"
            fix = Fix(f"put its reclaim policy back to {aside.reclaim_policy}", (let_go,))
            yield Finding(target, volume.mode, "back-in-use", evidence, None, fix=fix)
    elif namesake and namesake.uid != aside.claim_uid and namesake.volume != volume.name:
        evidence = (
            f"an earlier claim of this name was set aside on {format_time(aside.at)}; "
            f"its data is on volume {volume.name}, not here"
        )
        restore = command(
            "unstuck",
            "restore",
            "-n",
            view.namespace,
            aside.claim,
            "--as",
            f"{aside.claim}-old",
            "--volume",
            volume.name,
        )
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
        if not aside.name_reused and (record := stored.decode(stored.SetAside, aside.text, annotations.SET_ASIDE)):
            text = stored.encode(msgspec.structs.replace(record, name_reused=True))
            yield Chore(Patch(target, {"metadata": {"annotations": {annotations.SET_ASIDE: text}}}), volume.mode)
    elif (
        keep_for is not None
        and volume.phase == "Released"
        and volume.claim_uid == aside.claim_uid
        and not aside.name_reused
    ):
        evidence = f"its claim {aside.claim} was set aside on {format_time(aside.at)}, and keepFor has run out"
        fix = Fix(f"put its reclaim policy back to {aside.reclaim_policy}", (let_go,))
        yield Finding(target, volume.mode, "expired", evidence, aside.at + keep_for, fix=fix, at_once=True)


CHECK = Check("orphaned-claim", lambda _: (CLAIMS, VOLUMES), EVIDENCE, find)
