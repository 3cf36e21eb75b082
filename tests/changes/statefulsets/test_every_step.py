"""A crash after any write of any step loses nothing. The steps come from the table, so a new one is tested too.

test_move_crashes.py has the steps that only a move takes.
"""

import pytest

from tests.support.crashes import Life, live_through, not_asked_of_requester
from tests.support.moves import STEPS_OF_A_MOVE
from tests.support.random_run.appliers import server_side
from tests.support.sets import DELETING, claim, db
from unstuck.changes.kinds import KINDS
from unstuck.changes.statefulsets.rules import differences
from unstuck.changes.steps import flattened
from unstuck.formats import annotations
from unstuck.kube.objects import dig, labels_of, name_of, owners_of, uid_of
from unstuck.kube.resources import CLAIM, POD, STATEFUL_SET, Ref
from unstuck.kube.statefulset import deletes_claims

KIND = KINDS["StatefulSet"]


def before(name):
    return db(name=name, **DELETING)


def after(name):
    """One update that makes every step of the table write."""
    return db(
        claim(size="2Gi", labels={"tier": "gold"}),
        claim("wal"),
        name=name,
        labels={"app": name, "track": "next"},
        annotations={annotations.ACCEPT: "restart-pods"},
        **DELETING,
    )


def assert_nothing_lost(space, name, claims):
    live = space.settle(name)
    assert not differences.between(live, after(name)) and deletes_claims(live)
    assert {entry["manager"] for entry in live["metadata"]["managedFields"]} == {"kubectl", "kube-controller-manager"}
    for ordinal in range(2):
        kept = space.api.get(CLAIM, space.name, f"data-{name}-{ordinal}")
        assert uid_of(kept) == claims[name_of(kept)] and [owner["uid"] for owner in owners_of(kept)] == [uid_of(live)]
        assert (dig(kept, "status", "capacity", "storage"), labels_of(kept)["tier"]) == ("2Gi", "gold")
        volumes = space.api.get(POD, space.name, f"{name}-{ordinal}")["spec"]["volumes"]
        assert {"data", "wal"} <= {volume["name"] for volume in volumes}


@pytest.mark.parametrize("step", [step.name for step in flattened(KIND.steps) if step.name not in STEPS_OF_A_MOVE])
def test_after_a_crash_at_each_write_of_a_step_the_change_is_finished(space, plant, step):
    plant.run(auditor=False).pause()

    # How many writes a step makes depends on the controllers, so go on until a change is not cut short.
    for fatal in range(1, 40):
        ref = Ref(STATEFUL_SET, space.name, f"db{fatal}")
        server_side(space, before(ref.name))
        space.settle(ref.name)
        claims = space.claims()
        asked = server_side(space, after(ref.name))
        first, second = (space.api.call(live_through(space.api, ref, life)) for life in (Life(step, fatal), Life()))
        assert_nothing_lost(space, ref.name, claims)
        assert not not_asked_of_requester(KIND, asked, (first, second))
        if not first.crashed:
            break
    assert fatal > 1, f"`after` does not reach the step {step}, so add a difference that does"
    assert not first.crashed
