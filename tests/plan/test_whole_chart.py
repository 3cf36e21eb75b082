"""One small chart with all that public charts were seen to change at once, planned, upgraded and rolled back."""

import json

import pytest

from tests.support.clients import Helm
from tests.support.objects import job, obj, pvc
from tests.support.sets import claim, db
from tests.support.workloads import Workload
from unstuck.changes.statefulsets.rules import differences
from unstuck.kube.objects import union, with_value

NULLS = {"spec": {"template": {"metadata": {"annotations": None}, "spec": {"imagePullSecrets": None}}}}


def chart(space, new):
    """The workloads with their manifests, the StatefulSet, and the other objects."""
    server, agent, querier = (
        Workload(space, sort, name)
        for sort, name in (("recreate", "server"), ("daemon", "agent"), ("rolling", "querier"))
    )
    version, component = {"version": "2.43"}, {"component": "querier" if new else "chart-querier"}
    with_data = server.manifest({"app": "server"} | ({} if new else version), version, replicas=1, image=f"web:{new}")
    with_data["spec"]["strategy"] = {"type": "Recreate", "rollingUpdate": None}
    with_data["spec"]["template"]["spec"]["volumes"] = [
        {"name": "a", "persistentVolumeClaim": {"claimName": "history"}}
    ]
    no_surge = querier.manifest(
        component,
        replicas=None,
        strategy={"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}},
        revisionHistoryLimit=1,
    )
    workloads = {
        server: with_data,
        agent: agent.manifest({"app.kubernetes.io/name" if new else "app": "agent"}),
        querier: union(no_surge, NULLS),
    }
    by_hand = {"updateStrategy": {"type": "OnDelete"}, "podManagementPolicy": "Parallel"}
    vault = db(claim(), *([claim("audit")] if new else ()), **by_hand)
    test_hook = job("check", annotations={"helm.sh/hook": "test"})
    others = [
        pvc("history"),
        obj("v1", "Service", "querier", spec={"selector": component, "ports": [{"port": 80}]}),
        with_value(test_hook, ("spec", "template", "metadata", "labels"), {"new": str(new)}),
    ]
    return workloads, vault, others


@pytest.mark.parametrize("program", ["helm3", "helm"])
def test_a_whole_chart_is_planned_truly_and_goes_forward_and_back(space, running, program):
    helm, versions = Helm(space, program), [chart(space, new) for new in (False, True)]

    def write(workloads, vault, others):
        helm.write(vault)
        for number, one in enumerate((*workloads.values(), *others)):
            (helm.chart / "templates" / f"{number}.yaml").write_text(json.dumps(one))
        return helm.run("template", "db", helm.chart).stdout

    def assert_as(workloads, vault, _others):
        assert space.unstuck("status", "-n", space.name, "--wait", "--timeout=90s").exit_code == 0
        for workload, manifest in workloads.items():
            workload.settle(manifest)
        assert not differences.between(space.settle(), vault) and claims.items() <= space.claims().items()

    def planned():
        done = space.unstuck("plan", "-f-", "-n", space.name, "-o", "json", stdin=rendered)
        said = json.loads(done.stdout)
        assert ['"querier" selects on component=querier' in text for text in said["warnings"]] == [True]
        return done.exit_code, {one["name"]: one["verdict"] for one in (*said["statefulsets"], *said["others"])}

    write(*versions[0])
    helm.run("install", "db", helm.chart)
    space.settle()
    claims, rendered, names = space.claims(), write(*versions[1]), ("db", "server", "agent", "querier")
    assert planned() == (1, dict.fromkeys(names, "refuse"))
    space.accept("restart-pods")
    for workload in versions[0][0]:
        workload.accept()
    assert planned() == (0, dict.fromkeys(names, "rewrite"))
    helm.run("upgrade", "db", helm.chart)
    assert_as(*versions[1])
    helm.run("rollback", "db", "1")
    assert_as(*versions[0])
