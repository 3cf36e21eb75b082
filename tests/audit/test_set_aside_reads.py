"""What is read just before a claim is set aside: nothing cluster-wide, and yet all that could keep it."""

import pytest

from tests.support.objects import pod, pvc
from tests.support.plant import begins_a_list
from tests.support.space import Space
from unstuck.demo.cluster.processes import wait_for
from unstuck.formats import annotations
from unstuck.kube.objects import annotations_of, name_of, uid_of
from unstuck.kube.resources import CLAIM, VOLUME

NAME = "data-db-3"
FIX = ("--check=orphaned-claim", "--fix", "--after=0s")


@pytest.fixture
def relayed(space, plant):
    plant.stop_auditor()
    return space.cluster.kubeconfig_for("relayed", server=plant.relay.url)


@pytest.fixture
def clone_from_elsewhere(space, tmp_path):
    other = Space(space.cluster, space.api.namespace(f"{space.name}-other"), tmp_path)
    source = {"kind": CLAIM.kind, "name": NAME, "namespace": space.name}
    yield lambda: other.create(pvc("copy", {"storageClassName": "", "dataSourceRef": source}))
    other.clear()


def is_wide_list(call):
    return begins_a_list(call) and "/namespaces/" not in call.path


def is_watch(call):
    return "watch" in call.query


def assert_untouched(space, claim):
    live, volume = space.get(claim), space.volume(claim)
    assert uid_of(live) == uid_of(claim) and annotations_of(live) == annotations_of(claim)
    assert volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
    assert annotations.SET_ASIDE not in annotations_of(volume)


@pytest.mark.oldest
def test_the_fixes_of_an_audit_add_no_cluster_wide_list_to_those_that_found_them(space, plant, relayed):
    """With no label of their set, each claim's proof rests on the lower ordinals, which are set aside by then."""
    for ordinal in range(3):
        space.bound(pvc(f"data-db-{ordinal}", labels={}))
    calls = []
    plant.relay.before = calls.append
    assert [one["outcome"] for one in space.audit(*FIX, kubeconfig=relayed)["findings"]] == ["fixed"] * 3
    assert sorted(call.path for call in calls if is_wide_list(call) and "persistentvolume" in call.path) == [
        CLAIM.path(),
        VOLUME.path(),
    ]
    first_fix = next(index for index, call in enumerate(calls) if call.path.startswith(VOLUME.path() + "/"))
    assert not [call for call in calls[first_fix:] if is_wide_list(call) and not call.path.endswith("/events")]


@pytest.mark.oldest
@pytest.mark.parametrize("moment", ["volume-read", "volume-patched", "claim-annotated"])
def test_a_clone_that_appears_in_another_namespace_keeps_the_claim(space, plant, relayed, clone_from_elsewhere, moment):
    claim, wide_lists, clones = space.bound(pvc()), [], []
    volume, itself = VOLUME.path("", name_of(space.volume(claim))), CLAIM.path(space.name, NAME)
    at = {"volume-read": ("GET", volume), "volume-patched": ("PATCH", volume), "claim-annotated": ("PATCH", itself)}

    def hook(call):
        wide_lists.extend([call] * bool(clones and is_wide_list(call)))
        if (call.method, call.path) == at[moment] and not clones:
            clones.append(clone_from_elsewhere())

    plant.relay.before = hook
    assert [one["outcome"] for one in space.audit(*FIX, kubeconfig=relayed)["findings"]] == ["changed"]
    assert clones and not wide_lists
    assert_untouched(space, claim)


@pytest.mark.parametrize("refused", ["watch-forbidden", "watch-too-old", "annotation-forbidden"])
@pytest.mark.parametrize("cloned", [True, False])
def test_without_the_watch_every_namespace_is_listed(space, plant, relayed, clone_from_elsewhere, refused, cloned):
    claim = space.bound(pvc())

    def hook(call):
        is_annotation = (call.method, call.path) == ("PATCH", CLAIM.path(space.name, NAME))
        if is_annotation if refused == "annotation-forbidden" else is_watch(call):
            if cloned:
                clone_from_elsewhere()
            return 410 if refused == "watch-too-old" else 403
        return None

    plant.relay.before = hook
    (finding,) = space.audit(*FIX, kubeconfig=relayed)["findings"]
    assert finding["outcome"] == ("changed" if cloned else "fixed")
    if cloned:
        assert_untouched(space, claim)


def test_a_volume_that_is_held_to_report_after_the_finding_keeps_its_claim(space, plant, relayed):
    claim = space.bound(pvc())
    volume = name_of(space.volume(claim))

    def hook(call):
        if call.path == VOLUME.path("", volume):
            space.api.patch(VOLUME, "", volume, {"metadata": {"annotations": {annotations.MODE: "report"}}})

    plant.relay.before = hook
    assert [one["outcome"] for one in space.audit(*FIX, kubeconfig=relayed)["findings"]] == ["changed"]
    assert_untouched(space, claim)


def test_the_auditor_lists_nothing_cluster_wide_to_set_a_claim_aside(space, plant):
    claim = space.bound(pvc(annotations={annotations.MODE: "report"}))
    plant.run_until_idle({"checks": {"orphaned-claim": {"mode": "fix", "after": "0s", "namespaces": [space.name]}}})
    space.event("Stuck", "orphaned-claim")
    calls = []
    plant.relay.before = calls.append
    space.api.patch(CLAIM, space.name, NAME, {"metadata": {"annotations": {annotations.MODE: None}}})
    wait_for(lambda: space.volume(claim)["status"]["phase"] == "Released", "the claim to be set aside")
    assert [call for call in calls if call.method == "DELETE" and call.path == CLAIM.path(space.name, NAME)]
    assert not list(filter(is_wide_list, calls))


def test_the_fix_for_a_deleted_claim_lists_only_its_namespace(space, plant, relayed):
    space.bound(pvc())
    space.create(pod("done", NAME, "Succeeded"))
    space.api.delete(CLAIM, space.name, NAME)
    calls = []
    plant.relay.before = calls.append
    found = space.audit("--check=terminating-claim", "--fix", "--after=0s", kubeconfig=relayed)["findings"]
    assert [one["outcome"] for one in found] == ["fixed"]
    claim_lists = [call.path for call in calls if call.path.endswith(CLAIM.plural)]
    assert claim_lists == [CLAIM.path(), CLAIM.path(space.name)]
