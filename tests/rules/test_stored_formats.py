"""What a release stored in a cluster opens, whole, in every later one. The samples are never edited."""

import json
from pathlib import Path

import pytest

from auditor.changes.journal import Journal
from unstuck_core import stored
from unstuck_core.objects import contains
from unstuck_core.sets import wish
from unstuck_core.sets.statefulset import fingerprint

SAMPLES = json.loads(Path(__file__).with_name("formats-v1.json").read_text())
KINDS = {"pending": stored.Pending, "previous": stored.Previous, "set-aside": stored.SetAside, "journal": Journal}


@pytest.mark.parametrize("name", KINDS)
def test_version_1_opens_whole_and_a_newer_one_is_known(name):
    opened = stored.decode(KINDS[name], json.dumps(SAMPLES[name]), name)
    assert contains(json.loads(stored.encode(opened)), SAMPLES[name])
    with pytest.raises(stored.NewerFormat):
        stored.decode(KINDS[name], json.dumps({"version": stored.VERSION + 1}), name)


def test_the_stored_digests_still_match():
    old = SAMPLES["journal"]["statefulset"]
    assert fingerprint(old) == SAMPLES["previous"]["fields"]
    assert not wish.is_overtaken(old, stored.pending_of(old))
