"""Each resource is listed and watched once, however many checks read it, and no narrow request is widened."""

from collections import Counter

from tests.support.objects import KURED, kured, kured_holder, pvc, workload
from unstuck.audit.inputs.journals import JOURNAL_LABEL
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.objects import annotations_of
from unstuck.kube.resources import DAEMON_SET

JOURNALS = ("/api/v1/namespaces/kube-unstuck/secrets", JOURNAL_LABEL)
NARROW = {
    ("/api/v1/secrets", "owner=helm"),
    ("/api/v1/configmaps", "owner=helm"),
    ("/api/v1/configmaps", "metadata.name=openshift-ztp-lock"),
    JOURNALS,
}


def assert_once_each(calls, parameter, again=(), also=()):
    """Only a list has the parameter `limit`, and only a watch has `watch`."""
    asked = Counter(
        (call.path, call.query.get("labelSelector") or call.query.get("fieldSelector"))
        for call in calls
        if parameter in call.query and "continue" not in call.query
    )
    asked.subtract(again)
    assert (DAEMON_SET.path(), None) in asked and set(asked.values()) == {1}, asked
    assert {request for request in asked if request[0].endswith(("/secrets", "/configmaps"))} == NARROW | set(also)


def test_the_audit_command_lists_each_resource_once(space, plant):
    plant.stop_auditor()
    calls = []
    plant.relay.before = calls.append
    done = space.unstuck("audit", kubeconfig=space.cluster.kubeconfig_for("relayed", server=plant.relay.url))
    assert done.exit_code != 2, done.stdout
    # Only the objects of unfinished or failed changes are read again, in their own namespaces, and the journals whole.
    wide = [call for call in calls if "/namespaces/" not in call.path or call.path == JOURNALS[0]]
    assert_once_each(wide, "limit", again=[JOURNALS], also=[("/api/v1/secrets", "kube-unstuck.io/move-journal")])


def test_the_auditor_watches_each_resource_once_and_every_check_sees_it(space, plant):
    plant.stop_auditor()
    calls = []
    plant.relay.before = calls.append
    # No watch ends during the test, so a second request could only be a second watch.
    checks = {"unused-claim": {"after": "0s"}, "kured-lock": {"after": "0s"}}
    plant.run_until_idle({"checks": checks, "timings": {"watch": "10m"}})
    # The watch of the journals has only their metadata, so a new leader also reads them whole, for the queue's order.
    assert_once_each(calls, "limit", again=[JOURNALS])
    assert_once_each(calls, "watch")

    def unused():
        return plant.auditor.metric("unstuck_findings", namespace=space.name, check="unused-claim")

    space.create(pvc("uploads"))
    wait_for(unused, "the unused PVC to be found")
    lock = space.create(workload("DaemonSet", "user", "uploads"), kured(kured_holder()))
    wait_for(lambda: not unused(), "unused-claim to see the DaemonSet that names the PVC")
    wait_for(lambda: KURED not in annotations_of(space.get(lock)), "kured-lock to see the DaemonSet with the lock")
