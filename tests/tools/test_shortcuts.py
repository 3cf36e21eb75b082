"""Where the tests send a request themselves or spare kubectl some work, the result must be plain kubectl's."""

import json

import pytest

from tests.support.sets import DELETING, SCRATCH, db
from unstuck.formats import annotations


def as_written(live):
    """The controller may have written a status by now, and that is left out."""
    entries = [one for one in live["metadata"]["managedFields"] if "subresource" not in one]
    owners = {(one["manager"], one["operation"]): one["fieldsV1"] for one in entries}
    return live["spec"], live["metadata"]["annotations"], owners


@pytest.mark.oldest
@pytest.mark.parametrize("manifest", [db(), db(annotations={"team": "a"}, **DELETING)], ids=["plain", "annotated"])
def test_a_set_is_created_and_annotated_as_kubectl_would(space, manifest):
    space.kubectl("apply", manifest=manifest)
    space.kubectl("annotate", "statefulset", "db", f"{annotations.ACCEPT}=restart-pods")
    by_kubectl = as_written(space.live())
    space.kubectl("delete", "statefulset", "db")

    space.create_as_kubectl_apply(manifest)
    space.accept("restart-pods")

    assert as_written(space.live()) == by_kubectl


@pytest.mark.oldest
def test_an_apply_without_the_openapi_schema_merges_in_the_same_way(space):
    space.start(db(None, env={"A": "1", "B": "2"}, annotations={"old": "1"}, **SCRATCH, **DELETING))
    volumes = [{"name": "data", "configMap": {"name": "other"}}]
    changed = db(None, env={"C": "3", "B": "4"}, volumes=volumes, mounts={"data": "/moved"})
    flags = ("--dry-run=server", "--output=json", "--show-managed-fields")
    by_default = json.loads(space.kubectl("apply", *flags, manifest=changed).stdout)
    assert as_written(json.loads(space.apply(changed, *flags).stdout)) == as_written(by_default)
    assert by_default["spec"] != space.live()["spec"]
