"""Lists of several pages, whose continue token expires on the way."""

import pytest

from tests.support.objects import pod, pvc
from unstuck.kube import client
from unstuck.kube.client import Query, connect
from unstuck.kube.objects import name_of
from unstuck.kube.resources import CLAIM, POD


@pytest.fixture
def relayed(space, plant, monkeypatch):
    plant.stop_auditor()
    monkeypatch.setattr(client, "_PAGE_SIZE", 2)
    return space.cluster.kubeconfig_for("relayed", server=plant.relay.url)


def expire(plant, path, times, meanwhile=lambda: None):
    expired = []

    def hook(call):
        if call.path == path and "continue" in call.query and len(expired) < times:
            expired.append(meanwhile())
            return 410
        return None

    plant.relay.before = hook
    return expired


def test_an_audit_sees_what_came_and_went_on_the_pages_that_it_had_read(space, plant, relayed):
    space.bound(pvc("data-db-0"))
    space.bound(pvc("data-db-1"))
    space.create(pod("b", "data-db-0", "Running"), pod("c"), pod("d"))

    def meanwhile():
        space.api.delete(POD, space.name, "b", gracePeriodSeconds=0)
        space.create(pod("a", "data-db-1", "Running"))

    expired = expire(plant, POD.path(space.name), 1, meanwhile)
    found = space.audit("--check=orphaned-claim", "--after=0s", kubeconfig=relayed)["findings"]
    assert expired and [one["name"] for one in found] == ["data-db-0"]


def test_a_selection_holds_each_object_once(space, plant, relayed):
    space.create(*(pvc(name, {"storageClassName": ""}) for name in "abc"))
    expired = expire(plant, CLAIM.path(space.name), 2)

    async def select():
        async with connect(str(relayed)) as kube:
            return await kube.select(Query(CLAIM, space.name))

    assert list(map(name_of, space.api.call(select()))) == list("abc") and len(expired) == 2


def test_a_list_that_never_gets_to_its_end_skips_the_check_and_says_why(space, plant, relayed):
    space.bound(pvc())
    space.create(pod("a"), pod("b"), pod("c", "data-db-3", "Running"))
    expire(plant, POD.path(space.name), 100)
    done = space.unstuck("audit", "-n", space.name, "--check=orphaned-claim", "--after=0s", "--fix", kubeconfig=relayed)
    assert done.exit_code == 2 and "the continue token expired" in " ".join(done.stdout.split())
    assert list(space.claims()) == ["data-db-3"]
