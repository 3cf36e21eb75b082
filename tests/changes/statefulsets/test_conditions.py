"""What had to be true for a change to begin is checked again at the delete, on a status that is up to date."""

import signal

import pytest

from tests.support.plant import is_on_set
from tests.support.sets import DELETING, claim, db, sized
from tests.support.space import assert_whole
from tests.support.staging import frozen, is_journal_write, once
from unstuck.changes.statefulsets.rules import differences
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube.claims import requested_size
from unstuck.kube.objects import is_deleting, owners_of, uid_of
from unstuck.kube.resources import CLAIM, NAMESPACE, POD, STATEFUL_SET
from unstuck.kube.statefulset import deletes_claims

CANARY = {"updateStrategy": {"rollingUpdate": {"partition": 1}}}


def image_after_a_restart(space, pod):
    uid = space.pods()[pod]
    space.api.delete(POD, space.name, pod)
    back = wait_for(lambda: uid_of(one := space.api.get(POD, space.name, pod)) not in ("", uid) and one, pod)
    return back["spec"]["containers"][0]["image"]


@pytest.mark.oldest
def test_a_canary_that_the_controller_has_not_seen_yet_holds_the_recreate(space, running):
    uid = uid_of(space.start(db(**CANARY)))
    with frozen(space.cluster.controllers):
        space.apply(sized("2Gi", image="db:canary", **CANARY))
        space.event("ChangeWaiting", "has not caught up")
    space.event("ChangeWaiting", "partitioned")
    assert (uid_of(space.live()), image_after_a_restart(space, "db-0")) == (uid, "db:1")


def test_a_canary_that_lands_on_the_terminating_set_stays_a_canary(space, plant):
    plant.run(relayed=True)
    space.start(db(**CANARY))
    collector = space.cluster.controllers.child
    plant.relay.before = once(lambda call: is_on_set(call, "DELETE"), lambda: collector.send_signal(signal.SIGSTOP))
    try:
        space.apply(sized("2Gi", **CANARY))
        wait_for(lambda: is_deleting(space.live()), "the set to be terminating")
        space.kubectl("set", "image", "statefulset/db", "db=db:canary")
    finally:
        collector.send_signal(signal.SIGCONT)
    assert not differences.between(space.settle(), sized("2Gi"))
    assert [image_after_a_restart(space, pod) for pod in ("db-0", "db-1")] == ["db:1", "db:canary"]


REPORT = ("metadata", "annotations", annotations.MODE), "report"
LATE = {
    # the object, a field and its value, and what the Event then says
    "finalizer": (STATEFUL_SET, ("metadata", "finalizers"), ["example.com/keep"], "example.com/keep"),
    "partition": (STATEFUL_SET, ("spec", "updateStrategy"), CANARY["updateStrategy"], "partitioned"),
    "operator": (STATEFUL_SET, ("metadata", "labels", "application"), "spilo", "statefulsets.owners"),
    "set-mode": (STATEFUL_SET, *REPORT, "mode report"),
    "namespace-mode": (NAMESPACE, *REPORT, "mode report"),
}


@pytest.mark.parametrize("case", LATE)
def test_a_condition_that_fails_after_the_journal_keeps_the_set_until_it_holds_again(space, plant, case):
    resource, path, value, says = LATE[case]
    name, after = space.name if resource is NAMESPACE else "db", db(serviceName="x", **DELETING)
    plant.run(relayed=True)
    uid, claims = uid_of(space.start(db(**DELETING))), space.claims()
    space.accept("restart-pods")

    def write(value):
        space.api.patch(resource, space.name, name, _patch(path, value))

    plant.relay.after = once(is_journal_write, lambda: write(value))
    space.apply(after)
    try:
        space.event("ChangeBlocked", says)
        live = space.live()
        assert (uid_of(live), is_deleting(live), deletes_claims(live)) == (uid, False, True)
        assert space.pending() and not space.journal()
    finally:
        write(None)
    assert_whole(space, after, claims)


def _patch(path, value):
    return {path[0]: _patch(path[1:], value)} if path else value


def test_a_set_that_a_finalizer_holds_while_it_terminates_comes_back(space, plant):
    """No finalizer gets past the conditions, but an auditor of commit 6d34916 could delete such a set."""
    plant.run(relayed=True)
    space.start(db(**DELETING))
    pods, claims = space.pods(), space.claims()

    def delete_it_with_a_finalizer():
        plant.auditor.process.kill()
        space.api.patch(STATEFUL_SET, space.name, "db", {"metadata": {"finalizers": ["example.com/keep"]}})
        space.api.delete(STATEFUL_SET, space.name, "db", propagationPolicy="Orphan")

    hook = once(lambda call: is_on_set(call, "DELETE"), delete_it_with_a_finalizer)
    plant.relay.before = hook
    space.apply(sized("2Gi", **DELETING))
    wait_for(
        lambda: is_deleting(live := space.live()) and live["metadata"]["finalizers"] == ["example.com/keep"],
        "the pods to be orphaned",
    )
    plant.start_auditor()
    space.event("still terminating", "example.com/keep")
    space.api.patch(STATEFUL_SET, space.name, "db", {"metadata": {"finalizers": None}})
    assert_whole(space, sized("2Gi"), claims)
    assert space.pods() == pods


@pytest.mark.oldest
@pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])
def test_an_added_claim_waits_for_the_roll_that_is_under_way(space, running, policy):
    shape = {"replicas": 3, "podManagementPolicy": policy}
    uid = uid_of(space.start(db(**shape)))
    space.accept("restart-pods")
    with space.counting_down_pods() as down:
        with frozen(space.cluster.stand_in):
            space.apply(db(image="db:2", **shape))
            wait_for(lambda: is_deleting(space.api.get(POD, space.name, "db-2")), "the roll to begin")
            space.apply(db(claim(), claim("wal"), image="db:2", **shape))
            space.event("db-2")
            assert uid_of(space.live()) == uid
        space.settle()
    assert max(down) == 1 and len(space.claims()) == 6
    assert not [one for one in space.events() if "ChangeBlocked" in one]


def test_claims_are_tied_again_only_after_the_controller_has_seen_the_policy(space, plant):
    plant.run(relayed=True)
    uid, claims = uid_of(space.start(db(**DELETING))), space.claims()
    after, controllers = db(claim(), claim("wal"), **DELETING), space.cluster.controllers.child
    space.accept("restart-pods")
    plant.relay.before = once(
        lambda call: is_on_set(call, "PATCH") and uid_of(space.live()) != uid,
        lambda: controllers.send_signal(signal.SIGSTOP),
    )
    try:
        space.apply(after)
        wait_for(lambda: uid_of(live := space.live()) != uid and deletes_claims(live), "the policy to be back")
        wait_for(lambda: "has not caught up" in space.journal().waiting, "the auditor to wait")
        assert [owners_of(one) for one in space.api.select(CLAIM, space.name)] == [[]] * len(space.claims())
    finally:
        controllers.send_signal(signal.SIGCONT)
    assert_whole(space, after, claims)


def test_a_claim_that_a_scale_up_has_just_made_does_not_block_a_growth(space, running):
    space.start(db())
    running.pause()
    space.apply(sized("2Gi"))
    with frozen(space.cluster.stand_in):
        space.kubectl("scale", "statefulset", "db", "--replicas=3")
        wait_for(lambda: "data-db-2" in space.claims(), "the new claim")
        running.start_auditor()
        assert space.event("Change", "data-db-").startswith("ChangeWaiting")
    space.settle()
    assert {requested_size(one) for one in space.api.select(CLAIM, space.name)} == {"2Gi"}
