"""Creating a plain claim again under its name, with all that its deployer knows it by.

A deployer can write to the old claim until the moment that it goes. So the new one is made from its last version, and
whatever that asks for and the new claim lacks is pending on it.
"""

from typing import Any

from msgspec.structs import replace

from unstuck.changes import orders
from unstuck.changes.deciding import acceptance, stale_patches
from unstuck.changes.recreating import creation, managers
from unstuck.changes.steps import Run
from unstuck.formats import annotations, stored
from unstuck.formats.annotations import Accept
from unstuck.kube import managed_fields
from unstuck.kube.claims import (
    CLASS_ANNOTATION,
    DATA_SOURCES,
    SELECTED_NODE,
    is_of_the_binding,
    selected_node,
    volume_of,
)
from unstuck.kube.client import Kube, KubeError
from unstuck.kube.managed_fields import entries_of
from unstuck.kube.objects import (
    Json,
    annotations_of,
    digest,
    labels_of,
    name_of,
    owners_of,
    uid_of,
    with_annotation,
    with_value,
)
from unstuck.kube.resources import CLAIM, Ref
from unstuck.moves.volumes import binding

UNHELD: Json = {"labels": {annotations.HELD: None}, "annotations": {annotations.ALIVE: None}}  # a patch of metadata


def borrower_of(claim: str) -> str:
    """The claim through which the movers read its volume, if they cannot mount it before it is terminating."""
    return f"{claim[:240]}-{digest(claim)[:6]}-old"


def like(last: Json, made: Json) -> Json:
    """`made` is from `binding.claim_for`. Kubernetes reads neither a selector nor a data source of a claim that names
    its volume, but the manifest may have them.
    """
    notes = {key: value for key, value in annotations_of(last).items() if not is_of_the_binding(key)}
    notes |= {SELECTED_NODE: selected_node(made) or None, annotations.ALIVE: None}
    if notes.get(CLASS_ANNOTATION) != made["spec"]["storageClassName"]:
        notes[CLASS_ANNOTATION] = None
    used_up = {annotations.HELD} | ({annotations.PENDING} - notes.keys())
    metadata = {
        **made["metadata"],
        "labels": {key: value for key, value in labels_of(last).items() if key not in used_up},
        "annotations": {key: value for key, value in notes.items() if value is not None},
        "ownerReferences": owners_of(last),
    }
    kept = {key: last["spec"][key] for key in ("selector", *DATA_SOURCES) if key in last["spec"]}
    return _with_managers(last, {"metadata": metadata, "spec": made["spec"] | kept})


def _with_managers(last: Json, new: Json) -> Json:
    return with_value(new, ("metadata", "managedFields"), managers.for_new(entries_of(last), new))


def on_old_volume(last: Json, volume: Json) -> Json:
    return like(last, binding.claim_for(name_of(last), volume, last))


def as_changed(run: Run[Any], last: Json, made: Json) -> Json:
    """On its new volume, at the end of a change that was pending on it."""
    rules, ours, has = run.rules, run.journal.pending, stored.pending_of(last)
    new = like(rules.join(last, ours), made)
    previous = replace(creation.way_back(run, last), replaced=uid_of(last))
    new = with_annotation(stale_patches.unmarked(new), annotations.PREVIOUS, stored.encode(previous))
    if not acceptance.is_in_git(last, ours.manager):
        new = with_annotation(new, annotations.ACCEPT, None)
    asked = with_value(rules.join(last, has) if has else last, ("spec", "volumeName"), volume_of(made))
    bound = new | {"status": {"phase": "Bound"}}
    is_cancelled = not has and orders.cancels(last, run.ref, ours)  # which asks for no second stop
    if has != ours and not is_cancelled and (found := rules.between(bound, asked)):  # its manifest changed too late
        _, pending = rules.split(bound, asked, found, (has or ours).manager)
        pending = replace(pending, uid=uid_of(last), accepted=[str(Accept.MOVE_DATA)], moves=[name_of(last)])
        pending = replace(pending, requester=has.requester, at=has.at) if has else pending
        new = stored.labelled(with_annotation(new, annotations.PENDING, stored.encode(pending)) | {"kind": CLAIM.kind})
    return _with_managers(last, new)


async def carry_over(kube: Kube, last: Json, claim: Json, *, or_drop: bool) -> None:
    """A claim's UID is known only once it exists, so until this write its `pending` names the last one's.

    That write needs the webhook. `or_drop` is for a command, which is run when there may be none.
    """
    as_the_last = with_value(claim, ("metadata", "uid"), uid_of(last))
    if uid_of(claim) != uid_of(last) and (pending := stored.pending_of(as_the_last)):
        patch = with_annotation({}, annotations.PENDING, stored.encode(replace(pending, uid=uid_of(claim))))
        try:
            await kube.patch(
                ref := Ref.to(CLAIM, claim), managed_fields.packed(patch, entries_of(claim), annotations_of(claim))
            )
        except KubeError as error:
            if not or_drop or error.status in (404, 409):
                raise
            await kube.patch(ref, stored.NOT_PENDING)
