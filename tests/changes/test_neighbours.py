"""Beside another mutating webhook, kube-unstuck judges the set that Kubernetes would store."""

import pytest

from tests.support.neighbour import filling_in
from tests.support.sets import claim, db, sized
from unstuck.formats import annotations
from unstuck.kube.claims import requested_size
from unstuck.kube.objects import dig, labels_of, uid_of
from unstuck.kube.statefulset import claim_templates

FILLS = {"class": (("spec", "storageClassName"), "fixed"), "label": (("metadata", "labels", "team"), "data")}
KYVERNO = "kyverno-resource-mutating-webhook-cfg"
both_applies = pytest.mark.parametrize("flags", [(), ("--server-side",)], ids=["client-side", "server-side"])


@pytest.mark.parametrize("fill", FILLS)
@both_applies
@pytest.mark.parametrize("mode", ["report", "off", "fix"])  # The last varies slowest, and each mode is a helm upgrade.
def test_an_update_that_a_later_webhook_makes_legal_goes_through(space, plant, mode, fill, flags):
    plant.run({"statefulsets": {"mode": mode}} if mode != "fix" else None)
    with filling_in(space, *FILLS[fill], KYVERNO):
        before = space.start(db(), *flags)
        assert space.apply(db(), *flags).stderr == ""
        assert space.apply(db(image="db:2"), *flags).stderr == ""
        live = space.settle()
    assert (uid_of(live), claim_templates(live)) == (uid_of(before), claim_templates(before))
    assert live["spec"]["template"]["spec"]["containers"][0]["image"] == "db:2" and space.events() == []


@pytest.mark.oldest
@pytest.mark.parametrize(("name", "reinvocation"), [("a-first", "Never"), (KYVERNO, "IfNeeded"), ("zzz-last", "Never")])
@both_applies
def test_a_real_change_keeps_what_another_webhook_fills_in(space, running, name, reinvocation, flags):
    path, value = FILLS["label"]
    with filling_in(space, path, value, name, reinvocation=reinvocation):
        space.start(db(), *flags)
        assert "cannot shrink" in space.apply(sized("512Mi"), *flags, check=False).stderr
        promise = space.apply(sized("2Gi"), *flags).stderr
        live = space.settle()
        assert space.apply(sized("2Gi"), *flags).stderr == "" and uid_of(space.live()) == uid_of(live)
    assert "grows" in promise and "team" not in promise and space.event("ChangeApplied")
    assert [(requested_size(one), dig(one, *path)) for one in claim_templates(live)] == [("2Gi", value)]


def test_a_set_that_another_webhook_alters_at_creation_counts_as_made(space, running):
    space.start(db())
    space.accept("restart-pods")
    with filling_in(space, *FILLS["label"], KYVERNO, operations=["CREATE"]):
        space.apply(db(claim(), claim("wal")))
        space.settle()
    assert space.event("ChangeApplied") and len(space.claims()) == 4


def test_the_label_that_a_failed_call_leaves_behind_goes_with_the_next_update(space, plant):
    plant.run(auditor=False)
    space.start(db())
    plant.stop_webhook()
    space.kubectl("label", "statefulset", "db", f"{annotations.DECIDING}=true")
    assert labels_of(space.live()) == {annotations.DECIDING: "true"}
    plant.run(auditor=False)
    space.kubectl("label", "statefulset", "db", "team=data")
    assert labels_of(space.live()) == {"team": "data"}


def test_neither_a_rewrite_nor_a_legal_update_stores_the_webhooks_marks(space, plant):
    plant.run(auditor=False).pause()
    space.start(db())
    for manifest, is_pending in ((sized("2Gi"), True), (db(), False)):
        space.apply(manifest)
        assert bool(space.pending()) == is_pending and not {"labels", "selfLink"} & space.live()["metadata"].keys()
