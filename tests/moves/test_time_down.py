"""A move keeps a replica down for no longer than its limit, and outlives its movers."""

import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.crashes import ANY_STEP, Life, crash_after_every_write, live_through
from tests.support.moves import (
    MOVE,
    drifted,
    hold_first,
    keeping_promises,
    limit,
    report,
    set_aside,
    signing,
    smaller,
    steer,
    volumes_of,
    wait_for_phase,
    wait_until_held,
)
from tests.support.sets import claim
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats.annotations import MAX_DOWN
from unstuck.kube.client import Kube
from unstuck.kube.objects import dig, uid_of
from unstuck.kube.resources import CLAIM, POD, STATEFUL_SET, Ref

ONE = {"replicas": 1}
MOVER = "db-0-mover"


def run_suggestion(space, message):
    space.cluster.run(*shlex.split(message.rpartition("run: ")[2]))


def count(space, reason):
    return sum(one.startswith(reason) for one in space.events())


def running_mover(space, but=""):
    def find():
        mover = space.api.get(POD, space.name, MOVER)
        is_copying = dig(mover, "status", "phase") == "Running" and uid_of(mover) == turn(space).so_far.mover
        return is_copying and uid_of(mover) != but and uid_of(mover)

    return wait_for(find, "a mover to run")


def turn(space):
    return space.journal().replicas["db-0"]


@pytest.mark.usefixtures("running")
class TestWithAnAuditor:
    def test_a_replica_over_the_limit_runs_on_until_the_printed_command_raises_it(self, space):
        space.start(signing(**ONE))
        pod = space.pods()["db-0"]
        report(space, "data-db-0", lastPass=700, notKept="The flag c of 2 files\nwas not kept")
        with keeping_promises(space):
            space.apply(smaller(annotations=MOVE, **ONE))
            space.event("ChangeBlocked", "time down, 12m, is over the limit of 10m from moves.maxDown")
            limit(space, CLAIM, "data-db-0", "1m")
            limit(space, STATEFUL_SET, "db", "1h")
            said = space.event("ChangeBlocked", "1m from the annotation on pvc/data-db-0")
            assert space.pods()["db-0"] == pod and MOVER in space.pods()
            run_suggestion(space, said)
        assert space.event("ReplicaHeld", "Its estimated time down is 12m")
        assert space.event("ReplicaMoved", r"The flag c of 2 files\nwas not kept. data-db-0 is on")

    def test_a_limit_that_turns_bad_releases_the_replica_and_stops_it_no_more(self, space):
        space.start(signing(**ONE))
        with keeping_promises(space):
            hold_first(space, smaller(annotations=MOVE, **ONE))
            limit(space, STATEFUL_SET, "db", "10 minutes")
            space.event("ReplicaReleased", 'on statefulset/db is "10 minutes"')
            space.event("ChangeBlocked", "db-0 is not stopped", 'on statefulset/db is "10 minutes"')
            assert count(space, "ReplicaHeld") == 1
            steer(space, "data-db-0", None)
            limit(space, STATEFUL_SET, "db", None)
        assert len(set_aside(space)) == 1

    def test_a_replica_with_no_pod_has_no_limit(self, space):
        space.start(signing(**ONE))
        space.start(signing(replicas=0))
        space.apply(smaller(annotations=MOVE | {MAX_DOWN: "1ms"}, replicas=0))
        space.finished()
        assert len(set_aside(space)) == 1

    def test_a_mover_that_is_evicted_or_deleted_is_followed_by_another(self, space):
        space.start(signing(**ONE))
        steer(space, "data-db-0", "wait:copy")
        with keeping_promises(space):
            space.apply(smaller(annotations=MOVE, **ONE))
            wait_for_phase(space, "db-0", "copy")
            first, evicted = running_mover(space), {"phase": "Failed", "reason": "Evicted", "message": "No memory."}
            space.api.patch(POD, space.name, MOVER, {"status": evicted}, "status")
            space.event("MoverLost", "the mover of db-0 was evicted (No memory). Another goes on where it was")
            running_mover(space, but=first)
            steer(space, "data-db-0", "wait:finish")
            wait_until_held(space, "db-0")
            space.api.delete(POD, space.name, MOVER)
            space.event("ReplicaReleased", "the mover of db-0 was deleted")
            steer(space, "data-db-0", None)
        assert len(set_aside(space)) == 1 and count(space, "MoverLost") == 2


class TestWithAnAuditorInTheTest:
    @pytest.fixture
    def live(self, space, plant):
        plant.run(auditor=False).pause()
        ref = Ref(STATEFUL_SET, space.name, "db")
        return lambda *moment, **config: space.api.call(live_through(space.api, ref, Life(*moment), **config))

    def test_an_overrun_is_remembered_across_a_crash_after_every_write(self, space, live):
        space.start(signing(**ONE))
        old = volumes_of(space)
        steer(space, "data-db-0", "wait:finish")
        with keeping_promises(space):
            space.apply(smaller(annotations=MOVE | {MAX_DOWN: "4s"}, **ONE))
            live("finish-copy", 1)
            while "overran" not in space.journal().waiting:
                live(ANY_STEP, 1, timings={"waitingEvent": "300ms", "poll": "200ms"})
            assert count(space, "ReplicaHeld") == 1 and old.items() <= volumes_of(space).items()
            assert not space.journal().moving.deaths
            steer(space, "data-db-0", None)
            run_suggestion(space, space.event("ChangeBlocked", "db-0 is not stopped again", "overran 4s"))
            live()
        assert set_aside(space) == set(old.values())

    def test_the_move_goes_on_when_the_movers_log_shows_an_estimate_that_fits(self, space, live, monkeypatch):
        request, lines = Kube.request, [{"copied": 1}]

        async def with_a_log(kube, method, path, body=None, params=None):
            if dig(body, "reason") == "ChangeBlocked":
                lines.append({"lastPass": 2})
            if path.endswith("/log") and params["container"] == "finish":
                return lines[-1]
            return await request(kube, method, path, body, params)

        monkeypatch.setattr(Kube, "request", with_a_log)
        space.start(signing(**ONE))
        report(space, "data-db-0", lastPass=60)
        space.apply(smaller(annotations=MOVE, **ONE))
        live(moves={"maxDown": "30s"}, timings={"waitingEvent": "300ms"})
        assert space.event("ChangeBlocked", "1m3s, is over the limit of 30s")
        assert space.event("ReplicaHeld", "Its estimated time down is 5s")

    def test_the_swap_follows_the_last_line_of_the_movers_log_and_does_not_wait_for_its_status(
        self, space, live, monkeypatch
    ):
        request = Kube.request

        async def with_a_log(kube, method, path, body=None, params=None):
            is_log = path.endswith("/log") and params["container"] == "finish"
            return {"isWhole": True} if is_log else await request(kube, method, path, body, params)

        monkeypatch.setattr(Kube, "request", with_a_log)
        space.start(signing(**ONE))
        old = volumes_of(space)
        steer(space, "data-db-0", "wait:finish")
        space.apply(smaller(annotations=MOVE, **ONE))
        live()
        assert set_aside(space) == set(old.values())

    def test_the_next_mover_follows_the_auditors_config_and_not_the_journal(self, space, live):
        space.start(signing(**ONE))
        space.apply(smaller(annotations=MOVE, **ONE))
        live("adopt", 1, mover={"image": "old:1"})
        with space.replaying_pods() as moments:
            live(mover={"image": "new:1", "bandwidth": "1Mi"})
        movers = (pods[MOVER]["spec"] for pods in moments if MOVER in pods)
        copying = (container for spec in movers for container in spec.get("initContainers", ()))
        assert {(one["image"], one["args"][-1]) for one in copying} == {("new:1", "--bandwidth=1048576")}

    @pytest.mark.parametrize(("task", "mode"), [("check", "Once"), ("copy", "Once"), ("finish", "OncePod")])
    def test_the_fifth_mover_that_dies_in_vain_fails_the_move_whenever_the_auditor_crashes(
        self, space, live, task, mode
    ):
        space.start(signing(claim(accessModes=[f"ReadWrite{mode}"]), **ONE))
        old = volumes_of(space)
        steer(space, "data-db-0", f"oom:{task}")
        with space.replaying_pods() as moments:
            space.apply(smaller(annotations=MOVE, **ONE))
            crash_after_every_write(space.api, Ref(STATEFUL_SET, space.name, "db"))
        failed = {uid_of(pods[MOVER]) for pods in moments if dig(pods, MOVER, "status", "phase") == "Failed"}
        assert len(failed) == 5 and volumes_of(space) == old
        assert space.event("ChangeFailed", "5 of its movers died", "mover.resources.limits.memory")


def test_the_command_releases_an_overrun_waits_and_shows_the_estimate_and_what_was_not_kept(space):
    old = drifted(space, smaller(**ONE))
    steer(space, "data-db-0", "wait:finish")
    report(space, "data-db-0", notKept="The flag c was not kept.")
    config = {"moves": {"maxDown": "4s"}, "timings": {"waitingEvent": "300ms"}}

    def as_its_user():
        try:
            space.event("ReplicaReleased", "its last pass did not end in time for the limit of 4s")
            said = space.event("ChangeBlocked", "not stopped again")
            steer(space, "data-db-0", None)
            run_suggestion(space, said)
        except Exception:
            space.api.delete(STATEFUL_SET, space.name, "db")  # or the command would never end
            raise

    with keeping_promises(space), ThreadPoolExecutor() as pool:
        user = pool.submit(as_its_user)
        moved = space.unstuck("move", "-n", space.name, "db", "--install-namespace=nowhere", config=config)
        user.result()

    assert moved.exit_code == 0 and set_aside(space) == set(old.values())
    assert "estimated time down 4s" in moved.stderr and "db-0: The flag c was not kept." in moved.stdout
