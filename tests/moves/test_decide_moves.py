"""When data is moved, and how a move is offered."""

import json
from collections import Counter

import pytest
import yaml

from tests.changes.statefulsets.test_decide import NOW, ask, assert_reached
from tests.plan.test_frozen import spoilt
from tests.support.cli import unstuck
from tests.support.sets import claim, db, sized
from tests.support.strategies import world
from unstuck.changes.deciding.decision import Effect, Verdict
from unstuck.changes.statefulsets.rules import shape
from unstuck.formats import annotations, stored
from unstuck.kube.objects import TEMPLATE, format_time, with_annotation, with_value
from unstuck.kube.shapes import Malformed
from unstuck.kube.statefulset import fingerprint

BLOCK, ONE_POD = {"volumeMode": "Block"}, {"accessModes": ["ReadWriteOncePod"]}
AT_DATA = {"mounts": {"store": "/data"}}
RENAMED = db(claim("store"), **AT_DATA)


def plain(replicas=1):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "old"}}]
    return db(None, replicas=replicas, volumes=volumes, mounts={"data": "/data"})


def with_sub_path(manifest):
    (container,) = manifest["spec"]["template"]["spec"]["containers"]
    mounts = [mount | {"subPath": "db"} for mount in container["volumeMounts"]]
    return with_value(manifest, (*TEMPLATE, "spec", "containers"), [container | {"volumeMounts": mounts}])


def effects(decision):
    return {ruling.effect for ruling in decision.rulings} if decision.verdict is Verdict.REWRITE else None


# The old set, the new one, and what `move-data` alone does. None is a refusal.
CASES = {
    "a shrink": (db(), sized("512Mi"), Effect.MOVE),
    "another class": (db(), db(claim(storageClassName="fixed")), Effect.MOVE),
    "other access modes": (db(), db(claim(**ONE_POD)), Effect.MOVE),
    "a growth that the class forbids": (
        db(claim(storageClassName="fixed")),
        db(claim(size="2Gi", storageClassName="fixed")),
        Effect.MOVE,
    ),
    "a growth that it allows": (db(), sized("2Gi"), Effect.GROW),
    "a claim for one pod only": (db(claim(**ONE_POD)), db(claim(size="512Mi", **ONE_POD)), Effect.MOVE_STOPPED),
    "a smaller block volume": (db(claim(**BLOCK)), db(claim(size="512Mi", **BLOCK)), None),
    "files to a block volume": (db(), db(claim(size="512Mi", **BLOCK)), None),
    "a rename": (db(), RENAMED, Effect.RENAME),
    "a rename under the same subPath": (with_sub_path(db()), with_sub_path(RENAMED), Effect.RENAME),
    "a renamed block volume": (db(claim(**BLOCK)), db(claim("store", **BLOCK), **AT_DATA), Effect.RENAME),
    "a rename with a shrink": (db(), db(claim("store", "512Mi"), **AT_DATA), Effect.RENAME_AND_MOVE),
    "a new name at another path": (db(), db(claim("store")), None),
    "a new name under another subPath": (db(), with_sub_path(RENAMED), None),
    "a new name for a block volume": (db(), db(claim("store", **BLOCK), **AT_DATA), None),
    "a dropped claim": (db(claim(), claim("wal")), db(), None),
    "a plain claim": (plain(), db(replicas=1), Effect.ADOPT_CLAIM),
    "a plain claim that replicas share": (plain(2), db(), None),
}


@pytest.mark.parametrize("case", CASES)
def test_what_the_acceptance_does(case):
    old, new, effect = CASES[case]
    assert effects(ask(old, new, ["move-data"])) == (effect and {effect})


@pytest.mark.parametrize("case", CASES)
def test_a_refusal_offers_it_first_and_only_where_it_would_help(case):
    old, new, effect = CASES[case]
    commands = [line for line in ask(old, new).message.splitlines() if f"{annotations.ACCEPT}=" in line]
    expected = [] if effect is Effect.GROW else [True, False] if effect else [False]
    assert ["move-data" in line for line in commands] == expected


@pytest.mark.parametrize(("new", "other"), [(sized("512Mi"), "new-claims-only"), (RENAMED, "leave-data")])
def test_it_wins_over_the_acceptance_that_leaves_the_data_unless_moves_are_switched_off(new, other):
    assert ask(db(), new, ["move-data", other]).moves_data
    without = ask(db(), new, ["move-data", other], config={"statefulsets": {"moveData": False}})
    assert effects(without) and not without.moves_data
    assert any("statefulsets.moveData is false" in warning for warning in without.warnings)


def test_it_includes_a_restart():
    assert effects(ask(db(), sized("512Mi", serviceName="other"), ["move-data"])) == {Effect.MOVE, Effect.ROLL}


def test_an_obstacle_in_the_namespace_refuses_a_move_and_nothing_else():
    facts = world(db(), move_obstacles=("A backup mounts it.",))
    assert "A backup mounts it." in ask(db(), sized("512Mi"), ["move-data"], facts).message
    assert effects(ask(db(), sized("512Mi"), ["new-claims-only"], facts))


@pytest.mark.parametrize("case", ["a rename with a shrink", "a plain claim"])
def test_a_spoilt_set_is_decided_or_called_malformed(case):
    old, new = (with_value(one, ("spec", "ordinals"), {"start": 0}) for one in CASES[case][:2])
    facts, reached = world(old), Counter()
    for wrong in (None, "x", 1.5, [1], {"a": 1}, 10**30):
        pairs = [(old | {"spec": spec}, new) for spec in spoilt(old["spec"], wrong)]
        for pair in pairs + [(old, new | {"spec": spec}) for spec in spoilt(new["spec"], wrong)]:
            try:
                for one in pair:
                    shape.check(one)
            except Malformed:
                reached["malformed"] += 1
            else:
                reached[ask(*pair, ["move-data"], facts).verdict] += 1
    assert_reached(reached, "malformed", Verdict.REWRITE)


def after(before, now, **moved):
    previous = stored.Previous(fields=fingerprint(before), at=format_time(NOW - 60), **moved)
    return with_annotation(now, annotations.PREVIOUS, stored.encode(previous))


def test_a_rollback_moves_only_what_was_moved():
    before, now = db(claim(), claim("wal")), db(claim(storageClassName="fixed"), claim("wal", "2Gi"))
    for accept, config in (((), {}), (["move-data"], {}), ((), {"statefulsets": {"accept": ["move-data"]}})):
        decision = ask(after(before, now, moved=["data"]), before, accept, config=config)
        assert stored.pending_of(decision.admitted).moves == ["data"]
        assert not ask(after(before, now), before, accept, config=config).moves_data


def test_the_rollback_of_a_rename_takes_the_data_along_or_is_refused():
    live = after(db(), RENAMED, moved=["store"])
    assert effects(ask(live, db())) == {Effect.RENAME}
    assert effects(ask(live, db(), config={"statefulsets": {"moveData": False}})) is None


def test_plan_says_what_would_be_copied_and_what_would_stop(tmp_path):
    (tmp_path / "old.yaml").write_text(yaml.safe_dump(db()))
    (tmp_path / "new.yaml").write_text(yaml.safe_dump(sized("512Mi")))
    plan = "plan", "-f", tmp_path / "new.yaml", "--from", tmp_path / "old.yaml"

    said = unstuck(*plan).stdout
    (entry,) = json.loads(unstuck(*plan, "-o", "json").stdout)["statefulsets"]

    assert said.index(f"{Effect.MOVE} (needs move-data)") < said.index("(needs new-claims-only)")
    assert entry["moves"] == [{"change": "shrink", "claim": "data", "effect": Effect.MOVE}]
    assert entry["needs"] == ["new-claims-only"]
