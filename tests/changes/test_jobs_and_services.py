"""What is particular to recreating a Job, a Service, or a claim that never bound."""

import pytest

from tests.support import plain
from tests.support.clients import CLIENTS
from tests.support.crashes import Life, crash_after_every_write, live_through, not_asked_of_requester
from tests.support.moves import quota
from tests.support.objects import obj
from tests.support.plain import RECREATE, at_rest, job, service, uploads
from tests.support.random_run.appliers import Rejected, server_side
from tests.support.space import is_up
from unstuck.changes.kinds import KINDS
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations, stored
from unstuck.kube.objects import TEMPLATE, annotations_of, contains, dig, is_deleting, name_of, uid_of, with_value
from unstuck.kube.resources import POD, SERVICE

BALANCER = {"type": "LoadBalancer", "externalTrafficPolicy": "Local"}
CLEANUP = "service.kubernetes.io/load-balancer-cleanup"
POLICY = {"rules": [{"action": "FailJob", "onExitCodes": {"operator": "In", "values": [42]}}]}
IDLE = {"suspend": True}
CHANGES = {
    "job": (job(**IDLE), job("main:2", completions=2, podFailurePolicy=POLICY, annotations=RECREATE, **IDLE)),
    "service": (service(), service(clusterIP="None", annotations=RECREATE)),
    "claim": (uploads(storageClassName="missing"), uploads(storageClassName="gone")),
}


def images(live):
    return [one["image"] for one in dig(live, *TEMPLATE, "spec", "containers")]


def test_a_running_job_ends_first_although_its_time_to_live_is_zero(space, running):
    old = space.create_as_kubectl_apply(job(ttlSecondsAfterFinished=0))
    (pod,) = wait_for(lambda: list(filter(is_up, plain.pods_of_job(space, old))), "the pod to run")
    space.apply(job("main:2", annotations=RECREATE, ttlSecondsAfterFinished=0, activeDeadlineSeconds=3600))
    space.event("ChangeWaiting", "never interrupted")
    assert is_up(space.api.get(POD, space.name, name_of(pod))) and "activeDeadlineSeconds" not in space.get(old)["spec"]
    plain.finish(space, old)
    new = at_rest(space, old)
    assert images(new) == ["main:2"] and contains(
        new["spec"], {"ttlSecondsAfterFinished": 0, "activeDeadlineSeconds": 3600}
    )
    wait_for(
        lambda: [images({"spec": {"template": one}}) for one in space.api.select(POD, space.name)] == [["main:2"]],
        "one pod",
    )


def test_a_job_that_is_resumed_in_the_last_moment_is_not_deleted(space, plant):
    plant.run(auditor=False).pause()
    before, after = CHANGES["job"]
    old, ref = server_side(space, before), plain.ref_to(space, before)
    server_side(space, after)
    assert space.api.call(live_through(space.api, ref, Life("delete", 1))).crashed
    space.api.patch(ref.resource, space.name, ref.name, {"spec": {"suspend": False}})
    plant.run()
    space.event("ChangeWaiting", "never interrupted")
    assert uid_of(space.get(old)) == uid_of(old)


def test_a_cron_job_s_job_and_a_forcing_client_get_what_kubernetes_gives(space, running):
    template = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job(**IDLE)["spec"]}}
    space.create(obj("batch/v1", "CronJob", "nightly", spec=template))
    space.kubectl("create", "job", "migrate", "--from=cronjob/nightly")
    said = space.apply(job("main:2", annotations=RECREATE, **IDLE), check=False).stderr
    assert "field is immutable" in said and 'belongs to a "CronJob"' in said and "denied" not in said
    space.create_as_kubectl_apply(job(name="forced", **IDLE))
    space.apply(job("main:2", name="forced", **IDLE), "--force")
    assert images(space.get(job(name="forced"))) == ["main:2"]


@pytest.mark.parametrize("kind", CHANGES)
def test_a_crash_after_every_write_and_a_rollback_at_every_step_end_well(space, plant, kind):
    plant.run(auditor=False).pause()
    before, after = CHANGES[kind]
    rules, ref = KINDS[before["kind"]].rules, plain.ref_to(space, before)
    old, asked = server_side(space, before), server_side(space, after)
    lives = crash_after_every_write(space.api, ref)
    new = at_rest(space, after)
    assert {"prepare", "delete", "create", "adopt"} <= {step for life in lives for step in life.steps}
    assert uid_of(new) != uid_of(old) and contains(
        new["spec"], with_value(after["spec"], ("template",), None) | {"ports": dig(new, "spec", "ports")}
    )
    assert not not_asked_of_requester(KINDS[before["kind"]], asked, lives)
    for step in ("prepare", "delete", "adopt"):
        server_side(space, before)
        assert space.api.call(live_through(space.api, ref, Life(step, 1))).crashed
        server_side(space, after)
        space.api.call(live_through(space.api, ref, Life()))
        assert not rules.between(at_rest(space, after), after), step


@pytest.mark.parametrize("way", ["apply", "server-side", "helm3"])
def test_a_service_s_pending_change_is_repeated_replaced_and_cancelled(space, plant, way):
    plant.run(auditor=False).pause()
    client, headless, exposed = CLIENTS[way](space), service(clusterIP="None"), service(**BALANCER)

    def pending_after(manifest):
        client.deploy(manifest, "--no-hooks") if way == "helm3" else client.deploy(manifest)
        return stored.pending_of(space.get(manifest))

    for before, after, other in (
        (service(type="NodePort"), headless, exposed),
        (headless, exposed, service(type="NodePort")),
    ):
        pending_after(before)
        space.api.call(live_through(space.api, plain.ref_to(space, before), Life()))
        old = space.get(before)
        plain.annotate(space, old, RECREATE)
        assert (first := pending_after(after)) and pending_after(after) == first
        assert not pending_after(before) and space.get(old)["spec"] == old["spec"]
        plain.annotate(space, old, RECREATE)
        pending_after(after)
        pending_after(other)
        space.api.call(live_through(space.api, plain.ref_to(space, before), Life()))
        assert (live := at_rest(space, old))["spec"]["type"] == other["spec"]["type"] and live["spec"][
            "clusterIP"
        ] != "None"
        plain.annotate(space, old, RECREATE)


def test_a_load_balancer_keeps_its_address_and_node_ports_under_a_full_quota(space, running):
    old = space.create_as_kubectl_apply(service(loadBalancerClass="example.com/a", **BALANCER))
    space.api.patch(SERVICE, space.name, "db", {"metadata": {"finalizers": [CLEANUP]}})
    space.api.patch(
        SERVICE, space.name, "db", {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}}, "status"
    )
    quota(space, services="1")
    after = service(loadBalancerClass="example.com/b", **BALANCER)
    said = space.kubectl("replace", manifest=after, check=False).stderr
    assert f"keeps its address {old['spec']['clusterIP']}; its load balancer at 192.0.2.7 is deleted" in said
    plain.annotate(space, old, RECREATE)
    assert "may get another address" in space.apply(after).stderr
    wait_for(lambda: is_deleting(space.get(old)), "the Service to be deleted")
    space.apply(after)
    space.api.patch(SERVICE, space.name, "db", {"metadata": {"finalizers": None}})
    assert at_rest(space, old)["spec"] == old["spec"] | {"loadBalancerClass": "example.com/b"}


def test_a_service_that_no_longer_says_none_is_never_blocked_and_is_told_how_to_get_an_address(space, running):
    old = space.create_as_kubectl_apply(service(clusterIP="None"))
    said = space.apply(service()).stderr
    assert "it stays headless" in said and space.get(old)["spec"] == old["spec"]
    space.kubectl("patch", "service", "db", "-p", said.rpartition("-p ")[2].strip().strip("'"))
    assert at_rest(space, old)["spec"]["clusterIP"] != "None"


def test_a_service_is_not_deleted_for_an_address_that_is_taken_or_with_its_endpoints(space, running):
    taken = server_side(space, service("other"))["spec"]["clusterIP"]
    server_side(space, service(type="NodePort"))
    with pytest.raises(Rejected, match=f"Another Service has the address {taken}"):
        server_side(space, service(type="NodePort", clusterIP=taken, annotations=RECREATE))
    old = space.get(service())
    space.api.delete(SERVICE, space.name, "other")
    server_side(space, service(type="NodePort", clusterIP=taken, annotations=RECREATE))
    new = at_rest(space, old)
    assert (new["spec"]["clusterIP"], new["spec"]["ports"]) == (taken, old["spec"]["ports"])
    assert annotations.ACCEPT not in annotations_of(new)

    server_side(space, with_value(service("outside"), ("spec", "selector"), None))
    space.kubectl("create", manifest=obj("v1", "Endpoints", "outside"))
    with pytest.raises(Rejected, match="would delete its Endpoints"):
        server_side(space, with_value(service("outside", RECREATE, clusterIP="None"), ("spec", "selector"), None))
