"""kube-unstuck's own pods: their probes, their privileges and their rollout."""

import json
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.node.installation import NAME, eventually, is_ready
from tests.support.sets import db
from tests.support.space import repeatedly
from unstuck.formats import annotations
from unstuck.kube.client import KubeError, Query
from unstuck.kube.objects import annotations_of, maps_at, name_of
from unstuck.kube.resources import EVENT, POD, STATEFUL_SET

CONTAINERS = ("auditor", "webhook")
_CLIENTS_OF_EACH_KIND = 4


def test_our_pods_run_unprivileged_where_the_restricted_level_is_enforced(installed):
    def admission(pod):
        return installed.kubectl("create", "--dry-run=server", "-f", "-", stdin=json.dumps(pod), check=False)

    copy = installed.pod_like_ours("copy")
    assert admission(copy).returncode == 0
    copy["spec"]["containers"][0]["securityContext"]["allowPrivilegeEscalation"] = True  # `baseline` allows this
    assert 'violates PodSecurity "restricted' in admission(copy).stderr

    pods = installed.pods()
    assert list(map(is_ready, pods)) == [True, True]
    for container in CONTAINERS:
        status = installed.kubectl("exec", name_of(pods[0]), "-c", container, "--", "cat", "/proc/1/status").stdout
        has = {key: value.split() for key, _, value in (line.partition(":") for line in status.splitlines())}
        assert "0" not in has["Uid"] and int(has["CapBnd"][0], 16) == 0
        assert (has["NoNewPrivs"], has["Seccomp"]) == (["1"], ["2"])


def test_plan_and_audit_work_from_the_image(installed, space):
    def unstuck(*arguments, **more):
        inside = ("exec", "--stdin", installed.leader(), "-c", "auditor", "--", "unstuck")
        return installed.kubectl(*inside, *arguments, "-n", space.name, check=False, **more)

    space.create_as_kubectl_apply(db(replicas=0))

    planned = unstuck("plan", "-f", "-", stdin=json.dumps(db(replicas=0, serviceName="another")))
    assert planned.returncode == 1 and "serviceName" in planned.stdout, planned.stderr
    audited = unstuck("audit", "--check=orphaned-claim")
    assert audited.stdout.startswith("All is well"), audited.stderr


@pytest.fixture
def probed(installed, namespace):
    """A copy of our pod whose ServiceAccount has no rights yet, and in which a container can signal the other."""
    name = namespace  # unique in the cluster, as its ClusterRoleBinding must be
    installed.kubectl("create", "serviceaccount", name)
    changes = {"serviceAccountName": name, "shareProcessNamespace": True, "terminationGracePeriodSeconds": 5}
    try:
        installed.api.create(installed.pod_like_ours(name, **changes), NAME)
        yield name
    finally:
        installed.kubectl("delete", f"pod/{name}", f"clusterrolebinding/{name}", "--ignore-not-found")


def test_the_probes_hold_back_a_pod_without_its_rights_and_restart_one_that_hangs(installed, probed):
    api = installed.api

    def states(field):
        return [one[field] for one in maps_at(api.get(POD, NAME, probed), "status", "containerStatuses")]

    def wait_for_event(*words):
        def reported_for():
            events = api.call(api.kube.select(Query(EVENT, NAME, fields=f"involvedObject.name={probed}")))
            matching = [one for one in events if all(word in one["message"] for word in words)]
            return {one["involvedObject"].get("fieldPath") for one in matching}

        both = {f"spec.containers{{{container}}}" for container in CONTAINERS}
        eventually(lambda: reported_for() == both, f"an Event for each container with {words}")

    wait_for_event("Readiness probe failed", "503")
    assert states("ready") == [False, False]

    for role in ("role", "clusterrole"):
        installed.kubectl("create", f"{role}binding", probed, f"--{role}={NAME}", f"--serviceaccount={NAME}:{probed}")
    eventually(lambda: states("ready") == [True, True], "both containers to be ready")
    assert states("restartCount") == [0, 0]

    freeze = "kill -STOP $(grep -l 'metrics-liste[n]' /proc/[0-9]*/cmdline | cut -d/ -f3)"
    installed.kubectl("exec", probed, "-c", "webhook", "--", "sh", "-c", freeze)
    wait_for_event("failed liveness probe")
    eventually(lambda: states("restartCount") == [1, 1] and states("ready") == [True, True], "both to be restarted")


def test_no_request_fails_while_our_pods_roll(installed, space):
    """Only the webhook gives these answers. If a call to it failed and was ignored, Kubernetes would give its own."""
    api = space.api
    space.apply(db(replicas=0))

    def answer_to(spec):
        """Each request is a dry run, and is not retried on a refusal or a failed call."""
        time.sleep(0.05)  # the pace of the load, not a wait
        try:
            patch = api.kube.request("PATCH", STATEFUL_SET.path(space.name, "db"), {"spec": spec}, {"dryRun": "All"})
            return "admitted" if annotations.PENDING in annotations_of(api.call(patch)) else "admitted as it is"
        except KubeError as error:
            return "refused with a remedy" if "kube-unstuck.io/accept=" in str(error) else str(error)

    asked = {
        "refused with a remedy": {"serviceName": "another"},
        "admitted": {"podManagementPolicy": "Parallel"},
    }
    with ExitStack() as stack:
        clients = [
            (expected, stack.enter_context(repeatedly(lambda spec=spec: answer_to(spec), 50_000)))
            for expected, spec in list(asked.items()) * _CLIENTS_OF_EACH_KIND
        ]

        def wait_for_answers():
            goals = [(answers, len(answers) + 10) for _, answers in clients]
            eventually(lambda: all(len(answers) >= goal for answers, goal in goals), "more answers for each client")

        wait_for_answers()
        installed.deploy()
        wait_for_answers()

    counts = Counter((expected, answer) for expected, answers in clients for answer in answers)
    print(counts)
    assert counts.keys() == {(expected, expected) for expected in asked}
