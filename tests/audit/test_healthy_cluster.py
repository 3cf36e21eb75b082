"""Everyday work is never a finding, neither for the auditor nor for an audit that runs in the middle of it."""

import json

from tests.support.moves import signing, smaller, steer, wait_until_held
from tests.support.objects import job, pvc, service
from tests.support.sets import db, sized
from tests.support.space import Space, repeatedly
from tests.support.staging import frozen
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.objects import condition_of, name_of
from unstuck.kube.resources import NAMESPACE, POD, STATEFUL_SET


def roll_and_scale(space):
    space.start(db(name="web", replicas=3))
    space.apply(db(name="web", replicas=3, image="db:2"))
    for replicas in (3, 1, 0, 2):
        space.api.patch(STATEFUL_SET, space.name, "web", {"spec": {"replicas": replicas}}, "scale")
        space.settle("web")


def finish_a_job(space):
    made = space.create(job("report", "reports"))  # before its claim, which would be unused for a moment
    space.bound(pvc("reports"))
    (pod,) = wait_for(lambda: space.api.select(POD, space.name, "job-name=report"), "the Job's pod")
    wait_for(lambda: space.api.get(POD, space.name, name_of(pod))["status"]["phase"] == "Running", "the Job to run")
    space.api.patch(POD, space.name, name_of(pod), {"status": {"phase": "Succeeded"}}, "status")
    wait_for(lambda: condition_of(space.get(made), "Complete"), "the Job to finish")


def test_a_busy_cluster_gives_no_finding(space, running, tmp_path):
    doomed = Space(space.cluster, space.api.namespace(f"{space.name}-preview"), tmp_path)

    def findings(*flags):
        done = space.cluster.run("unstuck", "audit", "-A", "-o", "json", *flags, check=False)
        report = json.loads(done.stdout)
        assert report["skipped"] == []
        found = (*report["findings"], *report["blockedChanges"])
        return [one for one in found if one["namespace"] in (space.name, doomed.name)]

    running.wait_for_watches()
    with repeatedly(findings) as meanwhile:
        doomed.create(service("db", selector={"app": "db"}))
        doomed.start(db(replicas=3))
        roll_and_scale(space)
        space.api.delete(NAMESPACE, "", doomed.name)
        finish_a_job(space)
        space.start(signing())
        space.start(db(name="cache"))

        # These two can take hours, so they must not count however long they last.
        with frozen(space.cluster.stand_in):
            space.apply(sized("2Gi", name="cache"))
            space.event("ChangeWaiting")
            assert [one for one in findings("--after=0s") if one["namespace"] == space.name] == []
        space.settle("cache")
        steer(space, "data-db-1", "wait:finish")
        space.accept("move-data")
        space.apply(smaller())
        wait_until_held(space, "db-1")
        assert [one for one in findings("--after=0s") if one["namespace"] == space.name] == []
        steer(space, "data-db-1", None)
        space.settle()
        wait_for(lambda: not space.api.get(NAMESPACE, "", doomed.name), "the namespace to go")

    assert len(meanwhile) > 3 and not any(meanwhile), meanwhile
    assert not [one for one in space.events() if one.startswith("Stuck")]
    assert not running.auditor.metric("unstuck_findings", namespace=space.name)
    wait_for(lambda: not findings("--after=0s"), "nothing to be even a young finding")
