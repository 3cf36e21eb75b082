"""Running a check on objects that no cluster has stored."""

from tests.support.objects import LONG_AGO
from unstuck.audit import evaluation
from unstuck.audit.cache import Cache
from unstuck.audit.feeds import feeds_of
from unstuck.config.model import Config
from unstuck.kube.objects import name_of, union


def findings_of(check, *objects, now=0, **settings):
    config = Config.model_validate({"checks": {check.id: settings}})
    cache = Cache(evaluation.inputs_of(check, config))
    for feed in feeds_of(cache):
        resource = feed.selection.resource
        for raw in (
            one for one in objects if (one["apiVersion"], one["kind"]) == (resource.api_version, resource.kind)
        ):
            namespace = "shop" if resource.namespaced else ""
            stored = {
                "namespace": namespace,
                "uid": name_of(raw),
                "resourceVersion": "1",
                "creationTimestamp": LONG_AGO,
            }
            feed.put((namespace, name_of(raw)), union({"metadata": stored}, raw))
    assert not any(store.unreadable for store in cache.stores.values())
    scopes = evaluation.scopes_of(check, cache, config)
    return [one for scope in scopes for one in evaluation.run(check, cache, scope, config, now)[0]]
