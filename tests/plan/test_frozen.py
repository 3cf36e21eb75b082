"""`unstuck plan --from` on kinds other than StatefulSet. tests/plan/test_frozen_fields.py proves the verdicts."""

import asyncio
import base64
import copy
import json
from pathlib import Path

import pytest
import yaml

from tests.support.cli import unstuck
from tests.support.frozen_cases import (
    CASES,
    CLASS,
    SEALED,
    A,
    B,
    claim,
    job,
    main,
    make,
    named,
    patched,
    pod,
    size,
    spec,
)
from unstuck.frozen.table import KINDS
from unstuck.kube.managed_fields import LAST_APPLIED
from unstuck.plan import manifests
from unstuck.plan.refusals import refusal

BY_NAME = {case.name: case for case in CASES}


@pytest.fixture
def plan(tmp_path):
    """By default as Kubernetes alone would answer for claims, Jobs and Services."""

    def run(old, new, *flags, config="objects: []"):
        (tmp_path / "config.yaml").write_text(config)
        flags = (*flags, "--config", tmp_path / "config.yaml")
        for name, content in (("old", old), ("new", new)):
            documents = [content] if isinstance(content, dict) else content
            text = content if isinstance(content, str) else yaml.safe_dump_all(documents)
            (tmp_path / f"{name}.yaml").write_text(text)
        return unstuck("plan", "-f", tmp_path / "new.yaml", "--from", tmp_path / "old.yaml", *flags)

    return run


def called(obj, name="it", **metadata):
    return patched(obj, {"metadata": {"name": name, **metadata}})


@pytest.mark.parametrize("case", [case for case in CASES if not case.only_live], ids=lambda case: case.name)
def test_each_frozen_field_is_named_and_each_look_alike_passes(plan, case):
    done = plan(*case.manifests(), "-o", "json")
    assert [field for fields in named(done).values() for field in fields] == case.refused.split()
    assert done.exit_code == bool(case.refused)


@pytest.mark.parametrize("kind", ["PersistentVolumeClaim", "Job", "Service"])
def test_the_webhook_has_a_verdict_on_just_what_kubernetes_refuses(plan, kind):
    cases = [case for case in CASES if case.old["kind"] == kind and not case.only_live]
    done = plan(*zip(*(case.manifests() for case in cases), strict=True), "-o", "json", config="{}")
    found = json.loads(done.stdout)["others"]
    assert {one["name"] for one in found} == {case.name for case in cases if case.refused}
    assert {one["name"] for one in found if "needs" not in one} <= {"claim-clears-attributes"}  # which needs a status


def test_no_manifest_differs_from_itself(plan):
    # These clear what the cluster fills in, and really are refused even if the manifest stays the same.
    clearing = "claim-empty-volume", "claim-gains-null-class", "job-gains-null-selector"
    for every in zip(*(case.manifests() for case in CASES if case.name not in clearing), strict=True):
        assert [plan(every, every, config=config).exit_code for config in ("{}", "objects: []")] == [0, 0]


def test_a_refusal_names_the_object_the_field_both_values_and_the_remedy(plan):
    both = BY_NAME["job-stamped-when-rendered"].manifests(namespace="shop")
    (found,) = json.loads(plan(*both, "-o", "json").stdout)["others"]
    message, field = found.pop("message"), "spec.template.metadata.annotations.rendered"
    assert found == {
        "kind": "Job",
        "namespace": "shop",
        "name": "job-stamped-when-rendered",
        "verdict": "refuse",
        "changes": [{"change": "template", "field": field, "old": "10:00", "new": "10:05"}],
    }
    for text in (message, plan(*both).stdout):
        assert all(part in text for part in ("Job shop/", field, "10:00 -> 10:05", "kubectl -n shop delete job job-"))


@pytest.mark.parametrize("spelling", ["storageClassName: null", "storageClassName:", ""])
def test_a_null_class_is_refused_and_so_is_taking_it_out(plan, spelling):
    with_null = yaml.safe_dump(called(claim(storageClassName="x"))).replace("Name: x", "Name: null")
    done = plan(with_null, with_null.replace("storageClassName: null", spelling))
    assert done.exit_code == 1 and "Put the object's present value in its place" in done.stdout


def test_no_remedy_deletes_a_claim_a_volume_or_a_definition(plan):
    cases = [case for case in CASES if case.old["kind"].startswith(("PersistentVolume", "CustomResource"))]
    done = plan(*zip(*(case.manifests() for case in cases), strict=True))
    assert done.exit_code == 1 and "delete " not in done.stdout.lower()


@pytest.mark.parametrize("flags", [(), ("-o", "json")])
@pytest.mark.parametrize(
    "patch",
    [{"stringData": {"a": "hunter2"}}, {"data": {"a": "hunter2!"}}, {"data": {"a": ["hunter2"]}}, {"data": "hunter2"}],
)
def test_no_value_of_a_secret_is_printed(plan, patch, flags):
    old = called(make("Secret", immutable=True, data={"a": base64.b64encode(b"hunter1").decode()}))
    done = plan(old, patched(old, patch), *flags)
    assert done.exit_code and "data" in done.output and "hunter" not in done.output and "aHVudGVy" not in done.output


@pytest.mark.parametrize(
    ("annotations", "refused"),
    [
        ({"helm.sh/hook": "pre-upgrade"}, False),
        ({"helm.sh/hook": "pre-upgrade", "helm.sh/hook-delete-policy": "hook-failed, before-hook-creation"}, False),
        ({"helm.sh/hook": "pre-upgrade", "helm.sh/hook-delete-policy": "hook-succeeded"}, False),
        ({"helm.sh/hook": "test,post-install", "helm.sh/hook-delete-policy": "hook-failed"}, False),
        ({"helm.sh/hook": "post-install,post-upgrade", "helm.sh/hook-delete-policy": "hook-failed"}, True),
        ({"argocd.argoproj.io/hook": "PreSync"}, False),
        ({"helm.sh/hook-weight": "1"}, True),
    ],
)
def test_a_hook_that_is_created_anew_is_no_refusal(plan, annotations, refused):
    old = called(job(), annotations=annotations)
    assert plan(old, patched(old, main(image="main:2"))).exit_code == refused


def test_a_hook_that_failed_and_stayed_is_in_the_way(plan):
    old = called(job(), annotations={"helm.sh/hook": "pre-upgrade", "helm.sh/hook-delete-policy": "hook-succeeded"})
    assert plan(called(old, uid="1"), patched(old, main(image="main:2"))).exit_code == 1


def test_what_a_webhook_added_is_not_taken_for_dropped(plan):
    applied = called(job(main(env=[A])))
    live = called(job(main(env=[B, A])), uid="1")
    assert plan(called(live, annotations={LAST_APPLIED: json.dumps(applied)}), applied).exit_code == 0
    unrecorded = plan(live, applied)
    assert unrecorded.exit_code == 1 and "--show-managed-fields" in unrecorded.stdout


STARTED = {"startTime": "2026-01-01T00:00:00Z"}
STOPPED = STARTED | {"conditions": [{"type": "Suspended", "status": "True"}]}
MORE_CPU, PLACED = main(resources={"requests": {"cpu": "2"}}), pod(nodeSelector={"zone": "a"})


@pytest.mark.parametrize(
    ("status", "patch", "refused_by"),
    [
        ({}, MORE_CPU, [35]),
        ({}, PLACED, []),
        (STOPPED, MORE_CPU, [35]),
        (STOPPED, PLACED, [35]),
        (STOPPED, main(image="main:2"), [35, 36]),
        (STOPPED | {"active": 1}, MORE_CPU, [35, 36]),
        (STARTED, PLACED, [35, 36]),
    ],
)
def test_what_a_suspended_job_may_change_depends_on_the_version(status, patch, refused_by):
    manifest = called(job(spec(suspend=True)))
    live, new = called(manifest, uid="1") | {"status": status}, patched(manifest, patch)
    assert [minor for minor in (35, 36) if asyncio.run(refusal(live, new, pytest.fail, minor))] == refused_by


def test_a_class_in_the_manifests_decides_whether_its_claims_grow(plan):
    fixed, old = called(CLASS, "disks"), called(claim(storageClassName="disks"))
    new = patched(old, size("3Gi"))
    assert named(plan([fixed, old], [fixed, new], "-o", "json")) == {"it": ["spec.resources.requests.storage"]}
    assert plan([fixed, old], [fixed | {"allowVolumeExpansion": True}, new]).exit_code == 0


def test_a_cluster_scoped_object_has_no_namespace(plan):
    old, new = BY_NAME["cluster-binding-role"].manifests("system:")
    done = plan(called(old, "system:A", namespace="a"), called(new, "system:A"), "-n", "b", "-o", "json")
    (found,) = json.loads(done.stdout)["others"]
    assert found["namespace"] == "" and "kubectl delete clusterrolebinding system:A" in found["message"]


DEPLOYMENT = BY_NAME["deployment-image"].manifests()[0]
PATCH = called(make("Deployment", **spec(replicas=3)), "deployment-image")
HARMLESS = {
    "generated-name": (patched(job(), {"metadata": {"generateName": "a-"}}), ""),
    "another-group": ({"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "spec": []}, ""),
    "values-of-a-chart": ({"kind": "DaemonSet", "image": "a"}, ""),
    "ports-as-keys": (called(make("ConfigMap", data={9000: "shop/db:5432"})), ""),
    "placeholder": (called(make("Secret", data={"a": "${PASSWORD}"})), ""),
    "patch-alone": (PATCH, "line 1: Deployment deployment-image is not checked: it has no spec.selector"),
    "patch-before-its-base": ([PATCH, DEPLOYMENT], "given twice"),
    "patch-with-any-name": (called(make("Service"), "NOT_USED"), "is not checked"),
    "twice": ([called(make("ConfigMap", data={"a": value})) for value in "12"], "ConfigMap it is given twice"),
    "encrypted": (called(make("Secret", immutable="ENC[a]", sops={})), "SOPS"),
}


@pytest.mark.parametrize("case", HARMLESS)
def test_what_folders_hold_beside_whole_objects_is_at_most_a_warning(plan, case):
    content, warning = HARMLESS[case]
    done = plan(DEPLOYMENT, content)
    assert done.exit_code == 0 and warning in done.stderr and bool(warning) == bool(done.stderr)


def test_an_object_with_two_possible_twins_is_a_warning(plan):
    done = plan([called(SEALED, namespace=name) for name in "ab"], called(SEALED))
    assert done.exit_code == 0 and "choose the namespace with -n" in done.stderr


@pytest.mark.parametrize(
    ("obj", "says"),
    [
        (called(patched(claim(), size("5GB"))), "line 10: PersistentVolumeClaim it: spec.resources.requests.storage"),
        (called(make("Service", spec=[])), "line 5: Service it: spec must be a mapping, not a list"),
        (called(make("ConfigMap", data={"port": 80})), "line 3: ConfigMap it: data.port must be text"),
        (called(job(main(env=[None]))), "containers[0].env[0] must be a mapping, not empty"),
        (called(job(), "My Job"), '"My Job" is not a Kubernetes name'),
        (DEPLOYMENT | {"kind": "deployment"}, 'kind must be Deployment, not "deployment"'),
        (job(), "Job: metadata.name is missing"),
    ],
)
def test_a_malformed_manifest_names_the_file_the_line_and_the_cause(plan, obj, says):
    done = plan(DEPLOYMENT, obj)
    assert done.exit_code == 2 and "new.yaml, line " in done.stderr and says in done.stderr


def spoilt(value, wrong):
    """Copies of the value, each with one of its parts replaced."""
    yield wrong
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for part in spoilt(value[key], wrong):
            changed = copy.copy(value)
            changed[key] = part
            yield changed


@pytest.mark.parametrize(
    "name",
    ["job-spells-out-defaults", "job-selector", "claim-source", "service-addresses", "pod-toleration", "device-count"],
)
def test_no_wrong_type_anywhere_ends_in_a_traceback(plan, name):
    good = BY_NAME[name].manifests()[1]
    for bad in (bad for wrong in (None, 7, [{"a": 7}]) for bad in spoilt(good, wrong)):
        plan(json.dumps(good), json.dumps(bad))
        plan(json.dumps(bad), json.dumps(good))


def test_every_known_kind_is_read_and_has_a_twin(tmp_path):
    (path := tmp_path / "a.yaml").write_text(yaml.safe_dump_all([called(make("PodDisruptionBudget")), called(CLASS)]))
    found = manifests.read((str(path),), "", pytest.fail)
    assert list(found) == [("PodDisruptionBudget", "", "it"), ("StorageClass", "", "it")]
    assert manifests.twin(found, ("PodDisruptionBudget", "shop", "it"))["metadata"]["namespace"] == "shop"


def test_the_manual_lists_every_row():
    lines = (Path(__file__).parents[2] / "docs" / "plan.md").read_text().splitlines()
    for name, kind in KINDS.items():
        text = "".join(
            line for line in lines if line.startswith("|") and name in line.split("|")[1].replace(",", "").split()
        )
        assert not [row.field for row in kind.fields if f"`{row.field}`" not in text], name
