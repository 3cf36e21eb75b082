"""The check `orphaned-claim`. Setting aside and restoring are in test_set_aside.py."""

import shlex

import pytest

from tests.audit.checks.expectations import FIX_ALL, findings, judge
from tests.support.objects import LONG_AGO, condition, obj, pod, pvc
from tests.support.sets import db
from tests.support.staging import frozen
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube import resources
from unstuck.kube.objects import annotations_of

NAME = "data-db-3"
CRDS = (resources.KRUISE_STATEFUL_SET, resources.VIRTUAL_MACHINE, resources.PROMETHEUS, resources.ALERTMANAGER)


@pytest.mark.parametrize(
    ("target", "others", "expect"),
    [
        (pvc("database-2ee3af8e-katib-db-0", labels={"juju-app": "katib-db"}), [], "fixed"),
        (pvc(labels={"app.kubernetes.io/managed-by": "Helm"}), [pod("done", NAME, "Succeeded")], "reported"),
        (pvc(annotations={annotations.MODE: "report"}), [], "reported"),
    ],
    ids=["destroyed-model", "only-a-finished-pod", "mode-report"],
)
def test_a_claim_whose_statefulset_is_gone_is_an_orphan(space, target, others, expect):
    bound = space.bound(target)
    if others:
        space.create(*others)
    # A finished pod would keep the deleted claim terminating, which is the business of `terminating-claim`.
    config = {"mode": "report"} if others else FIX_ALL
    assert judge(space, bound, expect, config=config)["check"] == "orphaned-claim"
    assert (annotations.SET_ASIDE in annotations_of(space.volume(bound))) == (expect == "fixed")


def test_an_orphan_that_never_bound_is_just_deleted(space):
    assert judge(space, space.create(pvc(spec={"storageClassName": "none"})), "fixed")["reason"] == "never-bound"


def test_one_that_never_bound_is_kept_if_it_has_a_data_source_even_if_it_is_named(space):
    source = {"apiGroup": "snapshot.storage.k8s.io", "kind": "VolumeSnapshot", "name": "nightly"}
    space.create(pvc(spec={"storageClassName": "none", "dataSource": source}))
    (found,) = findings(space, "orphaned-claim", "--fix", f"--object=pvc/{NAME}")
    assert (found["reason"], found["outcome"], list(space.claims())) == ("has-data-source", "reported", [NAME])


@pytest.mark.parametrize("name", ["pg-backup-2024", "workspace-lab-1"])
def test_a_name_that_ends_in_a_number_is_only_reported_until_a_person_names_it(space, name):
    bystander, claim = space.bound(pvc("pg-backup-2023", labels={})), space.bound(pvc(name, labels={}))
    found = judge(space, claim, "reported")
    assert found["reason"] == "unproven" and f"--object PersistentVolumeClaim/{name} " in found["remedy"]
    assert space.unstuck(*shlex.split(found["remedy"])[1:]).exit_code == 0
    assert list(space.claims()) == [bystander["metadata"]["name"]]
    assert annotations.SET_ASIDE in annotations_of(space.volume(claim))


def test_claims_with_no_label_are_all_set_aside_if_they_are_numbered_from_0(space):
    for ordinal in (0, 1, 2, 4):
        space.bound(pvc(f"data-db-{ordinal}", labels={}))
    assert [one["outcome"] for one in findings(space, "orphaned-claim", "--fix")] == [*["fixed"] * 3, "reported"]


def test_the_controller_as_field_manager_is_proof_and_kubectl_is_not(space):
    space.start(db(labels={"tier": "storage"}, replicas=1, ordinals={"start": 2024}))
    space.kubectl("delete", "statefulset", "db")
    space.kubectl("create", manifest=pvc("dump-db-7"))
    space.apply(pvc("build-cache-0", labels={"team": "web"}))
    wait_for(lambda: not space.pods(), "the pod to go")
    found = {one["name"]: one["outcome"] for one in findings(space, "orphaned-claim", "--fix")}
    assert found == {"data-db-2024": "fixed", "dump-db-7": "reported", "build-cache-0": "reported"}


def custom(resource, name, **spec):
    return obj(resource.api_version, resource.kind, name, spec=spec)


def halted(disk):
    template = {"spec": {"domain": {"devices": {}}, "volumes": [{"name": "root", **disk}]}}
    return custom(resources.VIRTUAL_MACHINE, "ledger", runStrategy="Halted", template=template)


def monitored(kind, instance="main"):
    labels = {"app.kubernetes.io/managed-by": "prometheus-operator", "app.kubernetes.io/name": kind}
    labels |= {"app.kubernetes.io/instance": instance, "operator.prometheus.io/name": instance, kind: instance}
    return pvc(f"{kind}-{instance}-db-{kind}-{instance}-0", labels=labels)


USERS = {
    "halted-machine": (pvc(), halted({"persistentVolumeClaim": {"claimName": NAME}})),
    "halted-machine-with-a-data-volume": (pvc(), halted({"dataVolume": {"name": NAME}})),
    "scaled-down-kruise-set": (pvc(), custom(resources.KRUISE_STATEFUL_SET, "db", **db(replicas=0)["spec"])),
    "paused-prometheus": (monitored("prometheus"), custom(resources.PROMETHEUS, "main", paused=True)),
    "paused-alertmanager": (monitored("alertmanager"), custom(resources.ALERTMANAGER, "main", paused=True)),
}


@pytest.mark.parametrize("case", USERS)
def test_a_claim_is_in_use_for_as_long_as_a_custom_resource_can_come_back_for_it(space, case):
    claim, user = USERS[case]
    user, bound = space.create(user), space.bound(claim)
    judge(space, bound, "ignored")
    space.kubectl("delete", manifest=user)
    judge(space, bound, "fixed")


def test_another_prometheus_does_not_keep_the_claim_of_one_that_is_gone(space):
    space.create(custom(resources.PROMETHEUS, "other"), custom(resources.ALERTMANAGER, "main"))
    judge(space, space.bound(monitored("prometheus")), "fixed")


FEW_RIGHTS = [
    ("", "namespaces pods persistentvolumeclaims persistentvolumes secrets events", "*"),
    ("apps batch", "*", "list"),
]


def test_where_such_resources_may_not_be_read_nothing_is_set_aside_and_no_volume_expires(space):
    expired = space.bound(pvc("data-db-4"))
    judge(space, expired, "fixed")
    wait_for(lambda: space.volume(expired)["status"]["phase"] == "Released", "the volume to be released")
    space.bound(pvc())
    as_script = {
        "kubeconfig": space.user("script", *FEW_RIGHTS, cluster_wide=True),
        "config": {"checks": {"orphaned-claim": {"keepFor": "0s"}}},
    }
    flags = ("--check=orphaned-claim", "--fix", "--after=0s")
    done = space.unstuck("audit", "-n", space.name, *flags, **as_script)
    assert done.exit_code == 2 and "orphaned-claim (ran in part)" in done.stderr and "apps.kruise.io" in done.stderr
    assert "2 findings from 1 check: 2 reported." in done.stdout and "virtualmachines.kubevirt.io" in done.stderr
    (named,) = space.audit(*flags, f"--object=pvc/{NAME}", **as_script)["findings"]
    assert (named["reason"], named["outcome"], list(space.claims())) == ("not-checked", "reported", [NAME])
    assert space.volume(expired)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"


def unused_since(space, claim, at, status="True"):
    patch = {"status": {"conditions": [condition("Unused", status, at=at)]}}
    space.api.patch(resources.CLAIM, space.name, claim["metadata"]["name"], patch, "status")


def test_one_look_does_not_take_a_long_unused_claim_whose_set_may_just_have_gone(space):
    unused_since(space, space.bound(pvc()), LONG_AGO)
    (found,) = space.audit("--check=orphaned-claim", "--fix")["findings"]
    assert (found["outcome"], found["ageSeconds"]) == ("reported", None)


def test_the_auditor_does_not_take_a_long_unused_claim_from_a_set_that_is_being_reinstalled(space, plant):
    unused_since(space, space.bound(pvc()), LONG_AGO)
    space.create(pvc("uploads"))
    plant.run({"checks": {"orphaned-claim": {"mode": "fix"}, "unused-claim": {"after": "3s"}}})
    space.event("Stuck", "unused-claim")
    assert NAME in space.claims() and not plant.auditor.metric(
        "unstuck_findings", namespace=space.name, check="orphaned-claim"
    )


def test_a_claim_that_its_namespace_is_about_to_take_along_is_no_finding(space):
    space.bound(pvc())
    space.bound(pvc("uploads"))
    with frozen(space.cluster.controllers):
        space.api.delete(resources.NAMESPACE, "", space.name)
        assert len(space.claims()) == 2 and not space.audit()["findings"]
