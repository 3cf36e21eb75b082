"""An installed release is upgraded to other names and an existing ServiceAccount, and works as before."""

import json
import re
import shlex

import pytest

from tests.support import cli
from tests.support.objects import obj
from tests.support.sets import db, sized
from unstuck.demo.cluster.api import SERVICE_ACCOUNT
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.release import Release
from unstuck.kube.claims import requested_size
from unstuck.kube.installation import DEFAULT_NAME
from unstuck.kube.objects import uid_of
from unstuck.kube.resources import POD

ACCOUNT = "made-by-the-platform-team"
VALUES = {
    "nameOverride": "guard",
    "serviceAccount": {"create": False, "name": ACCOUNT},
    "commonLabels": {"team": "platform"},
}


@pytest.fixture
def notes(cluster, plant):
    """What Helm printed. The next test that wants the plant installs its own values again."""
    plant.run(auditor=False).stop()
    plant.values = None
    plant.set_lease(None)  # an earlier test may have left it held
    cluster.api.create(obj("v1", "ServiceAccount", ACCOUNT, automountServiceAccountToken=False), DEFAULT_NAME)
    release, started = Release(cluster, name="kube-unstuck-guard"), []
    try:
        printed = release.install(VALUES)
        for name in ("webhook", "auditor"):
            started.append(release.start(name))
        wait_for(lambda: started[1].metric("unstuck_leader"), "the auditor to lead")
        yield printed
    finally:
        for container in started:
            container.process.stop()
        cluster.api.delete(SERVICE_ACCOUNT, DEFAULT_NAME, ACCOUNT)


@pytest.mark.oldest
def test_a_change_is_made_and_the_commands_in_the_notes_work(space, notes):
    def as_noted(command, **more):
        (words,) = re.findall(rf"\bunstuck ({command}\b.*)", notes)
        done = cli.unstuck(*shlex.split(words), "-n", space.name, "--kubeconfig", space.cluster.kubeconfig, **more)
        assert done.exit_code == 0, done.output
        return done.stdout

    assert not space.api.get(SERVICE_ACCOUNT, DEFAULT_NAME, DEFAULT_NAME)
    pod = wait_for(lambda: space.api.select(POD, DEFAULT_NAME, "team=platform"), "one of the new pods")[0]
    assert any("projected" in volume for volume in pod["spec"]["volumes"]), "the pod has no token"

    before = uid_of(space.start(db()))
    assert "rewrite" in as_noted("plan", stdin=json.dumps(sized("2Gi")))
    unnamed = space.unstuck("plan", "-f", "-", "-n", space.name, stdin=json.dumps(sized("2Gi")))
    assert unnamed.exit_code == 1, "without --name it should find no auditor"
    space.apply(sized("2Gi"))
    as_noted("status")
    live = space.live()
    assert uid_of(live) != before and requested_size(live["spec"]["volumeClaimTemplates"][0]) == "2Gi"
    as_noted("audit")
