"""What Helm and Argo CD, the deployers, are doing to a workload.

To them an admitted update has succeeded, although its change is still pending. They may go on to wait for the
workload, fail and roll back. Helm 3 sends no request at all for a rollback to what the live object still says, so its
release record is the only place that shows one.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from itertools import product

from unstuck import documents
from unstuck.audit.cache import Cache, View
from unstuck.audit.inputs.cluster import APPLICATIONS, Application
from unstuck.changes.deciding.rules import Rules
from unstuck.changes.steps import J, Run
from unstuck.errors import UnstuckError, Waiting
from unstuck.formats.stored import Pending, previous_of
from unstuck.kube import helm_records
from unstuck.kube.client import Kube, Query, unless
from unstuck.kube.managed_fields import is_argo_cd, is_helm
from unstuck.kube.objects import Json, annotations_of, labels_of, name_of, namespace_of
from unstuck.kube.resources import Ref, Resource
from unstuck.kube.shapes import Malformed

_RELEASE_NAME = "meta.helm.sh/release-name"
_FLUX_NAMESPACE = "helm.toolkit.fluxcd.io/namespace"
_TRACKING_ID = "argocd.argoproj.io/tracking-id"
_MAX_PARSED_BYTES = 2 << 20  # parsing more YAML than this at once could cost the Lease
_LABEL_VALUE = re.compile(r"[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?", re.ASCII)


@dataclass(frozen=True)
class HelmRelease:
    name: str
    status: str
    record: Ref


def is_installed_by_helm(live: Json) -> bool:
    return _RELEASE_NAME in annotations_of(live)


def is_synced_by_argo_cd(live: Json, pending: Pending) -> bool:
    return _TRACKING_ID in annotations_of(live) or is_argo_cd(pending.manager)


async def newest_release(kube: Kube, live: Json) -> HelmRelease | None:
    """Flux keeps the records beside the HelmRelease, not in its `targetNamespace`, which Helm's annotation names."""
    name = annotations_of(live).get(_RELEASE_NAME, "")
    by_helm = annotations_of(live).get("meta.helm.sh/release-namespace") or namespace_of(live)
    places = filter(_LABEL_VALUE.fullmatch, dict.fromkeys((labels_of(live).get(_FLUX_NAMESPACE, ""), by_helm)))
    for namespace, driver in product(places, helm_records.DRIVERS) if _LABEL_VALUE.fullmatch(name) else ():
        with unless(403):
            if records := await kube.select(Query(driver, namespace, f"owner=helm,name={name}", metadata_only=True)):
                newest = max(records, key=helm_records.revision_of)
                return HelmRelease(name, labels_of(newest).get("status", ""), Ref.to(driver, newest, unchanged=False))
    return None


async def has_rolled_back(kube: Kube, rules: Rules, release: HelmRelease, live: Json, pending: Pending) -> bool:
    """Whether the release asks for the fields as they still are. Helm 3 then sees nothing to send."""
    if not is_helm(pending.manager):
        return False
    record = await kube.get(release.record) or {}
    if asked := _asked_for(rules, record, release, live):
        return not any(one.spec_field in pending.fields for one in rules.between(live, asked))
    # With no manifest to go by, a rollback undoes any change but one that is itself the way back.
    with suppress(UnstuckError):
        is_way_back = rules.is_way_back(previous_of(live), rules.join(live, pending))
        return not is_way_back and helm_records.is_rollback(record, release.record.resource)
    return False


async def in_newest_release(kube: Kube, rules: Rules, live: Json) -> Json | None:
    release = await newest_release(kube, live)
    return _asked_for(rules, await kube.get(release.record) or {}, release, live) if release else None


def _asked_for(rules: Rules, record: Json, release: HelmRelease, live: Json) -> Json | None:
    """The workload as the release's manifest has it."""
    kind = rules.resource.kind
    with suppress(UnstuckError, Malformed):
        manifest = helm_records.manifest(record, release.record.resource)
        parts = [part for part in re.split(r"^---.*$", manifest, flags=re.MULTILINE) if kind in part]
        if sum(map(len, parts)) > _MAX_PARSED_BYTES:
            return None
        for found in (document.data for part in parts for document in documents.parse(part, release.name)):
            if not isinstance(found, dict) or found.get("kind") != kind:
                continue
            if name_of(found) == name_of(live) and namespace_of(found) in ("", namespace_of(live)):
                rules.check_shape(found)
                return found
    return None


def can_see_applications(cache: Cache | None) -> bool:
    store = cache.stores.get(APPLICATIONS) if cache else None
    return store is not None and not store.problem and not store.absent


def applications_of(cache: Cache | None, resource: Resource, live: Json) -> list[Application]:
    key = resource.kind, namespace_of(live), name_of(live)
    tracked_by = annotations_of(live).get(_TRACKING_ID, "").partition(":")[0]
    return [
        one
        for one in (View(cache, key[1])[APPLICATIONS] if cache and can_see_applications(cache) else ())
        if key in one.workloads or tracked_by in (one.name, f"{one.namespace}_{one.name}")
    ]


def wait_for_success(run: Run[J], release: HelmRelease | None, *, to_the_end: bool = False) -> None:
    """No pod is replaced for a release or a sync that failed, nor, with `to_the_end`, for one that still may."""
    pending, runs = run.journal.pending, []
    if release and is_helm(pending.manager):
        runs.append((f"the Helm release {release.name}", release.status in helm_records.PENDING, release.status))
    if is_argo_cd(pending.manager):
        key = run.ref.resource.kind, namespace_of(run.live), name_of(run.live)
        for one in applications_of(run.cache, run.ref.resource, run.live):
            what, under_way = f"the sync of the Application {one.name}", one.syncing or one.sync_requested
            # A new sync wipes out the failure of the last one, and may be a revert that is about to cancel the change.
            if run.attempt.saw_failure and under_way and not one.failing and key not in one.applied:
                raise Waiting(f"{what} follows one that failed, and has not got to this {run.rules.noun} yet")
            # With server-side diff a pending change counts as synced, so a commit that mends the rest starts no sync.
            runs.append((what, under_way, "failed" if one.failing else "" if one.moved_on else one.phase.lower()))
    for what, under_way, status in runs:
        if status in ("failed", "error"):
            run.attempt.saw_failure = True
            raise Waiting(
                f"{what} failed, so no pod is replaced for it. Mend it and deploy again, or roll it back", blocked=True
            )
        if under_way and to_the_end:
            raise Waiting(
                f"{what} is under way, and the pods leave their data only once it has succeeded. "
                "If it is waiting for this change, deploy the set first, without waiting for it"
            )
