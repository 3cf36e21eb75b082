"""The check `claim-drift`."""

import shlex

import pytest

from tests.audit.checks.expectations import findings, the_finding
from tests.support.objects import pvc
from tests.support.sets import claim, db
from unstuck.formats import annotations
from unstuck.kube.resources import CLAIM

CHECK = "claim-drift"


def sized(size, storage_class="standard"):
    return {"storageClassName": storage_class, "resources": {"requests": {"storage": size}}}


def start(space, existing, template, **meta):
    space.bound(pvc("data-db-0", existing, **meta))
    space.start(db(template))


@pytest.mark.parametrize(
    ("existing", "reason", "says"),
    [
        (sized("1Gi"), "size", "data-db-0 has 1Gi, not 2Gi"),
        (sized("2Gi", "fixed"), "class", 'data-db-0 is of the class "fixed", not "standard"'),
        (sized("3Gi", "fixed"), "class", "would also shrink those that are larger: data-db-0"),
    ],
)
def test_a_claim_that_differs_from_its_template_is_reported_with_the_move_that_cures_it(space, existing, reason, says):
    start(space, existing, claim(size="2Gi", storageClassName="standard"))
    found = the_finding(space, CHECK, "db", reason, says, f"unstuck move -n {space.name} db")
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
