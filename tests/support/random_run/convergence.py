"""What must hold once a set has come to rest. Each function yields what is still wrong, in words."""

from tests.support.random_run.manifests import ImmutableFields
from unstuck.formats import annotations
from unstuck.formats.annotations import Accept
from unstuck.kube.claims import requested_size
from unstuck.kube.client import FIELD_MANAGER
from unstuck.kube.objects import (
    annotations_of,
    canonical,
    condition_of,
    is_deleting,
    labels_of,
    maps_at,
    name_of,
    quantity,
)
from unstuck.kube.resources import CLAIM, POD, STATEFUL_SET
from unstuck.kube.statefulset import is_rolled_out, ordinal_in


def defaulted_spec(space, manifest, replicas):
    """The spec that the API server would store if the manifest were created afresh."""
    fresh = {"metadata": {"name": "dry-run", "namespace": space.name}, "spec": manifest.build()["spec"]}
    return space.api.call(space.api.kube.create(STATEFUL_SET, fresh, dry_run=True))["spec"] | {"replicas": replicas}


def pods_of(space, name):
    return {ordinal_in(name, name_of(pod)): pod for pod in space.api.select(POD, space.name, f"app={name}")}


def set_faults(space, name, spec):
    if not (live := space.live(name)) or is_deleting(live):
        yield "the set is missing or terminating"
        return
    if pending := annotations_of(live).get(annotations.PENDING):
        yield f"a change is still pending: {pending}"
    for key in sorted(spec.keys() | live["spec"].keys()):
        if spec.get(key) != live["spec"].get(key):
            yield f"spec.{key} is {canonical(live['spec'].get(key))} and should be {canonical(spec.get(key))}"
    if not is_rolled_out(live):
        yield f"generation {live['metadata']['generation']} is not rolled out: {canonical(live['status'])}"
    if any(entry["manager"] == FIELD_MANAGER for entry in maps_at(live, "metadata", "managedFields")):
        yield f"managedFields still has an entry of {FIELD_MANAGER}"
    if journal := space.journal(name):
        yield f"the journal is open at step {journal.step}"


def pod_faults(space, name, spec, services):
    pods, template = pods_of(space, name), spec["template"]
    if pods.keys() != set(range(spec["replicas"])):
        yield f"the pods are {sorted(pods)}, for {spec['replicas']} replicas"
    for pod in pods.values():
        called = name_of(pod)
        if is_deleting(pod) or condition_of(pod, "Ready").get("status") != "True":
            yield f"{called} is not ready"
        sources = (volume.get("persistentVolumeClaim") for volume in pod["spec"]["volumes"])
        mounted = {source["claimName"] for source in sources if source}
        if mounted != {f"{name_of(one)}-{called}" for one in spec["volumeClaimTemplates"]}:
            yield f"{called} mounts {sorted(mounted)}"
        if pod["spec"]["subdomain"] not in services:
            yield f"{called} has the serviceName {pod['spec']['subdomain']}"
        for key in ("image", "env"):
            if (has := pod["spec"]["containers"][0].get(key)) != template["spec"]["containers"][0].get(key):
                yield f"{called} has the {key} {has}"


def claim_faults(space, name, spec, recreates):
    wanted = ImmutableFields.of({"spec": spec})
    claims = space.api.select(CLAIM, space.name, f"app={name}")
    for template, size in wanted.sizes.items():
        old, resized = _last_change(recreates, template, "sizes")
        grown = resized and old.immutable.sizes[template] < size and Accept.NEW_CLAIMS_ONLY not in old.used
        _, relabelled = _last_change(recreates, template, "labels")
        own = [one for one in claims if ordinal_in(f"{template}-{name}", name_of(one)) is not None]
        if len(own) < spec["replicas"]:
            yield f"{template} has only {len(own)} PVCs"
        for claim in own:
            if grown and quantity(requested_size(claim)) < size:
                yield f"{name_of(claim)} was not grown: it asks for {requested_size(claim)}"
            if relabelled and not wanted.labels[template].items() <= labels_of(claim).items():
                yield f"{name_of(claim)} was not relabelled: it has {labels_of(claim)}"


def _last_change(recreates, template, part):
    """The set before this part of a claim template last changed, and whether existing PVCs were to follow.

    They do not follow a template that is added, or a set that a client created while it was away.
    """
    for old, new in reversed(recreates):
        before, after = (getattr(one.immutable, part).get(template) for one in (old, new))
        if before != after:
            return old, new.recreated and before is not None
    return None, False
