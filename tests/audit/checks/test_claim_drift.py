"""The check `claim-drift`."""

import shlex

import pytest

from tests.audit.checks.expectations import findings, the_finding
from tests.support.caches import findings_of
from tests.support.objects import obj, pvc
from tests.support.sets import claim, db
from unstuck.audit.checks import claim_drift
from unstuck.formats import annotations
from unstuck.kube.claims import requested_size
from unstuck.kube.resources import CLAIM

CHECK = "claim-drift"


def sized(size, storage_class="standard"):
    return {"storageClassName": storage_class, "resources": {"requests": {"storage": size}}}


def start(space, existing, template, **meta):
    space.bound(pvc("data-db-0", existing, **meta))
    space.start(db(template))


@pytest.mark.parametrize(
    ("existing", "says"),
    [
        (sized("2Gi", "fixed"), 'data-db-0 is of the class "fixed", not "standard"'),
        (sized("3Gi", "fixed"), "would also shrink those that are larger: data-db-0"),
    ],
)
def test_a_claim_of_another_class_is_reported_with_the_move_that_cures_it(space, existing, says):
    start(space, existing, claim(size="2Gi", storageClassName="standard"))
    found = the_finding(space, CHECK, "db", "class", says, f"unstuck move -n {space.name} db")
    assert "data-db-1" not in found["evidence"]
    assert space.unstuck(*shlex.split(found["remedy"])[1:]).exit_code == 0
    assert not findings(space, CHECK)


@pytest.mark.parametrize(
    ("existing", "meta"),
    [
        (sized("3Gi"), {}),
        (sized("2048Mi"), {}),
        (sized("2Gi", "fixed"), {}),
        (sized("1Gi"), {"annotations": {annotations.MODE: "off"}}),
    ],
    ids=["larger", "same-in-other-words", "template-names-no-class", "switched-off"],
)
def test_look_alikes_are_left_alone(space, existing, meta):
    start(space, existing, claim(size="2Gi"), **meta)
    assert not findings(space, CHECK)


def test_a_claim_that_is_growing_is_left_alone(space):
    start(space, sized("1Gi"), claim(size="2Gi"), annotations={"stand-in/resize": "Resizing"})
    space.api.patch(CLAIM, space.name, "data-db-0", {"spec": sized("2Gi")})
    assert not findings(space, CHECK)


def test_the_suggested_fix_grows_a_claim_and_leaves_the_rest_of_a_mixed_set_reported(space):
    space.bound(pvc("data-db-1", sized("1Gi", "fixed")))
    start(space, sized("1Gi"), claim(size="1.5Gi"))
    pods = space.pods()
    to_grow, to_move = findings(space, CHECK)
    assert to_grow["evidence"].endswith(": data-db-0 has 1Gi, not 1.5Gi") and "data-db-0" not in to_move["evidence"]

    done = space.unstuck(*shlex.split(to_grow["remedy"])[1:])

    assert done.exit_code == 1 and "raised the request of data-db-0 to 1536Mi" in done.stdout
    assert [requested_size(one) for one in space.api.select(CLAIM, space.name)] == ["1536Mi", "1Gi"]
    assert space.pods() == pods
    the_finding(space, CHECK, "db", "size", "does not allow expansion", f"unstuck move -n {space.name} db")


def test_a_user_who_may_not_list_classes_or_journals_gets_the_report_and_no_fix(space):
    start(space, sized("1Gi"), claim(size="2Gi"))
    # Journals can be missed only if the install namespace exists.
    flags = (f"--check={CHECK}", "--after=0s", "--fix", f"--install-namespace={space.name}")
    for name, more in (("no-classes", "secrets"), ("no-journals", "storageclasses")):
        rule = ("*", f"namespaces statefulsets persistentvolumeclaims pods {more}", "get list patch")
        user = space.user(name, rule, cluster_wide=True)
        report = space.audit(*flags, kubeconfig=user)
        (found,), (gap,) = report["findings"], report["skipped"]
        assert (found["reason"], found["outcome"], gap["inPart"]) == ("size", "reported", True)
        assert found["evidence"].endswith("has 1Gi, not 2Gi") and found["remedy"].startswith("unstuck move")
    assert space.unstuck(*shlex.split(found["remedy"])[1:]).exit_code == 0
    assert not findings(space, CHECK)


CLASSES = [
    obj("storage.k8s.io/v1", "StorageClass", name, allowVolumeExpansion=name != "fixed")
    for name in ("standard", "fast", "fixed")
]
BOUND = {"status": {"phase": "Bound"}}


@pytest.mark.parametrize(
    ("wanted_class", "its_class", "mode", "reason", "says"),
    [
        ("standard", "fast", "fix", "class", 'is of the class "fast"'),
        (None, "fixed", "fix", "size", 'its class "fixed" does not allow expansion'),
        (None, "gone", "fix", "size", 'its class "gone" does not allow expansion'),
        (None, "standard", "report", "size", "its annotation holds it to mode report"),
    ],
)
def test_a_small_claim_that_must_not_grow_is_kept_out_of_the_fix(wanted_class, its_class, mode, reason, says):
    to_grow, to_move = findings_of(
        claim_drift.CHECK,
        *CLASSES,
        db(claim(size="2Gi", storageClassName=wanted_class)),
        pvc("data-db-0", sized("1Gi"), **BOUND),
        pvc("data-db-1", sized("1Gi", its_class), annotations={annotations.MODE: mode}, **BOUND),
        pvc("data-db-2", sized("1Gi"), status={"phase": "Pending"}),
        mode="fix",
    )
    assert [write.ref.name for write in to_grow.fix.writes] == ["data-db-0"] and to_grow.key != to_move.key
    assert (to_move.reason, to_move.fix, to_move.remedy) == (reason, None, "unstuck move -n shop db")
    assert says in to_move.evidence


@pytest.mark.parametrize(("settings", "will_fix"), [({}, False), ({"mode": "fix"}, True)])
def test_each_claim_of_an_operators_set_grows_to_its_own_template_but_not_by_default(settings, will_fix):
    owned = db(claim(size="2Gi"), claim("logs", "3Gi"))
    owner = {"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "uid": "1", "controller": True}
    owned["metadata"]["ownerReferences"] = [owner]
    claims = (pvc(name, sized("1Gi"), **BOUND) for name in ("data-db-0", "logs-db-0"))
    (found,) = findings_of(claim_drift.CHECK, *CLASSES, owned, *claims, **settings)
    assert found.will_fix is will_fix
    assert [(write.ref.name, write.patch) for write in found.fix.writes] == [
        (name, {"spec": {"resources": {"requests": {"storage": size}}}})
        for name, size in (("data-db-0", "2Gi"), ("logs-db-0", "3Gi"))
    ]
