"""`unstuck status --wait`, on which pipelines gate."""

import shlex

import pytest

from tests.support.plant import is_on_set
from tests.support.sets import claim, db, sized
from tests.support.staging import is_journal_write, once
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.resources import STATEFUL_SET

WAL = db(claim(), claim("wal"))


def wait(space, *flags, **more):
    return space.unstuck("status", "-n", space.name, "--wait", *flags, **more)


def fail_a_growth(space, plant):
    plant.run(relayed=True)
    space.start(db())
    refusals = [403]
    plant.relay.before = lambda call: refusals.pop() if refusals and is_on_set(call, "POST") else None
    space.apply(sized("2Gi"))
    space.event("ChangeFailed")
    space.finished()


@pytest.fixture
def admin(space):
    return space.admin()


def test_a_change_that_failed_earlier_fails_the_wait_until_the_printed_command_is_run(space, plant, admin):
    fail_a_growth(space, plant)
    for done in (wait(space), wait(space, kubeconfig=admin)):
        assert done.exit_code == 1 and "the old one was put back" in done.stdout
    assert space.unstuck("status", "-n", space.name).exit_code == 0
    space.cluster.run(*shlex.split(done.stderr.strip().splitlines()[-1]))
    assert wait(space, kubeconfig=admin).exit_code == 0


@pytest.mark.parametrize("then", ["revert", "delete"])
def test_a_failure_no_longer_counts_once_its_author_has_moved_on(space, plant, then):
    fail_a_growth(space, plant)
    space.kubectl("scale", "statefulset", "db", "--replicas=1")
    assert wait(space).exit_code == 1
    if then == "revert":
        space.apply(db())
    else:
        space.api.delete(STATEFUL_SET, space.name, "db")
    assert wait(space).exit_code == 0


@pytest.mark.parametrize("when", ["pending", "journal"])
def test_a_change_that_a_new_image_dropped_fails_the_wait(space, plant, when):
    plant.run(relayed=True)
    space.start(db())
    space.accept("restart-pods")

    def hotfix():
        space.kubectl("set", "image", "statefulset/db", "db=db:hotfix")

    if when == "pending":
        plant.pause()
    else:
        plant.relay.after = once(is_journal_write, hotfix)
    space.apply(WAL)
    if when == "pending":
        hotfix()
    done = wait(space)
    assert done.exit_code == 1 and "the pod template changed" in done.stdout


def test_a_change_that_its_author_took_back_does_not_fail_the_wait(space, plant):
    plant.run(relayed=True)
    space.start(db())
    plant.relay.after = once(is_journal_write, lambda: space.apply(db()))
    space.apply(sized("2Gi"))
    space.event("ChangeDropped", "cancelled")
    assert wait(space).exit_code == 0


@pytest.mark.oldest
def test_a_namespaces_admin_follows_a_change_through_every_step(space, plant, admin):
    plant.run(relayed=True)
    space.start(db())
    space.accept("restart-pods")
    seen = []

    def look(call):
        if is_on_set(call, "POST") or (call.method == "DELETE" and "/pods/" in call.path):
            done = wait(space, "--timeout=0s", kubeconfig=admin)
            seen.append((done.exit_code, "add-claim" in done.stdout))

    plant.relay.before = look
    space.apply(WAL)
    wait_for(lambda: len(seen) == 3, "the set to be away, and each pod to be replaced")
    assert wait(space, kubeconfig=admin).exit_code == 0
    assert seen == [(1, True)] * 3 and len(space.claims()) == 4


def test_someone_who_may_read_neither_journals_nor_records_is_told_so(space, running):
    done = wait(space, kubeconfig=space.user("ci", ("apps", "statefulsets", "get list")))
    assert done.exit_code == 2 and "permission to list" in done.stderr


def test_with_an_object_it_waits_for_that_one_alone(space, plant):
    plant.run()
    space.start(db())
    space.start(db(name="other"))
    plant.pause()
    space.apply(sized("2Gi"))

    assert wait(space, "other").exit_code == 0
    for name in ("db", "sts/db", "statefulsets.apps/db"):
        assert wait(space, name, "--timeout=0s").exit_code == 1
    assert f"{space.name}/db" in space.unstuck("status", "-A").stdout
    misspelt, other_kind = wait(space, "bd"), wait(space, "data-db-0")
    assert misspelt.exit_code == other_kind.exit_code == 2 and "did you mean pvc/data-db-0?" in other_kind.stderr
