"""A Service or a mesh tells versions apart by labels, so an old pod gains only those that a new selector needs."""

import pytest

from tests.support.sets import db
from tests.support.workloads import Workload
from unstuck.kube.objects import TEMPLATE_LABELS, annotations_of, labels_of, uid_of, union, with_value
from unstuck.kube.resources import POD, STATEFUL_SET

APP, NAMED = {"app": "web"}, {"name": "web"}
FIRST, SECOND = {"version": "1"}, {"version": "2"}
ON_DELETE = {"updateStrategy": {"type": "OnDelete"}}


class Kept:
    """A workload whose first pods outlive a change: they are left to `OnDelete`, or their successors never start."""

    def __init__(self, space, sort, selector, labels):
        self.space, self._web = space, None if sort == "set" else Workload(space, sort)
        self.resource = self._web.resource if self._web else STATEFUL_SET
        self._first = self._manifest(selector, labels, "web:1")
        space.create_as_kubectl_apply(self._first)
        self._settle()
        self._pods = set(space.pods().values())
        self.at_first = self.metadata()

    def _manifest(self, selector, labels, image):
        if not self._web:
            return with_value(db(labels=selector, image=image, **ON_DELETE), TEMPLATE_LABELS, selector | labels)
        return self._web.manifest(selector, labels, image=image, **(ON_DELETE if self._web.sort == "daemon" else {}))

    def _settle(self):
        return self._web.settle(self._first) if self._web else self.space.settle()

    def change(self, selector, labels):
        accepted = {"metadata": {"annotations": {"kube-unstuck.io/accept": "restart-pods"}}}
        self.space.apply(union(self._manifest(selector, labels, "broken"), accepted))

    def wait_for_the_recreate(self):
        self.space.event("of 2 are new" if self._web and self._web.sort == "rolling" else "ChangeApplied")

    def roll_back(self):
        self.space.apply(self._first)
        self._settle()

    def metadata(self):
        pods = [pod for pod in self.space.api.select(POD, self.space.name) if uid_of(pod) in self._pods]
        assert len(pods) == len(self._pods)
        return [(_chosen(labels_of(pod)), annotations_of(pod)) for pod in pods]

    def labels(self):
        (common,) = {frozenset(labels.items()) for labels, _ in self.metadata()}
        return dict(common)


def _chosen(labels):
    return {key: value for key, value in labels.items() if key in ("app", "name", "version", "track")}


@pytest.mark.parametrize("sort", ["rolling", "daemon", "set"])
def test_they_gain_the_selectors_labels_and_keep_their_version(space, running, sort):
    kept = Kept(space, sort, APP, FIRST)
    kept.change(NAMED, SECOND | {"track": "canary"})
    kept.wait_for_the_recreate()
    assert kept.labels() == APP | NAMED | FIRST


def test_a_deployments_pods_keep_their_version_even_if_the_new_selector_names_another(space, running):
    kept = Kept(space, "rolling", APP, FIRST)
    kept.change(NAMED | SECOND, {})
    kept.wait_for_the_recreate()
    assert kept.labels() == APP | NAMED | FIRST


@pytest.mark.parametrize("sort", ["daemon", "set"])
def test_a_rollback_takes_back_what_they_needed_to_be_adopted(space, running, sort):
    kept = Kept(space, sort, APP, FIRST)
    kept.change(NAMED | SECOND, {})
    kept.wait_for_the_recreate()
    assert kept.labels() == APP | NAMED | SECOND
    kept.roll_back()
    assert kept.metadata() == kept.at_first


@pytest.mark.parametrize("sort", ["rolling", "daemon", "set"])
def test_they_get_their_own_labels_back_if_the_old_workload_is_put_back(space, plant, sort):
    plant.run(relayed=True)
    kept, refusals = Kept(space, sort, APP, FIRST), [403]

    def refuse_the_new_one(call):
        """It is sent first, and after that only as a dry run."""
        if refusals:
            is_create = call.is_write and call.method == "POST" and call.path.endswith(kept.resource.plural)
            return refusals.pop() if is_create else None
        return 403 if "dryRun" in call.query else None

    plant.relay.before = refuse_the_new_one
    kept.change(NAMED | SECOND, {})
    space.event("ChangeFailed", "put back")
    assert kept.metadata() == kept.at_first
