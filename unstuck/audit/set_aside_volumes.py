"""What can become of a volume after it was set aside: its PVC is wanted again, or `keepFor` runs out."""

from collections.abc import Iterator

import msgspec

from unstuck.audit import freeing, old_volumes
from unstuck.audit.cache import View
from unstuck.audit.claim_use import Demand, unseen_users
from unstuck.audit.expiry_settings import ExpirySettings
from unstuck.audit.findings import Bookkeeping, Finding, Fix, Patch
from unstuck.audit.inputs.storage import CLAIMS, VOLUMES, SetAsideMark, Volume
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import lowest
from unstuck.kube.objects import format_time
from unstuck.kube.resources import CLAIM, VOLUME
from unstuck.text import command, kubectl


def find(view: View, demand: Demand, orphans: set[str], settings: ExpirySettings) -> Iterator[Finding | Bookkeeping]:
    """`orphans` has the UIDs of the PVCs that are yet to be set aside."""
    aside = {volume.name for volume in view[VOLUMES] if volume.aside}
    claim_for = {
        one.volume: one.name for one in view[CLAIMS] if one.volume in aside and one.namespace == view.namespace
    }
    yield from old_volumes.expired(view, claim_for, settings)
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
        elif freeing.is_being_freed(volume):
            evidence = f"it is to be freed, but is still {volume.phase}: its provisioner has not deleted it"
            look = f"see what the provisioner says: {kubectl('', 'describe', 'pv', volume.name)}"
            yield Finding(volume.ref(VOLUME), volume.mode, "not-freed", evidence, None, look)
        elif volume.aside and volume.claim_uid not in orphans and not volume.changing_hands:
            is_missed = volume.aside.claim in demand and not volume.aside.moved
            wanted_as = claim_for.get(volume.name) or (volume.aside.claim if is_missed else None)
            yield from _set_aside_volume(volume, volume.aside, view, settings.keep_for, wanted_as)


def _set_aside_volume(
    volume: Volume, aside: SetAsideMark, view: View, keep_for: float | None, wanted_as: str | None
) -> Iterator[Finding | Bookkeeping]:
    target = volume.ref(VOLUME)
    put_back = Patch(target, stored.put_back(aside.reclaim_policy))
    holder, namesake = view.named(CLAIMS, volume.claim), view.named(CLAIMS, aside.claim)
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
        and not aside.moved
        and volume.phase == "Released"
        and volume.claim_uid == aside.claim_uid
        and not aside.name_reused
    ):
        evidence = f"its claim {aside.claim} was set aside on {format_time(aside.at)}, and keepFor has run out"
        expire = Fix(f"put its reclaim policy back to {aside.reclaim_policy}", (put_back,))
        if unseen := unseen_users(view):
            evidence += f"; it is kept, since these may not be read and could want it: {', '.join(unseen)}"
        expired = aside.at + keep_for
        yield Finding(target, volume.mode, "expired", evidence, expired, fix=None if unseen else expire, at_once=True)


def _restore_command(volume: Volume, aside: SetAsideMark, name: str) -> str:
    renamed = () if name == aside.claim else ("--as", name)
    return command("unstuck", "restore", "-n", volume.claim_namespace, aside.claim, *renamed, "--volume", volume.name)


def _stop_expiry(volume: Volume, aside: SetAsideMark) -> Iterator[Bookkeeping]:
    """The volume then never expires, since what asks for the name may be away for a moment, as in a reinstall."""
    if not aside.name_reused and (record := stored.decode(stored.SetAside, aside.text, annotations.SET_ASIDE)):
        text = stored.encode(msgspec.structs.replace(record, name_reused=True))
        marked = {"metadata": {"annotations": annotations.NO_RECORD | {annotations.SET_ASIDE: text}}}
        yield Bookkeeping(Patch(volume.ref(VOLUME), marked), volume.mode)
