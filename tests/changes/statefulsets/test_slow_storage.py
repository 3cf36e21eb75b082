"""A change is blocked only on a real error, or after a real wait."""

import pytest

from tests.support.objects import LONG_AGO, obj, soon
from tests.support.sets import db, sized
from tests.support.space import repeatedly
from tests.support.staging import frozen
from unstuck.changes import active
from unstuck.kube.objects import uid_of
from unstuck.kube.resources import CLAIM


def conditions(*kinds, since=None):
    return {"conditions": [{"type": kind, "status": "True", "lastTransitionTime": since} for kind in kinds]}


def dated(status):
    """A condition with no time begins now. One that is dated when the tests are collected can be too old by then."""
    found = [one | {"lastTransitionTime": one["lastTransitionTime"] or soon(0)} for one in status.get("conditions", ())]
    return status | {"conditions": found} if found else status


FAILED, CONFLICT = ("VolumeResizeFailed", "out of capacity"), ("VolumeResizeFailed", "the object has been modified")
GROWTHS = {
    # the claim's status, its Events from the oldest on, and what is said of it
    "resizing": (conditions("Resizing"), [], "ChangeWaiting"),
    "file-system-next": (conditions("Resizing", "FileSystemResizePending"), [], "ChangeWaiting"),
    "unknown-condition": (conditions("Unused", since=LONG_AGO), [], "ChangeWaiting"),
    "overcome-failure": (conditions("Resizing"), [FAILED, ("FileSystemResizeSuccessful", "done")], "ChangeWaiting"),
    "resizer-lost-a-race": (conditions("Resizing"), [CONFLICT], "ChangeWaiting"),
    "file-system-for-long": (conditions("FileSystemResizePending", since=LONG_AGO), [], "ChangeBlocked"),
    "controller-error": (conditions("ControllerResizeError"), [], "ChangeBlocked"),
    "node-error": (conditions("FileSystemResizePending", "NodeResizeError"), [], "ChangeBlocked"),
    "infeasible": ({"allocatedResourceStatuses": {"storage": "ControllerResizeInfeasible"}}, [], "ChangeBlocked"),
    "failure-event": (conditions("Resizing"), [FAILED], "ChangeBlocked"),
}


@pytest.mark.parametrize("case", GROWTHS)
def test_a_growth_that_the_storage_has_not_finished(space, running, case):
    status, events, reason = GROWTHS[case]
    space.start(db(replicas=1))
    with frozen(space.cluster.stand_in):
        claim = space.api.patch(CLAIM, space.name, "data-db-0", {"status": dated(status)}, "status")
        about = {"kind": CLAIM.kind, "namespace": space.name, "name": "data-db-0", "uid": uid_of(claim)}
        for age, (why, message) in enumerate(events, -10):
            said = {"reason": why, "message": message, "lastTimestamp": soon(age)}
            space.create(obj("v1", "Event", why.lower(), involvedObject=about, **said))
        space.apply(sized("2Gi", replicas=1))
        assert space.event("data-db-0 has 1Gi").startswith(reason)
    assert space.event("ChangeApplied")


def test_any_wait_that_lasts_is_blocked_in_the_end(space, running, monkeypatch):
    space.start(db(replicas=1))
    space.kubectl("annotate", "pvc", "data-db-0", "stand-in/resize=Resizing")
    space.apply(sized("2Gi", replicas=1))
    space.event("ChangeWaiting", "Resizing")
    running.stop_auditor()
    monkeypatch.setattr(active, "_BLOCKED_SECONDS", 0)
    with repeatedly(lambda: space.unstuck("resume", "--timeout=4s")):
        assert space.event("ChangeBlocked", "Resizing")
    space.kubectl("annotate", "pvc", "data-db-0", "stand-in/resize-")
    assert space.unstuck("resume").exit_code == 0
