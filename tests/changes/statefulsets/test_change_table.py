"""Each row of the change table, from `kubectl apply` to the end."""

import json
import shlex

import pytest

from tests.support.server_version import OWN_REFUSAL
from tests.support.sets import DELETING, SCRATCH, claim, db, sized
from tests.support.staging import frozen
from unstuck.changes.statefulsets.rules import differences
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube.objects import annotations_of, contains, uid_of
from unstuck.kube.resources import CLAIM, NAMESPACE, POD, STATEFUL_SET

pytestmark = [pytest.mark.usefixtures("running"), pytest.mark.oldest]
BOTH_DELETE = {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete", "whenScaled": "Delete"}}
JUJU, CHART = "controller.juju.is/id", "helm.sh/chart"


def has(size):
    return {"status": {"capacity": {"storage": size}}}


def asks(size):
    return {"spec": {"resources": {"requests": {"storage": size}}}}


ADMITTED = {
    # before, after, accept, change, whether pods are kept, what the claims hold
    "grow": (db(), sized("5Gi"), "", "grow", True, has("5Gi")),
    "grow-with-claims-deleted-with-the-set": (
        db(**BOTH_DELETE),
        sized("2Gi", **BOTH_DELETE),
        "",
        "grow",
        True,
        has("2Gi"),
    ),
    "grow-for-new-claims-only": (
        db(claim(storageClassName="fixed")),
        db(claim(size="2Gi", storageClassName="fixed")),
        "new-claims-only",
        "grow",
        True,
        asks("1Gi"),
    ),
    "shrink-accepted": (db(), sized("512Mi"), "new-claims-only", "shrink", True, asks("1Gi")),
    "migrated-controller-id": (
        db(claim(annotations={JUJU: "aaaa-1111"})),
        db(claim(annotations={JUJU: "bbbb-2222"})),
        "",
        "claim-metadata",
        True,
        {"metadata": {"annotations": {JUJU: "bbbb-2222"}}},
    ),
    "label-removed-from-the-template": (
        db(claim(labels={"a": "b"})),
        db(),
        "",
        "claim-metadata",
        True,
        {"metadata": {"labels": {"a": "b"}}},
    ),
    "chart-version-in-claim-labels-with-a-new-image": (
        db(claim(labels={CHART: "db-1.0.0"})),
        db(claim(labels={CHART: "db-1.1.0"}), image="db:2"),
        "",
        "claim-metadata",
        False,
        {"metadata": {"labels": {CHART: "db-1.1.0"}}},
    ),
    "claims-reordered": (
        db(claim(), claim("wal"), mounts={}),
        db(claim("wal"), claim(), mounts={}),
        "",
        "claim-order",
        True,
        {},
    ),
    "default-class-now-spelled-out": (db(), db(claim(storageClassName="standard")), "", "storage-class", True, {}),
    "default-class-now-left-out": (db(claim(storageClassName="standard")), db(), "", "storage-class", True, {}),
    "another-class-accepted": (
        db(),
        db(claim(storageClassName="fixed")),
        "new-claims-only",
        "storage-class",
        True,
        {"spec": {"storageClassName": "standard"}},
    ),
    "access-mode-accepted": (
        db(),
        db(claim(accessModes=["ReadWriteOncePod"])),
        "new-claims-only",
        "claim-spec",
        True,
        {"spec": {"accessModes": ["ReadWriteOnce"]}},
    ),
    "parallel-pod-management": (db(), db(podManagementPolicy="Parallel"), "", "pod-management", True, {}),
    "headless-service-renamed-accepted": (
        db(),
        db(serviceName="db-headless"),
        "restart-pods",
        "service-name",
        False,
        {},
    ),
    "selector-moves-to-recommended-labels": (
        db(),
        db(labels={"app.kubernetes.io/name": "db"}),
        "restart-pods",
        "selector",
        False,
        {},
    ),
    "selector-value-changes": (db(), db(labels={"app": "other"}), "restart-pods", "selector", False, {}),
    "persistence-switched-on": (db(None, **SCRATCH), db(), "restart-pods", "add-claim", False, {}),
    "persistence-switched-off-accepted": (db(), db(None, **SCRATCH), "leave-data", "drop-claim", False, {}),
    "unmounted-claim-dropped": (
        db(claim(), claim("wal"), mounts={}),
        db(mounts={}),
        "leave-data",
        "drop-claim",
        False,
        {},
    ),
    "claim-renamed-accepted": (
        db(),
        db(claim("data-9f3c"), mounts={"data-9f3c": "/data"}),
        "leave-data",
        "drop-claim",
        False,
        {},
    ),
}


@pytest.mark.parametrize("case", ADMITTED)
def test_an_admitted_change_ends_as_asked(space, running, case):
    before, after, accept, change, pods_kept, claims_hold = ADMITTED[case]
    space.start(before)
    pods, claims = space.pods(), space.claims()
    counted = running.webhook.metric("unstuck_admissions_total", change=change, verdict="rewrite")
    if accept:
        space.accept(accept)

    with space.counting_down_pods() as down:
        assert "unstuck status" in space.apply(after).stderr
        live = space.settle()

    # The API server asks again when another write overtakes the update.
    assert running.webhook.metric("unstuck_admissions_total", change=change, verdict="rewrite") > counted
    assert space.kubectl("diff", manifest=after).stdout == ""
    assert not differences.between(live, after) and annotations.ACCEPT not in annotations_of(live)
    assert claims.items() <= space.claims().items() and (claims or not claims_hold)
    assert all(contains(space.api.get(CLAIM, space.name, name), claims_hold) for name in claims)
    assert space.pods() == pods if pods_kept else not pods.items() & space.pods().items()
    assert max(down, default=0) == (0 if pods_kept else 1)
    templates = {one["metadata"]["name"] for one in after["spec"].get("volumeClaimTemplates", ())}
    standing = space.api.select(POD, space.name)
    assert len(standing) == len(pods) == after["spec"]["replicas"]
    for pod in standing:
        assert pod["spec"]["subdomain"] == after["spec"]["serviceName"]
        assert {one["name"] for one in pod["spec"].get("volumes", ()) if "persistentVolumeClaim" in one} == templates
    space.event("ChangeApplied")


REFUSED = {
    "grow-in-a-class-that-cannot": (
        db(claim(storageClassName="fixed")),
        db(claim(size="2Gi", storageClassName="fixed")),
        "grow",
        ["data", "fixed", "new-claims-only"],
    ),
    "shrink": (db(), sized("512Mi"), "shrink", ["data", "1Gi", "512Mi", "new-claims-only"]),
    "another-class": (db(), db(claim(storageClassName="fixed")), "storage-class", ["data", "standard", "fixed"]),
    "headless-service-renamed": (db(), db(serviceName="db-headless"), "service-name", ["db-headless", "restart-pods"]),
    "host-folder-becomes-a-claim": (
        db(None, volumes=[{"name": "data", "hostPath": {"path": "/srv/db"}}], mounts={"data": "/data"}),
        db(),
        "add-claim",
        ["/srv/db", "leave-data"],
    ),
    "persistence-switched-off": (db(), db(None, **SCRATCH), "drop-claim", ["data", "leave-data"]),
    "claim-renamed-at-the-same-mount": (
        db(),
        db(claim("data-9f3c"), mounts={"data-9f3c": "/data"}),
        "drop-claim",
        ["data-9f3c", "leave-data"],
    ),
    "one-good-change-and-one-bad": (
        db(),
        sized("512Mi", podManagementPolicy="Parallel"),
        "shrink",
        ["512Mi", "Parallel"],
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_refusal_names_the_values_and_its_command_works(space, case):
    before, after, change, says = REFUSED[case]
    uid = uid_of(space.start(before))
    planned = json.loads(
        space.unstuck("plan", "-f", "-", "-n", space.name, "-o", "json", stdin=json.dumps(after)).stdout
    )["statefulsets"][0]
    refusal = space.apply(after, check=False)

    assert refusal.returncode and "immutable" not in refusal.stderr
    assert all(word in refusal.stderr and word in planned["message"] for word in says)
    assert planned["verdict"] == "refuse" and change in [one["change"] for one in planned["changes"]]
    assert uid_of(space.live()) == uid and not space.pending()
    space.cluster.run(*shlex.split(refusal.stderr.strip().splitlines()[-1]))
    space.apply(after)
    assert not differences.between(space.settle(), after)


def test_the_same_size_in_bytes_passes_untouched(space):
    uid, pods = uid_of(space.start(db())), space.pods()
    assert space.apply(sized("1073741824")).stderr == ""
    assert (uid_of(space.settle()), space.pods()) == (uid, pods)


def test_the_history_limit_changes_on_every_version(space):
    uid = uid_of(space.start(db()))
    frozen = int(space.api.call(space.api.kube.request("GET", "/version"))["minor"]) <= 31
    space.apply(db(revisionHistoryLimit=3))
    live = space.settle()
    assert live["spec"]["revisionHistoryLimit"] == 3 and (uid_of(live) != uid) == frozen


@pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])
def test_claims_of_a_mistyped_class_are_made_anew(space, policy):
    space.apply(db(claim(storageClassName="standrad"), podManagementPolicy=policy))
    wait_for(lambda: len(space.pods()) == (2 if policy == "Parallel" else 1), "the pods that cannot start")
    pods, claims, after = (
        space.pods(),
        space.claims(),
        db(claim(size="2Gi", storageClassName="standard"), podManagementPolicy=policy),
    )
    assert "restart-pods" in space.apply(after, check=False).stderr
    space.accept("restart-pods")
    # Or a waiting pod could be scheduled onto its new claim first, and would rightly be left to run.
    with frozen(space.cluster.stand_in):
        space.apply(after)
        wait_for(lambda: not pods.items() & space.pods().items(), "the pods that never started to go")
    space.settle()
    assert (
        len(space.claims()) == 2
        and not claims.items() & space.claims().items()
        and not pods.items() & space.pods().items()
    )


def test_force_cannot_turn_a_refusal_into_lost_claims(space):
    uid, claims = uid_of(space.start(db(**DELETING))), space.claims()
    refusal = space.apply(sized("512Mi", **DELETING), "--force", check=False)
    assert "Forbidden" in refusal.stderr and "new-claims-only" in refusal.stderr
    assert (uid_of(space.live()), space.claims()) == (uid, claims)


@pytest.mark.parametrize(
    ("spec", "metadata", "after", "says"),
    [
        ({}, {"finalizers": ["example.com/keep"]}, sized("2Gi"), "example.com/keep"),
        ({"updateStrategy": {"rollingUpdate": {"partition": 1}}}, {}, db(serviceName="other"), "partitioned"),
        ({}, {}, db(podManagementPolicy="Sideways"), "could not be created as asked"),
        ({}, {"annotations": {"big": "x" * 261_000}}, db(claim(), claim("wal")), "256 KiB"),
    ],
    ids=["finalizer", "partition", "invalid", "too-large"],
)
def test_what_could_not_be_kept_is_not_promised(space, spec, metadata, after, says):
    space.start(db())
    space.accept("restart-pods")
    space.api.patch(STATEFUL_SET, space.name, "db", {"spec": spec, "metadata": metadata})
    assert says in space.apply(after, check=False).stderr
    assert not space.pending()
    space.api.patch(STATEFUL_SET, space.name, "db", {"metadata": {"finalizers": None}})


def test_a_mode_annotation_lowers_what_the_webhook_does(space):
    space.start(db())
    for resource, name in ((STATEFUL_SET, "db"), (NAMESPACE, space.name)):
        for mode, says in (
            ("report", "mode report"),
            ("off", OWN_REFUSAL),
            (None, ""),
        ):
            space.api.patch(resource, space.name, name, {"metadata": {"annotations": {annotations.MODE: mode}}})
            answer = space.apply(sized("2Gi"), "--dry-run=server", check=False)
            assert says in answer.stderr and bool(answer.returncode) == bool(mode)


def test_a_new_set_is_warned_of_version_labels(space):
    warnings = space.apply(db(claim(labels={CHART: "db-1"}), labels={"app.kubernetes.io/version": "1"})).stderr
    assert CHART in warnings and "app.kubernetes.io/version" in warnings


def test_of_all_ordinary_writes_only_the_create_calls_the_webhook(space, running):
    calls = running.webhook.metric("unstuck_admission_duration_seconds_count") + 1
    space.start(db())
    space.start(db(image="db:2", replicas=3, minReadySeconds=0))
    space.kubectl("scale", "statefulset", "db", "--replicas=1")
    space.kubectl("delete", "statefulset", "db")
    assert running.webhook.metric("unstuck_admission_duration_seconds_count") == calls
