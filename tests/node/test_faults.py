"""Faults in a move between nodes, each in every phase at once.

The auditor moves seven databases from node-a to node-b, and each move stands still in its phase. The tests share them:
each begins when they are all there, causes its fault, and ends when they are all there again. The last one lets them
end, and only then can the rows be counted. If it is not selected, the fixture does that.
"""

import signal

import pytest

from tests.node.freezer import Freezer, signal_all
from tests.node.harness import network
from tests.node.harness.node import A, B, C
from tests.node.harness.storage import ONLY_ON
from tests.node.installation import NAME, eventually, is_ready
from tests.node.maintenance import wait_for_success
from tests.node.phases import PHASES, Fleet, Frozen
from tests.node.processes import processes_of
from tests.support.moves import assert_nothing_left, set_aside, volumes_of
from unstuck.kube.objects import is_deleting, name_of, text_at, uid_of
from unstuck.kube.resources import LEASE, NETWORK_POLICY, POD
from unstuck.moves.holders.held_pods import is_held
from unstuck_mover.protocol import PORT, Task


class MovingFleet(Fleet):
    has_ended = False

    def start(self):
        for one in self.members:
            one.database.create(one.manifest(), volumes_on=[A], writer_on=C)
        self.wait_until_ready()
        self._old = volumes_of(self.space)
        for one in self.members:
            one.database.wait_until_started()
        for one in reversed(self.members):  # those with the longest way first
            one.begin(ONLY_ON[B])

    def end(self):
        self.has_ended, space = True, self.space
        self.set_free()
        self.wait_until_moved()
        assert not [event for event in space.events() if event.startswith("ChangeFailed")]
        assert {one.database.node_of(one.replica) for one in self.members} == {B.name}
        for one in self.members:
            one.assert_whole()
        assert set_aside(space) == set(self._old.values())
        assert_nothing_left(space)
        eventually(lambda: not space.api.select(NETWORK_POLICY, space.name), "the movers' policies to go")

    def with_movers(self):
        return [one for one in self.members if one.task]

    def wait_until_released(self, *names):
        for one in map(self.__getitem__, names):
            eventually(lambda one=one: not is_held(one.pod()), f"{one.replica} to be released")

    def wait_until_it_serves(self, name):
        """On its old volume, and while the fault lasts."""
        one = self[name]
        eventually(lambda: is_ready(one.pod()), f"{one.replica} to start again")
        assert one.database.node_of(one.replica) == A.name
        one.database.wait_for_writes()


@pytest.fixture(scope="module")
def _fleet(_own_nodes, _installed, pytestconfig, tmp_path_factory):
    folder, image = tmp_path_factory.mktemp("fleet"), pytestconfig.getoption("postgres_image")
    with _installed.space(f"{_installed.prefix}-fleet", folder) as space, Freezer().watching() as freezer:
        fleet = MovingFleet(space, [phase(space, image, ONLY_ON[A], freezer) for phase in PHASES])
        try:
            fleet.start()
            yield fleet
            if not fleet.has_ended:
                fleet.end()
        finally:
            fleet.set_free()
            space.kubectl("delete", "statefulsets", "--all", "--wait=false")
            fleet.wait_for_each(lambda one: one.help_along() or not one.pod(), "the replicas to go")


@pytest.fixture
def fleet(_fleet, installed):
    """A failing test shows the pods, and what the moves have said."""
    try:
        _fleet.wait_until_there()
        yield _fleet
    finally:
        print(_fleet.space.kubectl("get", "pods,pvc", "-o=wide").stdout, *_fleet.space.events()[-60:], sep="\n")


def test_another_auditor_takes_over_from_one_that_is_killed(installed, fleet):
    def holder():
        return text_at(installed.api.get(LEASE, NAME, NAME), "spec", "holderIdentity")

    killed, held = holder(), {one.name: uid_of(one.pod()) for one in fleet.members}
    processes = processes_of(uid_of(installed.api.get(POD, NAME, installed.leader())))
    (auditor,) = (process for process in processes if "auditor" in (process / "cmdline").read_text().split("\0"))

    signal_all([auditor], signal.SIGKILL)

    eventually(lambda: holder() not in ("", killed), "another auditor to lead")
    fleet.wait_until_there()
    assert {one.name: uid_of(one.pod()) for one in fleet.members} == held


@pytest.mark.parametrize("victim", ["writer", "reader"])
def test_a_mover_that_is_killed_is_replaced(fleet, victim):
    """In the phases `swap` and `release` there is none."""

    def losses(one):
        words = ("MoverLost", f" {one.replica} ", "killed by signal 9")
        return sum(all(word in event for word in words) for event in fleet.space.events())

    lost = list(map(losses, fleet.with_movers()))
    before = {uid_of(pod) for one in fleet.with_movers() for pod in one.movers()}
    victims = [
        one.freezer.processes(one.replica, Task.SERVE if victim == "reader" else one.task)
        for one in fleet.with_movers()
    ]

    signal_all(set().union(*victims), signal.SIGKILL)

    eventually(lambda: not any(process.exists() for each in victims for process in each), "the movers to die")
    fleet.wait_until_there()
    assert before.isdisjoint(uid_of(pod) for one in fleet.with_movers() for pod in one.movers())
    assert list(map(losses, fleet.with_movers())) == [count + 1 for count in lost]


def test_no_replica_stays_held_while_the_link_between_the_movers_is_cut(fleet):
    frozen = [one for one in fleet.members if isinstance(one, Frozen)]
    copying = list(map(uid_of, fleet["copy"].movers()))

    with network.cut(A, B, PORT) as dropped:
        for one in frozen:
            one.thaw()
        fleet.wait_until_it_serves("finish-copy")
        for name in ("copy", "budget", "finish-copy"):
            fleet.space.event(f"the mover of {name}-0 cannot reach its reader")
        assert dropped() and [fleet[name].current_phase() for name in ("stage", "copy")] == ["stage", "copy"]
        for one in frozen:
            one.freeze()

    fleet.wait_until_there()  # so the copy has gone on
    assert list(map(uid_of, fleet["copy"].movers())) == copying


def test_no_copy_is_trusted_while_the_replicas_kubelet_is_down(fleet, nodes):
    stopping = fleet["hold"]
    pod = uid_of(stopping.pod())

    with nodes.outage(A):
        fleet.wait_until_released("hold", "finish-copy")
        # Its PostgreSQL has never been told to stop, and still takes rows.
        stopping.database.wait_for_writes()
        assert uid_of(stopping.pod()) == pod and stopping.current_phase() in ("", "copy")

    fleet.wait_until_there()


def test_a_replica_starts_on_its_old_volume_while_the_writers_kubelet_is_down(fleet, nodes):
    with nodes.outage(B):
        fleet.wait_until_it_serves("finish-copy")

    fleet.wait_until_there()


def test_the_node_of_the_new_volumes_can_be_drained(fleet, nodes):
    there = fleet.pods_on(B)
    assert there.keys() == {"release-0", *(f"{one.replica}-mover" for one in fleet.with_movers())}

    nodes.drain(B, fleet.space)

    assert not set(map(uid_of, there.values())) & set(map(uid_of, fleet.pods_on(B).values()))
    fleet.wait_until_it_serves("finish-copy")
    nodes.uncordon(B)
    fleet.wait_until_there()


def test_the_node_of_the_replicas_can_be_drained_and_every_move_ends_with_every_row(fleet, nodes):
    """The drain waits for the budget, the hook and the finalizer of this test, so they go once it has begun."""
    there, readers = fleet.pods_on(A), [one.movers()[1] for one in fleet.with_movers()]
    assert there.keys() == {*map(name_of, readers), *(one.replica for one in fleet.members)} - {"release-0"}

    def has_evicted(pod):
        drain.check()
        return uid_of(now := fleet.space.api.get(POD, fleet.space.name, name_of(pod))) != uid_of(pod) or is_deleting(
            now
        )

    drain = nodes.begin_to_drain(A, fleet.space)
    eventually(lambda: all(map(has_evicted, readers)), "the readers to be evicted")
    fleet.end()

    said = wait_for_success(drain)
    assert all(f"evicting pod {fleet.space.name}/{name}\n" in said for name in there)
    assert not fleet.pods_on(A)
