"""CRDs with no schema, in place of those of other projects. With UNSTUCK_UPSTREAM_CRDS the real ones are there."""

from contextlib import contextmanager

from tests.support.objects import obj
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.objects import condition_of
from unstuck.kube.resources import Resource

_CRD = Resource("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", namespaced=False)


def _crd(resource):
    version = {
        "name": resource.api_version.partition("/")[2],
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    }
    spec = {
        "group": resource.group,
        "scope": "Namespaced" if resource.namespaced else "Cluster",
        "names": {"kind": resource.kind, "plural": resource.plural},
        "versions": [version],
    }
    approval = {"api-approved.kubernetes.io": "unapproved, for tests"}  # a group under k8s.io needs it
    return obj(_CRD.api_version, _CRD.kind, resource.full_name, annotations=approval, spec=spec)


@contextmanager
def installed(cluster, *resources):
    api = cluster.api
    missing = [one for one in resources if not api.get(_CRD, "", one.full_name)]
    for one in missing:
        api.create(_crd(one))
    for one in missing:
        wait_for(
            lambda one=one: (
                condition_of(api.get(_CRD, "", one.full_name), "Established").get("status") == "True"
                and api.call(api.kube.serves(one))
            ),
            f"{one.full_name} to be served",
        )
    try:
        yield
    finally:
        for one in missing:
            api.delete(_CRD, "", one.full_name)
        for one in missing:
            wait_for(lambda one=one: not api.call(api.kube.serves(one)), f"{one.full_name} to go")
