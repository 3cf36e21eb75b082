"""The check `terminating-namespace`, on the messages of the real namespace controller."""

from tests.audit.checks.expectations import findings, run_remedy, the_finding
from tests.support.objects import api_service, application, obj
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.objects import union
from unstuck.kube.resources import NAMESPACE

CHECK = "terminating-namespace"
HELD = {"metadata": {"finalizers": ["backup.example.com/hold"]}}


def once_deleted(space, reason, *says):
    space.api.delete(NAMESPACE, "", space.name)
    wait_for(lambda: [one for one in findings(space, CHECK) if one["reason"] == reason], "the controller to say why")
    return the_finding(space, CHECK, space.name, reason, *says)


def test_the_objects_and_the_finalizers_that_it_waits_for_are_named(space, stage):
    stage(union(obj("v1", "ConfigMap", "settings"), HELD), space.name)
    stage(union(application(space.name), HELD), space.name)
    assert not findings(space, CHECK)
    says = "backup.example.com/hold", "configmaps/settings", "applications.argoproj.io/clusters"
    listed = run_remedy(space, once_deleted(space, "finalizers", *says))
    assert "settings" in listed and "clusters" in listed


def test_an_api_service_that_does_not_answer_is_named(space, stage):
    stage(api_service(space.name))
    wait_for(lambda: findings(space, "dead-api-service"), "the APIService to be unavailable")
    found = once_deleted(space, "api-service", "the APIService v1beta1.metrics.k8s.io does not answer")
    assert "ServiceNotFound" in run_remedy(space, found)


def test_its_own_finalizer_is_named(space):
    space.api.patch(NAMESPACE, "", space.name, HELD)
    once_deleted(space, "own-finalizer", "backup.example.com/hold")
    space.api.patch(NAMESPACE, "", space.name, {"metadata": {"finalizers": None}})
