"""Sets whose pods sign their volumes, and the promises of a move as assertions."""

import json
from contextlib import contextmanager

from tests.support import objects
from tests.support.objects import obj
from tests.support.sets import claim, db
from tests.support.space import is_up
from unstuck.changes.statefulsets import move_steps as steps
from unstuck.changes.steps import flattened
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.stand_in_data import DATA, REPORT, SIGNS, STEERING
from unstuck.formats import annotations, stored
from unstuck.kube.objects import (
    TEMPLATE,
    annotations_of,
    dig,
    finalizers_of,
    labels_of,
    name_of,
    text_at,
    uid_of,
    with_value,
)
from unstuck.kube.resources import CLAIM, POD, VOLUME
from unstuck.kube.statefulset import ordinal_in, templates_by_name

MOVE = {annotations.ACCEPT: "move-data"}
_LASTING = {annotations.MAX_DOWN, annotations.PREVIOUS, annotations.ACCEPT}  # the last two on a plain claim
STEPS_OF_A_MOVE = {one.name for one in flattened((steps.STAGE, steps.WITHDRAW, steps.RENAME, steps.MOVE, steps.TIDY))}


def signing(*claims, **more):
    return with_value(db(*claims, **more), (*TEMPLATE, "metadata", "annotations"), {SIGNS: "yes"})


def smaller(**more):
    return signing(claim(size="512Mi", storageClassName="fixed"), **more)


def renamed(size="1Gi", storage_class=None, **more):
    return signing(claim("store", size, storageClassName=storage_class), mounts={"store": "/data"}, **more)


def plain(**more):
    """A set with one replica on the claim `files`."""
    volumes = [{"name": "files", "persistentVolumeClaim": {"claimName": "files"}}]
    return signing(None, volumes=volumes, mounts={"files": "/data"}, **{"replicas": 1} | more)


def plain_claim(**metadata):
    return obj("v1", CLAIM.kind, "files", **metadata, spec=claim()["spec"])


def quota(space, **hard):
    made = space.create(obj("v1", "ResourceQuota", "limits", spec={"hard": hard}))
    wait_for(lambda: dig(space.get(made), "status", "used"), "the quota to count")


def budget(space, **bound):
    return space.create(objects.budget("db", **bound))


def steer(space, name, how):
    space.api.patch(CLAIM, space.name, name, {"metadata": {"annotations": {STEERING: how}}})


def report(space, name, **fields):
    """What the next mover of this claim is to say."""
    space.api.patch(CLAIM, space.name, name, {"metadata": {"annotations": {REPORT: json.dumps(fields)}}})


def limit(space, resource, name, value):
    space.api.patch(resource, space.name, name, {"metadata": {"annotations": {annotations.MAX_DOWN: value}}})


def drifted(space, manifest):
    """A set that was created again by hand, with other claim templates than its claims were made from."""
    space.start(signing(replicas=manifest["spec"]["replicas"]))
    space.kubectl("delete", "statefulset", "db", "--cascade=orphan")
    space.start(manifest)
    return volumes_of(space)


def volumes_of(space):
    """By the name of each claim."""
    return {name_of(one): text_at(one, "spec", "volumeName") for one in space.api.select(CLAIM, space.name)}


def all_volumes(space):
    return [one for one in space.api.select(VOLUME) if dig(one, "spec", "claimRef", "namespace") == space.name]


def set_aside(space):
    return {name_of(one) for one in all_volumes(space) if stored.set_aside_of(one)}


def wait_for_phase(space, replica, step, name="db"):
    def is_there():
        journal = space.journal(name)
        return journal and replica in journal.replicas and journal.replicas[replica].step == step

    wait_for(is_there, f"{replica} to reach the step {step}")


def wait_until_held(space, replica):
    wait_for_phase(space, replica, "finish-copy")


def hold_first(space, manifest=None):
    """Gives the pod, which stays held until the claim is no longer steered."""
    steer(space, "data-db-0", "wait:finish")
    space.apply(manifest or smaller(annotations=MOVE))
    wait_until_held(space, "db-0")
    return space.api.get(POD, space.name, "db-0")


def leftovers(space, prefix=""):
    """Of the objects whose names, or whose claims' names, have this in them."""
    for resource in (POD, CLAIM):
        for one in (one for one in space.api.select(resource, space.name) if prefix in name_of(one)):
            ours = {*labels_of(one), *annotations_of(one), *finalizers_of(one)} - _LASTING
            yield from (f"{name_of(one)} has {key}" for key in ours if key.startswith(annotations.PREFIX))
    for one in (one for one in all_volumes(space) if prefix in one["spec"]["claimRef"]["name"]):
        state = one["status"]["phase"], one["spec"]["persistentVolumeReclaimPolicy"]
        expected = ("Released", "Retain") if stored.set_aside_of(one) else ("Bound", "Delete")
        if state != expected or annotations.RECLAIM_POLICY in annotations_of(one):
            yield f"the volume of {one['spec']['claimRef']['name']} is {state}, with {annotations_of(one)}"


def assert_nothing_left(space):
    try:
        wait_for(lambda: not list(leftovers(space)), "all that the move made to go")
    except Exception as error:
        error.add_note("\n".join(leftovers(space)))
        raise


def lost_writes(space, name, pods, templates=None):
    """`pods` holds every version of the pods that was seen. Each that ran must have signed the volumes in use now."""
    templates = templates or templates_by_name(space.live(name))
    for pod in pods:
        if ordinal_in(name, name_of(pod)) is not None and text_at(pod, "status", "phase") == "Running":
            for template in templates:
                claim = space.api.get(CLAIM, space.name, f"{template}-{name_of(pod)}")
                volume = space.volume(claim) if text_at(claim, "spec", "volumeName") else {}
                if uid_of(pod) not in annotations_of(volume).get(DATA, ""):
                    yield f"{template}-{name_of(pod)} lacks what the pod {uid_of(pod)} wrote"


@contextmanager
def keeping_promises(space, name="db", most_down=1):
    """The block starts and ends with the set at rest."""
    with space.replaying_pods() as moments:
        yield
        space.settle(name)
    replicas = [pod for pod in moments[0] if ordinal_in(name, pod) is not None]
    assert max(sum(not is_up(pods.get(one)) for one in replicas) for pods in moments) <= most_down
    seen = {(uid_of(pod), dig(pod, "status", "phase")): pod for pods in moments for pod in pods.values()}
    assert seen and not list(lost_writes(space, name, seen.values()))
    assert_nothing_left(space)
