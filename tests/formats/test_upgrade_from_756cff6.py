"""The changes that commit 756cff6 left under way are finished by today's code.

`756cff6.json` holds one namespace for each moment at which that commit was killed, and is never edited. This test knows
the formats only from that file, and today's code only from the outside, so it holds however the code is arranged.
"""

import http.client
import json
import re
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.support.front_door import encoded
from tests.support.space import Space, is_up
from unstuck.demo.cluster.api import resource_of
from unstuck.demo.cluster.processes import TimedOut, wait_for
from unstuck.demo.cluster.stand_in_data import DATA, STEERING
from unstuck.kube.objects import (
    annotations_of,
    claims_named_by,
    controller_of,
    dig,
    finalizers_of,
    format_time,
    is_deleting,
    labels_of,
    name_of,
    namespace_of,
    owners_of,
    parse_time,
    uid_of,
)
from unstuck.kube.resources import CLAIM, NAMESPACE, POD, REPLICA_SET, SECRET, VOLUME

RECORDED = json.loads(Path(__file__).with_name("756cff6.json").read_text())["namespaces"]
OURS = "kube-unstuck"
# By namespace, the replicas that end on new volumes, if it is not all of them.
MOVED = {
    "cancelled-tidy": (),
    "cancelled-while-held": (),
    "command-cancelled": (),
    "failed-check": (),
    "failed-while-held": ("db-0",),
    "growth-adopt": (),
    "rename-deleted-set": (),
    "rename-plain-claim": (),
    "rename-rebind": (),
    "rename-reserved": (),
    "rename-stop": (),
    "swap-stale-copy": (),
}
FAILED = {"failed-check", "failed-while-held", "swap-stale-copy"}
# No auditor reads the journal of `unstuck move`, so its user runs it again, with these flags.
COMMANDS = {"command-cancelled": ("--cancel",), "command-last-pass": (), "command-swap": ()}
# A mover waits in each of these for as long as the claim is steered. By namespace, its replica and that one's phase.
WAITING = {
    "move-copy": ("db-1", "copy"),
    "move-held": ("db-0", "finish-copy"),
    "move-last-pass": ("db-1", "finish-copy"),
}
# Any other replica that is stopped twice has lost the work that was done for it before the upgrade.
STOPS_TWICE = {"rename-restart-then-copy"}


def recorded(namespace, kind):
    return [one for one in RECORDED[namespace]["objects"] if one["kind"] == kind]


def as_of_now(recording):
    """Its objects, as if it had just been made, in a cluster that no longer remembers their versions."""
    shift, text = int(time.time()) - recording["at"], json.dumps(recording["objects"])
    text = re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", lambda found: format_time(parse_time(found[0]) + shift), text)
    text = re.sub(r'(?<=Since": )[\d.]+', lambda found: str(float(found[0]) + shift), text)
    objects = json.loads(re.sub(r'(?<="resourceVersion": ")\d+', "1", text))
    for secret in (one for one in objects if one["kind"] == SECRET.kind):
        secret["data"]["journal"] = encoded(json.dumps(secret["data"]["journal"]))
    return objects


def restore(cluster, objects):
    """Into etcd, as from a backup, since no request to the API server can give an object its UID or a deletion's time.

    The controllers are down meanwhile. They would replace a pod, or collect an object, whose fellows are yet to come.
    """
    arguments = list(map(str, cluster.api_server.child.args))
    etcd = urlsplit(next(one.partition("=")[2] for one in arguments if one.startswith("--etcd-servers=")))
    cluster.controllers.kill()
    try:
        with closing(http.client.HTTPConnection(etcd.netloc, timeout=30)) as connection:
            for one in objects:
                key = "/".join(filter(None, ("/registry", resource_of(one).plural, namespace_of(one), name_of(one))))
                # With spaces in it, a ControllerRevision's data would differ from itself at the first patch.
                put = {"key": encoded(key), "value": encoded(json.dumps(one, separators=(",", ":")))}
                connection.request("POST", "/v3/kv/put", json.dumps(put))
                assert b"revision" in connection.getresponse().read(), key
    finally:
        cluster.controllers = cluster.spawn(cluster.controllers.name, cluster.controllers.child.args)


@pytest.fixture
def spaces(cluster, plant, tmp_path):
    """Each has its recorded name, since the name of a journal's Secret is derived from it."""
    plant.run(auditor=False)
    spaces = {name: Space(cluster, name, tmp_path) for name in RECORDED}
    for name, space in spaces.items():
        space.made.add(RECORDED[name]["asked"]["kind"])
        cluster.api.create({"apiVersion": "v1", "kind": NAMESPACE.kind, "metadata": {"name": name}})
    restore(cluster, [one for recording in RECORDED.values() for one in as_of_now(recording)])
    yield spaces
    plant.stop_auditor()
    for secret in journals(cluster):
        cluster.api.delete(SECRET, namespace_of(secret), name_of(secret))
    for space in spaces.values():
        space.clear()


def journals(cluster):
    """Those that speak of a workload in one of the recorded namespaces."""
    return [
        secret
        for secret in cluster.api.select(SECRET, labels="owner!=helm")
        if any(value.partition("/")[0] in RECORDED for value in annotations_of(secret).values())
    ]


def status(space, *flags):
    return json.loads(space.unstuck("status", "-o", "json", *flags).stdout)


def phases(space):
    changes = status(space, "-n", space.name)["changes"]
    return [(one["name"], one["phase"]) for change in changes for one in change.get("replicas", ())]


def first_volumes(namespace):
    """By the last name of each claim, the recorded volume that had its data before the change."""
    volumes = {name_of(one): one for one in recorded(namespace, VOLUME.kind)}
    return {claim: volumes[name] for claim, name in RECORDED[namespace]["volumes"].items()}


def covers(live, asked):
    """Whether it has all that was asked for, whatever defaults it has besides."""
    if isinstance(asked, dict):
        return all(covers(dig(live, key), value) for key, value in asked.items())
    if isinstance(asked, list):
        return len(live or ()) == len(asked) and all(map(covers, live, asked))
    return asked is None or live == asked


def marks(obj):
    keys = (*labels_of(obj), *annotations_of(obj), *finalizers_of(obj))
    return {key.removeprefix(f"{OURS}.io/") for key in keys if key.startswith(f"{OURS}.io/")}


def faults_of_workload(space, live, pods):
    asked = RECORDED[space.name]["asked"]
    if not live or is_deleting(live) or not covers(live["spec"], asked["spec"]):
        yield f"it is not as asked: {live.get('spec')}"
        return
    if len(pods) != asked["spec"].get("replicas", dig(live, "status", "desiredNumberScheduled")) or not pods:
        yield f"its pods are {list(map(name_of, pods))}"
    owners = [live, *space.api.select(REPLICA_SET, space.name)] if live["kind"] == "Deployment" else [live]
    for one in (*owners[1:], *pods):
        if dig(controller_of(one), "uid") not in map(uid_of, owners):
            yield f"{name_of(one)} has not been adopted"
    template = asked["spec"]["template"]
    for pod in pods:
        image, wanted = (one["spec"]["containers"][0]["image"] for one in (pod, template))
        if not is_up(pod) or image != wanted or not covers(pod["metadata"], template["metadata"]):
            yield f"{name_of(pod)} is down, or is not as asked"


def faults_of_data(space, live, pods, claims, volumes, set_aside):
    first, asked = first_volumes(space.name), RECORDED[space.name]["asked"]["spec"]
    if claims.keys() != first.keys():
        yield f"its claims are {list(claims)}"
        return
    templates, left = {name_of(one): one["spec"] for one in asked.get("volumeClaimTemplates", ())}, set()
    deletes = dig(asked, "persistentVolumeClaimRetentionPolicy", "whenDeleted") == "Delete"
    for name, claim in claims.items():
        (template, _, replica), old = name.partition("-"), first[name]
        volume, moves = volumes.get(claim["spec"].get("volumeName")), replica in MOVED.get(space.name, (replica,))
        left |= {name_of(old)} if moves else set()
        if not volume or is_deleting(claim) or (name_of(volume) != name_of(old)) != moves:
            yield f"{name} is terminating, or is on the wrong volume"
            continue
        if moves and not covers(claim["spec"], templates[template]):
            yield f"{name} does not fit its template"
        if [one["uid"] for one in owners_of(claim)] != [uid_of(live)] * deletes:
            yield f"{name} has the owners {owners_of(claim)}"
        # Each pod signs its volumes as it starts.
        written = {*annotations_of(old)[DATA].split(), *(uid_of(pod) for pod in pods if name in claims_named_by(pod))}
        has = set(annotations_of(volume).get(DATA, "").split())
        if written - has or len(has - written) > (space.name in STOPS_TWICE):
            yield f"{name} has the data {has}, and not {written}"
    if set_aside != left:
        yield f"the volumes {set_aside} are set aside, and not {left}"
    for name, volume in volumes.items():
        state = volume["status"]["phase"], volume["spec"]["persistentVolumeReclaimPolicy"], marks(volume)
        if name in left:
            state[2].discard("retained")  # which 756cff6 did not write
        if state != (("Released", "Retain", {"set-aside"}) if name in left else ("Bound", "Delete", set())):
            yield f"the volume of {volume['spec']['claimRef']['name']} is {state}"


def faults(space, all_volumes, shown):
    """What is not yet as it should be in the end, in words."""
    here = {key: [one for one in rows if one["namespace"] == space.name] for key, rows in shown.items()}
    yield from (f"it is under way: {one}" for one in here["changes"])
    if any(one["failed"] for one in here["notMade"]) != (space.name in FAILED):
        yield f"its end was {here['notMade'] or 'a success'}"
    live, pods = space.get(RECORDED[space.name]["asked"]), space.api.select(POD, space.name)
    claims = {name_of(one): one for one in space.api.select(CLAIM, space.name)}
    volumes = {name_of(one): one for one in all_volumes if dig(one, "spec", "claimRef", "namespace") == space.name}
    yield from faults_of_workload(space, live, pods)
    yield from faults_of_data(space, live, pods, claims, volumes, {one["volume"] for one in here["setAside"]})
    for one in (live, *pods, *claims.values()):
        if left := marks(one) - {"previous", "accept"}:
            yield f"{name_of(one)} has {left}"


def assert_all_end_well(spaces):
    found = dict.fromkeys(spaces)

    def are_well():
        some = spaces[next(iter(found))]
        volumes, shown = some.api.select(VOLUME), status(some)
        for name in list(found):
            found[name] = list(faults(spaces[name], volumes, shown))
            if not found[name]:
                del found[name]
        return not found

    with suppress(TimedOut):
        wait_for(are_well, "every change to end well")
    assert not found, json.dumps(found, indent=1)


def test_every_change_is_finished_with_its_data_and_nothing_is_left(cluster, plant, spaces):
    shown = status(spaces["move-held"])["changes"]
    steps = {one["namespace"]: one["step"] for one in shown if one["namespace"] in RECORDED}
    journal_of = {name: dig((recorded(name, SECRET.kind) or [{}])[0], "data", "journal") for name in RECORDED}
    assert steps == {name: journal["step"] if journal else "pending" for name, journal in journal_of.items()}

    with spaces["move-as-owner"].replaying_pods() as moments:
        plant.start_auditor()
        for name, flags in COMMANDS.items():
            ended = spaces[name].unstuck("move", "-n", name, "db", *flags)
            assert ended.exit_code == 0, ended.output
        for name, (replica, phase) in WAITING.items():
            space = spaces[name]
            space.event("ChangeWaiting", replica, "being copied")
            assert (replica, phase) in phases(space)
            pods = {name_of(one): uid_of(one) for one in recorded(name, POD.kind)}
            assert space.pods() == pods, "the replica keeps its pod and its mover"
            space.api.patch(CLAIM, name, f"data-{replica}", {"metadata": {"annotations": {STEERING: None}}})
        with suppress(TimedOut):  # the faults say more
            wait_for(lambda: not journals(cluster), "every journal to go", 150)
    spaces["rename-deleted-set"].create(RECORDED["rename-deleted-set"]["asked"])

    assert_all_end_well(spaces)
    assert not journals(cluster)
    # Only the journal knows who owns these files, and the pod that holds the scaled-down replica runs as that user.
    assert {dig(pods["db-1"], "spec", "securityContext", "runAsUser") for pods in moments if "db-1" in pods} == {999}
