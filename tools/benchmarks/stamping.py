"""Making many copies of an object, far faster than the API server would create them.

One object goes through the API server, which gives it its defaults and field managers. What etcd then holds for it is
written to etcd again under other names. That is protobuf, so each text is replaced by one of the same length.
"""

import base64
import itertools
import json
import uuid
from collections.abc import Iterable
from urllib.request import ProxyHandler, build_opener

from unstuck.demo.cluster.control_plane import Cluster
from unstuck.kube.objects import Json, name_of, namespace_of, uid_of
from unstuck.kube.resources import NODE, SERVICE, Ref, Resource

_FOLDERS = {NODE: "minions", SERVICE: "services/specs"}
_WRITES_AT_ONCE = 100


def uid_for(resource: Resource, namespace: str, name: str) -> str:
    """That of a copy, so that another object can refer to it."""
    return str(uuid.uuid5(uuid.NAMESPACE_URL, resource.path(namespace, name)))


def stamp(cluster: Cluster, resource: Resource, pattern: Json, copies: Iterable[dict[str, str]]) -> None:
    """Each copy says which texts of the pattern to replace, and by what. The pattern itself does not stay."""
    kube = cluster.api.kube
    made = cluster.api.call(kube.create(resource, pattern))
    if "status" in pattern:
        path = resource.path(namespace_of(made), name_of(made), "status")
        cluster.api.call(kube.request("PATCH", path, {"status": pattern["status"]}, {"fieldManager": "kubelet"}))
    ref = Ref.to(resource, made)
    removed = _ask_etcd(cluster, "deleterange", {"key": _key(resource, ref.namespace, ref.name), "prev_kv": True})
    stored = base64.b64decode(removed["prev_kvs"][0]["value"])

    def put(texts: dict[str, str]) -> Json:
        namespace, name = (_replaced(one.encode(), texts).decode() for one in (ref.namespace, ref.name))
        value = _replaced(stored, {uid_of(made): uid_for(resource, namespace, name)} | texts)
        return {"requestPut": {"key": _key(resource, namespace, name), "value": base64.b64encode(value).decode()}}

    puts = map(put, copies)
    while batch := list(itertools.islice(puts, _WRITES_AT_ONCE)):
        _ask_etcd(cluster, "txn", {"success": batch})


def _replaced(data: bytes, texts: dict[str, str]) -> bytes:
    for old, new in texts.items():
        if len(old) != len(new):
            raise ValueError(f"{new} is not as long as {old}")
        data = data.replace(old.encode(), new.encode())
    return data


def _key(resource: Resource, namespace: str, name: str) -> str:
    parts = ("/registry", _FOLDERS.get(resource, resource.plural), namespace, name)
    return base64.b64encode("/".join(filter(None, parts)).encode()).decode()


def _ask_etcd(cluster: Cluster, verb: str, request: Json) -> Json:
    url = f"http://127.0.0.1:{cluster._etcd_port}/v3/kv/{verb}"
    with build_opener(ProxyHandler({})).open(url, json.dumps(request).encode(), timeout=120) as answer:
        return json.load(answer)
