"""The check `wedged-rollout` against the real controller. test_wedged_pods.py has the table of causes."""

import shlex

import pytest

from tests.audit.checks.expectations import findings, the_finding
from tests.support.objects import condition, pvc
from tests.support.sets import db, sized
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.formats.annotations import By
from unstuck.kube.objects import condition_of, dig, uid_of
from unstuck.kube.resources import POD, STATEFUL_SET

CHECK = "wedged-rollout"
NO_PULL = {"containerStatuses": [{"name": "db", "image": "", "imageID": "", "ready": False, "restartCount": 0}]}
NO_PULL["containerStatuses"][0]["state"] = {"waiting": {"reason": "ImagePullBackOff", "message": "not found"}}


def pod_of(space, name):
    return space.api.get(POD, space.name, name)


def set_template(space, **pod_spec):
    changed = space.api.patch(STATEFUL_SET, space.name, "db", {"spec": {"template": {"spec": pod_spec}}})
    generation = changed["metadata"]["generation"]
    wait_for(lambda: dig(space.live(), "status", "observedGeneration") == generation, "the controller to see it")


def set_image(space, image):
    set_template(space, containers=[space.live()["spec"]["template"]["spec"]["containers"][0] | {"image": image}])


def wait_until_broken(space, name, status):
    def is_broken():
        pod = pod_of(space, name)
        return condition_of(pod, "Ready").get("status") == "False" and "broken" in pod["spec"]["containers"][0]["image"]

    wait_for(is_broken, f"{name} to be made from the broken template")
    space.api.patch(POD, space.name, name, {"status": status}, "status")


def wedge(space, status=NO_PULL, mend=True, **spec):
    space.start(db(**spec))
    set_image(space, "db:broken")
    wait_until_broken(space, "db-1", status)
    if mend:
        set_image(space, "db:2")


def test_the_pod_of_a_broken_template_is_deleted_and_the_rollout_completes(space):
    wedge(space)
    claims = space.claims()
    (found,) = findings(space, CHECK)
    assert (found["name"], found["reason"]) == ("db-1", "image") and "not found" in found["evidence"]
    assert space.unstuck(*shlex.split(found["remedy"])[1:]).exit_code == 0
    space.settle()
    assert space.claims() == claims and not findings(space, CHECK)


def test_a_first_pod_that_fits_no_node_is_replaced(space):
    manifest = db(None, replicas=1)
    manifest["spec"]["template"]["spec"]["nodeSelector"] = {"none": "here"}
    space.create(manifest)
    wait_for(lambda: pod_of(space, "db-0"), "the pod")
    unschedulable = {"conditions": [condition("PodScheduled", "False", "Unschedulable")]}
    space.api.patch(POD, space.name, "db-0", {"status": unschedulable}, "status")
    assert not findings(space, CHECK)
    set_template(space, nodeSelector=None)
    assert space.audit(f"--check={CHECK}", "--fix")["tooYoung"] == 1
    (found,) = findings(space, CHECK, "--fix")
    assert (found["reason"], found["outcome"]) == ("unschedulable", "fixed")
    space.settle()
    assert "nodeSelector" not in pod_of(space, "db-0")["spec"]


def test_a_pod_that_runs_is_only_reported(space):
    wedge(space, status={})
    pods = space.pods()
    the_finding(space, CHECK, "db-1", "not-ready", "may be recovering", "delete pod db-1")
    assert space.pods() == pods


def test_nothing_is_found_until_the_template_is_mended(space):
    wedge(space, mend=False)
    assert not findings(space, CHECK)


def wedge_without_a_partition(space):
    """Many charts write this strategy, for which the API server fills in no partition."""
    space.start(db(updateStrategy={"type": "RollingUpdate"}, replicas=3))
    space.set_ready("db-0", False)
    wait_for(lambda: space.live()["status"]["readyReplicas"] == 2, "the controller to see that db-0 is down")
    set_image(space, "db:2")


def test_a_pod_that_would_come_back_as_it_is_gets_a_command_that_works(space):
    wedge_without_a_partition(space)
    space.api.patch(POD, space.name, "db-0", {"status": NO_PULL}, "status")
    found = the_finding(space, CHECK, "db-0", "image", "it would come back as it is")
    patch, delete = map(shlex.split, found["remedy"].split(" && "))
    space.cluster.run(*patch)
    space.cluster.run(*delete, "--wait=false")  # kubectl can mistake a quick successor for the pod, and wait for ever
    wait_for(
        lambda: dig(pod := pod_of(space, "db-0"), "spec") and pod["spec"]["containers"][0]["image"] == "db:2", "db-0"
    )
    space.settle()


def test_without_a_partition_the_controller_does_bring_such_a_pod_back_as_it_was(space):
    wedge_without_a_partition(space)
    before = uid_of(pod_of(space, "db-0"))
    with space.replaying_pods() as moments:
        space.api.delete(POD, space.name, "db-0")
        space.settle()  # here the successor can start, so the rollout soon replaces it too
    successor = next(pod for pods in moments if (pod := pods.get("db-0")) and uid_of(pod) != before)
    assert successor["spec"]["containers"][0]["image"] == "db:1"


@pytest.mark.parametrize("change", ["pending", "move-by-hand"])
def test_a_set_with_a_change_under_way_is_left_alone(space, plant, change):
    wedge(space)
    assert findings(space, CHECK)
    if change == "pending":
        plant.run(auditor=False).pause()
        space.apply(sized("2Gi", image="db:2"))
    else:
        space.create(pvc("data-db-0-new", labels={annotations.MOVE: annotations.mark_for("db", By.COMMAND)}))
    assert not findings(space, CHECK)


def test_a_pod_that_begins_to_run_before_the_delete_arrives_is_kept(space, plant):
    wedge(space)
    pods = space.pods()

    def start(call):
        if call.method == "DELETE":
            space.api.patch(POD, space.name, "db-1", {"status": {"containerStatuses": None}}, "status")

    plant.relay.before = start
    (found,) = findings(
        space, CHECK, "--fix", kubeconfig=space.cluster.kubeconfig_for("relayed", server=plant.relay.url)
    )
    assert (found["outcome"], space.pods()) == ("changed", pods)


def test_the_auditor_fixes_it_with_the_rights_that_the_chart_grants(space, plant):
    wedge(space)
    plant.run({"statefulsets": {"mode": "off"}, "checks": {CHECK: {"mode": "fix", "after": "0s"}}})
    space.event("Fixed", CHECK)
    space.settle()
