"""The check `argocd-hook`."""

import shlex

import pytest

from tests.audit.checks.expectations import findings, judge
from tests.support.objects import application, job
from unstuck.kube.objects import contains, dig
from unstuck.kube.resources import APPLICATION

ENDED = {"status": {"operationState": {"phase": "Terminating"}}}
HERE = {"server": "https://kubernetes.default.svc"}


def hook(namespace, name="migrate", **more):
    result = {"group": "batch", "version": "v1", "kind": "Job", "namespace": namespace, "name": name}
    return result | {"hookType": "PreSync", "hookPhase": "Running"} | more


def syncing(namespace, *hooks, destination=None, phase="Running", **state):
    made = application(namespace, phase, syncResult={"revision": "abc", "resources": list(hooks)}, **state)
    made["spec"]["destination"] = {"namespace": namespace} | (destination or HERE)
    return made | {"operation": {"sync": {}}}


def paused(name):
    return job(name, spec={"suspend": True})


CASES = {
    # The objects, of which the last is the Application, and whether its sync is ended.
    "job-is-gone": (lambda ns: [syncing(ns, hook(ns))], True),
    "cluster-by-name": (lambda ns: [syncing(ns, hook(ns), destination={"name": "in-cluster"})], True),
    "job-exists": (lambda ns: [paused("migrate"), syncing(ns, hook(ns))], False),
    "another-hook-still-runs": (lambda ns: [paused("seed"), syncing(ns, hook(ns), hook(ns, "seed"))], False),
    "hook-has-succeeded": (lambda ns: [syncing(ns, hook(ns, hookPhase="Succeeded"))], False),
    "not-a-hook": (lambda ns: [syncing(ns, hook(ns, hookType=""))], False),
    "job-of-another-group": (lambda ns: [syncing(ns, hook(ns, group="batch.volcano.sh"))], False),
    "another-server": (lambda ns: [syncing(ns, hook(ns), destination={"server": "https://edge.example.com"})], False),
    "another-cluster": (lambda ns: [syncing(ns, hook(ns), destination={"name": "edge"})], False),
    "sync-has-failed": (lambda ns: [syncing(ns, hook(ns), phase="Failed")], False),
    "retry-waits": (lambda ns: [syncing(ns, hook(ns), finishedAt="2020-01-01T00:01:00Z")], False),
}


@pytest.mark.parametrize("case", CASES)
def test_a_sync_is_ended_only_if_every_hook_that_it_waits_for_is_gone(space, case):
    objects, ended = CASES[case]
    made = space.create(*objects(space.name))
    judge(space, made, "fixed" if ended else "ignored", ENDED)
    before = made["status"]["operationState"]
    assert space.get(made)["status"]["operationState"] == before | ({"phase": "Terminating"} if ended else {})


def test_an_application_in_another_namespace_shows_where_it_deploys_and_is_fixed_in_its_own(space, stage):
    stage(syncing(space.name, hook(space.name)), "default")
    hook_job = space.create(paused("migrate"))
    assert not findings(space, "argocd-hook", everywhere=True)
    space.kubectl("delete", manifest=hook_job)
    (found,) = findings(space, "argocd-hook", "--fix")
    assert (found["namespace"], found["outcome"]) == ("default", "reported") and "migrate" in found["evidence"]
    assert space.unstuck(*shlex.split(found["remedy"])[1:]).exit_code == 0
    assert contains(space.api.get(APPLICATION, "default", "clusters"), ENDED)


def test_the_auditor_ends_the_sync_when_the_job_goes(space, plant):
    hook_job, made = space.create(paused("migrate")), space.create(syncing(space.name, hook(space.name)))
    plant.run({"checks": {"argocd-hook": {"mode": "fix", "after": "1s"}}}).wait_for_watches()
    space.kubectl("delete", manifest=hook_job)
    space.event("Fixed", "argocd-hook")
    assert dig(space.get(made), "status", "operationState", "phase") == "Terminating"
