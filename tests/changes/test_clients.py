"""Changes through each tool that people deploy with."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.clients import CLIENTS, Helm
from tests.support.plant import is_on_set
from tests.support.sets import DELETING, claim, db, sized
from unstuck.changes.statefulsets.rules import differences
from unstuck.kube.objects import uid_of, version_of

BEFORE = db(env={"OLD": "1"}, **DELETING)
CHANGES = {
    "growth": lambda **more: sized("2Gi", env={"OLD": "1"}, **DELETING, **more),
    "selector": lambda **more: db(labels={"name": "db"}, env={"OLD": "1"}, **DELETING, **more),
    "added-claim": lambda **more: db(claim(), claim("wal"), env={"NEW": "1"}, **DELETING, **more),
}
every_client = pytest.mark.parametrize("client", CLIENTS)
every_change = pytest.mark.parametrize("change", CHANGES)


def begin(space, client, change):
    tool = CLIENTS[client](space)
    tool.deploy(BEFORE)
    space.settle()
    if change != "growth":
        space.accept("restart-pods")
    return tool


def assert_as_asked(space, tool, manifest):
    live = space.settle()
    assert tool.diff() == ""
    assert not differences.between(live, manifest)
    template, asked = live["spec"]["template"], manifest["spec"]["template"]
    assert template["metadata"]["labels"] == asked["metadata"]["labels"]
    for key in ("env", "volumeMounts", "image"):
        assert template["spec"]["containers"][0].get(key) == asked["spec"]["containers"][0].get(key)
    assert "kube-unstuck" not in {entry["manager"] for entry in live["metadata"]["managedFields"]}
    return live


@every_client
@every_change
def test_a_change_converges_and_can_be_rolled_back_after_the_recreate(space, running, client, change):
    tool, after = begin(space, client, change), CHANGES[change]()
    pods, claims = space.pods(), space.claims()
    if (client, change) == ("helm3", "selector"):
        # The recreate aims between two of Helm's looks. A busy machine may spoil the upgrade or the rollback, not both.
        tool.repeats = 1

    tool.deploy(after)
    live = assert_as_asked(space, tool, after)
    assert (space.pods() == pods) == (change == "growth")

    tool.deploy(after)
    again = space.live()
    assert (uid_of(again), again["spec"], again["metadata"]["annotations"]) == (
        uid_of(live),
        live["spec"],
        live["metadata"]["annotations"],
    )

    # The next upgrade touches the very field that the auditor wrote.
    following = CHANGES[change](image="db:2")
    following["spec"]["persistentVolumeClaimRetentionPolicy"] = {"whenDeleted": "Retain", "whenScaled": "Retain"}
    tool.deploy(following)
    assert_as_asked(space, tool, following)

    tool.roll_back(1)
    assert_as_asked(space, tool, BEFORE)
    assert claims.items() <= space.claims().items()


@every_client
@every_change
def test_before_the_recreate_a_repeat_changes_nothing_and_a_rollback_cancels(space, plant, client, change):
    plant.run(auditor=False).pause()
    tool, after = begin(space, client, change), CHANGES[change]()
    uid, claims = uid_of(space.live()), space.claims()

    tool.deploy(after)
    first = space.live()
    asked = space.pending()
    tool.deploy(after)
    assert asked and space.pending() == asked and space.live()["spec"] == first["spec"]
    if change != "selector" and client != "replace":  # there the roll, or the replace, writes on its own
        assert version_of(space.live()) == version_of(first)

    tool.roll_back(1)
    assert not space.pending()
    assert uid_of(assert_as_asked(space, tool, BEFORE)) == uid and space.claims() == claims


@pytest.mark.parametrize(("program", "flag"), [("helm3", "--atomic"), ("helm", "--rollback-on-failure")])
@pytest.mark.parametrize("change", ["growth", "selector"])
def test_a_failed_atomic_upgrade_ends_rolled_back(space, running, program, flag, change):
    # Under OrderedReady, plain Kubernetes itself waits forever for a pod with a bad image.
    before = db(podManagementPolicy="Parallel")
    helm = Helm(space, program)
    helm.deploy(before)
    claims = space.claims()
    space.accept("restart-pods")
    changed = {"growth": sized("2Gi"), "selector": db(labels={"name": "db"})}[change]
    changed["spec"]["podManagementPolicy"] = "Parallel"
    changed["spec"]["template"]["spec"]["containers"][0]["image"] = "db:broken"

    failed = helm.deploy(changed, flag, "--timeout=7s", check=False)

    assert failed.returncode and "rolled back" in failed.stderr
    assert_as_asked(space, helm, before)
    assert space.claims() == claims


@pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])
def test_a_slow_recreate_under_helm_3s_wait_for_a_selector_change(space, plant, policy):
    """Under OrderedReady it comes during the first roll and fails Helm. Under Parallel it comes after both."""
    plant.run(relayed=True)
    helm, after = Helm(space, "helm3"), db(labels={"name": "db"}, podManagementPolicy=policy)
    helm.deploy(db(podManagementPolicy=policy))
    claims, kubelet = space.claims(), space.cluster.stand_in.child
    space.accept("restart-pods")

    def stay_away_until_helm_ends(call):
        if is_on_set(call, "POST"):
            upgrade.result()

    with ThreadPoolExecutor() as pool:
        kubelet.send_signal(signal.SIGSTOP)
        try:
            upgrade = pool.submit(helm.deploy, after, check=False)
            plant.relay.before = stay_away_until_helm_ends
            if policy == "Parallel":
                space.event("ChangeWaiting", "rolling its pods")
            else:
                upgrade.result()
        finally:
            kubelet.send_signal(signal.SIGCONT)

    if policy == "Parallel":
        assert upgrade.result().returncode == 0, upgrade.result().stderr
    else:
        assert Helm.SAW_THE_GAP.search(upgrade.result().stderr)
        space.finished()
        helm.deploy(after)
    assert_as_asked(space, helm, after)
    assert space.claims() == claims


def test_the_auditor_notices_a_helm_3_rollback_that_sends_no_request(space, plant):
    plant.run(auditor=False).pause()
    helm = Helm(space, "helm3")
    helm.deploy(db(None, podManagementPolicy="OrderedReady"))
    uid = uid_of(space.live())
    helm.deploy(db(None, podManagementPolicy="Parallel"))
    helm.roll_back(1)
    assert space.pending()
    plant.start_auditor()
    assert uid_of(space.settle()) == uid
    space.event("ChangeDropped", "no longer asks")


@pytest.mark.parametrize("client", ["apply", "server-side", "helm3"])
@pytest.mark.parametrize(
    ("before", "after"),
    [(db(labels={"app": "db", "chart": "1"}), db()), (db(), db(None))],
    ids=["selector-label", "only-claim"],
)
def test_a_change_that_only_removes_survives_a_repeat_and_not_a_rollback(space, plant, client, before, after):
    plant.run(auditor=False).pause()
    tool = CLIENTS[client](space)
    tool.deploy(before)
    uid = uid_of(space.settle())
    space.accept("leave-data")
    tool.deploy(after)
    asked = space.pending()
    tool.deploy(after | {"spec": after["spec"] | {"replicas": 1}})
    assert asked and space.pending() == asked
    tool.roll_back(1)
    if client == "helm3":  # only the release's manifest tells its rollback from a repeat
        plant.start_auditor()
    assert uid_of(assert_as_asked(space, tool, before)) == uid
