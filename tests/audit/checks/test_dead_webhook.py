"""The check `dead-webhook`, on the EndpointSlices of the real controller."""

import pytest

from tests.audit.checks.expectations import findings, run_remedy, the_finding
from tests.support.caches import findings_of
from tests.support.objects import obj, service
from tests.support.sets import db
from unstuck.audit.checks import dead_webhook
from unstuck.demo.cluster.processes import wait_for

CHECK = "dead-webhook"
NAME = "kubernetes.io/metadata.name"
KINDS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")


def configuration(namespace, kind=KINDS[1], **more):
    """Nothing in the tests matches it, so the API server never calls it."""
    webhook = {
        "name": "policy.example.com",
        "clientConfig": {"service": {"namespace": namespace, "name": "policy"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        "namespaceSelector": {"matchLabels": {"guarded": "true"}},
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    return obj("admissionregistration.k8s.io/v1", kind, "policy", webhooks=[webhook | more])


@pytest.mark.parametrize("kind", KINDS)
def test_one_whose_service_is_missing_is_reported_with_what_it_blocks(space, stage, kind):
    stage(configuration(space.name, kind))
    blocks = "policy.example.com blocks CREATE of pods, in namespaces with guarded=true"
    found = the_finding(space, CHECK, "policy", "service-missing", f"{space.name}/policy does not exist", blocks)
    report = space.audit()
    assert (report["findings"], report["tooYoung"]) == ([], 1)
    run_remedy(space, found)
    assert not findings(space, CHECK)


def test_it_is_reported_while_no_pod_is_ready(space, stage, plant):
    def exported():
        return plant.auditor.metric("unstuck_findings", check=CHECK, namespace=space.name)

    space.create(service("policy", selector={"app": "db"}), service("other", selector={"app": "other"}))
    space.start(db(None))
    space.start(db(None, name="other", replicas=1))
    stage(configuration(space.name))
    plant.run({"checks": {CHECK: {"after": "0s"}}}).wait_for_watches()
    space.set_ready("db-0", False)
    wait_for(lambda: not findings(space, CHECK), "the endpoints")
    space.set_ready("db-1", False)
    wait_for(exported, "the finding")
    assert "db-1" in run_remedy(space, the_finding(space, CHECK, "policy", "no-endpoints", "no ready endpoint"))
    space.set_ready("db-1", True)
    wait_for(lambda: not exported(), "the finding to go")


@pytest.mark.parametrize(
    "more",
    [{"failurePolicy": "Ignore"}, {"clientConfig": {"url": "https://127.0.0.1:1/check"}}, {"rules": []}],
    ids=["fails-open", "by-url", "no-rules"],
)
def test_one_that_blocks_nothing_or_has_no_service_is_left_alone(space, stage, more):
    stage(configuration(space.name, **more))
    assert not findings(space, CHECK)


def test_a_service_that_is_only_a_dns_name_is_left_alone(space, stage):
    space.create(service("policy", type="ExternalName", externalName="policy.example.com"))
    stage(configuration(space.name))
    assert not findings(space, CHECK)


def test_one_that_blocks_its_own_pods_gets_the_command_that_lets_them_start(space, stage):
    space.create(service("policy", selector={"app": "policy"}))
    stage(configuration(space.name, namespaceSelector={"matchLabels": {NAME: space.name}}))
    run_remedy(space, the_finding(space, CHECK, "policy", "no-endpoints", "its own pods", "set Fail again"))
    assert not findings(space, CHECK)


def all_but(key, value):
    return {"matchExpressions": [{"key": key, "operator": "NotIn", "values": [value]}]}


def on(resource, operation="CREATE"):
    return {"rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": [resource], "operations": [operation]}]}


@pytest.mark.parametrize(
    ("more", "circular"),
    [
        ({}, True),
        (on("pods/binding"), True),
        ({"namespaceSelector": all_but(NAME, "kube-system")}, True),
        ({"namespaceSelector": all_but(NAME, "shop")}, False),
        ({"objectSelector": all_but("app", "policy")}, False),
        ({"objectSelector": {"matchLabels": {"inject": "true"}}}, False),
        (on("pods", "DELETE"), False),
        (on("services"), False),
    ],
)
def test_only_one_that_matches_its_own_pods_is_told_to_fail_open(more, circular):
    objects = configuration("shop", **{"namespaceSelector": {}} | more), service("policy", selector={"app": "policy"})
    (found,) = findings_of(dead_webhook.CHECK, *objects)
    assert ("Ignore" in found.remedy) == circular
