"""Creating the pods that a stalled controller does not.

The controller stops at the lowest pod that lacks one of the set's claims (see `set_pods`), so it replaces no pod above
that one which is evicted or fails. Going on with the lower pods would take a second replica down. So the auditor
creates that pod, as the controller would, and the controller then takes it for one of its own.
"""

from unstuck.changes import progress
from unstuck.changes.deciding.decision import Change
from unstuck.changes.statefulsets.journal import SetRun
from unstuck.changes.steps import Proposal, Write
from unstuck.kube import set_pods
from unstuck.kube.claims import is_reservation
from unstuck.kube.client import KubeError, unless
from unstuck.kube.objects import (
    TEMPLATE,
    Json,
    annotations_of,
    finalizers_of,
    has_finished,
    is_deleting,
    is_observed,
    labels_of,
    map_at,
    maps_at,
    name_of,
    namespace_of,
    text_at,
    uid_of,
)
from unstuck.kube.resources import CLAIM, POD, STATEFUL_SET, Ref
from unstuck.kube.statefulset import REVISION_LABEL, is_parallel, ordinals, partition, templates_by_name


def _adds_claim(proposal: Proposal) -> bool:
    return Change.ADD_CLAIM in proposal.changes


# Whoever may create the set has its controller do the same.
WRITES = tuple(
    Write(verb, resource, when=_adds_claim, bookkeeping=True, for_moves=verb == "create")
    for verb, resource in (("create", POD), ("create", CLAIM), ("delete", POD))
)


async def bring_back(run: SetRun) -> None:
    """It never waits, so that it holds up no newer change. If it is refused, `run.attempt` says why."""
    if not run.inquiry.config.statefulsets.move_data or uid_of(run.live) != run.journal.uid or is_deleting(run.live):
        return
    live, existing = run.live, await set_pods.pods_of(run.kube, run.live)
    stalls_at = min(
        (n for n, pod in existing.items() if n in ordinals(live) and set_pods.lacks_claims(pod, live)), default=None
    )
    if stalls_at is None or not is_observed(live) or partition(live):
        return
    down = set_pods.down_of(live, existing)
    for ordinal in down if is_parallel(live) else down[:1]:
        if ordinal <= stalls_at:
            continue
        pod = existing.get(ordinal)
        try:
            if not pod:
                await _create(run, ordinal)
            elif has_finished(pod) and not is_deleting(pod):
                with unless(404):
                    await run.kube.delete(Ref.to(POD, pod))
        except KubeError as error:
            if error.transient or error.status == 409:
                raise
            run.attempt.refusal = f" (creating it was refused: {error})"


async def with_added_claims(run: SetRun, ordinal: int) -> list[Json]:
    """Creates those that the replica lacks, but for those that are renamed. Gives each, or {} if it is missing."""
    found = []
    for template, wanted in zip(templates_by_name(run.live), set_pods.claims_for(run.live, ordinal), strict=True):
        claim = await run.kube.get(Ref.to(CLAIM, wanted)) or {}
        found.append(claim if claim or template in run.journal.work.renames else await run.kube.create(CLAIM, wanted))
    return found


async def _create(run: SetRun, ordinal: int) -> None:
    claims = await with_added_claims(run, ordinal)
    if not all(claim and not is_deleting(claim) and not is_reservation(claim) for claim in claims):
        return  # a rename comes to it next
    made = await run.kube.create(POD, pod_for(run.live, ordinal))
    await run.tell(progress.CREATED, f"{name_of(made)} was created, since the controller is waiting at a lower pod")


def pod_for(live: Json, ordinal: int) -> Json:
    template, name = map_at(live, *TEMPLATE), f"{name_of(live)}-{ordinal}"
    identity = {
        REVISION_LABEL: text_at(live, "status", "updateRevision"),
        "statefulset.kubernetes.io/pod-name": name,
        "apps.kubernetes.io/pod-index": str(ordinal),
    }
    owner = {
        "apiVersion": STATEFUL_SET.api_version,
        "kind": STATEFUL_SET.kind,
        "name": name_of(live),
        "uid": uid_of(live),
    }
    claims = templates_by_name(live)
    volumes = [{"name": one, "persistentVolumeClaim": {"claimName": f"{one}-{name}"}} for one in claims]
    volumes += [one for one in maps_at(template, "spec", "volumes") if one["name"] not in claims]
    return {
        "metadata": {
            "namespace": namespace_of(live),
            "name": name,
            "generateName": f"{name_of(live)}-",
            "labels": labels_of(template) | identity,
            "annotations": annotations_of(template),
            "finalizers": finalizers_of(template),
            "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
        },
        "spec": template["spec"]
        | {"hostname": name, "subdomain": text_at(live, "spec", "serviceName"), "volumes": volumes},
    }
