"""Which endings of a mover call for another, and which fail the move."""

import pytest

from unstuck.moves.copiers import deaths, movers
from unstuck.moves.state import Deaths
from unstuck_mover.protocol import Task

EVICTED = {"phase": "Failed", "reason": "Evicted", "message": "The node was low on resource: memory. "}
PROBLEM = '{"problem": "the disk is full"}'


def ended(code, name=Task.COPY, status=None, **fields):
    statuses = [{"name": name, "state": {"terminated": {"exitCode": code, "reason": "Error", **fields}}}]
    return {"spec": {"containers": [{"image": "u:1"}]}, "status": {"initContainerStatuses": statuses} | (status or {})}


@pytest.mark.parametrize(
    ("mover", "cause"),
    [
        ({"status": EVICTED}, "was evicted (The node was low on resource: memory)"),
        (ended(143, status=EVICTED), "was evicted (The node was low on resource: memory)"),
        (ended(0, status={"phase": "Failed", "reason": "Terminated"}), "has failed (Terminated)"),
        (ended(143, message='{"copied": 1}\n{"copied": 2}'), "was killed by signal 15"),
        (ended(137, status={"phase": "Failed"}, message='{"copied": 1}'), "was killed by signal 9"),
        (ended(137, reason="OOMKilled"), "ran out of memory (raise mover.resources.limits.memory)"),
        (ended(0), ""),
        (ended(143, name="istio-proxy"), ""),
        (ended(1, status=EVICTED, message=PROBLEM), ""),
        (ended(128, status={"phase": "Failed"}, reason="StartError"), ""),
        ({}, ""),
    ],
)
def test_a_mover_has_died_only_if_something_else_has_ended_it(mover, cause):
    assert deaths.cause_of(mover) == cause


@pytest.mark.parametrize(
    ("mover", "says"),
    [
        (ended(1, message=PROBLEM), "the disk is full"),
        (ended(1, message=PROBLEM, reason="OOMKilled"), "mover.resources.limits.memory"),
        (
            ended(2, message="error: unrecognized arguments: --bandwidth=0"),
            "u:1, is of an older release. Use the image",
        ),
        (ended(2, message="error: argument task: invalid Task value: 'prepare'"), "is of an older release"),
        (ended(1, message="Traceback"), "ended with Error (1): Traceback"),
    ],
)
def test_one_that_has_ended_by_itself_says_why(mover, says):
    assert not deaths.cause_of(mover)
    assert says in movers.outcome(mover, Task.COPY).problem


@pytest.mark.parametrize(
    ("furthest", "held", "counted"), [((1, 2, 3), False, 0), ((0, 5, 5, 6), False, 2), ((1, 2, 3), True, 3)]
)
def test_a_death_counts_if_the_replica_is_held_or_the_copy_has_got_no_further(furthest, held, counted):
    record = Deaths()
    for number, copied in enumerate(furthest):
        deaths.add(record, str(number), copied, held=held)
    assert record.counted == counted
