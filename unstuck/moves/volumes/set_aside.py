"""Setting a PVC aside, which deletes it and keeps its volume, and restoring it. Every step is safe to repeat.

Under the reclaim policy `Delete`, deleting a PVC destroys its data, so the volume is first put on `Retain`. It
then stays `Released`, and binds to nothing while its `claimRef` holds the UID of the old PVC. A restore points
the `claimRef` at the new name with no UID, creates the PVC, and puts the reclaim policy back once the two are bound.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from unstuck.errors import UnstuckError
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import Mode
from unstuck.kube import events, prune_marks
from unstuck.kube.claims import command_to_retain
from unstuck.kube.client import Kube, KubeError, Query, unless
from unstuck.kube.objects import (
    Json,
    annotations_of,
    dig,
    is_deleting,
    labels_of,
    map_at,
    name_of,
    namespace_of,
    text_at,
    uid_of,
    with_annotation,
)
from unstuck.kube.resources import CLAIM, VOLUME, Ref
from unstuck.moves.volumes import policy
from unstuck.text import command, quoted

_BIND_SECONDS = 60


async def set_aside(
    kube: Kube, claim_ref: Ref, volume_name: str, still_orphaned: Callable[[Ref], Awaitable[Ref | None]]
) -> None:
    """`still_orphaned` may annotate the PVC, so it returns the version to delete."""
    volume_ref = Ref(VOLUME, "", volume_name)
    claim, volume = await kube.get(claim_ref), await kube.get(volume_ref)
    if not claim:
        raise KubeError(404, f"{claim_ref} has gone")
    if not volume or uid_of(claim) != claim_ref.uid or text_at(volume, "spec", "claimRef", "uid") != claim_ref.uid:
        raise KubeError(409, f"{claim_ref} is no longer bound to {volume_name}")
    marked = await policy.set_aside(kube, volume, with_annotation(claim, annotations.REMOVING, None))

    # Check once more. A pod that begins to use the PVC does not change the PVC, so no precondition would notice it.
    orphaned = await still_orphaned(claim_ref)
    volume = await kube.get(volume_ref)
    if not volume or volume["spec"][stored.POLICY] != "Retain" or stored.record_on(volume) != stored.record_on(marked):
        raise UnstuckError(f"volume {volume_name} did not stay on Retain, so the claim was not deleted")
    if orphaned:
        with unless(409):
            await kube.delete(orphaned)
            return
    claim = await kube.get(claim_ref)
    if claim and uid_of(claim) == claim_ref.uid and not is_deleting(claim):
        await policy.put_back(kube, volume)
    raise KubeError(409, f"{claim_ref} changed while it was being set aside")


async def restore(kube: Kube, namespace: str, name: str, new_name: str, volume_name: str | None) -> str:
    """Returns the name of the volume that the PVC is then bound to."""
    ref = Ref(CLAIM, namespace, new_name)
    found = await _find(kube, namespace, name, volume_name)
    if not found:
        claim = await kube.get(ref)
        if done := annotations_of(claim).get(annotations.RESTORED_FROM):
            return str(done)
        raise UnstuckError(
            f"no volume is set aside for the claim {quoted(name)} in {namespace}. See: {command('unstuck', 'status')}"
        )
    volume, record = found
    volume_ref = Ref.to(VOLUME, volume, unchanged=False)
    deadline = time.monotonic() + _BIND_SECONDS
    while time.monotonic() < deadline:
        with unless(409):
            if await _advance(kube, volume_ref, record, ref):
                await events.record(
                    kube,
                    Ref.to(CLAIM, await kube.get(ref) or {}),
                    "Restored",
                    f"restored onto volume {volume_ref.name}",
                )
                return volume_ref.name
        await asyncio.sleep(0.1)
    raise UnstuckError(f"{ref} has not bound to {volume_ref.name} yet. The volume is still kept; run this again.")


async def _find(kube: Kube, namespace: str, name: str, volume_name: str | None) -> tuple[Json, stored.SetAside] | None:
    found = []
    for volume in await kube.select(Query(VOLUME), stored.has_record):
        claim_ref = map_at(volume, "spec", "claimRef")
        # A newer format is an error only on the volume that is asked for.
        with suppress(
            *([] if (claim_ref.get("namespace"), claim_ref.get("name")) == (namespace, name) else [stored.NewerFormat])
        ):
            record = stored.set_aside_of(volume)
            if record and (namespace_of(record.claim), name_of(record.claim)) == (namespace, name):
                found.append((volume, record))
    found = [(volume, record) for volume, record in found if volume_name in (None, name_of(volume))]
    if len(found) > 1:
        choices = ", ".join(f"{name_of(volume)} (set aside {record.at})" for volume, record in found)
        raise UnstuckError(f"several volumes were set aside for this claim; choose one with --volume: {choices}")
    return found[0] if found else None


async def _advance(kube: Kube, volume_ref: Ref, record: stored.SetAside, ref: Ref) -> bool:
    """Takes the next step of a restore. Returns whether it was the last."""
    volume, claim = await kube.get(volume_ref), await kube.get(ref)
    if not volume:
        raise UnstuckError(f"{volume_ref} has been deleted")
    bound_to = map_at(volume, "spec", "claimRef")
    if claim and (is_deleting(claim) or text_at(claim, "spec", "volumeName") != volume_ref.name):
        state = "is still being deleted" if is_deleting(claim) else "exists, and is never replaced"
        raise UnstuckError(f"{ref} {state}. Choose another name with --as.")
    if claim and bound_to.get("uid") == uid_of(claim):
        if text_at(claim, "status", "phase") != "Bound":
            return False
        await policy.put_back(kube, volume, record.reclaim_policy)
        return True
    if bound_to.get("uid") or bound_to.get("name") != ref.name:
        holder = await kube.get(Ref(CLAIM, bound_to["namespace"], bound_to["name"])) if bound_to else None
        if holder and text_at(holder, "spec", "volumeName") == volume_ref.name and name_of(holder) != ref.name:
            raise UnstuckError(f"{volume_ref} still belongs to the claim {quoted(name_of(holder))}")
        if volume["spec"][stored.POLICY] == "Delete":  # the claim could be bound to a disk that is about to go
            keep = command_to_retain(volume_ref.name)
            raise UnstuckError(f"{volume_ref} is being freed. If its disk is still there, first run: {keep}")
        # With a name and no UID, the volume is reserved for this PVC alone.
        reserved = {"namespace": ref.namespace, "name": ref.name, "uid": None, "resourceVersion": None}
        await kube.patch(Ref.to(VOLUME, volume), {"spec": {"claimRef": reserved}})
    elif not claim and text_at(volume, "status", "phase") == "Available":
        await kube.create(CLAIM, _new_claim(record.claim, volume, ref))
    return False


def _new_claim(old: Json, volume: Json, ref: Ref) -> Json:
    notes = {**annotations_of(old), annotations.MODE: Mode.REPORT, annotations.RESTORED_FROM: name_of(volume)}
    spec = {
        key: value
        for key, value in map_at(old, "spec").items()
        if key not in ("dataSource", "dataSourceRef", "selector")
    }
    # If an expansion never finished, the old PVC asked for more than the volume has, and a copy would never bind.
    spec |= {
        "volumeName": name_of(volume),
        "resources": {"requests": {"storage": dig(volume, "spec", "capacity", "storage")}},
    }
    metadata = {"namespace": ref.namespace, "name": ref.name, "labels": labels_of(old), "annotations": notes}
    # It has the labels by which Argo CD may track a set's claims, but is in no manifest.
    return prune_marks.marked({"metadata": metadata, "spec": spec})
