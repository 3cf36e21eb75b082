"""What `unstuck audit` is asked to look at, and what it says besides its findings."""

import json
import shlex

import pytest

from tests.support.objects import LONG_AGO, application, machine, pvc, ztp_lock
from tests.support.sets import db, sized
from tests.support.space import Space
from tests.support.staging import frozen
from unstuck.kube.resources import CLAIM


@pytest.fixture(autouse=True)
def _no_auditor(plant):
    plant.stop_auditor()


@pytest.fixture
def neighbour(space):
    other = Space(space.cluster, space.api.namespace(f"{space.name}-neighbour"), space.folder)
    yield other
    other.clear()


def test_the_command_under_a_finding_fixes_that_object_and_no_other(space, neighbour):
    for where, name in ((space, "data-db-0"), (space, "data-db-1"), (neighbour, "data-db-0")):
        where.bound(pvc(name))
    space.create(ztp_lock(), application(space.name, "Failed"))
    remedies = {one["name"]: one["remedy"] for one in space.audit("--after=0s")["findings"]}

    done = space.unstuck(*shlex.split(remedies["data-db-0"])[1:])

    assert done.exit_code == 0 and "1 finding from 1 check: 1 fixed." in done.stdout
    assert list(space.claims()) == ["data-db-1"] and neighbour.claims() and space.get(ztp_lock())


@pytest.mark.parametrize("kind", ["pvc", "PersistentVolumeClaim", "persistentvolumeclaims"])
def test_an_object_is_named_as_for_kubectl(space, kind):
    space.bound(pvc("data-db-0"))
    space.bound(pvc("data-db-1"))
    assert [one["name"] for one in space.audit(f"--object={kind}/data-db-1")["findings"]] == ["data-db-1"]


def test_an_object_that_is_not_stuck_is_said_to_be_well(space):
    space.start(db())
    space.bound(pvc("data-old-0"))
    done = space.unstuck("audit", "-n", space.name, "--object=sts/db")
    assert done.exit_code == 0 and f"nothing stuck about StatefulSet {space.name}/db." in done.stdout


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (["--object=data-twin-0"], "must be KIND/NAME"),
        (["--object=pvc/data-twin-0,metadata.name!=x"], "must be KIND/NAME"),
        (["--object=pvc/nothing"], 'there is no PersistentVolumeClaim "nothing"'),
        (["--object=Ingress/shop"], 'none of the chosen checks is about the kind "Ingress"'),
        (["--object=pvc/data-twin-0", "--check=ztp-lock"], "they are about: ConfigMap"),
        (["--object=pvc/data-twin-0", "--check=orphaned-claim"], "is not one object"),
        (["-A", "-n", "default"], "give -n or -A, not both"),
    ],
)
def test_a_choice_that_is_not_clear_is_refused_and_fixes_nothing(space, neighbour, flags, says):
    for where in (space, neighbour):
        where.bound(pvc("data-twin-0"))
    done = space.unstuck("audit", "--fix", "--after=0s", *flags)
    assert done.exit_code == 2 and says in done.stderr
    assert space.claims() and neighbour.claims()


def test_every_namespace_is_audited_with_or_without_the_flag_for_that(space, neighbour):
    for where in (space, neighbour):
        where.bound(pvc())
    for flags in (["-A"], []):
        found = json.loads(space.unstuck("audit", "-o", "json", *flags).stdout)["findings"]
        assert {space.name, neighbour.name} <= {one["namespace"] for one in found}


def test_findings_that_are_too_young_are_counted(space):
    space.create(machine("worker-a"), machine("worker-b"))
    done = space.unstuck("audit", "-n", space.name)
    assert done.exit_code == 0 and "All is well" not in done.stdout
    assert "found nothing so far. 2 findings are still too young to show; --after 0s" in done.stdout
    assert (space.audit()["tooYoung"], space.audit("--after=0s")["tooYoung"]) == (2, 0)


def test_a_check_whose_crd_is_missing_says_so(space):
    done = space.unstuck("audit", "--check=karpenter-node-claim")
    assert done.exit_code == 0 and "All is well" not in done.stdout
    assert "karpenter-node-claim: nothing to check, since the CRD nodeclaims.karpenter.sh is not" in done.stdout
    assert {"check": "karpenter-node-claim", "crd": "nodeclaims.karpenter.sh"} in space.audit()["notInstalled"]


def test_a_check_that_the_config_gives_nothing_to_look_for_says_so(space):
    done = space.unstuck("audit", "--check=custom-lock")
    assert done.exit_code == 0 and "All is well" not in done.stdout
    assert "custom-lock: nothing to check, since the config" in done.stdout


def test_a_blocked_change_is_listed_for_as_long_as_it_is_blocked(space, plant):
    plant.run()
    space.start(db(replicas=1))
    error = {"type": "ControllerResizeError", "status": "True", "message": "no room", "lastTransitionTime": LONG_AGO}
    with frozen(space.cluster.stand_in):
        space.api.patch(CLAIM, space.name, "data-db-0", {"status": {"conditions": [error]}}, "status")
        space.apply(sized("2Gi", replicas=1))
        space.event("ChangeBlocked")
        done, (blocked,) = space.unstuck("audit", "-n", space.name), space.audit()["blockedChanges"]
    assert done.exit_code == 1 and "1 change is blocked." in done.stdout and "no room" in done.stdout
    assert (blocked["kind"], blocked["name"], blocked["changes"]) == ("StatefulSet", "db", ["grow"])
    space.settle()
    assert space.unstuck("audit", "-n", space.name).exit_code == 0
