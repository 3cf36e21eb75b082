"""The selector of a Deployment or a DaemonSet, from the apply to the end."""

import json
import shlex

import pytest

from tests.support.clients import CLIENTS, Helm
from tests.support.objects import obj
from tests.support.workloads import SORTS, Workload
from unstuck.demo.cluster import stand_in
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube.objects import annotations_of, dig, is_deleting, labels_of, name_of, uid_of
from unstuck.kube.resources import NODE, POD, REPLICA_SET

VERSIONED, RECOMMENDED = {"app": "web", "version": "1"}, {"app.kubernetes.io/name": "web"}
# The selector that follows VERSIONED, and the pods' other labels.
SELECTORS = {
    "loses-the-version": ({"app": "web"}, {"version": "2"}),
    "gains-a-label": (VERSIONED | {"component": "app"}, None),
    "shares-no-label": (RECOMMENDED, None),
}
every_sort = pytest.mark.parametrize("sort", SORTS)


@pytest.fixture(scope="module", autouse=True)
def second_node(cluster):
    cluster.api.call(stand_in.add_node(cluster.api.kube, "node-a2"))
    yield
    cluster.api.delete(NODE, "", "node-a2")


def planned(space, before, after):
    """The exit status and the entries under `others`, which must be the same live and offline."""
    (space.folder / "old.json").write_text(json.dumps(before))
    answers = []
    for flags in ((), ("--from", space.folder / "old.json")):
        done = space.unstuck("plan", "-f-", "-n", space.name, "-o", "json", *flags, stdin=json.dumps(after))
        answers.append((done.exit_code, [(one["kind"], one["verdict"]) for one in json.loads(done.stdout)["others"]]))
    assert answers[0] == answers[1]
    return answers[0]


@pytest.mark.oldest
@every_sort
@pytest.mark.parametrize("change", SELECTORS)
def test_an_accepted_selector_ends_as_asked_and_the_strategy_holds_throughout(space, running, sort, change):
    web = Workload(space, sort)
    uid, after = uid_of(web.start(VERSIONED)), web.manifest(*SELECTORS[change], image="web:2")
    counted = running.auditor.metric("unstuck_fixes_total", check=f"{after['kind'].lower()}-change", outcome="fixed")
    web.accept()
    assert planned(space, web.live(), after) == (0, [(after["kind"], "rewrite")])

    with web.keeping_its_strategy():
        assert "unstuck status" in space.apply(after).stderr
        assert space.unstuck("status", "-n", space.name, "--wait").exit_code == 0
        assert not list(web.faults(after))

    live = web.live()
    assert uid_of(live) != uid and annotations.ACCEPT not in annotations_of(live)
    for one in web.parts(REPLICA_SET):
        assert annotations_of(one).keys().isdisjoint((annotations.ACCEPT, annotations.PENDING))
    space.event("ChangeApplied", f"the {after['kind']} is now as asked")
    labels = {"check": f"{after['kind'].lower()}-change", "outcome": "fixed"}
    wait_for(lambda: running.auditor.metric("unstuck_fixes_total", **labels) == counted + 1, "the change to be counted")


@pytest.mark.oldest
@pytest.mark.parametrize("sort", ["rolling", "daemon"])
def test_without_an_acceptance_the_refusal_is_kubernetes_own_with_a_remedy_that_works(space, running, sort):
    web = Workload(space, sort)
    before, after = web.start(VERSIONED), web.manifest(*SELECTORS["loses-the-version"])
    assert planned(space, before, after) == (1, [(after["kind"], "refuse")])
    refusal = space.apply(after, check=False).stderr
    assert f'The {after["kind"]} "web" is invalid' in refusal and "loses version=1" in refusal
    assert 'spec.selector: Invalid value: {"matchLabels":{"app":"web"}}: field is immutable' in refusal
    assert uid_of(web.live()) == uid_of(before) and not web.is_pending()
    space.cluster.run(*shlex.split(refusal.strip().splitlines()[-1]))
    space.apply(after)
    web.settle(after)


def test_a_forced_apply_replaces_a_deployment_as_it_does_without_kube_unstuck(space, running):
    web = Workload(space)
    uid, after = uid_of(web.start()), web.manifest(RECOMMENDED)
    space.apply(after, "--force")
    assert uid_of(web.settle(after)) != uid and not space.events()


@every_sort
def test_no_pod_restarts_if_the_pod_template_stays_the_same(space, running, sort):
    web = Workload(space, sort)
    web.start(VERSIONED)
    pods, after = web.pods(), web.manifest({"app": "web"}, VERSIONED)
    web.accept()
    space.apply(after)
    web.settle(after)
    assert web.pods() == pods


def test_a_daemon_set_under_on_delete_keeps_its_pods(space, running):
    web, by_hand = Workload(space, "daemon"), {"updateStrategy": {"type": "OnDelete"}}
    web.start(**by_hand)
    pods, after = web.pods(), web.manifest(RECOMMENDED, image="web:2", **by_hand)
    web.accept()
    space.apply(after)
    web.settle(after)
    assert web.pods() == pods


@pytest.mark.oldest
def test_under_recreate_the_new_deployment_exists_and_waits_for_pods_whose_label_has_another_value(space, running):
    web = Workload(space, "recreate")
    uid, after = uid_of(web.start()), web.manifest({"app": "other"})
    web.accept()
    with web.keeping_its_strategy():
        with web.ending_slowly() as old:
            space.apply(after)
            space.event("ChangeWaiting", "0 of 2 are new")
            shown = json.loads(space.unstuck("status", "-n", space.name, "-o", "json").stdout)["changes"]
            assert [(one["kind"], one["step"]) for one in shown] == [("Deployment", "pods")]
            assert uid_of(web.live()) != uid and list(map(name_of, web.parts(POD))) == old
        web.settle(after)


def test_a_daemon_set_is_not_recreated_beside_a_pod_that_is_terminating(space, running):
    web = Workload(space, "daemon")
    uid, after = uid_of(web.start()), web.manifest(RECOMMENDED)
    web.accept()
    with web.keeping_its_strategy():
        with web.ending_slowly() as old:
            space.api.delete(POD, space.name, old[0])
            space.apply(after)
            space.event("ChangeWaiting", old[0], "is terminating")
            assert uid_of(web.live()) == uid and not is_deleting(web.live())
        web.settle(after)


def test_a_pod_that_has_ended_and_is_kept_by_a_finalizer_does_not_hold_a_daemon_set_back(space, running):
    web = Workload(space, "daemon")
    uid, after = uid_of(web.start()), web.manifest(RECOMMENDED)
    web.accept()
    with web.ending_slowly() as old:
        space.api.delete(POD, space.name, old[0])
        space.api.patch(POD, space.name, old[0], {"status": {"phase": "Succeeded"}}, "status")
        space.apply(after)
        wait_for(lambda: (live := web.live()) and uid_of(live) != uid, "the recreate")
    web.settle(after)


@pytest.mark.parametrize(
    ("client", "sort"),
    [
        *((client, "rolling") for client in CLIENTS),
        ("server-side", "daemon"),
        ("helm3", "daemon"),
        ("helm4", "recreate"),
    ],
)
def test_each_client_converges_and_rolls_back_with_no_acceptance(space, running, client, sort):
    web, tool = Workload(space, sort), CLIENTS[client](space)
    before, after = web.manifest(VERSIONED), web.manifest(RECOMMENDED, image="web:2")
    tool.deploy(before)
    web.settle(before)
    web.accept()
    tool.repeats = 1  # the recreate aims between two of Helm 3's looks, and a busy machine may spoil that
    with web.keeping_its_strategy():
        tool.deploy(after)
        uid = uid_of(web.settle(after))
        tool.deploy(after)
        assert uid_of(web.settle(after)) == uid and tool.diff() == ""
        tool.roll_back(1)
        web.settle(before)


def test_a_broken_image_is_reported_and_the_rollback_mends_it(space, running):
    web = Workload(space)
    web.start(VERSIONED, progressDeadlineSeconds=1)
    web.accept()
    with web.keeping_its_strategy():
        space.apply(web.manifest(RECOMMENDED, image="broken", progressDeadlineSeconds=1))
        space.event("ChangeBlocked", "ProgressDeadlineExceeded")
        space.apply(web.manifest(VERSIONED))
        web.settle(web.manifest(VERSIONED))


def test_a_service_and_a_disruption_budget_are_warned_of(space, running):
    web = Workload(space)
    web.start()
    selectors = {"ahead": RECOMMENDED, "behind": {"app": "web"}, "elsewhere": {"app": "db"}}
    for name, selector in selectors.items():
        space.create(obj("v1", "Service", name, spec={"selector": selector, "ports": [{"port": 80}]}))
    budget = space.create(obj("policy/v1", "PodDisruptionBudget", "all", spec={"minAvailable": 2, "selector": {}}))
    wait_for(lambda: dig(space.get(budget), "status", "expectedPods"), "the budget to count")
    web.accept()
    after = web.manifest(RECOMMENDED)
    with web.ending_slowly():
        by_plan = space.unstuck("plan", "-f-", "-n", space.name, stdin=json.dumps(after)).stderr
        by_webhook = space.apply(after).stderr
        # The old pods can have this label too, so the Service does not have to wait for new ones.
        wait_for(lambda: all(RECOMMENDED.items() <= labels_of(pod).items() for pod in web.parts(POD)), "the labels")
    for said in (by_plan, by_webhook):
        assert '"ahead" selects on app.kubernetes.io/name=web, so it has no endpoints' in said
        assert '"behind" selects on app=web, which the new pod template lacks' in said
        assert '"all" allows no disruption' in said and "elsewhere" not in said
    web.settle(after)


def test_a_neighbour_that_would_adopt_the_replica_sets_is_an_obstacle(space, running):
    web, worker = Workload(space), Workload(space, name="worker")
    web.start()
    worker.start({"app": "web", "role": "worker"})
    refusal = space.apply(worker.manifest({"role": "worker"}), check=False).stderr
    assert 'Deployment "web" matches these pods too' in refusal and "accept=restart-pods" in refusal


def test_a_full_quota_of_deployments_does_not_stand_in_the_way(space, running):
    web = Workload(space)
    web.start()
    quota = space.create(obj("v1", "ResourceQuota", "one", spec={"hard": {"count/deployments.apps": "1"}}))
    wait_for(lambda: dig(space.get(quota), "status", "used"), "the quota to count")
    web.accept()
    space.apply(web.manifest(RECOMMENDED))
    web.settle(web.manifest(RECOMMENDED))


def test_of_all_ordinary_writes_only_the_creates_call_the_webhook(space, running):
    calls = running.webhook.metric("unstuck_admission_duration_seconds_count") + 2
    for web in (Workload(space), Workload(space, "daemon", "agent")):
        web.start()
        space.apply(after := web.manifest(image="web:2", revisionHistoryLimit=3))
        web.settle(after)
        for verb in ("undo", "restart"):
            space.kubectl("rollout", verb, f"{web.resource.plural}/{web.name}")
        web.settle(web.manifest())
    space.kubectl("scale", "deployment/web", "--replicas=1")
    assert running.webhook.metric("unstuck_admission_duration_seconds_count") == calls


def test_no_pod_is_replaced_for_a_helm_release_that_failed_and_its_rollback_cancels(space, plant):
    plant.run(auditor=False).pause()
    web, helm = Workload(space, "daemon"), Helm(space, "helm3")
    helm.deploy(before := web.manifest())
    uid, pods = uid_of(web.settle(before)), web.pods()
    web.accept()
    (helm.chart / "templates" / "bad.yaml").write_text(json.dumps(obj("batch/v1", "Job", "bad", spec={})))
    assert helm.deploy(web.manifest(RECOMMENDED), "--timeout=60s", check=False).returncode and web.is_pending()
    plant.run()
    space.event("ChangeBlocked", "the Helm release db failed")
    helm.roll_back(1)
    assert (uid_of(web.settle(before)), web.pods()) == (uid, pods)
