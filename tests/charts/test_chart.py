"""The chart, rendered."""

import json

import pytest
import yaml

from tests.support.chart import EVERYTHING, helm, render, rendered
from unstuck.audit.checks import CHECKS
from unstuck.audit.evaluation import inputs_of
from unstuck.changes.kinds import KINDS
from unstuck.changes.statefulsets.rules.version_labels import VERSION_LABELS
from unstuck.config.model import Checks, Config
from unstuck.demo.cluster.release import CHART

ALWAYS = {
    "events",
    "changes",
    "subjectaccessreviews",
    "mutatingwebhookconfigurations",
    "validatingwebhookconfigurations",
}
ALL_OFF = {"statefulsets": {"mode": False}, "checks": {check.id: {"mode": "off"} for check in CHECKS}}
READS = {"get", "list", "watch"}


def rights(config):
    rules = rendered("ClusterRole", {"config": config})["rules"]
    return {
        (resource, verb)
        for rule in rules
        for resource in rule["resources"]
        for verb in rule["verbs"]
        if resource not in ALWAYS
    }


@pytest.mark.parametrize("program", ["helm3", "helm"])
@pytest.mark.parametrize("values", [{}, EVERYTHING])
def test_it_lints_and_renders_the_same_every_time(program, values):
    assert helm("lint", "--strict", values=values, program=program).returncode == 0
    first, second = (helm("template", "kube-unstuck", values=values, program=program).stdout for _ in range(2))
    assert first == second and "kind: Deployment" in first and "caBundle:" not in first


def test_the_schema_catches_a_typo():
    for values in (
        {"config": {"checks": {"ztp-locks": {}}}},
        {"config": {"mode": "on"}},
        {"replica": 1},
        {"config": {"budget": {"per": "10"}}},
        {"config": {"timings": {"poll": "0s"}}},
        {"config": {"timings": {"lease": 0}}},
    ):
        assert "schema" in helm("template", "x", values=values).stderr


def test_the_rights_table_covers_every_check_with_its_default_mode():
    table, config = yaml.safe_load((CHART / "files" / "rights.yaml").read_text()), Config()
    assert [check.id for check in CHECKS] == [field.alias for field in Checks.model_fields.values()]
    defaults = {check.id: config.check_mode(check.id) for check in CHECKS} | dict.fromkeys(
        ("statefulsets", "workloads", "claims", "jobs", "services"), config.statefulsets.mode
    )
    assert {part: row["default"] for part, row in table.items()} == defaults


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.id)
def test_a_reporting_check_may_read_exactly_its_inputs(check):
    granted = rights(ALL_OFF | {"checks": ALL_OFF["checks"] | {check.id: {"mode": "report"}}})
    inputs = {source.resource.plural for source in inputs_of(check, Config()) if "journal" not in source.labels}
    inputs |= {right.resource.plural for right in check.rights_to_follow_up}
    assert {resource for resource, _ in granted} == inputs - ALWAYS and {verb for _, verb in granted} <= READS


def test_rights_follow_the_config():
    assert rights(ALL_OFF) == set()
    assert {
        verb for _, verb in rights({"mode": "report", "checks": {check.id: {"mode": "fix"} for check in CHECKS}})
    } == READS
    assert ("secrets", "patch") in rights({"checks": {"helm-pending": {"mode": "fix"}}}) - rights({})
    for names in (["mine"], []):
        rules = rendered(
            "ClusterRole", {"config": {"checks": {"ztp-lock": {"names": names}, "helm-pending": {"mode": "off"}}}}
        )["rules"]
        assert [rule["resourceNames"] for rule in rules if "configmaps" in rule["resources"]] == [names] * 2 * len(
            names
        )


BY_POD = {"kind": "ConfigMap", "name": "deploy-lock", "holder": {"kind": "Pod", "from": "data.owner"}}
BY_AGE = {"kind": "ConfigMap", "name": "nightly-*", "maxAge": "6h"}
BY_NODE = {"kind": "Lease", "name": "drain", "holder": {"kind": "Node", "from": "spec.holderIdentity"}}


@pytest.mark.parametrize(
    ("locks", "expected"),
    [
        ([], {}),
        ([BY_POD], {"configmaps": ["deploy-lock"], "pods": None}),
        ([BY_POD, BY_AGE], {"configmaps": None, "pods": None}),
        ([BY_AGE, BY_NODE], {"configmaps": None, "leases": ["drain"], "nodes": None}),
    ],
)
def test_declared_locks_bring_only_the_rights_that_they_need_and_by_name_if_they_can(locks, expected):
    config = ALL_OFF | {"checks": ALL_OFF["checks"] | {"custom-lock": {"mode": "fix", "locks": locks}}}
    rules = rendered("ClusterRole", {"config": config})["rules"]
    granted = [(name, rule.get("resourceNames")) for rule in rules for name in rule["resources"]]
    granted = [pair for pair in granted if pair[0] not in (*ALWAYS, "namespaces")]
    assert dict(granted) == expected and all(pair in expected.items() for pair in granted)


@pytest.mark.parametrize(
    ("sets", "workloads", "verbs"),
    [
        (None, None, READS | {"create", "delete", "patch"}),
        ("report", None, READS),
        (False, None, set()),
        ("fix", "report", READS),
        ("fix", False, set()),
        ("off", "fix", READS | {"create", "delete", "patch"}),
    ],
)
def test_the_rights_on_deployments_follow_the_mode_that_the_daemons_go_by(sets, workloads, verbs):
    modes = {"statefulsets": sets, "workloads": workloads}
    config = {"checks": ALL_OFF["checks"], "objects": []} | {
        key: {"mode": mode} for key, mode in modes.items() if mode is not None
    }
    assert {verb for resource, verb in rights(config) if resource == "deployments"} == verbs
    mode = KINDS["Deployment"].rules.mode(Config.model_validate(config))
    assert mode == ("fix" if "create" in verbs else "report" if verbs else "off")


@pytest.mark.parametrize(
    ("config", "modes"),
    [
        ({}, "fix fix fix"),
        ({"objects": ["jobs"]}, "off fix off"),
        ({"objects": []}, "off off off"),
        ({"statefulsets": {"mode": "report"}}, "report report report"),
        ({"statefulsets": {"mode": "off"}, "objects": ["claims", "services"]}, "fix off fix"),
        ({"mode": "report", "objects": ["services"]}, "off off report"),
    ],
)
def test_the_rights_and_the_webhooks_follow_the_list_of_objects(config, modes):
    config, kinds = (
        config | {"checks": ALL_OFF["checks"]},
        [KINDS[one] for one in ("PersistentVolumeClaim", "Job", "Service")],
    )
    assert [kind.rules.mode(Config.model_validate(config)) for kind in kinds] == modes.split()
    granted, hooks = rights(config), json.dumps(rendered("MutatingWebhookConfiguration", {"config": config}))
    for kind, mode in zip(kinds, modes.split(), strict=True):
        assert ((kind.resource.plural, "watch") in granted, f"decide-{kind.section}" in hooks) == (mode != "off",) * 2
    assert [(kind.resource.plural, "create") in granted for kind in kinds[1:]] == [
        one == "fix" for one in modes.split()[1:]
    ]


@pytest.mark.parametrize("cert_manager", [False, True])
def test_only_a_webhook_that_keeps_its_own_bundle_may_patch_webhook_configurations(cert_manager):
    rules = rendered("ClusterRole", {"certManager": {"enabled": cert_manager}})["rules"]
    assert ("webhookconfigurations" in json.dumps([rule for rule in rules if "patch" in rule["verbs"]])) != cert_manager


def test_a_config_change_restarts_the_pods():
    one, other = (
        rendered("Deployment", {"config": {"mode": mode}})["spec"]["template"]["metadata"] for mode in ("fix", "report")
    )
    assert one != other


def test_cert_manager_issues_what_the_webhook_mounts():
    objects = render({"certManager": {"enabled": True, "issuerRef": {"name": "ours"}}})
    kinds = {one["kind"]: one for one in objects}
    pod = kinds["Deployment"]["spec"]["template"]["spec"]
    assert (
        "Issuer" not in kinds
        and pod["volumes"][-1]["secret"]["secretName"] == kinds["Certificate"]["spec"]["secretName"]
    )
    assert f"--tls-dir={pod['containers'][0]['volumeMounts'][-1]['mountPath']}" in pod["containers"][0]["args"]
    assert kinds["MutatingWebhookConfiguration"]["metadata"]["annotations"] == {
        "cert-manager.io/inject-ca-from": "kube-unstuck/kube-unstuck"
    }


@pytest.mark.parametrize(
    ("value", "kind"), [("serviceMonitor", "ServiceMonitor"), ("prometheusRule", "PrometheusRule")]
)
def test_extra_labels_for_kube_prometheus_stack(value, kind):
    labels = rendered(kind, {value: {"enabled": True, "labels": {"release": "kps"}}})["metadata"]["labels"]
    assert labels["release"] == "kps" and labels["app.kubernetes.io/name"] == "kube-unstuck"


def test_the_warning_is_called_for_the_labels_that_it_knows():
    hooks = {one["name"]: one for one in rendered("ValidatingWebhookConfiguration")["webhooks"]}
    assert str(list(VERSION_LABELS)) in hooks["version-labels.kube-unstuck.io"]["matchConditions"][0]["expression"]
