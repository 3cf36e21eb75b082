"""When it is safe for a set's pods that the set is recreated. `kube/set_pods.py` has the controller's habits."""

from unstuck.errors import Waiting
from unstuck.kube.client import Kube
from unstuck.kube.objects import TEMPLATE, Json, controller_of, dig, is_deleting, labels_of, map_at, name_of, uid_of
from unstuck.kube.resources import REVISION
from unstuck.kube.set_pods import Pods, down_of, is_expected_soon, is_rolling, lacks_claims, selected_by
from unstuck.kube.statefulset import REVISION_LABEL, is_on_delete, is_parallel, ordinals, templates_by_name


def wait_until_owned(live: Json, pods: Pods) -> None:
    """A pod that the controller is still adopting could end up owned by a set that is gone, and be deleted."""
    for pod in pods.values():
        owner = controller_of(pod)
        foreign = owner and (owner["kind"], owner["name"]) != ("StatefulSet", name_of(live))
        if not foreign and not is_deleting(pod) and (owner or {}).get("uid") != uid_of(live):
            raise Waiting(f"the set has not adopted the pod {name_of(pod)} yet")


def _will_stall(live: Json, wanted: Json) -> bool:
    """Whether the new set asks for a claim that the pods lack. Its controller then stops at the lowest of them."""
    return bool(templates_by_name(wanted).keys() - templates_by_name(live).keys())


def wait_until_at_rest(live: Json, wanted: Json, pods: Pods) -> None:
    """Before a claim is added, wait for any roll or scale-up to end. A stalled controller would not finish it."""
    down = down_of(live, pods)
    # Waiting brings no pod if one is stuck, and a set with none up may need the change to start at all.
    if not _will_stall(live, wanted) or len(down) == len(ordinals(live)):
        return
    if not all(is_expected_soon(pods.get(ordinal)) for ordinal in down):
        return
    stops_at = min((n for n, pod in pods.items() if lacks_claims(pod, live)), default=ordinals(live).stop)
    for ordinal in (ordinal for ordinal in down if ordinal <= stops_at):
        if ordinal not in pods or is_deleting(pods[ordinal]):
            state = "is being replaced" if ordinal in pods else "has not been created yet"
            raise Waiting(f"the pod {name_of(live)}-{ordinal} {state}")
    if is_rolling(live, pods):
        raise Waiting("the set is rolling its pods, and one that is down when the claim is added could not return")


def end_of(live: Json, pods: Pods) -> int:
    """Only a pod below this ordinal can count as lost. A set with no pod up has lost none that is missing now."""
    span = ordinals(live)
    if len(down_of(live, pods)) < len(span):
        return span.stop
    return max((n + 1 for n, pod in pods.items() if n in span and not is_deleting(pod)), default=span.start)


async def _revisions_of(kube: Kube, live: Json, template: Json) -> set[str]:
    query = selected_by(live, REVISION)
    same = await kube.select(query, lambda one: dig(one, "data", *TEMPLATE) == {**template, "$patch": "replace"})
    return set(map(name_of, same))


async def wait_for_turn(kube: Kube, live: Json, wanted: Json, pods: Pods) -> None:
    """Under `Parallel`, the new set starts its roll at the highest pod without regard to the lower ones."""
    rolls = dig(wanted, *TEMPLATE) != dig(live, *TEMPLATE) and not is_on_delete(wanted)
    if not is_parallel(wanted) or not rolls or _will_stall(live, wanted):
        return
    # While the old set is still rolling, it could take a lower pod down at any moment after this look.
    if is_rolling(live, pods):
        raise Waiting("the set is rolling its pods, and under Parallel the new set would start a second roll")
    down = down_of(live, pods)
    if not down or down == [ordinals(live)[-1]]:
        return
    # After a rollback, the pods that are up are already as asked, and only the new set can mend the others.
    fitting = await _revisions_of(kube, live, map_at(wanted, *TEMPLATE))
    if any(labels_of(pods[n]).get(REVISION_LABEL) not in fitting for n in ordinals(live) if n not in down):
        raise Waiting(f"the pod {name_of(live)}-{down[0]} is down, and the new set would take another one down")
