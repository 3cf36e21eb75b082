"""A move survives a crash after every write, and can be cancelled at every step."""

import pytest

from tests.support.crashes import ANY_STEP, Life, crash_after_every_write, live_through, not_asked_of_requester
from tests.support.moves import (
    MOVE,
    STEPS_OF_A_MOVE,
    keeping_promises,
    renamed,
    set_aside,
    signing,
    smaller,
    steer,
    volumes_of,
)
from tests.support.sets import DELETING, claim
from unstuck.changes.kinds import KINDS
from unstuck.changes.statefulsets.rules import differences
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.claims import requested_size
from unstuck.kube.objects import is_deleting
from unstuck.kube.resources import CLAIM, STATEFUL_SET, Ref

KIND = KINDS["StatefulSet"]


@pytest.fixture
def ref(space, plant):
    plant.run(auditor=False).pause()
    return Ref(STATEFUL_SET, space.name, "db")


def steps_with_a_crash(lives):
    return {step for life in lives if life.crashed for step in life.steps} - {ANY_STEP}


def test_with_a_crash_after_every_write_a_rename_and_a_copy_end_well(space, ref):
    space.start(signing(claim(), claim("wal"), replicas=3, **DELETING))
    space.api.patch(STATEFUL_SET, space.name, "db", {"spec": {"replicas": 2}}, "scale")
    space.settle()
    old, mounts = volumes_of(space), {"store": "/data", "wal": "/wal"}

    with keeping_promises(space):
        space.apply(
            signing(claim("store", "512Mi"), claim("wal", "512Mi"), mounts=mounts, annotations=MOVE, **DELETING)
        )
        asked = space.live()
        lives = crash_after_every_write(space.api, ref)

    assert STEPS_OF_A_MOVE - steps_with_a_crash(lives) == {"withdraw"}
    assert set_aside(space) == set(old.values()) and len(volumes_of(space)) == len(old) == 6
    assert not not_asked_of_requester(KIND, asked, lives)


@pytest.mark.parametrize(("task", "reaches"), [("check", "withdraw"), ("finish", "release")])
def test_with_a_crash_after_every_write_a_move_that_fails_leaves_nothing(space, ref, task, reaches):
    space.start(signing())
    old = volumes_of(space)
    steer(space, "data-db-0", f"fail:{task}")

    with keeping_promises(space):
        space.apply(smaller(annotations=MOVE))
        lives = crash_after_every_write(space.api, ref)

    assert reaches in steps_with_a_crash(lives) and volumes_of(space) == old
    assert space.event("ChangeFailed", f"the stand-in's {task} has failed")


# The write within the step after which the old manifest is applied.
MOMENTS = [
    *((smaller, step, write) for step, write in (("stage", 5), ("delete", 2), ("adopt", 1), ("copy", 2), ("hold", 3))),
    *(
        (smaller, step, write)
        for step, write in (("hold", 4), ("finish-copy", 2), ("swap", 5), ("swap", 9), ("tidy", 1))
    ),
    *(
        (renamed, step, write)
        for step, write in (("stage", 3), ("adopt", 1), ("stop", 4), ("rebind", 2), ("restart", 2))
    ),
]


@pytest.mark.parametrize(("after", "step", "write"), MOMENTS)
def test_the_old_manifest_cancels_a_move_at_any_step_and_nothing_is_left(space, ref, after, step, write):
    space.start(signing())
    old = volumes_of(space)

    with keeping_promises(space):
        space.accept("move-data")
        space.apply(after())
        assert space.api.call(live_through(space.api, ref, Life(step, write))).crashed
        wait_for(lambda: not is_deleting(space.live()), "the old set to go")
        while not space.live():  # an apply would be told to come again
            space.api.call(live_through(space.api, ref, Life(ANY_STEP, 1)))
        space.apply(signing())
        space.api.call(live_through(space.api, ref, Life()))

    assert not differences.between(space.live(), signing()) and volumes_of(space).keys() == old.keys()
    for one in space.api.select(CLAIM, space.name):
        assert (one["spec"]["storageClassName"], requested_size(one)) == ("standard", "1Gi")
    assert (volumes_of(space) == old) == (step not in ("swap", "tidy"))
