"""Who is let in next, with no cluster."""

import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from unstuck.config.model import Config
from unstuck.kube.resources import STATEFUL_SET, Ref
from unstuck.moves.queue.order import Queue
from unstuck.moves.state import Ticket, TicketState


def done(coroutine):
    with pytest.raises(StopIteration) as stop:
        coroutine.send(None)
    return stop.value.value


class Moves:
    """Each is a number, which is also when it came."""

    def __init__(self, **limits):
        self.config, self.stored, self.woken = Config.model_validate({"moves": limits}), {}, set()
        self.new_leader()

    def new_leader(self, *, opens=True):
        self.queue = Queue(self.config, lambda ref: self.woken.add(int(ref.name)))
        if opens:
            self.open()

    def open(self):
        self.queue.open({self.ref(one): Ticket(t.since, t.state, t.nodes) for one, t in self.stored.items()})

    @staticmethod
    def ref(move):
        return Ref(STATEFUL_SET, "shop", str(move))

    def ask(self, move, *nodes):
        ticket = self.stored.setdefault(move, Ticket(move))
        ticket.state, ticket.nodes = done(self.queue.ask(self.ref(move), ticket, [*nodes])), [*nodes]
        return ticket.state

    def leave(self, move):
        self.stored.pop(move, None)
        done(self.queue.leave(self.ref(move)))


def test_the_oldest_request_gets_the_next_place_whoever_asks_first():
    moves = Moves(atOnce=1)
    assert [moves.ask(one) for one in (1, 3, 2)] == ["running", "queued", "queued"]
    assert [moves.queue.position(moves.ref(one)) for one in (1, 2, 3)] == [None, 1, 2]
    moves.leave(1)
    assert moves.woken == {2} and [moves.ask(3), moves.ask(2)] == ["queued", "running"]


def test_a_move_whose_node_is_busy_is_passed():
    moves = Moves()
    assert [moves.ask(1, "a"), moves.ask(2, "a"), moves.ask(3, "b")] == ["running", "queued", "running"]


def test_a_move_keeps_its_place_between_replicas_and_two_can_exchange_their_nodes():
    moves = Moves()
    assert [moves.ask(2, "a"), moves.ask(3, "b"), moves.ask(1, "c")] == ["running", "running", "queued"]
    assert [moves.ask(2, "b"), moves.ask(1, "c")] == ["placed", "queued"]
    assert [moves.ask(3, "a"), moves.ask(2, "b")] == ["running", "running"]


def test_a_new_leader_lets_nobody_in_until_it_knows_who_is():
    moves = Moves(atOnce=1)
    assert [moves.ask(one) for one in (1, 2, 3)] == ["running", "queued", "queued"]
    moves.new_leader(opens=False)
    assert moves.ask(3) == "queued"
    moves.open()
    moves.leave(1)
    assert [moves.ask(3), moves.ask(2)] == ["queued", "running"]


def test_a_move_is_in_the_way_only_of_one_that_could_go_on_and_has_not_just_given_way_itself():
    moves = Moves(atOnce=2)
    assert [moves.ask(1, "a"), moves.ask(2, "b"), moves.ask(3, "b")] == ["running", "running", "queued"]
    assert [moves.queue.is_in_the_way(moves.ref(one)) for one in (1, 2)] == [False, True]
    moves.stored[3].gave_up, moves.stored[3].since = "a budget", time.time()
    moves.ask(3, "b")
    assert not moves.queue.is_in_the_way(moves.ref(2))


@given(
    st.integers(1, 3),
    st.integers(1, 2),
    st.lists(
        st.tuples(st.sampled_from(["ask"] * 5 + ["leave", "kill"]), st.integers(1, 8), st.sets(st.sampled_from("abc")))
    ),
)
def test_the_limits_hold_and_every_move_gets_its_turn(at_once, per_node, events):
    moves = Moves(atOnce=at_once, atOncePerNode=per_node)
    for what, move, nodes in events:
        {"ask": lambda: moves.ask(move, *nodes), "leave": lambda: moves.leave(move), "kill": moves.new_leader}[what]()  # noqa: B023
        tickets = moves.stored.values()
        busy = Counter(node for one in tickets if one.state is TicketState.RUNNING for node in one.nodes)
        assert sum(one.has_place for one in tickets) <= at_once and max(busy.values(), default=0) <= per_node
    while moves.stored:
        running = [
            move for move, one in list(moves.stored.items()) if moves.ask(move, *one.nodes) is TicketState.RUNNING
        ]
        assert running
        moves.leave(running[0])
