"""The tables of steps are sound, and the requester's rights follow from them."""

from dataclasses import replace

import pytest

from tests.changes.statefulsets.test_decide import ask
from tests.support.sets import DELETING, claim, db, sized
from tests.support.strategies import world
from unstuck.changes import rights
from unstuck.changes.kinds import KINDS
from unstuck.changes.steps import ForEachReplica, Step, Write, flattened
from unstuck.formats import annotations
from unstuck.kube.objects import with_annotation
from unstuck.kube.resources import CONFIG_MAP

SETS = KINDS["StatefulSet"]
RECREATE = ["delete statefulsets", "create statefulsets"]
CLAIMS, PODS = ["patch persistentvolumeclaims"], ["patch pods", "delete pods"]
MOVE = [
    *CLAIMS,
    *PODS,
    "create persistentvolumeclaims",
    "delete persistentvolumeclaims",
    "create pods",
    "create pods/eviction",
]


def asked(live, kind=SETS):
    return list(map(str, rights.of_requester(kind, live)))


@pytest.mark.parametrize("kind", KINDS)
def test_steps_have_names_of_their_own_and_are_undone_by_a_later_step_of_their_table(kind):
    steps = list(flattened(KINDS[kind].steps))
    assert len({"finish", *(step.name for step in steps)}) == len(steps) + 1
    for table in (KINDS[kind].steps, *(step.act.steps for step in steps if isinstance(step.act, ForEachReplica))):
        for index, step in enumerate(table):
            assert step.undone_by in (None, *(later.name for later in table[index + 1 :]))


@pytest.mark.parametrize(
    ("old", "new", "accept", "more"),
    [
        (db(), db(podManagementPolicy="Parallel"), [], []),
        (db(**DELETING), db(podManagementPolicy="Parallel", **DELETING), [], CLAIMS),
        (db(), sized("2Gi"), [], CLAIMS),
        (db(), db(claim(labels={"a": "b"})), [], CLAIMS),
        (db(), sized("1Mi"), ["new-claims-only"], []),
        (db(), db(labels={"app": "other"}), ["restart-pods"], PODS),
        (db(), db(serviceName="x"), ["restart-pods"], PODS),
        (db(), db(claim(), claim("wal")), ["restart-pods"], PODS),
        (db(), db(None), ["leave-data"], PODS),
        (db(), db(claim(storageClassName="fixed")), ["new-claims-only"], []),
    ],
)
def test_a_requester_needs_the_rights_for_the_writes_of_their_change(old, new, accept, more):
    assert asked(ask(old, new, accept).admitted) == RECREATE + more


def test_claims_that_may_be_created_again_need_the_right_to_delete_them():
    old = db(claim(storageClassName="typo"))
    admitted = ask(old, db(), ["restart-pods"], world(old, False)).admitted
    assert asked(admitted) == [*RECREATE, "delete persistentvolumeclaims", "delete pods"]


@pytest.mark.parametrize("pending", ["nonsense", '{"version":2}', '{"uid":"uid-1","fields":{"selector":7}}'])
def test_a_pending_change_that_cannot_be_read_needs_every_right(pending):
    live = with_annotation(ask(db(), sized("2Gi")).admitted, annotations.PENDING, pending)
    assert set(asked(live)) == {*RECREATE, *MOVE}


def test_a_move_needs_the_rights_to_create_pods_and_claims_but_none_to_volumes():
    assert set(asked(ask(db(), sized("1Mi"), ["move-data"]).admitted)) == {*RECREATE, *MOVE}


def test_a_new_steps_write_is_asked_of_the_requester_even_within_a_replicas_table():
    inner = Step(name="note", act=None, writes=[Write("create", CONFIG_MAP)])
    kind = replace(SETS, steps=(*SETS.steps, Step(name="each", act=ForEachReplica(None, [inner]))))
    assert asked(ask(db(), sized("2Gi")).admitted, kind) == [*RECREATE, *CLAIMS, "create configmaps"]
