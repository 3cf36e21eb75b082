"""Which PVCs count as in use, so that neither `orphaned-claim` nor `unused-claim` reports them."""

import pytest

from tests.audit.checks.expectations import judge
from tests.support.objects import cron_job, job, obj, pod, pvc, workload
from tests.support.sets import claim
from unstuck.formats import annotations
from unstuck.kube.objects import uid_of

NAME = "data-db-3"
IN_USE = {
    "running-pod": [pod("user", NAME, "Running")],
    "pending-pod": [pod("user", NAME)],
    **{kind: [workload(kind, "user", NAME)] for kind in ("Deployment", "ReplicaSet", "DaemonSet")},
    "StatefulSet": [workload("StatefulSet", "user", NAME, {"serviceName": "user"})],
    "suspended-job": [job("user", NAME, {"suspend": True})],
    "used-once-a-month": [cron_job("backup", NAME)],
    "scaled-down-replica": [
        workload("StatefulSet", "db", spec={"serviceName": "db", "volumeClaimTemplates": [claim()]})
    ],
    "being-cloned": [
        pvc("clone", {"storageClassName": "none", "dataSource": {"kind": "PersistentVolumeClaim", "name": NAME}})
    ],
}
MARKS = [
    ("annotations", "meta.helm.sh/release-name", "shop"),
    ("annotations", "argocd.argoproj.io/tracking-id", "app:/PersistentVolumeClaim:a/b"),
    ("labels", "kustomize.toolkit.fluxcd.io/name", "apps"),
    ("labels", "helm.toolkit.fluxcd.io/name", "shop"),
    ("annotations", "helm.sh/resource-policy", "keep"),
    ("annotations", "argocd.argoproj.io/sync-options", "Replace=true, Prune=false"),
    ("annotations", "argocd.argoproj.io/sync-options", "Delete=false"),
    ("annotations", "kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("labels", "kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("labels", "cnpg.io/cluster", "main-pg"),
    ("labels", "strimzi.io/cluster", "kafka"),
    ("labels", "kubevirt.io/created-by", "vm"),
    ("annotations", "cdi.kubevirt.io/storage.contentType", "kubevirt"),
    ("labels", "app", "containerized-data-importer"),
    ("labels", "component", "singleuser-storage"),
    ("labels", "velero.io/backup-name", "nightly"),
    ("labels", "app.kubernetes.io/created-by", "volsync"),
    ("labels", "tekton.dev/pipeline", "build"),
    ("labels", "team", "data"),  # through keepLabels
    ("annotations", annotations.MODE, "off"),
]


@pytest.mark.parametrize("case", IN_USE)
def test_a_claim_that_something_names_is_in_use(space, case):
    space.create(*IN_USE[case])
    judge(space, space.bound(pvc()), "ignored")


def test_a_claim_that_is_owned_declared_or_marked_is_in_use(space):
    owner = space.create(obj("v1", "ConfigMap", "owner"))
    space.create(
        pvc(
            metadata={
                "ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": uid_of(owner)}]
            }
        )
    )
    space.create(
        *(pvc(f"data-marked-{index}", **{where: {key: value}}) for index, (where, key, value) in enumerate(MARKS))
    )
    space.bound(
        pvc(
            "data-plain-0",
            labels={"team": "web", "app": "web"},
            annotations={"argocd.argoproj.io/sync-options": "Prune=true"},
        )
    )
    config = {"checks": {"orphaned-claim": {"keepLabels": ["team in (data, ml)"]}}}
    assert [one["name"] for one in space.audit("--after=0s", config=config)["findings"]] == ["data-plain-0"]
