"""The engine, the journal and `status` with a further kind of workload, whose table is made up here."""

import asyncio
import json
from dataclasses import replace

import pytest

from tests.support.chart import rendered
from tests.support.crashes import Life, live_through
from tests.support.objects import obj
from tests.support.sets import db, sized
from unstuck.audit.cache import Cache
from unstuck.changes import journal_secret
from unstuck.changes.active import ActiveChange
from unstuck.changes.journal import Ending, Journal
from unstuck.changes.kinds import KINDS
from unstuck.changes.procedure import Procedure
from unstuck.changes.steps import CalledOff, ForEachReplica, Step, Write, read_workload
from unstuck.config.model import Config
from unstuck.demo.cluster.processes import wait_for
from unstuck.errors import Waiting
from unstuck.formats import annotations, stored
from unstuck.kube.client import unless
from unstuck.kube.installation import Installation
from unstuck.kube.objects import annotations_of, name_of, uid_of
from unstuck.kube.resources import CONFIG_MAP, REPLICA_SET, STATEFUL_SET, Ref

REPLICAS = ("a", "b", "c")


def marker(run, what):
    return Ref(CONFIG_MAP, run.ref.namespace, f"{what}-{run.replica}")


def making(what):
    async def act(run):
        with unless(409):
            ref = marker(run, what)
            made = await run.kube.create(CONFIG_MAP, {"metadata": {"namespace": ref.namespace, "name": ref.name}})
            run.journal.replicas[run.replica].so_far.done = uid_of(made)

    return act


async def clean_up(run):
    with unless(404):
        await run.kube.delete(marker(run, "staged"))


async def replicas(run):
    return REPLICAS


async def nothing(run):
    pass


async def may_go_on(run):
    await read_workload(run)
    if annotations_of(run.live).get("hold") == run.replica:
        raise Waiting(f"{run.replica} is held")
    if annotations_of(run.live).get("cancel") == run.replica:
        raise CalledOff(f"{run.replica} said no")


async def close(run):
    await run.kube.patch(run.ref, {"metadata": {"annotations": {annotations.PENDING: None}}})


CREATES = [Write("create", CONFIG_MAP)]
FOR_ONE_REPLICA = (
    Step(name="stage", act=making("staged"), writes=CREATES, undone_by="clean-up"),
    Step(name="copy", needs=[may_go_on], act=making("copied"), writes=CREATES, undone_by="clean-up"),
    Step(name="clean-up", act=clean_up, writes=[Write("delete", CONFIG_MAP)]),
)
STEPS = (
    Step(name="pending", act=nothing),
    Step(name="replicas", act=ForEachReplica(replicas, FOR_ONE_REPLICA), undone_by="close"),
    Step(name="close", act=close, writes=[Write("patch", REPLICA_SET)]),
)


@pytest.fixture
def replica_set(space, plant, monkeypatch):
    """One called `db`, like the tests' StatefulSet, with a pending change."""
    plant.run(auditor=False).pause()
    kind = replace(KINDS["StatefulSet"], resource=REPLICA_SET, journal=Journal, steps=STEPS)
    monkeypatch.setitem(KINDS, "ReplicaSet", kind)
    spec = {"replicas": 0, **{key: db(None)["spec"][key] for key in ("selector", "template")}}
    pending = stored.Pending(uid=uid_of(space.create(obj("apps/v1", "ReplicaSet", "db", spec=spec))), fields={})
    annotate(space, {annotations.PENDING: stored.encode(pending)})
    ref = Ref(REPLICA_SET, space.name, "db")
    yield ref
    secret = journal_secret.JournalSecret.of(space.api.kube, "kube-unstuck", ref)
    with unless(404):
        space.api.call(secret.delete())
    space.api.delete(REPLICA_SET, space.name, "db")


def annotate(space, notes):
    space.api.patch(REPLICA_SET, space.name, "db", {"metadata": {"annotations": notes}})


def markers(space):
    return {name_of(one) for one in space.api.select(CONFIG_MAP, space.name)} - {"kube-root-ca.crt"}


def journal_of(space, ref):
    return space.api.call(journal_secret.JournalSecret.of(space.api.kube, "kube-unstuck", ref).load())


def until_it_waits(space, ref):
    async def run():
        change = ActiveChange(ref)
        task = asyncio.create_task(Procedure(space.api.kube, Installation(), Config(), Cache(())).carry_out(change))
        while not (change.waiting or task.done()):
            await asyncio.sleep(0.01)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        return change.waiting

    return space.api.call(run())


@pytest.mark.parametrize("cancel", [None, "b"])
def test_a_crash_after_every_write_leaves_each_replica_done_or_undone(space, replica_set, cancel):
    annotate(space, {"cancel": cancel})
    # Each life begins with an Event, so two writes are one write of progress.
    lives = [space.api.call(live_through(space.api, replica_set, Life("replicas", 1)))]
    while lives[-1].crashed and len(lives) < 50:
        lives.append(space.api.call(live_through(space.api, replica_set, Life("replicas", 2, {"replicas"}))))
    assert 10 < len(lives) < 50 and not journal_of(space, replica_set)
    assert markers(space) == ({"copied-a"} if cancel else {"copied-a", "copied-b", "copied-c"})
    assert space.event("ChangeDropped", "b said no") if cancel else space.event("ChangeApplied")


def test_one_replica_is_done_before_the_next_begins_and_the_journal_has_the_state_of_each(space, replica_set):
    annotate(space, {"hold": "b"})
    assert until_it_waits(space, replica_set) == "b is held"
    journal = journal_of(space, replica_set)
    assert {name: state.step for name, state in journal.replicas.items()} == {"a": "finish", "b": "stage"}
    assert journal.replicas["a"].so_far.done == uid_of(space.api.get(CONFIG_MAP, space.name, "copied-a"))
    assert markers(space) == {"copied-a", "staged-b"} and journal.ending is Ending.APPLIED


def test_a_replica_set_and_a_statefulset_of_one_name_have_a_journal_each(space, replica_set):
    annotate(space, {"hold": "a"})
    until_it_waits(space, replica_set)
    space.start(db())
    space.apply(sized("2Gi"))
    assert space.api.call(live_through(space.api, Ref(STATEFUL_SET, space.name, "db"), Life("adopt", 1))).crashed
    shown = json.loads(space.unstuck("status", "-n", space.name, "-o", "json").stdout)["changes"]
    assert [(one["name"], one["step"]) for one in shown] == [("db", "replicas"), ("db", "adopt")]
    annotate(space, {"hold": None})
    resumed = space.unstuck("resume").stdout
    assert all(f"{kind} {space.name}/db: applied" in resumed for kind in ("ReplicaSet", "StatefulSet"))


def test_a_write_that_a_step_has_not_declared_is_not_sent(space, replica_set, monkeypatch):
    steps = (STEPS[0], replace(STEPS[-1], writes=CREATES))
    monkeypatch.setitem(KINDS, "ReplicaSet", replace(KINDS["ReplicaSet"], steps=steps))
    assert "UndeclaredWrite" in until_it_waits(space, replica_set)
    assert annotations.PENDING in annotations_of(space.api.get(REPLICA_SET, space.name, "db"))


@pytest.mark.parametrize("unknown", ["kind", "step"])
def test_a_journal_with_a_kind_or_a_step_of_a_newer_release_is_reported_and_left(space, replica_set, unknown):
    annotate(space, {"hold": "a"})
    until_it_waits(space, replica_set)
    with pytest.MonkeyPatch.context() as older:
        if unknown == "kind":
            older.delitem(KINDS, "ReplicaSet")
            assert 'for a "ReplicaSet", which this release' in space.unstuck("status", "-n", space.name).stdout
            assert space.unstuck("resume").exit_code == 2
        else:
            older.setitem(KINDS, "ReplicaSet", replace(KINDS["ReplicaSet"], steps=(STEPS[0], STEPS[-1])))
            assert "the step replicas, which this release does not have" in until_it_waits(space, replica_set)
    assert journal_of(space, replica_set).step == "replicas" and markers(space) == {"staged-a"}


def test_the_webhook_refuses_a_pending_change_on_a_kind_that_it_does_not_know(space, replica_set):
    """As when the chart of a newer release is already installed, and a pod of this one still answers."""

    def send_it(resources):
        patch = [{"op": "replace", "path": "/webhooks/0/rules/0/resources", "value": resources}]
        space.kubectl("patch", "validatingwebhookconfiguration/kube-unstuck", "--type=json", "-p", json.dumps(patch))

    def forge():
        forged = f"{annotations.PENDING}=forged"
        return space.kubectl("annotate", "replicaset/db", forged, "--overwrite", "--dry-run=server", check=False).stderr

    watched = rendered("ValidatingWebhookConfiguration")["webhooks"][0]["rules"][0]["resources"]
    send_it([*watched, "replicasets"])
    try:
        refusal = wait_for(forge, "the API server to send ReplicaSets to the webhook")
        assert f"ReplicaSet {space.name}/db: this release of kube-unstuck cannot check" in refusal
        annotate(space, {annotations.PENDING: None})
    finally:
        send_it(watched)
        wait_for(lambda: not forge(), "the API server to stop that")
