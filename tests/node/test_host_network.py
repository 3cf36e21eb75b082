"""The chart with `hostNetwork`, where an old pod and its successor want the same ports of one node."""

from tests.node.harness.node import HOST_LABEL
from tests.node.installation import NAME, eventually
from tests.support.sets import db
from unstuck.kube.objects import condition_of, labels_of, name_of
from unstuck.kube.resources import NODE, POD

USER = 1000680000  # as OpenShift would assign one
VALUES = {
    "hostNetwork": True,
    "replicas": 1,
    "webhook": {"port": 19443, "metricsPort": 19781},
    "auditor": {"metricsPort": 19782},
    "podSecurityContext": {"runAsUser": USER, "fsGroup": USER},
    "extraEnv": [{"name": "TEAM", "value": "platform"}],
}


def test_it_serves_on_the_nodes_address_and_an_upgrade_gets_past_its_own_ports(installed, space):
    installed.enforce("privileged")
    node = installed.api.get(NODE, "", installed.pods()[0]["spec"]["nodeName"])
    values = VALUES | {"nodeSelector": {HOST_LABEL: labels_of(node)[HOST_LABEL]}}
    installed.deploy(**values)
    installed.deploy(**values)

    (pod,) = installed.pods()
    assert pod["status"]["podIP"] == pod["status"]["hostIP"]
    assert [one["restartCount"] for one in pod["status"]["containerStatuses"]] == [0, 0]
    said = installed.kubectl("exec", name_of(pod), "-c", "webhook", "--", "sh", "-c", "echo $(id -u) $TEAM").stdout
    assert said.split() == [str(USER), "platform"]

    space.create_as_kubectl_apply(db(replicas=0))
    eventually(
        lambda: "kube-unstuck.io/accept=" in space.apply(db(replicas=0, serviceName="another"), check=False).stderr,
        "the webhook's refusal",
    )
    for port, metric in (("webhook-metrics", "unstuck_certificate_expiry"), ("auditor-metrics", "unstuck_leader 1")):
        path = f"/api/v1/namespaces/{NAME}/services/{NAME}:{port}/proxy/metrics"
        assert f"\n{metric}" in installed.kubectl("get", "--raw", path).stdout

    installed.api.create(installed.pod_like_ours("second"), NAME)
    try:
        scheduled = eventually(
            lambda: condition_of(installed.api.get(POD, NAME, "second"), "PodScheduled"), "a verdict"
        )
        assert "free ports" in scheduled.get("message", ""), scheduled
    finally:
        installed.api.delete(POD, NAME, "second")
