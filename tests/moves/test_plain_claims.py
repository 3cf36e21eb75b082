"""A plain claim moves under its own name, whoever mounts it, and whatever happens meanwhile."""

import pytest

from tests.support import plain
from tests.support.clients import Helm
from tests.support.crashes import ANY_STEP, Life, crash_after_every_write, live_through, not_asked_of_requester
from tests.support.moves import MOVE, assert_nothing_left, limit, quota, set_aside, steer
from tests.support.objects import obj, pod_spec
from tests.support.plain import at_rest, losing_nothing, mounting, smaller, uploads, wait_for_step
from tests.support.random_run.appliers import Rejected, server_side
from tests.support.sets import db
from tests.support.space import is_up, repeatedly
from unstuck.changes.kinds import KINDS
from unstuck.demo.cluster.processes import wait_for
from unstuck.demo.cluster.stand_in import NODE_NAME
from unstuck.formats import annotations, stored
from unstuck.kube.claims import requested_size, volume_of
from unstuck.kube.client import unless
from unstuck.kube.objects import annotations_of, dig, is_deleting, labels_of, name_of, uid_of
from unstuck.kube.resources import CLAIM, DISRUPTION_BUDGET, POD, Ref

ONE_POD = {"accessModes": ["ReadWriteOncePod"]}


@pytest.fixture
def ref(space, plant):
    plant.run(auditor=False).pause()
    return Ref(CLAIM, space.name, "uploads")


def shape_of(claim):
    return claim["spec"]["storageClassName"], requested_size(claim)


def test_with_two_pods_it_waits_for_their_budget_and_keeps_what_its_deployer_knows_it_by(space, running):
    server_side(space, uploads(labels={"a": "1", "b": "2"}))
    space.create(plain.web(replicas=2))
    plain.wait_until_up(space, 2)
    old, spec = plain.bound(space, uploads()), {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 1}
    space.create(obj("policy/v1", "PodDisruptionBudget", "web", spec=spec))
    with losing_nothing(space):
        server_side(space, smaller(labels={"a": "1", "b": "2"}, annotations=MOVE))
        space.event("2 pods must stop together", "allows 1")
        assert not is_deleting(space.get(old)) and sum(map(is_up, plain.users(space))) == 2
        steer(space, "uploads", "wait:finish")
        space.api.delete(DISRUPTION_BUDGET, space.name, "web")
        wait_for_step(space, "finish-copy")
        wait_for(lambda: running.auditor.metric("unstuck_replica_held", namespace=space.name), "the metric")
        assert f"PersistentVolumeClaim  {space.name}/uploads" in space.unstuck("status", "-n", space.name).stdout
        server_side(space, smaller(labels={"a": "1", "b": "held"}, annotations=MOVE))
        steer(space, "uploads", None)
    assert shape_of(new := space.get(old)) == ("fixed", "512Mi") and labels_of(new) == {"a": "1", "b": "held"}
    assert labels_of(server_side(space, smaller(labels={"a": "3"}))) == {"a": "3"}
    assert set_aside(space) == {volume_of(old)} and space.event("ReplicaMoved", "unstuck restore")
    assert running.auditor.metric("unstuck_fixes_total", check="persistentvolumeclaim-change", outcome="fixed")


def test_a_job_and_a_bare_pod_are_waited_for_and_a_tool_that_heals_the_claim_gets_the_copy(space, running):
    old = plain.start(space)
    backup = space.create(plain.job(pod=mounting("uploads")))
    plain.wait_until_up(space, 2)

    def heal():
        """With the old manifest, which the smaller copy could not satisfy."""
        with unless(409, 429):
            return not space.get(old) and space.create(uploads())

    with space.replaying_pods() as moments:
        space.apply(smaller(annotations=MOVE))
        space.event("runs to completion, and is never interrupted")
        space.create(obj("v1", "Pod", "shell", spec=pod_spec("uploads", "Always")))
        plain.wait_until_up(space, 3)
        plain.finish(space, backup)
        space.event("ChangeBlocked", "delete pod shell")
        with repeatedly(heal) as healed:
            space.api.delete(POD, space.name, "shell")
            assert shape_of(plain.bound(space, old)) == ("fixed", "512Mi")
        plain.wait_until_up(space)
    assert not any(healed) and not plain.lost_writes(space, [pod for pods in moments for pod in pods.values()])


def test_a_job_that_starts_in_the_last_moment_gets_the_claim_back_and_the_move_stays_pending(space, ref):
    old = plain.start(space)
    backup = space.create(plain.job(pod=mounting("uploads") | {"nodeSelector": {"not": "yet"}}))
    (late,) = wait_for(lambda: plain.pods_of_job(space, backup), "the Job's pod")
    space.apply(smaller(annotations=MOVE))
    while not is_deleting(space.get(old)):
        space.api.call(live_through(space.api, ref, Life(ANY_STEP, 1)))
    binding = {"metadata": {"name": name_of(late)}, "target": {"kind": "Node", "name": NODE_NAME}}
    space.api.call(space.api.kube.request("POST", POD.path(space.name, name_of(late), "binding"), binding))
    plain.wait_until_up(space, 2)
    pods = space.pods()
    while uid_of(live := space.get(old)) in ("", uid_of(old)) or not stored.pending_of(live):
        space.api.call(live_through(space.api, ref, Life(ANY_STEP, 1)))
    assert volume_of(live) == volume_of(old)
    assert {name: uid for name, uid in pods.items() if "mover" not in name}.items() <= space.pods().items()
    plain.finish(space, backup)
    with losing_nothing(space):
        space.api.call(live_through(space.api, ref, Life()))
    assert shape_of(space.get(old)) == ("fixed", "512Mi")


@pytest.mark.parametrize("modes", [{}, ONE_POD], ids=["shared", "one-pod"])
def test_with_a_crash_after_every_write_it_ends_well(space, ref, modes):
    old = plain.start(space, uploads(**modes))
    with losing_nothing(space):
        space.apply(smaller(annotations=MOVE, **modes))
        asked, lives = space.get(old), crash_after_every_write(space.api, ref)
    crashed_in = {step for life in lives if life.crashed for step in life.steps}
    assert crashed_in >= {"stage", "copy", "hold", "finish-copy", "swap", "release", "tidy"}
    assert shape_of(space.get(old)) == ("fixed", "512Mi") and set_aside(space) == {volume_of(old)}
    assert list(space.claims()) == ["uploads"] and not not_asked_of_requester(KINDS[CLAIM.kind], asked, lives)


@pytest.mark.parametrize("modes", [{}, ONE_POD], ids=["shared", "one-pod"])
def test_with_a_crash_after_every_write_a_move_that_fails_while_it_is_held_leaves_nothing(space, ref, modes):
    old = plain.start(space, uploads(**modes))
    steer(space, "uploads", "fail:finish")
    with losing_nothing(space):
        space.apply(smaller(annotations=MOVE, **modes))
        crash_after_every_write(space.api, ref)
    assert space.get(old)["spec"] == old["spec"] and list(space.claims()) == ["uploads"] and not set_aside(space)
    assert space.event("ChangeFailed", "keeps its old volume")
    assert space.unstuck("status", "-n", space.name, "--wait").exit_code == 1


# The write within the step after which the old manifest is applied.
MOMENTS = [
    ("stage", 3),
    ("copy", 2),
    ("hold", 4),
    ("hold", 5),
    ("finish-copy", 2),
    ("swap", 3),
    ("swap", 7),
    ("tidy", 1),
]


@pytest.mark.parametrize(("step", "write"), MOMENTS)
def test_the_old_manifest_takes_it_back_at_any_step(space, ref, step, write):
    old = plain.start(space)
    with losing_nothing(space):
        plain.annotate(space, old, MOVE)
        space.apply(smaller())
        assert space.api.call(live_through(space.api, ref, Life(step, write))).crashed
        while not space.get(old):  # an apply would be told to come again
            space.api.call(live_through(space.api, ref, Life(ANY_STEP, 1)))
        space.apply(uploads())
        space.api.call(live_through(space.api, ref, Life()))
    assert shape_of(live := space.get(old)) == ("standard", "1Gi") and annotations.ACCEPT not in annotations_of(live)
    assert (volume_of(live) == volume_of(old)) == (step not in ("swap", "tidy"))


@pytest.mark.parametrize(("flags", "storage_class"), [((), "fixed"), (("--release",), "standard")])
def test_resume_finishes_or_releases_it_when_no_daemon_is_left(space, plant, ref, flags, storage_class):
    old = plain.start(space)
    with losing_nothing(space):
        space.apply(smaller(annotations=MOVE))
        assert space.api.call(live_through(space.api, ref, Life("finish-copy", 1))).crashed
        plant.stop()
        assert space.unstuck("resume", *flags).exit_code == 0
    assert shape_of(space.get(old))[0] == storage_class


def test_the_command_cancels_it_while_it_is_held(space, running):
    old = plain.start(space)
    steer(space, "uploads", "wait:finish")
    with losing_nothing(space):
        space.apply(smaller(annotations=MOVE))
        wait_for_step(space, "finish-copy")
        assert "keeps its old volume" in space.unstuck("move", "-n", space.name, "pvc/uploads", "--cancel").stdout
    assert space.get(old)["spec"] == old["spec"]


def test_a_rollback_for_which_helm_3_sends_nothing_cancels_it(space, running):
    helm = Helm(space, "helm3")
    helm.deploy(uploads(storageClassName="standard"))
    old = plain.bound(space, uploads())
    plain.annotate(space, old, MOVE)
    steer(space, "uploads", "wait:copy")
    helm.deploy(smaller())
    wait_for_step(space, "copy")
    helm.roll_back(1)
    assert uid_of(at_rest(space, old)) == uid_of(old) and space.event("ChangeDropped", "no longer asks for it")
    assert_nothing_left(space)


def test_it_is_released_at_the_limit_and_not_stopped_if_it_could_not_come_back(space, running):
    old = plain.start(space)
    steer(space, "uploads", "wait:finish")
    limit(space, CLAIM, "uploads", "4s")
    with losing_nothing(space):
        space.apply(smaller(annotations=MOVE))
        space.event("ReplicaReleased", "the limit of 4s")
        plain.wait_until_up(space)
        quota(space, **{"standard.storageclass.storage.k8s.io/requests.storage": "0"})
        steer(space, "uploads", None)
        limit(space, CLAIM, "uploads", "1m")
        space.event("ChangeBlocked", "could not get its old volume back")
        space.kubectl("delete", "resourcequota", "limits")
    assert shape_of(space.get(old)) == ("fixed", "512Mi")


@pytest.mark.parametrize(("step", "write"), [("copy", 2), ("hold", 2), ("hold", 3), ("hold", 4)])
def test_a_claim_that_somebody_deletes_before_the_hold_does_stays_deleted(space, ref, step, write):
    space.create_as_kubectl_apply(uploads())
    old = plain.bound(space, uploads())
    space.apply(smaller(annotations=MOVE))
    assert space.api.call(live_through(space.api, ref, Life(step, write))).crashed
    assert not plain.journal_of(space, old).guards_data()
    space.api.delete(CLAIM, space.name, "uploads")
    space.api.call(live_through(space.api, ref, Life()))
    wait_for(lambda: not (space.api.select(CLAIM, space.name) or space.volume(old)), "all to go")
    assert space.event("ChangeDropped", "somebody else deleted the claim")


def test_a_growth_needs_a_move_only_for_as_long_as_the_class_cannot_expand(space, ref):
    kind = {"provisioner": "stand-in.kube-unstuck.io", "parameters": {"topologyKey": "kubernetes.io/hostname"}}
    storage = space.api.create(obj("storage.k8s.io/v1", "StorageClass", space.name, **kind))
    space.create_as_kubectl_apply(uploads(storageClassName=space.name))
    old = plain.bound(space, uploads())
    said = space.apply(uploads("2Gi", storageClassName=space.name), check=False).stderr
    assert all(word in said for word in ("(Forbidden)", "1Gi", "2Gi", "move-data"))
    space.apply(uploads("2Gi", storageClassName=space.name, annotations=MOVE))
    space.kubectl("patch", "storageclass", name_of(storage), "-p", '{"allowVolumeExpansion": true}')
    crash_after_every_write(space.api, ref)
    assert (uid_of(live := at_rest(space, old)), requested_size(live)) == (uid_of(old), "2Gi")
    assert requested_size(server_side(space, uploads("3Gi", storageClassName=space.name), force="true")) == "3Gi"
    space.kubectl("delete", "storageclass", space.name)


def test_the_claim_of_a_template_is_changed_through_its_set(space, running):
    space.start(db(replicas=1))
    with pytest.raises(Rejected, match='from a claim template of the StatefulSet "db"') as refusal:
        server_side(space, smaller(name="data-db-0", annotations=MOVE), force="true")
    assert (
        "annotate" not in str(refusal.value) and dig(space.get(uploads(name="data-db-0")), "status", "phase") == "Bound"
    )
