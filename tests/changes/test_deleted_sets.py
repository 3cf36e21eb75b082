"""A workload is deleted or created in the middle of its change, or kube-unstuck itself is taken away."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.moves import (
    MOVE,
    assert_nothing_left,
    budget,
    hold_first,
    keeping_promises,
    renamed,
    set_aside,
    signing,
    volumes_of,
    wait_for_phase,
)
from tests.support.plant import is_on_set
from tests.support.random_run.appliers import Rejected, server_side
from tests.support.sets import DELETING, claim, db, sized
from tests.support.staging import once
from tests.support.workloads import ACCEPTED, Workload
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.installation import DEFAULT_NAME
from unstuck.kube.objects import is_deleting, uid_of
from unstuck.kube.resources import DISRUPTION_BUDGET, LEASE, NAMESPACE, POD, STATEFUL_SET


def rename_only_the_first(space, **more):
    """The second replica's turn never comes, because the first does not get ready again."""
    space.accept("move-data")
    space.apply(renamed(image="db:broken", **more))
    wait_for_phase(space, "db-0", "restart")


def rename_none(space, **more):
    budget(space, maxUnavailable=0)
    space.apply(renamed(annotations=MOVE, **more))
    space.event("ChangeWaiting", "a disruption budget")


@pytest.mark.usefixtures("running")
class TestDeletedDuringARename:
    @pytest.mark.parametrize(
        ("begin", "then", "at_once"),
        [
            pytest.param(rename_none, signing, False, marks=pytest.mark.oldest),
            (rename_none, renamed, False),
            (rename_only_the_first, signing, True),
            (rename_only_the_first, renamed, False),
        ],
    )
    def test_either_manifest_brings_the_replicas_back_on_their_data(self, space, begin, then, at_once):
        space.start(signing())
        old = set(volumes_of(space).values())
        with keeping_promises(space, most_down=2):
            begin(space)
            space.api.delete(STATEFUL_SET, space.name, "db")
            if not at_once:
                space.event("ChangeDropped", "deleted the set")
                wait_for(lambda: not space.journal() and not space.pods(), "the change to end")
            wait_for(lambda: not space.apply(then(), check=False).returncode, "the set to be admitted")
        assert set(volumes_of(space).values()) == old and len(volumes_of(space)) == 2

    def test_pods_that_were_orphaned_get_their_turn_once_the_set_is_back(self, space):
        space.start(signing())
        with keeping_promises(space):
            rename_none(space)
            space.api.delete(STATEFUL_SET, space.name, "db", propagationPolicy="Orphan")
            space.event("ChangeDropped", "deleted the set")
            space.api.delete(DISRUPTION_BUDGET, space.name, "db")
            space.apply(renamed())
            space.event("ChangeApplied", "deleted during a rename")

    def test_claims_that_go_with_their_set_are_not_kept(self, space):
        space.start(signing(**DELETING))
        rename_none(space, **DELETING)
        space.api.delete(STATEFUL_SET, space.name, "db")
        wait_for(lambda: not volumes_of(space) and not space.journal(), "the claims to go")

    def test_the_change_ends_and_the_namespace_can_go(self, space):
        space.start(signing(replicas=3))
        rename_only_the_first(space, replicas=3)
        space.api.delete(STATEFUL_SET, space.name, "db")
        wait_for(lambda: not space.journal(), "the change to end")
        space.api.delete(NAMESPACE, "", space.name)
        wait_for(lambda: not volumes_of(space), "the claims to go")


def test_a_set_that_is_deleted_while_its_rename_is_only_pending_comes_back_on_its_data(space, plant):
    plant.run(auditor=False).pause()
    space.start(signing())
    with keeping_promises(space, most_down=2):
        space.apply(renamed(annotations=MOVE))
        space.api.delete(STATEFUL_SET, space.name, "db")
        with pytest.raises(Rejected, match="could start on an empty one"):
            server_side(space, renamed())
        plant.start_auditor()
        space.apply(renamed())
        space.event("ChangeApplied", "deleted during a rename")


@pytest.mark.oldest
def test_an_apply_between_our_delete_and_our_create_waits_and_is_then_checked_like_any_other(space, plant):
    plant.run(relayed=True)
    space.start(db(), "--server-side")
    pods, applying, user = space.pods(), [], space.admin()

    with ThreadPoolExecutor() as pool:

        def apply_and_let_it_be_turned_away():
            offset, flags = space.cluster.audit_log.stat().st_size, ("--server-side", f"--kubeconfig={user}")
            applying.append(pool.submit(space.apply, db(claim("other")), *flags, check=False))
            wait_for(lambda: applying[0].done() or b'"code":429' in space.cluster.audit_log.read_bytes()[offset:], "it")

        plant.relay.before = once(lambda call: is_on_set(call, "POST"), apply_and_let_it_be_turned_away)
        space.apply(sized("2Gi"), "--server-side")
        space.event("ChangeApplied")
        assert "leave-data" in applying[0].result().stderr
    assert space.pods() == pods


def test_a_deployment_cannot_be_created_beside_its_old_pods(space, plant):
    plant.run(relayed=True)
    web, answers = Workload(space, "recreate"), []
    web.start()
    after = web.manifest({"name": "web"}, annotations=ACCEPTED)

    def heal():
        with pytest.raises(Rejected) as refusal:
            server_side(space, after)
        answers.append(str(refusal.value))

    plant.relay.before = once(lambda call: call.is_write and call.path.endswith("/deployments"), heal)
    space.apply(after)
    web.settle(after)
    assert len(answers) == 1 and "Try again" in answers[0]


class TestWhenTheAuditorIsTakenAway:
    @pytest.fixture(autouse=True)
    def installed_again_afterwards(self, running):
        yield
        running.values = None

    def uninstall(self, space, helm, **more):
        return space.cluster.run(helm, "uninstall", DEFAULT_NAME, "-n", DEFAULT_NAME, **more)

    def assert_runs_again(self, space, held, old):
        def runs():
            pod = space.api.get(POD, space.name, "db-0")
            return uid_of(pod) not in ("", uid_of(held)) and not is_deleting(pod)

        wait_for(runs, "db-0 to run again")
        assert_nothing_left(space)
        assert volumes_of(space) == old and not set_aside(space) and not space.journal()

    @pytest.mark.parametrize("helm", ["helm3", "helm"])
    def test_an_uninstall_first_releases_the_replica_that_is_held(self, space, plant, helm):
        space.start(signing())
        old, held = volumes_of(space), hold_first(space)
        self.uninstall(space, helm)
        plant.stop()
        self.assert_runs_again(space, held, old)
        assert "being uninstalled" in space.record("Cancelled").status.message, "the records outlast the release"

    def test_so_does_an_upgrade_that_takes_the_rights_for_a_move_away(self, space, plant):
        space.start(signing())
        old, held = volumes_of(space), hold_first(space)
        plant.release.install({"config": {"statefulsets": {"moveData": False}}})
        self.assert_runs_again(space, held, old)
        space.start(signing(claim(size="512Mi", storageClassName="fixed", labels={"changes": "go-on"})))

    def test_with_no_auditor_an_uninstall_is_refused_until_resume_has_released_it(self, space, plant):
        space.start(signing())
        old, held = volumes_of(space), hold_first(space)
        plant.stop_auditor()
        space.api.delete(LEASE, DEFAULT_NAME, DEFAULT_NAME)
        assert "unstuck resume --release" in self.uninstall(space, "helm", check=False).stderr
        assert space.unstuck("resume", "--release").exit_code == 0
        self.uninstall(space, "helm")
        plant.stop()
        self.assert_runs_again(space, held, old)
