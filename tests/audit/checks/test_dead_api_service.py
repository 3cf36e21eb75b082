"""The check `dead-api-service`, on the conditions that the real API server sets."""

from tests.audit.checks.expectations import findings, run_remedy, the_finding
from tests.support.objects import api_service, service
from unstuck.demo.cluster.processes import wait_for

CHECK, NAME = "dead-api-service", "v1beta1.metrics.k8s.io"


def once_found(space, *says):
    wait_for(lambda: findings(space, CHECK), "the API server to set the condition")
    return the_finding(space, CHECK, NAME, *says, "autoscaling", "the deletion of any namespace")


def test_one_whose_service_is_missing_is_reported_with_the_command_that_removes_it(space, stage):
    stage(api_service(space.name))
    run_remedy(space, once_found(space, "service-missing", "ServiceNotFound"))
    assert not findings(space, CHECK)


def test_one_with_no_endpoints_is_reported_with_its_service(space, stage):
    space.create(service("metrics-server", selector={"app": "metrics"}))
    stage(api_service(space.name))
    wait_for(lambda: [one for one in findings(space, CHECK) if one["reason"] == "unavailable"], "the condition")
    assert "app=metrics" in run_remedy(space, once_found(space, "unavailable", "Endpoint"))


def test_those_of_the_api_server_itself_and_of_crds_are_left_alone(space):
    assert not findings(space, CHECK, everywhere=True)
