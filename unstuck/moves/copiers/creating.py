"""Creating a mover in a form that the namespace admits, and that keeps no drain and no eviction from going on."""

from unstuck.kube import selectors
from unstuck.kube.client import Query, unless
from unstuck.kube.objects import Json, dig, map_at, name_of, uid_of, union
from unstuck.kube.resources import CLAIM, DISRUPTION_BUDGET, POD
from unstuck.moves.copiers import pairing
from unstuck.moves.copiers.places import Places
from unstuck.moves.move import Move
from unstuck.moves.pods import Errand, PodDesign
from unstuck_mover.protocol import Task


async def create(places: Places, errand: Errand) -> Json:
    """As root if the namespace admits that, and else as the holder's user."""
    move, first = places.move, places.due[0]
    design, placement = PodDesign.of(move, places.usage), await places.of(errand)
    claim = await move.get(CLAIM, first.staging) or first.claim
    owner = {"apiVersion": CLAIM.api_version, "kind": CLAIM.kind, "name": name_of(claim), "uid": uid_of(claim)}
    if errand.apart:
        await pairing.admit(move, owner)
    labels = design.labels | (pairing.label_for(owner) if errand.apart else {})
    # `kubectl drain` refuses to evict a pod that has no controller.
    metadata = {"labels": labels, "ownerReferences": [owner | {"controller": not await _is_counted(move, labels)}]}

    def candidates(*, read_only: bool = False) -> list[Json]:
        pods = (design.mover(errand, placement, as_root=as_root, read_only=read_only) for as_root in (True, False))
        return [union(pod, {"metadata": metadata}) for pod in pods]

    what = f"the {'reader' if Task.SERVE in errand.tasks else 'mover'} of {move.name}"
    admitted = await move.create(POD, what, *candidates(), dry_run=True) if errand.sources else {}
    return await move.create(POD, what, *candidates(read_only="fsGroup" in map_at(admitted, "spec", "securityContext")))


async def _is_counted(move: Move, labels: Json) -> bool:
    """Whether a disruption budget would ask the pod's controller for its replicas. If that has none to give, as a
    claim has not, the budget allows no eviction at all.
    """

    def counts(budget: Json) -> bool:
        spec, selector = budget["spec"], dig(budget, "spec", "selector")
        needs_scale = "maxUnavailable" in spec or isinstance(spec.get("minAvailable"), str)
        return needs_scale and selector is not None and selectors.selects(selector, labels)

    with unless(403):
        return bool(await move.kube.select(Query(DISRUPTION_BUDGET, move.namespace), counts))
    return False
