"""What a release stored in a cluster opens, whole, in every later one. The samples are never edited."""

import json
from pathlib import Path

import pytest

from tests.support.sets import db, sized
from tests.support.strategies import world
from unstuck.changes.deciding import rewrite
from unstuck.changes.statefulsets.journal import StatefulSetJournal
from unstuck.changes.statefulsets.rules.decide import decide
from unstuck.config.model import Config
from unstuck.formats import annotations, stored
from unstuck.kube.objects import contains, with_annotation
from unstuck.kube.statefulset import fingerprint

SAMPLES = json.loads(Path(__file__).with_name("formats-v1.json").read_text())
KINDS = {
    "pending": stored.Pending,
    "previous": stored.Previous,
    "set-aside": stored.SetAside,
    "journal": StatefulSetJournal,
}


@pytest.mark.parametrize("name", KINDS)
def test_version_1_opens_whole_and_a_newer_one_is_known(name):
    opened = stored.decode(KINDS[name], json.dumps(SAMPLES[name]), name)
    assert contains(json.loads(stored.encode(opened)), SAMPLES[name])
    with pytest.raises(stored.NewerFormat):
        stored.decode(KINDS[name], json.dumps({"version": stored.newest_version(KINDS[name]) + 1}), name)


def test_raising_one_formats_version_leaves_the_others_as_they_are():
    class NextPending(stored.Pending, kw_only=True):
        version: int = 2

    written = stored.encode(NextPending(uid="1", fields={}))
    assert stored.decode(NextPending, written, "pending").version == 2
    assert stored.decode(NextPending, json.dumps(SAMPLES["pending"]), "pending").version == 1
    with pytest.raises(stored.NewerFormat, match="format version 2, and this release reads up to 1"):
        stored.decode(stored.Previous, json.dumps(SAMPLES["previous"] | {"version": 2}), "previous")


def test_a_rollback_record_of_a_newer_release_outlasts_a_replace_and_holds_up_a_change():
    live = with_annotation(db(), annotations.PREVIOUS, '{"version":2}')
    assert decide(live, db(), world(live), Config(), 0).admitted == live
    assert "format version 2" in decide(live, sized("2Gi"), world(live), Config(), 0).message


def test_the_stored_digests_still_match():
    old = SAMPLES["journal"]["statefulset"]
    assert fingerprint(old) == SAMPLES["previous"]["fields"]
    assert not rewrite.deferred_part_has_changed(old, stored.pending_of(old))
