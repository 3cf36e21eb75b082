"""What commit 6d34916 left in a cluster is finished, or used, by today's code.

`6d34916.json` holds objects as that commit wrote them, and is never edited. These tests know the formats only
from that file, and today's code only from the outside, so they hold however the code is arranged.
"""

import base64
import json
import re
import socket
import ssl
import time
from pathlib import Path

import pytest

from tests.support.sets import DELETING, claim, db
from tests.support.space import Space
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.release import WEBHOOK_PORT
from unstuck.kube.objects import annotations_of, dig, format_time, name_of, owners_of, uid_of, version_of, with_value
from unstuck.kube.resources import (
    CLAIM,
    EVENT,
    MUTATING_WEBHOOKS,
    NAMESPACE,
    POD,
    SECRET,
    STATEFUL_SET,
    VALIDATING_WEBHOOKS,
)

RECORDED = json.loads(Path(__file__).with_name("6d34916.json").read_text())
# Each of these sets is named after the moment at which its change was recorded, and has a journal at this step.
# `deleted` was recorded when the old set had just gone, and `finish` after somebody else had deleted the new one.
STEPS = {"deleted": "delete"} | {
    step: step for step in ("protect", "delete", "create", "adopt", "claims", "pods", "storage", "finish")
}
OURS = "kube-unstuck"
WHEN_DELETED = ("spec", "persistentVolumeClaimRetentionPolicy", "whenDeleted")


@pytest.fixture
def space(cluster, plant, tmp_path):
    """The namespace of the recording, since the name of a journal's Secret is derived from it."""
    plant.run(auditor=False)
    if not cluster.api.get(NAMESPACE, "", "upgrade"):
        cluster.api.namespace("upgrade")
    space = Space(cluster, "upgrade", tmp_path)
    yield space
    plant.stop_auditor()
    for secret in journals(space):
        space.api.delete(SECRET, OURS, name_of(secret))
    space.clear()
    space.api.call(space.api.kube.request("DELETE", EVENT.path(space.name)))
    wait_for(lambda: not any(space.api.select(kind, space.name) for kind in (POD, CLAIM)), "the namespace to be empty")


def journals(space):
    found = space.api.select(SECRET, OURS, "kube-unstuck.io/journal")
    return [one for one in found if annotations_of(one).get("kube-unstuck.io/statefulset", "").startswith("upgrade/")]


def as_of_now(recorded, uids):
    """With the UIDs of this cluster, and as if it had just been written."""
    text = re.sub(r"\d{4}-\d\d-\d\dT[\d:]{8}Z", format_time(time.time()), json.dumps(recorded))
    return json.loads(re.sub(r"[\da-f-]{36}", lambda found: uids.get(found[0], found[0]), text))


def owners(space, name):
    """The UIDs in the ownerReferences of each of the set's PVCs."""
    claims = (space.api.get(CLAIM, space.name, f"data-{name}-{ordinal}") for ordinal in range(2))
    return [[owner["uid"] for owner in owners_of(one)] for one in claims]


def is_settled(live):
    status = live.get("status", {})
    return status.get("observedGeneration") == live["metadata"]["generation"] and status.get("readyReplicas") == 2


def plant_sets(space, *names):
    """Start the sets as they were first applied, and then bring them to where that commit had left them."""
    samples = {name: RECORDED["sets"][name] for name in names}
    for sample in samples.values():
        space.create(sample["applied"])
    wait_for(lambda: all(is_settled(space.live(name)) for name in names), "the sets to start")
    standing = space.pods() | space.claims() | {name: uid_of(space.live(name)) for name in names}
    uids = {uid: standing[name] for sample in samples.values() for name, uid in sample["uids"].items()}
    replaced = [name for name, sample in samples.items() if uid_of(sample["statefulset"] or {}) not in uids]
    versions = delete_old_sets(space, {name: samples[name] for name in replaced}, uids)

    for name, sample in samples.items():
        if recorded := sample["statefulset"]:
            if name in replaced:
                made = space.create(with_value(as_of_now(recorded, uids), ("metadata", "uid"), None))
                uids[uid_of(recorded)] = uid_of(made)
            versions.setdefault(name, version_of(overwrite(space, as_of_now(recorded, uids))))
        for claim_name, state in sample["claims"].items():
            space.api.patch(CLAIM, space.name, claim_name, as_of_now(state, uids))
        if "journal" in sample:
            secret = as_of_now(sample["journal"], uids)
            text = secret["stringData"]["journal"]
            secret["stringData"]["journal"] = re.sub(r'(?<="resourceVersion":")\d+', versions[name], text)
            space.api.create(secret)


def overwrite(space, recorded):
    """The first patch takes over the fields that it changes, and the second returns them to their recorded owners."""
    metadata = {key: recorded["metadata"][key] for key in ("annotations", "managedFields")}
    for _ in range(2):
        live = space.api.patch(
            STATEFUL_SET, space.name, name_of(recorded), {"metadata": metadata, "spec": recorded["spec"]}
        )
    assert annotations_of(live) == metadata["annotations"]
    return live


def delete_old_sets(space, samples, uids):
    """As that commit did it: on `Retain`, and with orphans. Returns the last resourceVersion of each."""
    for name, sample in samples.items():
        if "journal" in sample:
            overwrite(space, as_of_now(json.loads(sample["journal"]["stringData"]["journal"])["statefulset"], uids))
        else:
            space.api.patch(STATEFUL_SET, space.name, name, with_value({}, WHEN_DELETED, "Retain"))
    versions = {}
    for name in samples:
        wait_for(lambda name=name: is_settled(space.live(name)) and not any(owners(space, name)), "Retain to be seen")
        versions[name] = version_of(space.live(name))
        space.api.delete(STATEFUL_SET, space.name, name, propagationPolicy="Orphan")
    wait_for(lambda: not any(map(space.live, samples)), "the old sets to go")
    return versions


def status(space):
    return json.loads(space.unstuck("status", "-n", space.name, "-o", "json").stdout)


def wait_until_done(space):
    try:
        wait_for(lambda: not status(space)["changes"], "every change to finish")
    except Exception as error:
        error.add_note(str(status(space)))
        raise


def sizes(live):
    templates = live["spec"]["volumeClaimTemplates"]
    return {name_of(one): dig(one, "spec", "resources", "requests", "storage") for one in templates}


def assert_owns_its_claims(space, name):
    live = space.live(name)
    assert dig(live, *WHEN_DELETED) == "Delete", name
    wait_for(lambda: owners(space, name) == [[uid_of(live)]] * 2, f"{name} to own its PVCs")


@pytest.mark.parametrize("finisher", ["auditor", "resume"])
def test_a_journal_at_any_step_is_shown_and_finished_and_no_claim_is_lost(space, plant, finisher):
    plant_sets(space, *STEPS)
    pods, claims = space.pods(), space.claims()
    assert len(pods) == len(claims) == 2 * len(STEPS)
    assert {one["name"]: one["step"] for one in status(space)["changes"]} == STEPS

    if finisher == "auditor":
        plant.start_auditor()
    else:
        assert space.unstuck("resume", "--timeout=60s").exit_code == 0
    wait_until_done(space)

    assert not journals(space)
    assert not space.live("finish") and [one["name"] for one in status(space)["notMade"]] == ["finish"]
    for name in STEPS.keys() - {"finish"}:
        live, restarts = space.live(name), name != "storage"  # the others change their serviceName too
        assert sizes(live) == {"data": "2Gi"} and "kube-unstuck.io/pending" not in annotations_of(live), name
        assert_owns_its_claims(space, name)
        for replica in (f"{name}-0", f"{name}-1"):
            pod, disk = space.api.get(POD, space.name, replica), space.api.get(CLAIM, space.name, f"data-{replica}")
            assert pod["spec"]["subdomain"] == live["spec"]["serviceName"] == ("headless" if restarts else "db"), name
            assert (uid_of(pod) != pods[replica]) == restarts, name
            assert (disk["status"]["capacity"]["storage"], disk["metadata"]["labels"]["backup"]) == ("2Gi", "daily")
    assert space.claims() == claims


def test_a_pending_change_is_carried_out(space, plant):
    """It grows one claim template and adds another, so the new pod template is waiting in the annotation."""
    plant_sets(space, "pending")
    claims = space.claims()
    assert [(one["name"], one["step"]) for one in status(space)["changes"]] == [("pending", "pending")]

    plant.start_auditor()
    wait_until_done(space)

    assert sizes(space.live("pending")) == {"data": "2Gi", "wal": "1Gi"}
    assert_owns_its_claims(space, "pending")
    assert claims.items() < space.claims().items()
    for replica in ("pending-0", "pending-1"):
        mounts = space.api.get(POD, space.name, replica)["spec"]["containers"][0]["volumeMounts"]
        assert {"/data", "/wal"} <= {one["mountPath"] for one in mounts}
        assert space.api.get(CLAIM, space.name, f"data-{replica}")["status"]["capacity"]["storage"] == "2Gi"


def test_a_rollback_needs_no_acceptance_and_any_other_shrink_does(space, plant):
    plant_sets(space, "rollback")
    claims = space.claims()
    plant.start_auditor()

    other = space.apply(db(claim(size="1500Mi"), name="rollback", **DELETING), check=False)
    assert other.returncode and "kube-unstuck.io/accept" in other.stderr
    space.apply(RECORDED["sets"]["rollback"]["applied"])
    wait_until_done(space)

    assert sizes(space.live("rollback")) == {"data": "1Gi"}
    assert_owns_its_claims(space, "rollback")
    assert space.claims() == claims


def test_a_volume_that_was_set_aside_is_listed_and_restored(space):
    volume = name_of(space.api.create(as_of_now(RECORDED["volume"], {}) | {"status": {"phase": "Released"}}))
    assert [(one["claim"], one["volume"]) for one in status(space)["setAside"]] == [("data-old-0", volume)]

    assert space.unstuck("restore", "-n", space.name, "data-old-0").exit_code == 0

    back = space.api.get(CLAIM, space.name, "data-old-0")
    assert (back["status"]["phase"], back["spec"]["volumeName"]) == ("Bound", volume)
    assert back["metadata"]["labels"] == {"app": "old"}
    assert space.volume(back)["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
    assert not status(space)["setAside"]


def test_the_ca_is_kept_and_signs_the_serving_certificate(cluster, plant):
    api, recorded = cluster.api, RECORDED["ca"]
    plant.run(auditor=False).stop_webhook()
    api.delete(SECRET, OURS, name_of(recorded))
    planted = api.create(recorded)
    try:
        webhook = plant.run(auditor=False).webhook

        trusting = ssl.create_default_context(cadata=base64.b64decode(recorded["data"]["ca.crt"]).decode())
        with socket.create_connection((webhook.host, WEBHOOK_PORT), 10) as connection:
            trusting.wrap_socket(connection, server_hostname="kube-unstuck.kube-unstuck.svc").close()
        kept = api.get(SECRET, OURS, name_of(recorded))
        assert (uid_of(kept), kept["data"]) == (uid_of(planted), recorded["data"])
        for kind in (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS):
            bundles = {one["clientConfig"]["caBundle"] for one in api.get(kind, "", OURS)["webhooks"]}
            assert bundles == {recorded["data"]["ca.crt"]}
    finally:
        # The next test's webhook then makes a CA with the lifetime that its chart values ask for.
        plant.stop_webhook()
        api.delete(SECRET, OURS, name_of(recorded))
