"""What a `Change` records, that it is no input, and for how long it is kept."""

import json
import time

import pytest

from auditor import history
from tests.support import plain
from tests.support.moves import MOVE, hold_first, keeping_promises, signing, smaller, steer, volumes_of
from tests.support.objects import obj, pvc
from tests.support.sets import db, sized
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.history.record import CHANGE
from unstuck.kube import managed_fields
from unstuck.kube.objects import format_time, name_of, uid_of
from unstuck.kube.resources import STATEFUL_SET


def forge(space, name, phase="Succeeded", labels=None, **status):
    subject = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db"}
    spec = {"type": "Move", "object": subject, "requestedAt": format_time(time.time()), "accepted": ["move-data"]}
    metadata = {"namespace": space.name, "name": name, "labels": labels}
    space.api.call(
        space.api.kube.create(CHANGE, {"metadata": metadata, "spec": spec, "status": {"phase": phase, **status}})
    )


@pytest.mark.oldest
def test_a_move_leaves_a_record_of_who_asked_what_was_done_and_what_is_left(space, running):
    space.start(signing(env={"PASSWORD": "hunter2"}))
    old, admin = volumes_of(space), f"--kubeconfig={space.admin()}"
    space.apply(smaller(env={"PASSWORD": "hunter2"}, annotations=MOVE), admin)
    name = wait_for(space.records, "its record")[0].name
    space.kubectl("wait", "--for=condition=Finished", f"change/{name}", "--timeout=60s", admin)
    space.kubectl("wait", "--for=condition=Succeeded", f"change/{name}", "--timeout=0s")

    (record,) = json.loads(space.unstuck("history", "-n", space.name, "--since=1h", "-o", "json").stdout)["records"]
    spec, status, owner = record["spec"], record["status"], f"system:serviceaccount:{space.name}:owner"
    assert (spec["requester"], spec["manager"]) == (owner, "kubectl-client-side-apply")
    assert (set(spec["changes"]), spec["accepted"]) == ({"shrink", "storage-class"}, ["move-data"])
    assert "512Mi" in spec["summary"] and {one["claim"]: one["name"] for one in status["volumesLeft"]} == old
    assert [(one["name"], one["phase"], one["downSeconds"] > 0) for one in status["replicas"]] == [
        ("db-0", "done", True),
        ("db-1", "done", True),
    ]
    assert "hunter2" not in json.dumps(space.api.select(CHANGE, space.name))

    space.create(obj("v1", "ServiceAccount", "viewer"))
    space.kubectl("create", "rolebinding", "viewer", "--clusterrole=view", f"--serviceaccount={space.name}:viewer")
    viewer = f"--as=system:serviceaccount:{space.name}:viewer"
    assert space.kubectl("get", "changes", viewer).stdout.split()[8:14] == [
        name,
        "Move",
        "StatefulSet",
        "db",
        "Succeeded",
        owner,
    ]
    assert space.kubectl("delete", "change", name, viewer, check=False).returncode == 1
    assert owner in space.unstuck("history", "-n", space.name, viewer).stdout
    assert old["data-db-1"] in space.unstuck("history", "-n", space.name, "sts/db").stdout
    assert "Nothing is recorded" in space.unstuck("history", "-n", space.name, "pvc/db").stdout
    assert running.auditor.metric("unstuck_replica_down_seconds_total") > 0


def test_a_jobs_record_holds_nothing_of_its_pod_template(space, running):
    def job(password):
        container = {"name": "main", "image": "main:1", "env": [{"name": "PASSWORD", "value": password}]}
        return plain.job(pod={"containers": [container]}, annotations=plain.RECREATE)

    space.apply(job("hunter1"))
    plain.finish(space, job(""))
    space.apply(job("hunter2"))
    assert space.record("Succeeded").spec.changes and "hunter" not in json.dumps(space.api.select(CHANGE, space.name))


def test_a_fix_is_recorded(space, running):
    space.bound(pvc("data-gone-0"))
    fix = "--object=pvc/data-gone-0", "--check=orphaned-claim", "--fix", "--after=0s"
    assert space.unstuck("audit", "-n", space.name, *fix).exit_code == 0
    assert space.unstuck("restore", "-n", space.name, "pvc/data-gone-0").exit_code == 0
    fixed, restored = space.records()
    assert (fixed.spec.type, fixed.spec.changes, restored.spec.type) == ("Fix", ["orphaned-claim"], "Restore")
    assert fixed.spec.requester and fixed.status.volumes_left[0].name == volumes_of(space)["data-gone-0"]


def test_the_same_change_asked_for_again_has_a_record_of_its_own(space, plant):
    plant.run()
    space.start(db())
    space.kubectl("annotate", "statefulset", "db", f"{annotations.PAUSED}=true")
    space.apply(sized("2Gi"))
    space.record("Paused")
    space.apply(sized("3Gi"))
    wait_for(lambda: len(space.records()) == 2, "the second record")
    space.apply(db())
    wait_for(
        lambda: annotations.PAUSED not in space.live()["metadata"]["annotations"], "the pause to go with the change"
    )
    space.start(sized("2Gi"))
    assert [one.status.phase for one in space.records()] == ["Replaced", "Cancelled", "Succeeded"]


@pytest.mark.parametrize("untrue", [{"requester": "alice"}, {"at": "2020-01-01T00:00:00Z"}])
def test_nobody_asks_in_anothers_name_or_backdates_a_request(space, running, untrue):
    pending = {"version": 1, "uid": uid_of(space.start(db())), "fields": {"serviceName": "x"}, **untrue}
    note = f"{annotations.PENDING}={json.dumps(pending)}"
    refused = space.kubectl("annotate", "statefulset", "db", note, f"--kubeconfig={space.admin()}", check=False)
    assert "another requester or time" in refused.stderr


def test_creating_editing_or_deleting_a_record_makes_nothing_happen(space, plant):
    plant.run()
    space.start(signing())
    with keeping_promises(space):
        held = hold_first(space)
        (name,) = (one.name for one in space.records())
        for phase in ("Cancelled", "Paused", "nonsense"):
            space.api.patch(CHANGE, space.name, name, {"status": {"phase": phase}})
        space.api.delete(CHANGE, space.name, name)
        for phase in ("Pending", "Queued", "Running"):
            forge(space, phase.lower(), phase, {"kube-unstuck.io/open": "auditor"}, step="delete")
        plant.stop_auditor()
        plant.start_auditor()
        wait_for(lambda: sum(one.status.phase == "Unknown" for one in space.records()) == 3, "those to be ended")
        assert space.pods()["db-0"] == uid_of(held) and len(space.journal().replicas) == 1
        uid = uid_of(space.live())
        steer(space, "data-db-0", None)
    assert uid_of(space.live()) == uid and space.api.get(CHANGE, space.name, name)["status"]["phase"] == "Succeeded"


def test_records_go_after_keep_for_and_beyond_the_most_for_a_namespace(space, plant, monkeypatch):
    plant.run(auditor=False)
    for days in (0, 1, 2, 31):
        forge(space, f"days-{days}", endedAt=format_time(time.time() - days * 86400))

    def left():
        return sorted(map(name_of, space.api.select(CHANGE, space.name)))

    plant.start_auditor()
    wait_for(lambda: left() == ["days-0", "days-1", "days-2"], "the old one to go")
    monkeypatch.setattr(history, "MOST_IN_A_NAMESPACE", 2)
    space.api.call(history.expire(space.api.kube, 30 * 86400))
    assert left() == ["days-0", "days-1"]


def test_a_failure_that_756cff6_told_of_only_in_an_event_still_fails_the_wait(space, plant):
    plant.run(auditor=False)
    live, manager = space.start(db()), "kubectl-client-side-apply"
    progress = {"version": 1, "change": "abc", "changes": ["grow"], "manager": manager, "step": "finish"}
    progress |= {"cancelled": False, "lastWrite": managed_fields.last_write(live, manager)}
    about = {
        "apiVersion": "apps/v1",
        "kind": STATEFUL_SET.kind,
        "namespace": space.name,
        "name": "db",
        "uid": uid_of(live),
    }
    said = {
        "reason": "ChangeFailed",
        "message": "the change was not made: a quota",
        "source": {"component": "kube-unstuck"},
    }
    notes = {"kube-unstuck.io/progress": json.dumps(progress)}
    space.create(
        obj("v1", "Event", "db.1", None, notes, involvedObject=about, lastTimestamp=format_time(time.time()), **said)
    )

    plant.start_auditor()

    assert space.record("Failed").spec.changes == ["grow"]
    done = space.unstuck("status", "-n", space.name, "--wait")
    assert done.exit_code == 1 and "a quota" in done.stdout
