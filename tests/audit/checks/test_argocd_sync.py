"""The check `argocd-sync`."""

import pytest

from tests.audit.checks.expectations import FIX_ALL, findings, judge
from tests.audit.checks.test_argocd_hook import ENDED, hook, syncing
from tests.audit.checks.test_blocked_drain import NOW, ago, crashing, member
from tests.support.caches import due_findings
from tests.support.objects import job, workload
from unstuck.audit.checks.argocd_sync import CHECK
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube.objects import dig, union
from unstuck.kube.resources import STATEFUL_SET

AUTOMATED = {"spec": {"syncPolicy": {"automated": {}}}}
DB, BROKEN = workload("StatefulSet", "db", spec={"replicas": 1, "serviceName": "db"}), crashing("db-0", "node")


def awaited(namespace="shop", kind="StatefulSet", group="apps"):
    return {"group": group, "version": "v1", "kind": kind, "namespace": namespace, "name": "db", "hookPhase": "Running"}


def overtaken(*resources, namespace="shop", more=AUTOMATED, wanted=None, **state):
    made = syncing(namespace, *(resources or [awaited(namespace)]), **state)
    made["status"]["sync"] = {"status": "OutOfSync", "revision": "def"} | (wanted or {})
    return union(made, more)


def with_values(old, new):
    source = {"repoURL": "https://charts.example.com", "chart": "db"}
    more = {"status": {"operationState": {"syncResult": {"source": source | {"helm": {"values": old}}}}}}
    wanted = {"revision": "abc", "comparedTo": {"source": source | {"helm": {"values": new}}}}
    return union(overtaken(wanted=wanted), more)


MIGRATION = job("migrate", spec={"selector": {"matchLabels": {"app": "db"}}})
CASES = {
    # The objects; the reason and words of the finding that is due after 15 minutes, and whether it has a fix.
    "crash-loop": ([overtaken(), DB, BROKEN], ("cannot-start", "CrashLoopBackOff", True)),
    "daemon-set": (
        [overtaken(awaited(kind="DaemonSet")), workload("DaemonSet", "db"), BROKEN],
        ("cannot-start", "db-0", True),
    ),
    "new-values": ([with_values("a: 1", "a: 2"), DB, BROKEN], ("cannot-start", "source", True)),
    "several-sources": (
        [overtaken(wanted={"revisions": ["1.0", "def"]}), DB, BROKEN],
        ("cannot-start", "1.0,def", True),
    ),
    "automation-is-switched-off": (
        [overtaken(more={"spec": {"syncPolicy": {"automated": {"enabled": False}}}}), DB, BROKEN],
        ("cannot-start", "sync again", False),
    ),
    "beside-a-running-hook": (
        [overtaken(awaited(), hook("shop")), DB, BROKEN],
        ("cannot-start", "deletes its running", False),
    ),
    "hook-cannot-start": ([overtaken(hook("shop")), MIGRATION, BROKEN], ("cannot-start", "the hook Job", False)),
    "never-ready": ([overtaken(), DB, member(ready=False, at=ago(70))], ("stalled", "StatefulSet shop/db", False)),
    "ingress-without-an-address": (
        [overtaken(awaited(kind="Ingress", group="networking.k8s.io"))],
        ("stalled", "Ingress", False),
    ),
    "retried-without-end": ([overtaken(finishedAt=ago(1), retryCount=412)], ("retrying", "412 times", True)),
    "retried-at-the-newest-revision": (
        [overtaken(finishedAt=ago(1), retryCount=412, operation={"retry": {"refresh": True}})],
        None,
    ),
    "slow-start": ([overtaken(), DB, member(ready=False, at=ago(50))], None),
    "long-migration": ([overtaken(hook("shop")), MIGRATION, member()], None),
    "just-began": ([overtaken(started=ago(1)), DB, BROKEN], None),
    "nothing-waits-behind": ([overtaken(wanted={"revision": "abc"}), DB, BROKEN], None),
    "same-values": ([with_values("a: 1", "a: 1"), DB, BROKEN], None),
    "new-commit-changes-nothing-here": ([overtaken(wanted={"status": "Synced"}), DB, BROKEN], None),
    "retry-waits": ([overtaken(finishedAt=ago(1), retryCount=2), DB, BROKEN], None),
    "another-cluster": ([overtaken(destination={"name": "edge"}), DB, BROKEN], None),
    "change-under-way": (
        [overtaken(), union(DB, {"metadata": {"annotations": {annotations.PENDING: "{}"}}}), BROKEN],
        None,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_only_a_sync_that_cannot_end_and_holds_up_another_is_reported(case):
    objects, expected = CASES[case]
    found = due_findings(CHECK, *objects, now=NOW, after="15m")
    assert [(one.reason, bool(one.fix)) for one in found] == ([(expected[0], expected[2])] if expected else [])
    assert all(expected[1] in one.evidence + one.remedy for one in found)


@pytest.mark.parametrize(("policy", "outcome"), [(AUTOMATED, "fixed"), ({}, "reported")])
def test_the_sync_is_ended_only_if_the_next_one_starts_by_itself(space, policy, outcome):
    made = space.create(DB, overtaken(namespace=space.name, more=policy))
    wait_for(
        lambda: [one for one in findings(space, CHECK.id) if one["reason"] == "cannot-start"], "the pod to fit nowhere"
    )
    found = judge(space, made, outcome, ENDED)
    assert all(words in found["evidence"] for words in (f"StatefulSet {space.name}/db", "abc", "def", "no Node fits"))


def test_a_sync_is_not_ended_if_its_workload_has_recovered_since_it_was_found(space, plant):
    made = space.create(DB, overtaken(namespace=space.name))
    wait_for(
        lambda: [one for one in findings(space, CHECK.id) if one["reason"] == "cannot-start"], "the pod to fit nowhere"
    )
    lists = []

    def recover(call):
        lists.extend([call] * call.path.endswith("/applications"))
        if lists[1:] and space.pods():
            space.api.patch(STATEFUL_SET, space.name, "db", {"spec": {"replicas": 0}})
            wait_for(lambda: not space.pods(), "the pod to go")

    plant.relay.before = recover
    kubeconfig = space.cluster.kubeconfig_for("relayed", server=plant.relay.url)
    (found,) = space.audit("--fix", f"--check={CHECK.id}", config=FIX_ALL, kubeconfig=kubeconfig)["findings"]
    assert found["outcome"] == "changed" and dig(space.get(made), "status", "operationState", "phase") == "Running"


def test_the_auditor_ends_it(space, plant):
    made = space.create(DB, overtaken(namespace=space.name))
    plant.run({"checks": {CHECK.id: {"mode": "fix", "after": "1s"}}, "timings": {"lookAgain": "300ms"}})
    space.event("Fixed", CHECK.id)
    assert dig(space.get(made), "status", "operationState", "phase") == "Terminating"
