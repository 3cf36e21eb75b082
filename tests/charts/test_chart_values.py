"""The values with which a platform team fits the chart to its cluster."""

import pytest
import yaml

from tests.support.chart import EVERYTHING, helm, render, rendered
from unstuck.config import model as config

DIGEST = "sha256:" + "0123456789abcdef" * 4
SELECTOR = {"app.kubernetes.io/name": "kube-unstuck", "app.kubernetes.io/instance": "kube-unstuck"}


def by_kind(values=None, program="helm"):
    return {one["kind"]: one for one in render(values, program)}


def pod_of(objects):
    return objects["Deployment"]["spec"]["template"]["spec"]


def selectors(objects):
    return [
        objects["Service"]["spec"]["selector"],
        objects["NetworkPolicy"]["spec"]["podSelector"]["matchLabels"],
        pod_of(objects)["topologySpreadConstraints"][0]["labelSelector"]["matchLabels"],
        *(
            objects[kind]["spec"]["selector"]["matchLabels"]
            for kind in ("Deployment", "PodDisruptionBudget", "ServiceMonitor")
        ),
    ]


def names_from(name):
    endings = ("", "-root", "-dashboard", "-history-view", "-history-admin")
    return {"changes.kube-unstuck.io", *(name + ending for ending in endings)}


def test_by_default_the_names_and_selectors_are_those_of_the_first_release():
    objects = render(EVERYTHING)
    names = {one["metadata"]["name"] for one in objects}
    assert names == names_from("kube-unstuck")
    assert all(one == SELECTOR for one in selectors({one["kind"]: one for one in objects}))


@pytest.mark.parametrize("program", ["helm3", "helm"])
def test_values_that_an_earlier_release_did_not_have_may_be_unset(program):
    """As they are under `helm upgrade --reuse-values`. The pods must not lose their security contexts by that."""
    later = "nameOverride commonLabels serviceAccount hostNetwork dnsPolicy dnsConfig affinity extraEnv"
    unset = dict.fromkeys([*later.split(), "podSecurityContext", "securityContext"]) | {"image": {"digest": None}}
    assert render(unset, program) == render({}, program)


def test_common_labels_reach_every_object_and_the_pods_but_no_selector():
    labels = {"team": "platform", "cost-center": "42", "empty": ""}
    objects = render(EVERYTHING | {"commonLabels": labels | {"app.kubernetes.io/name": "theirs"}})
    kinds = {one["kind"]: one for one in objects}
    for one in (*objects, kinds["Deployment"]["spec"]["template"]):
        assert (labels | SELECTOR).items() <= one["metadata"]["labels"].items(), one["metadata"]
    assert all(one == SELECTOR for one in selectors(kinds))


def test_the_labels_for_one_object_win_over_the_common_ones():
    own = {"podLabels": {"team": "pods"}, "serviceMonitor": {"enabled": True, "labels": {"team": "monitor"}}}
    objects = by_kind(own | {"commonLabels": {"team": "all"}})
    labelled = (objects["Deployment"]["spec"]["template"], objects["ServiceMonitor"], objects["Service"])
    assert [one["metadata"]["labels"]["team"] for one in labelled] == ["pods", "monitor", "all"]


@pytest.mark.parametrize(
    ("values", "name"),
    [({"nameOverride": "guard"}, "kube-unstuck-guard"), ({"nameOverride": "a", "fullnameOverride": "b"}, "b")],
)
def test_an_override_renames_every_object_and_changes_no_selector(values, name):
    objects = render(EVERYTHING | values)
    assert {one["metadata"]["name"] for one in objects} == names_from(name)
    assert all(one == SELECTOR for one in selectors({one["kind"]: one for one in objects}))


@pytest.mark.parametrize(
    ("image", "reference"),
    [
        ({"digest": DIGEST}, f"example.com/u@{DIGEST}"),
        ({"digest": DIGEST, "tag": "v2"}, f"example.com/u:v2@{DIGEST}"),
        ({"tag": 20260101}, "example.com/u:20260101"),
    ],
)
def test_both_containers_and_the_mover_run_the_same_image(image, reference):
    objects = by_kind({"image": {"repository": "example.com/u", **image}})
    mover = yaml.safe_load(objects["ConfigMap"]["data"]["config.yaml"])["mover"]
    assert [one["image"] for one in (*pod_of(objects)["containers"], mover)] == [reference] * 3


@pytest.mark.parametrize(("value", "in_bytes"), [(0, 0), ("1.5Mi", 3 << 19), (50_000_000, 50_000_000)])
def test_the_movers_bandwidth_reaches_the_config(value, in_bytes):
    text = by_kind({"mover": {"bandwidth": value}})["ConfigMap"]["data"]["config.yaml"]
    assert config.parse(text, "the ConfigMap").mover.bandwidth == in_bytes


@pytest.mark.parametrize("program", ["helm3", "helm"])
def test_security_contexts_are_merged_over_the_charts_own_and_null_removes_a_key(program):
    values = {
        "podSecurityContext": {"fsGroup": 2000, "runAsUser": None, "seccompProfile": None},
        "securityContext": {"runAsGroup": 3000, "readOnlyRootFilesystem": False},
    }
    pod = pod_of(by_kind(values, program))
    assert pod["securityContext"] == {"runAsNonRoot": True, "fsGroup": 2000}
    kept = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    assert [one["securityContext"] for one in pod["containers"]] == [kept | values["securityContext"]] * 2


def test_by_default_openshift_is_free_to_assign_the_user_and_the_groups():
    pod = pod_of(by_kind())
    for one in (pod, *pod["containers"]):
        assert one["securityContext"].keys().isdisjoint({"runAsUser", "runAsGroup", "fsGroup"})


def test_affinity_dns_and_the_environment_reach_the_pod():
    apart = {"topologyKey": "topology.kubernetes.io/zone", "labelSelector": {"matchLabels": SELECTOR}}
    given = {
        "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}},
        "dnsPolicy": "None",
        "dnsConfig": {"nameservers": ["192.0.2.53"]},
        "hostNetwork": True,
    }
    env = [{"name": "TZ", "value": "UTC"}, {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}]
    pod = pod_of(by_kind(given | {"extraEnv": env}))
    assert {key: pod[key] for key in given} == given
    webhook, auditor = pod["containers"]
    assert webhook["env"][1:] == auditor["env"][1:] == env and auditor["env"][0]["name"] == "POD_NAME"


@pytest.mark.parametrize(
    ("host_network", "dns_policy", "rolling"),
    [
        (False, "ClusterFirst", {"maxUnavailable": 0, "maxSurge": 1}),
        (True, "ClusterFirstWithHostNet", {"maxUnavailable": 1, "maxSurge": 0}),
    ],
)
def test_on_the_hosts_network_an_old_pod_goes_before_its_successor_comes(host_network, dns_policy, rolling):
    spec = rendered("Deployment", {"hostNetwork": host_network})["spec"]
    assert (spec["template"]["spec"]["dnsPolicy"], spec["strategy"]["rollingUpdate"]) == (dns_policy, rolling)


def test_the_notes_warn_that_a_network_policy_may_not_cover_the_hosts_network():
    def notes(host_network):
        values = {"hostNetwork": host_network, "networkPolicy": {"enabled": True}}
        return helm("install", "--dry-run=client", "kube-unstuck", values=values).stdout.partition("NOTES:")[2]

    assert "do not apply the NetworkPolicy" in notes(True) and "NetworkPolicy" not in notes(False)


def test_the_service_account_that_the_chart_makes_takes_a_name_and_annotations():
    notes = {"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/unstuck"}
    objects = by_kind({"serviceAccount": {"name": "ours", "annotations": notes}})
    assert objects["ServiceAccount"]["metadata"]["annotations"] == notes
    bound = [objects[kind]["subjects"][0]["name"] for kind in ("RoleBinding", "ClusterRoleBinding")]
    assert {objects["ServiceAccount"]["metadata"]["name"], pod_of(objects)["serviceAccountName"], *bound} == {"ours"}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"webhook": {"port": 9782}}, "auditor.metricsPort and webhook.port are both 9782"),
        ({"hostNetwork": True, "webhook": {"port": 10250}}, "webhook.port is 10250"),
        ({"dnsPolicy": "None"}, "dnsConfig.nameservers must name a server"),
        ({"serviceAccount": {"create": False}}, "serviceAccount.name must name"),
        ({"serviceAccount": {"create": False, "name": "x", "annotations": {"a": "b"}}}, "Put them on your"),
        ({"extraEnv": [{"name": "POD_NAME", "value": "x"}]}, "may not set POD_NAME"),
        ({"extraEnv": [{"name": "DEBUG", "value": 1}]}, "/extraEnv/0/value"),
        ({"image": {"digest": DIGEST.removeprefix("sha256:")}}, "/image/digest"),
        ({"nameOverride": "Guard"}, "/nameOverride"),
        ({"mover": {"bandwidth": "50MB"}}, "/mover/bandwidth"),
    ],
)
def test_values_that_cannot_work_are_refused_by_name(values, message):
    done = helm("template", "kube-unstuck", values=values)
    assert done.returncode and message in done.stderr, done.stderr


def test_the_port_that_gke_leaves_open_works_on_the_pod_network():
    assert "--listen=:10250" in pod_of(by_kind({"webhook": {"port": 10250}}))["containers"][0]["args"]


@pytest.mark.parametrize("program", ["helm3", "helm"])
@pytest.mark.parametrize(
    ("version", "admitted"),
    [("v1.29.15", False), ("v1.30.0-gke.1167000", True), ("v1.30.4-eks-a737599", True), ("v1.37.3+k3s1", True)],
)
def test_it_installs_from_kubernetes_1_30_on_whatever_the_vendor_adds_to_the_version(program, version, admitted):
    done = helm("template", "kube-unstuck", f"--kube-version={version}", program=program)
    assert (done.returncode == 0, "requires kubeVersion" in done.stderr) == (admitted, not admitted), done.stderr
