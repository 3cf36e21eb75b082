"""Planning the update of a plain claim, a Job or a Service, as the webhook would get it from an apply."""

from unstuck.changes.deciding.facts import Facts
from unstuck.frozen.update import Update
from unstuck.kube import managed_fields
from unstuck.kube.objects import Json, dig, map_at, with_value
from unstuck.kube.resources import CLAIM, JOB, SERVICE
from unstuck.plan import planning
from unstuck.plan.planning import Plan, ReadFact, Terms

KINDS = (CLAIM.kind, JOB.kind, SERVICE.kind)
_SEND_IT_WHOLE = ("kubectl-create", "kubectl-replace")


async def plan(old: Json, manifest: Json, update: Update, terms: Terms, read: ReadFact | None) -> Plan | None:
    """None if no immutable field changes, or if kube-unstuck leaves the answer to Kubernetes."""
    before = update.old | {"metadata": old["metadata"] | {"namespace": manifest["metadata"]["namespace"]}}
    after = update.new | {"metadata": planning.as_applied(old, manifest)["metadata"]}
    for key in ("uid", "managedFields", "ownerReferences"):
        after = with_value(after, ("metadata", key), dig(old, "metadata", key))
    if manifest["kind"] == SERVICE.kind:  # whether it still says `None` matters
        after = with_value(after, ("spec", "clusterIP"), dig(update.unfilled, "spec", "clusterIP"))
    if manifest["kind"] == CLAIM.kind and _is_replaced(old):
        for key in {"volumeName", "storageClassName"} - map_at(manifest, "spec").keys():
            after = with_value(after, ("spec", key), None)
    facts = Facts(minor=update.minor, expands=update.class_expands)
    found = await planning.ask(before, after, terms, read, facts)
    return found if found.decision.differences and not found.decision.silent else None


def may_differ_unrefused(old: Json) -> bool:
    """Whether the webhook may have something to do although Kubernetes would accept an apply."""
    return dig(old, "spec", "clusterIP") == "None" or _is_replaced(old)


def _is_replaced(claim: Json) -> bool:
    """Whether nobody has ever applied it, so that its manifest is most likely given to `kubectl replace`."""
    owners = managed_fields.owners(managed_fields.entries_of(claim), ("spec", "accessModes"))
    return (
        bool(owners) and all(one.manager in _SEND_IT_WHOLE for one in owners) and not managed_fields.last_applied(claim)
    )
