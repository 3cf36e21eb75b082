"""The check `blocked-drain`, beside a real `kubectl drain`."""

import re
import shlex

from tests.node.harness.node import HOST_LABEL, B, C
from tests.node.harness.storage import CLASS
from tests.node.installation import eventually, is_ready
from tests.node.programs import python_pod
from tests.support.objects import budget, obj
from unstuck.kube.objects import is_deleting, is_observed, name_of, text_at
from unstuck.kube.resources import DISRUPTION_BUDGET, POD, STATEFUL_SET

REASONS = {
    "alone": "never-allows",
    "twice": "several-budgets",
    "crashing": "unready-pod",
    "pinned": "replica-down",
    "db": "tied-to-node",
}


def of(name):
    return {"matchLabels": {"app": name}}


def on_node_c(pytestconfig, name, replicas=1, program="import signal; signal.pause()", **container):
    pod = python_pod(pytestconfig, program, **container) | {
        "nodeSelector": {HOST_LABEL: C.name},
        "terminationGracePeriodSeconds": 1,
    }
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    spec = {"replicas": replicas, "selector": of(name), "template": template, "podManagementPolicy": "Parallel"}
    return obj("apps/v1", "StatefulSet", name, spec=spec)


def test_each_cause_is_one_that_a_drain_meets_and_the_advice_lets_the_drain_finish(
    space, nodes, new_database, pytestconfig
):
    database = new_database(CLASS)
    database.create(volumes_on=[C, C], writer_on=B)
    space.create(
        *(on_node_c(pytestconfig, name) for name in ("alone", "twice", "free")),
        on_node_c(
            pytestconfig, "crashing", program="raise SystemExit(3)", readinessProbe={"exec": {"command": ["false"]}}
        ),
        on_node_c(pytestconfig, "pinned", replicas=2),
    )
    database.wait_until_started()
    for name in ("alone-0", "twice-0", "free-0", "pinned-0", "pinned-1"):
        eventually(lambda name=name: is_ready(database.pod(name)), f"{name} to start")
    eventually(lambda: text_at(database.pod("crashing-0"), "status", "phase") == "Running", "crashing-0 to run")
    space.create(
        *(budget(name, of(name), minAvailable=1) for name in ("alone", "crashing")),
        *(budget(name, of(name), maxUnavailable=1) for name in ("twice", "free", "pinned", "db")),
        budget("twice-again", of("twice"), maxUnavailable=1),
    )
    eventually(lambda: all(map(is_observed, space.api.select(DISRUPTION_BUDGET, space.name))), "the budgets to count")

    def findings():
        found = space.audit("--check=blocked-drain", "--after=0s")["findings"]
        return {
            re.search(r"and (\w+)-\d in namespace", one["evidence"])[1]: one
            for one in found
            if one["reason"] != "pod-stays"
        }

    def expected_findings():
        found = findings()
        return {name: one["reason"] for name, one in found.items()} == REASONS and found

    assert findings() == {}
    first = nodes.begin_to_drain(C, space, seconds=15)
    eventually(lambda: first.child.poll() is not None, "the drain to give up")
    found = eventually(expected_findings, "a finding for each cause")

    refused = set(re.findall(rf'error when evicting pods/"([\w-]+)" -n "{space.name}"', first.log.read_text()))
    on_the_node = (pod for pod in space.api.select(POD, space.name) if text_at(pod, "spec", "nodeName") == C.name)
    left = {name_of(pod) for pod in on_the_node if not is_deleting(pod)}
    named = {re.search(r"and ([\w-]+) in namespace", one["evidence"])[1] for one in found.values()}
    assert first.child.returncode and named == left == refused
    assert all(one["name"] == C.name and one["ageSeconds"] is not None for one in found.values())

    for one in found.values():
        program, words = re.search(r"(kubectl|unstuck) (-n .*|move .*)$", one["remedy"]).groups()
        space.cluster.run(program, *shlex.split(words))
    # The advice for this one is to mend the pod that fits nowhere.
    space.api.patch(STATEFUL_SET, space.name, "pinned", {"spec": {"template": {"spec": {"nodeSelector": None}}}})
    space.kubectl("delete", "pod", "-l", "app=pinned", "--field-selector=status.phase=Pending")

    nodes.drain(C, space)
    assert findings() == {}
    database.assert_no_row_is_lost()
