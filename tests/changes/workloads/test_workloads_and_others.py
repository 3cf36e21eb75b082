"""A Deployment's or a DaemonSet's change among other writers, with less than all rights, and with our pods dead."""

import json
import signal

import pytest

from tests.support.staging import once, unseen
from tests.support.workloads import ACCEPTED, SORTS, Workload
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube.objects import annotations_of, is_deleting, labels_of, name_of, uid_of
from unstuck.kube.resources import POD, REPLICA_SET

OTHER = {"app": "other"}
every_sort = pytest.mark.parametrize("sort", SORTS)
both_kinds = pytest.mark.parametrize("sort", ["rolling", "daemon"])


def on(web, method):
    return lambda call: call.is_write and call.method == method and f"/{web.resource.plural}" in call.path


def forged(web):
    asked = {"uid": uid_of(web.live()), "fields": {"selector": {"matchLabels": OTHER}}, "accepted": ["restart-pods"]}
    patch = json.dumps({"metadata": {"annotations": {annotations.PENDING: json.dumps(asked)}}})
    return "patch", web.resource.plural, web.name, "--type=merge", "-p", patch


@every_sort
def test_if_the_new_workload_is_refused_the_old_one_is_put_back(space, plant, sort):
    plant.run(relayed=True)
    web, refusals = Workload(space, sort), [403]
    web.start()
    web.accept()

    def refuse_the_new_one(call):
        """It is sent first, and after that only as a dry run."""
        if refusals:
            return refusals.pop() if on(web, "POST")(call) else None
        return 403 if "dryRun" in call.query else None

    plant.relay.before = refuse_the_new_one
    with web.keeping_its_strategy():
        space.apply(web.manifest(OTHER))
        space.event("ChangeFailed", "put back")
        web.settle(web.manifest())
    done = space.unstuck("status", "-n", space.name, "--wait", "-o", "json")
    assert done.exit_code == 1 and json.loads(done.stdout)["notMade"][0]["kind"] == web.resource.kind


def test_a_refusal_that_ends_while_the_old_pods_are_stopping_starts_no_pod_beside_them(space, plant):
    plant.run(relayed=True)
    web, refusals, adoptable = Workload(space, "recreate"), [403], []
    web.start()
    web.accept()

    def refuse_once(call):
        if on(web, "POST")(call):
            adoptable.append({labels_of(one)["app"] for one in (*web.parts(REPLICA_SET), *web.parts(POD))})
            return refusals.pop() if refusals else None
        return None

    plant.relay.before = refuse_once
    with web.keeping_its_strategy():
        with web.ending_slowly():
            space.apply(web.manifest(OTHER))
            wait_for(lambda: not refusals and web.live(), "the second try")
        web.settle(web.manifest(OTHER))
    assert adoptable == [{"other"}] * 2


@both_kinds
def test_one_that_its_owner_deletes_during_the_change_stays_deleted(space, plant, sort):
    plant.run(relayed=True)
    web = Workload(space, sort)
    web.start()
    web.accept()
    plant.relay.before = once(on(web, "DELETE"), lambda: space.api.delete(web.resource, space.name, "web"))
    space.apply(web.manifest(OTHER))
    space.event("ChangeDropped", "somebody else deleted")
    wait_for(lambda: not web.pods(), "the pods to go with it")
    assert not web.live()


@both_kinds
@pytest.mark.parametrize(
    ("selector", "reason"), [(OTHER, "ChangeApplied"), (None, "ChangeDropped"), ({"name": "web"}, "ChangeDropped")]
)
def test_one_that_somebody_creates_in_the_gap_stands_and_gets_all_the_old_pods(space, plant, sort, selector, reason):
    plant.run(relayed=True)
    web = Workload(space, sort)
    web.start()
    web.accept()
    theirs = web.manifest(selector, image="web:3")
    plant.relay.before = once(on(web, "POST"), unseen(plant, lambda: space.create(theirs)))
    space.apply(web.manifest(OTHER))
    space.event(reason)
    web.settle(theirs)


def test_a_scale_that_lands_on_the_terminating_deployment_is_kept(space, plant):
    plant.run(relayed=True)
    web, collector = Workload(space), space.cluster.controllers.child
    web.start()
    web.accept()
    plant.relay.before = once(on(web, "DELETE"), lambda: collector.send_signal(signal.SIGSTOP))
    try:
        space.apply(web.manifest(OTHER))
        wait_for(lambda: is_deleting(web.live()), "the Deployment to be terminating")
        space.api.patch(web.resource, space.name, "web", {"spec": {"replicas": 3}}, "scale")
    finally:
        collector.send_signal(signal.SIGCONT)
    assert web.settle(web.manifest(OTHER))["spec"]["replicas"] == 3


def test_a_revert_is_kept_if_the_deployment_goes_just_after_the_watch_on_it_has_ended(space, plant):
    plant.run(relayed=True)
    web, collector, watched = Workload(space), space.cluster.controllers.child, []
    web.start()
    web.accept()

    def revert_and_let_it_go():
        space.apply(web.manifest())
        collector.send_signal(signal.SIGCONT)
        wait_for(lambda: not web.live(), "the Deployment to go")

    stop = once(on(web, "DELETE"), lambda: collector.send_signal(signal.SIGSTOP))
    revert = once(lambda call: watched and call.path.endswith("/deployments/web"), revert_and_let_it_go)

    def stage(call):
        stop(call)
        if "watch" in call.query and call.query.get("fieldSelector") == "metadata.name=web":
            watched.append(call)
        revert(call)

    plant.relay.before = stage
    try:
        space.apply(web.manifest(OTHER))
        space.event("ChangeDropped", "cancelled")
    finally:
        collector.send_signal(signal.SIGCONT)
    web.settle(web.manifest())


def test_a_pod_that_begins_to_terminate_in_the_gap_gets_no_second_one_beside_it(space, plant):
    plant.run(relayed=True)
    web = Workload(space, "daemon")
    web.start()
    web.accept()
    with web.keeping_its_strategy():
        with web.ending_slowly() as (pod,):
            plant.relay.after = once(on(web, "DELETE"), lambda: space.api.delete(POD, space.name, pod))
            space.apply(web.manifest(OTHER))
            space.event("ChangeWaiting", pod, "is terminating")
        web.settle(web.manifest(OTHER))


def test_rollout_undo_does_not_bring_a_cancelled_change_back(space, plant):
    plant.run(auditor=False).pause()
    web = Workload(space)
    web.start()
    web.accept()
    space.apply(web.manifest({"app": "web", "tier": "a"}, image="web:2"))

    def with_a_copy():
        copies = [one for one in web.parts(REPLICA_SET) if annotations.PENDING in annotations_of(one)]
        return copies and annotations_of(copies[0])["deployment.kubernetes.io/revision"]

    revision = wait_for(with_a_copy, "the controller to copy the annotation")
    space.apply(web.manifest(image="web:3"))
    assert annotations.ACCEPT not in annotations_of(web.settle(web.manifest(image="web:3")))
    space.kubectl("rollout", "undo", "deployment/web", f"--to-revision={revision}")
    live = web.settle(web.manifest(labels={"tier": "a"}, image="web:2"))
    assert annotations.ACCEPT not in annotations_of(live)


@pytest.mark.oldest
@pytest.mark.parametrize(("sort", "parts"), [("rolling", "replicasets pods"), ("daemon", "pods")])
def test_only_someone_who_could_do_it_by_hand_may_ask(space, plant, sort, parts):
    plant.run(auditor=False).pause()
    web = Workload(space, sort)
    web.start()
    plural = web.resource.plural
    patcher = f"--kubeconfig={space.user('patcher', ('apps', f'{plural} {plural}/status', 'get patch'))}"
    lacks = f"may not delete {plural}, create {plural}, {', '.join(f'patch {part}' for part in parts.split())}"
    first = space.apply(web.manifest(OTHER), patcher, check=False).stderr
    assert lacks in first and "accept=restart-pods" in first
    assert lacks in space.apply(web.manifest(OTHER, annotations=ACCEPTED), patcher, check=False).stderr
    for route in ((), ("--subresource=status",)):
        assert lacks in space.kubectl(patcher, *forged(web), *route, check=False).stderr
    assert not web.is_pending()
    able = space.user("able", ("apps", plural, "get patch create delete"), ("apps ", parts, "patch"))
    space.apply(web.manifest(OTHER, annotations=ACCEPTED), f"--kubeconfig={able}")
    assert web.is_pending()


@pytest.mark.oldest
@both_kinds
def test_with_our_pods_dead_it_is_plain_kubernetes(space, plant, sort):
    plant.run(auditor=False).stop()
    web = Workload(space, sort)
    web.start(annotations=ACCEPTED)
    space.apply(after := web.manifest(image="web:2", annotations=ACCEPTED))
    web.settle(after)
    space.kubectl("rollout", "undo", f"{web.resource.plural}/web")
    web.settle(web.manifest())
    refusal = space.apply(web.manifest(OTHER, annotations=ACCEPTED), check=False).stderr
    assert "field is immutable" in refusal and "kube-unstuck" not in refusal.rpartition("is invalid")[2]
    assert "failed calling webhook" in space.kubectl(*forged(web), check=False).stderr
    space.kubectl("delete", web.resource.plural, "web")
    wait_for(lambda: not list(map(name_of, web.parts(POD))), "the pods to go")
