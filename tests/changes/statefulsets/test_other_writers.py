"""Somebody else writes between two of the auditor's requests."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.plant import is_on_set
from tests.support.sets import DELETING, claim, db, sized
from tests.support.space import assert_whole
from tests.support.staging import once, unseen
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.relay import Relay
from unstuck.formats import annotations
from unstuck.kube.client import KubeError
from unstuck.kube.objects import annotations_of, labels_of, uid_of
from unstuck.kube.resources import POD, STATEFUL_SET
from unstuck.kube.statefulset import deletes_claims

SERVER_SIDE = "--server-side"


def container(live):
    return live["spec"]["template"]["spec"]["containers"][0]


def managers(live):
    return {entry["manager"] for entry in live["metadata"]["managedFields"]}


@pytest.mark.oldest
@pytest.mark.parametrize("force", [(), ("--force-conflicts",)], ids=["plain", "forced"])
def test_an_apply_right_after_the_create_removes_and_changes_fields(space, plant, force):
    plant.run(relayed=True)
    space.start(db(env={"OLD": "1"}, minReadySeconds=1), SERVER_SIDE)
    last, answers = sized("2Gi", image="db:2"), []
    plant.relay.after = once(
        lambda call: is_on_set(call, "POST"),
        lambda: answers.append(space.apply(last, SERVER_SIDE, *force, check=False).stderr),
    )
    space.apply(sized("2Gi", env={"OLD": "1"}, minReadySeconds=1), SERVER_SIDE)
    live = space.settle()
    assert answers == [""] and container(live)["image"] == "db:2"
    assert "env" not in container(live) and "minReadySeconds" not in live["spec"]
    assert (labels_of(live), annotations_of(live).keys()) == ({}, {annotations.PREVIOUS})


def test_with_the_webhook_down_the_next_apply_removes_what_one_right_after_the_create_left(space, plant):
    plant.run(relayed=True)
    space.start(db(env={"OLD": "1"}), SERVER_SIDE)
    plant.relay.before = once(lambda call: is_on_set(call, "DELETE"), plant.stop_webhook)
    plant.relay.after = once(
        lambda call: is_on_set(call, "POST"), lambda: space.apply(sized("2Gi"), SERVER_SIDE, "--force-conflicts")
    )
    space.apply(sized("2Gi", env={"OLD": "1"}), SERVER_SIDE)
    space.settle()
    live = space.start(sized("2Gi"), SERVER_SIDE)
    assert "env" not in container(live) and "kube-unstuck" not in managers(live)
    assert (labels_of(live), annotations_of(live).keys()) == ({}, {annotations.PREVIOUS})


@pytest.mark.oldest
@pytest.mark.parametrize("policy", ["Delete", "Retain"])
def test_after_no_write_of_ours_does_a_server_side_apply_conflict(space, plant, policy):
    plant.run(relayed=True)
    space.start(db(**DELETING), SERVER_SIDE)
    claims, answers = space.claims(), []
    trial = sized("2Gi", image="db:2", persistentVolumeClaimRetentionPolicy={"whenDeleted": policy})

    def try_an_apply(call):
        if is_on_set(call, "PATCH") or is_on_set(call, "POST"):
            answers.append(space.apply(trial, SERVER_SIDE, "--dry-run=server", check=False))

    plant.relay.after = try_an_apply
    space.apply(sized("2Gi", **DELETING), SERVER_SIDE)
    assert_whole(space, sized("2Gi"), claims)
    assert len(answers) >= 3 and [one.stderr for one in answers if one.returncode] == []


@pytest.mark.parametrize("moment", ["PATCH", "POST"])
@pytest.mark.parametrize("flags", [(), (SERVER_SIDE,)], ids=["client-side", "server-side"])
@pytest.mark.parametrize("policy", [{}, DELETING], ids=["left-out", "repeated"])
def test_delete_comes_back_only_if_an_apply_during_the_recreate_still_asks_for_it(space, plant, moment, flags, policy):
    plant.run(relayed=True)
    only_that = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}
    space.start(db(**only_that), *flags)
    plant.relay.after = once(lambda call: is_on_set(call, moment), lambda: space.apply(sized("2Gi", **policy), *flags))
    space.apply(sized("2Gi", **only_that), *flags)
    assert deletes_claims(space.settle()) == bool(policy) and plant.relay.after.done.is_set()


RETAIN = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Retain"}}


@pytest.mark.oldest
@pytest.mark.parametrize("moment", ["PATCH", "POST"])
def test_a_patch_to_retain_during_the_recreate_stays(space, plant, moment):
    plant.run(relayed=True)
    space.start(db(**DELETING))
    patch = ("patch", "statefulset", "db", "-p", json.dumps({"spec": RETAIN}))
    plant.relay.after = once(lambda call: is_on_set(call, moment), lambda: space.kubectl(*patch))
    space.apply(sized("2Gi", **DELETING))
    live = space.settle()
    assert plant.relay.after.done.is_set() and not deletes_claims(live)
    assert annotations.PREFIX + "retained" not in annotations_of(live)


@pytest.mark.parametrize("policy", [RETAIN, {}], ids=["with-retain", "without"])
def test_a_patch_of_other_fields_is_repeated_once_delete_is_back(space, plant, policy):
    plant.run(relayed=True)
    space.start(db(**DELETING))
    patch, answers = {"spec": {"minReadySeconds": 1, **policy}}, []

    def send():
        try:
            answers.append(space.api.patch(STATEFUL_SET, space.name, "db", patch, manager="kubectl-patch"))
        except KubeError as error:
            answers.append(error.status)

    plant.relay.after = once(lambda call: is_on_set(call, "POST"), send)
    space.apply(sized("2Gi", **DELETING))
    space.finished()
    send()
    assert answers[0] == 429 and deletes_claims(answers[1]) == (not policy)


def test_with_the_webhook_down_the_policy_and_its_owner_still_come_back(space, plant):
    plant.run(relayed=True).pause()
    space.start(db(**DELETING), SERVER_SIDE)
    claims = space.claims()
    space.apply(sized("2Gi", **DELETING), SERVER_SIDE)
    plant.stop_webhook()
    plant.start_auditor()
    assert_whole(space, sized("2Gi"), claims)
    live = space.live()
    assert (labels_of(live), annotations_of(live).keys()) == ({}, {annotations.PREVIOUS})
    assert "kube-unstuck" not in managers(live) and not deletes_claims(space.start(sized("2Gi"), SERVER_SIDE))


@contextmanager
def between_read_and_patch(space, manifest):
    """The block runs after `kubectl apply` has read the set, and before its patch arrives."""
    read, go_on = threading.Event(), threading.Event()
    space.user("deployer", ("apps", "statefulsets", "get patch create delete"))
    with Relay(space.cluster, space.api.token(space.name, "deployer")) as relay, ThreadPoolExecutor() as pool:
        relay.before = once(lambda call: is_on_set(call, "PATCH"), lambda: (read.set(), go_on.wait(60)))
        relayed = space.cluster.kubeconfig_for("relayed-kubectl", server=relay.url)
        applying = pool.submit(space.apply, manifest, f"--kubeconfig={relayed}", "--validate=false")
        wait_for(lambda: read.is_set() or (applying.done() and applying.result()), "kubectl to have read the set")
        yield
        go_on.set()
        applying.result()


@pytest.mark.oldest
def test_an_apply_that_reads_the_old_set_and_patches_the_new_one_is_not_lost(space, plant):
    plant.run(auditor=False).pause()
    uid = uid_of(space.start(db()))
    space.apply(db(podManagementPolicy="Parallel"))
    with between_read_and_patch(space, db(podManagementPolicy="OrderedReady")):
        plant.start_auditor()
        assert uid_of(space.finished()) != uid
    assert space.settle()["spec"]["podManagementPolicy"] == "OrderedReady"


@pytest.mark.oldest
def test_an_apply_of_retain_that_reads_the_set_before_delete_is_put_back_is_not_lost(space, plant):
    plant.run(relayed=True)
    space.start(db(**DELETING))
    plant.relay.after = once(lambda call: is_on_set(call, "POST"), plant.auditor.process.kill)
    space.apply(sized("2Gi", **DELETING))
    wait_for(plant.auditor.process.child.poll, "the new set to stand")
    with between_read_and_patch(space, sized("2Gi", persistentVolumeClaimRetentionPolicy={"whenDeleted": "Retain"})):
        plant.start_auditor()
        assert deletes_claims(space.finished())
    assert not deletes_claims(space.settle())


ACCEPTING = {"annotations": {annotations.ACCEPT: "restart-pods"}}
WAL, LABELLED = db(claim(), claim("wal")), claim(labels={"tier": "gold"})


def start_with_their_set_to_come(space, plant, accept, theirs):
    plant.run(relayed=True)
    space.start(db())
    if accept:
        space.accept(accept)
    plant.relay.before = once(lambda call: is_on_set(call, "POST"), unseen(plant, lambda: space.apply(theirs)))
    return space.pods()


@pytest.mark.parametrize(
    ("accept", "admitted", "theirs", "says"),
    [
        ("restart-pods", WAL, db(LABELLED, claim("wal")), ("ChangeApplied", "metadata.labels.tier")),
        ("restart-pods", WAL, db(claim(), claim("log")), ("ChangeDropped", "theirs stands")),
        ("restart-pods", db(serviceName="x"), db(LABELLED, serviceName="x"), ("ChangeApplied", "labels.tier")),
        ("", sized("2Gi"), db(claim(size="2Gi"), claim("wal"), **ACCEPTING), ("ChangeApplied", "pods are replaced")),
    ],
    ids=["one-more-label", "another-claim", "service-name", "their-own-acceptance"],
)
def test_pods_are_replaced_as_accepted_whoever_created_the_set(space, plant, accept, admitted, theirs, says):
    pods = start_with_their_set_to_come(space, plant, accept, theirs)
    with space.counting_down_pods() as down:
        space.apply(admitted)
        space.event(*says)
        space.settle()
    assert max(down) == 1 and not pods.items() & space.pods().items()
    assert len(space.claims()) == 2 * len(theirs["spec"]["volumeClaimTemplates"])


@pytest.mark.parametrize(
    ("accept", "admitted", "theirs"),
    [("", sized("2Gi"), WAL), ("restart-pods", WAL, db(claim("new"), claim("wal"), mounts={"new": "/data"}))],
    ids=["no-acceptance", "data-left-behind"],
)
def test_no_pod_is_deleted_for_their_set_beyond_what_was_accepted(space, plant, accept, admitted, theirs):
    pods = start_with_their_set_to_come(space, plant, accept, theirs)
    space.apply(admitted)
    space.event("ChangeDropped", "theirs stands", "may not match it in", "[wal]")
    assert space.finished() and space.pods() == pods


def test_their_acceptance_does_not_count_once_they_have_taken_it_back(space, plant):
    plant.run(relayed=True)
    space.start(db())
    pods, theirs = space.pods(), (db(claim(), claim("wal"), **ACCEPTING), WAL)
    plant.relay.before = once(
        lambda call: is_on_set(call, "POST"), unseen(plant, lambda: list(map(space.apply, theirs)))
    )
    space.apply(sized("2Gi"))
    space.event("ChangeDropped", "theirs stands", "may not match it in", "[wal]")
    assert space.finished() and space.pods() == pods


@pytest.mark.parametrize("crash", [False, True])
def test_a_set_that_the_user_deletes_stays_deleted_when_the_api_server_has_forgotten_how(space, plant, crash):
    plant.run(relayed=True)
    space.start(db())
    victim = plant.auditor.process

    def delete_it_first():
        space.api.patch(STATEFUL_SET, space.name, "db", {"metadata": {"labels": {"about": "to-go"}}})
        space.api.delete(STATEFUL_SET, space.name, "db")
        if crash:
            victim.kill()

    first = once(lambda call: is_on_set(call, "DELETE"), delete_it_first)
    plant.relay.before = lambda call: 410 if "metadata.name=db" in call.query.values() else first(call)
    space.apply(sized("2Gi"))
    if crash:
        wait_for(victim.child.poll, "the crash")
        plant.start_auditor()
    assert "deleted the set" in space.event("ChangeDropped")
    wait_for(lambda: not space.journal(), "the journal to go")
    assert not space.live()


def test_a_set_that_the_user_deletes_with_orphans_stays_deleted(space, plant):
    plant.run(relayed=True)
    space.start(db())
    plant.relay.before = once(
        lambda call: is_on_set(call, "DELETE"),
        lambda: space.api.delete(STATEFUL_SET, space.name, "db", propagationPolicy="Orphan"),
    )
    space.apply(sized("2Gi"))
    wait_for(lambda: plant.relay.before.done.is_set() and not space.journal(), "the journal to go")
    wait_for(lambda: not space.live(), "the set to go", 10)
    assert space.event("ChangeDropped", "deleted the set")


@pytest.mark.parametrize("lost", ["history", "answer"])
def test_a_set_that_we_deleted_comes_back_when_the_proof_of_that_is_lost(space, plant, lost):
    plant.run(relayed=True)
    space.start(db(**DELETING))
    pods, claims = space.pods(), space.claims()

    def answer(call):
        if lost == "answer" and is_on_set(call, "DELETE") and not space.live()["metadata"].get("finalizers"):
            space.api.delete(STATEFUL_SET, space.name, "db", propagationPolicy="Orphan")
            plant.relay.before = lambda _: None
            return 504
        return 410 if lost == "history" and "metadata.name=db" in call.query.values() else None

    plant.relay.before = answer
    space.apply(sized("2Gi", **DELETING))
    assert_whole(space, sized("2Gi"), claims)
    assert space.pods() == pods


def test_while_both_sets_are_refused_the_pods_keep_the_old_labels(space, plant):
    plant.run(relayed=True)
    space.start(db())
    space.accept("restart-pods")
    tries, labels = itertools.count(1), []

    def refuse(call):
        if is_on_set(call, "POST"):
            if next(tries) > 1:
                labels.extend(labels_of(pod)["app"] for pod in space.api.select(POD, space.name))
            return 403
        return None

    plant.relay.before = refuse
    space.apply(db(labels={"app": "other"}))
    said = space.event("ChangeBlocked", "answered by the relay")
    wait_for(lambda: len(labels) > 8, "several tries")
    plant.relay.before = lambda _: None
    live = space.settle()
    assert len(labels) > 8 and set(labels) == {"db"} and "the new set was refused" in said
    assert {labels_of(pod)["app"] for pod in space.api.select(POD, space.name)} == {
        live["spec"]["selector"]["matchLabels"]["app"]
    }
