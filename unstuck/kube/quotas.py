"""Whether the namespace's ResourceQuotas have room for the claims without which a replica could not start again.

A dry run cannot tell, since it counts the claims that are deleted first.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from unstuck.kube.claims import StorageClasses, class_of, requested_size
from unstuck.kube.client import Kube, Query, unless
from unstuck.kube.objects import Json, dig, map_at, name_of, quantity, with_value
from unstuck.kube.resources import CLAIM, QUOTA, STORAGE_CLASS

_ONE = quantity(1)


async def why_no_room(
    kube: Kube, namespace: str, coming: Sequence[Json], goes: Callable[[Json], bool] = lambda claim: False
) -> str | None:
    """A claim that is `coming` takes the place of any that has its name."""
    if not coming:
        return None
    quotas = []
    with unless(403):
        quotas = await kube.select(Query(QUOTA, namespace), lambda one: not dig(one, "spec", "scopeSelector"))
    if not quotas:
        return None
    default, names = StorageClasses.of(await kube.select(Query(STORAGE_CLASS))).default, set(map(name_of, coming))
    asked = _usage(
        one if class_of(one) is not None else with_value(one, ("spec", "storageClassName"), default) for one in coming
    )
    used = _usage(await kube.select(Query(CLAIM, namespace), lambda one: name_of(one) not in names and not goes(one)))
    for quota in quotas:
        for key, hard in map_at(quota, "spec", "hard").items():
            if asked[key] and used[key] + asked[key] > quantity(hard):
                return f"the ResourceQuota {name_of(quota)} has no room for the claim {min(names)} ({key}: {hard})"
    return None


def _usage(claims: Iterable[Json]) -> Counter[str]:
    total: Counter[str] = Counter()
    for claim in claims:
        size = max(quantity(requested_size(claim)), quantity(dig(claim, "status", "allocatedResources", "storage")))
        total["count/persistentvolumeclaims"] += _ONE
        for prefix in ("", f"{class_of(claim)}.storageclass.storage.k8s.io/"):
            total.update({f"{prefix}persistentvolumeclaims": _ONE, f"{prefix}requests.storage": size})
    return total
