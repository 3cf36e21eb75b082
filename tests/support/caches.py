"""Running a check on objects that no cluster has stored."""

import asyncio

import msgspec

from tests.support.objects import LONG_AGO
from unstuck.audit import evaluation, follow_ups
from unstuck.audit.cache import Cache
from unstuck.audit.feeds import feeds_of
from unstuck.config.model import Config
from unstuck.kube import selectors
from unstuck.kube.client import Page
from unstuck.kube.objects import labels_of, name_of, namespace_of, text_at, union


class _Stored:
    def __init__(self, objects):
        self._objects = objects

    def of(self, resource):
        for raw in self._objects:
            if (raw["apiVersion"], raw["kind"]) == (resource.api_version, resource.kind):
                namespace = "shop" if resource.namespaced else ""
                stored = {
                    "namespace": namespace,
                    "uid": name_of(raw),
                    "resourceVersion": "1",
                    "creationTimestamp": LONG_AGO,
                }
                yield union({"metadata": stored}, raw)

    async def pages(self, query):
        field, _, value = query.fields.partition("=")
        items = [
            msgspec.Raw(msgspec.json.encode(one))
            for one in self.of(query.resource)
            if not query.labels or selectors.matches(selectors.parse(query.labels), labels_of(one))
            if not field or text_at(one, *field.split(".")) == value
        ]
        yield Page({}, items)


def findings_of(check, *objects, now=0, **settings):
    config, stored = Config.model_validate({"checks": {check.id: settings}}), _Stored(objects)
    cache = Cache(evaluation.inputs_of(check, config))
    for feed in feeds_of(cache):
        for raw in stored.of(feed.selection.resource):
            feed.put((namespace_of(raw), name_of(raw)), raw)
    assert not any(store.unreadable for store in cache.stores.values())
    scopes = evaluation.scopes_of(check, cache, config)
    found = [one for scope in scopes for one in evaluation.run(check, cache, scope, config, now)[0]]
    return [seen for one in found for seen in asyncio.run(follow_ups.looked_at(stored, one))]


def due_findings(check, *objects, now, after="0s"):
    seconds = check.settings.model_validate({"after": after}).after
    return [one for one in findings_of(check, *objects, now=now, after=after) if one.is_due(one.since, seconds, now)]
