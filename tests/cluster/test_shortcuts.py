"""Where the tests send a request themselves to save starting kubectl, it must do what kubectl's does."""

import pytest

from tests.support.sets import DELETING, db
from unstuck_core import annotations


def as_written(live):
    """The controller may have written a status by now, and that is left out."""
    entries = [one for one in live["metadata"]["managedFields"] if "subresource" not in one]
    owners = {(one["manager"], one["operation"]): one["fieldsV1"] for one in entries}
    return live["spec"], live["metadata"]["annotations"], owners


@pytest.mark.oldest
@pytest.mark.parametrize("manifest", [db(), db(annotations={"team": "a"}, **DELETING)], ids=["plain", "annotated"])
def test_a_set_is_created_and_annotated_as_kubectl_would(space, manifest):
    space.apply(manifest)
    space.kubectl("annotate", "statefulset", "db", f"{annotations.ACCEPT}=restart-pods")
    by_kubectl = as_written(space.live())
    space.kubectl("delete", "statefulset", "db")

    space.create_as_kubectl_apply(manifest)
    space.accept("restart-pods")

    assert as_written(space.live()) == by_kubectl
