"""A database whose StatefulSet is deleted by mistake, so that the auditor takes its claims for orphans."""

import pytest

from tests.node.database import REPLICAS
from tests.node.installation import eventually
from unstuck.formats import annotations
from unstuck.kube.objects import annotations_of
from unstuck.kube.resources import CLAIM


@pytest.fixture
def namespace(installed):
    return installed.orphans_namespace


def test_claims_that_were_set_aside_come_back_with_every_acknowledged_row(space, database):
    claims = {f"data-{replica}": space.api.get(CLAIM, space.name, f"data-{replica}") for replica in REPLICAS}

    space.kubectl("delete", "statefulset", "db")
    for name, claim in claims.items():
        eventually(lambda claim=claim: space.volume(claim)["status"]["phase"] == "Released", f"{name} to be set aside")
        assert annotations.SET_ASIDE in annotations_of(space.volume(claim))
    assert not space.claims()

    for name, claim in claims.items():
        space.cluster.run("unstuck", "restore", "-n", space.name, name)
        assert space.api.get(CLAIM, space.name, name)["spec"]["volumeName"] == claim["spec"]["volumeName"]
    space.apply(database.manifest())
    database.settle()
    database.assert_no_row_is_lost()
