"""Which claims a change leaves behind, how far `leave-data` reaches, and the marks that such claims get."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.changes.statefulsets.test_decide import NOW
from tests.moves.test_decide_moves import plain
from tests.support.sets import claim, db
from tests.support.strategies import world
from unstuck.changes.deciding import claim_names
from unstuck.changes.deciding.decision import Request, Verdict
from unstuck.changes.statefulsets.rules.decide import decide
from unstuck.config.model import Config
from unstuck.formats import annotations, stored
from unstuck.kube import prune_marks
from unstuck.kube.objects import annotations_of, format_time, union, with_annotation
from unstuck.kube.statefulset import fingerprint

SYNC_OPTIONS = "argocd.argoproj.io/sync-options"
BY_FLUX = {
    "manager": "kustomize-controller",
    "operation": "Apply",
    "fieldsV1": {"f:metadata": {"f:annotations": {f"f:{annotations.ACCEPT}": {}}}},
}


def ask(old, new, manager=""):
    return decide(old, new, world(old), Config(), NOW, Request(manager))


def accepting(words, manifest):
    return union(manifest, {"metadata": {"uid": "uid-1", "annotations": {annotations.ACCEPT: words}}})


def after_a_change(live, before=None, **record):
    previous = stored.Previous(fields=fingerprint(before) if before else "", at=format_time(NOW), **record)
    return union(
        live, {"metadata": {"managedFields": [BY_FLUX], "annotations": {annotations.PREVIOUS: stored.encode(previous)}}}
    )


@pytest.mark.parametrize(
    ("record", "words", "admitted"),
    [
        ({"spent": False}, "leave-data", True),
        ({"spent": True}, "leave-data", False),
        ({}, "leave-data", False),
        ({"spent": True}, "leave-data,restart-pods", False),
        ({"spent": True}, "leave-data:wal", True),
        ({"spent": True}, "leave-data:logs", False),
    ],
)
def test_leave_data_in_git_counts_until_it_has_been_used(record, words, admitted):
    live = after_a_change(accepting("leave-data", db(claim(), claim("wal"))), **record)
    assert (ask(live, accepting(words, db())).verdict is Verdict.REWRITE) == admitted


def test_a_used_leave_data_does_not_let_a_rollback_strand_data_that_was_moved():
    before = plain(replicas=2)
    for spent in (False, True):
        live = after_a_change(accepting("leave-data", db()), before, moved=["data"], spent=spent)
        decision = ask(live, accepting("leave-data", before), manager=BY_FLUX["manager"])
        assert (decision.verdict is Verdict.REFUSE) == spent


def test_a_change_that_replaces_a_pending_one_leaves_no_more_data_behind_than_that():
    live = accepting("leave-data", db(claim(), claim("wal"), claim("logs")))
    pending = with_annotation(
        ask(live, accepting("leave-data", db(claim(), claim("wal")))).admitted, annotations.ACCEPT, None
    )
    asked = {"metadata": {"uid": "uid-1"}}
    assert ask(pending, union(db(claim(size="2Gi"), claim("wal")), asked)).verdict is Verdict.REWRITE
    assert ask(pending, union(db(), asked)).verdict is Verdict.REFUSE


@pytest.mark.parametrize(
    ("old", "new", "name", "leaves", "then"),
    [
        (db(), db(claim("store"), mounts={"store": "/data"}), "data-db-7", ["data"], "store-db-7"),
        (db(), db(claim("store")), "data-db-0", ["data"], None),
        (plain(), db(replicas=1), "old", ["old"], "data-db-0"),
        (db(replicas=1), plain(), "data-db-0", ["data"], "old"),
        (db(replicas=1), plain(), "data-db-1", ["data"], None),
        (db(), db(claim(), claim("wal")), "data-db-0", [], None),
    ],
)
def test_what_a_change_leaves_and_which_name_a_claim_gets(old, new, name, leaves, then):
    pending = stored.Pending(uid="", fields={}, moves=["data", "store"])
    assert (claim_names.left_by(old, new), claim_names.next_name(old, new, pending, name)) == (leaves, then)


@given(st.dictionaries(st.sampled_from([SYNC_OPTIONS, "helm.sh/resource-policy", "team"]), st.text(max_size=12)))
def test_marks_come_first_in_argo_cds_list_and_leave_no_trace(own):
    marked = prune_marks.marked({"metadata": {"annotations": own}})
    assert annotations_of(marked)[SYNC_OPTIONS].split(",")[0] == "Prune=false"
    assert prune_marks.marked(marked) == marked and annotations_of(prune_marks.unmarked(marked)) == own


def test_a_mark_that_somebody_has_changed_is_theirs():
    changed = with_annotation(prune_marks.marked({}), SYNC_OPTIONS, "Prune=confirm")
    assert annotations_of(prune_marks.unmarked(changed)) == {SYNC_OPTIONS: "Prune=confirm"}
