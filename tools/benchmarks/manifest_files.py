"""Manifests such as charts render, in any amount, before and after an upgrade."""

import random
from collections.abc import Callable, Iterator
from itertools import count
from textwrap import indent

import yaml

from unstuck.kube.objects import Json

_WORDS = """the a of to is if for when this that pod volume name field value set must may default container selector
label secret key port policy resource specified optional required used cannot updated list object namespace""".split()  # noqa: SIM905
_APPS_IN_A_NAMESPACE = 20
_APPS_FOR_EACH_CRD = 25
Maker = Callable[[int, bool], list[Json]]  # the objects of the app with this number, before or after the upgrade


def _prose(dice: random.Random, words: int) -> str:
    return " ".join(dice.choices(_WORDS, k=words)).capitalize() + "."


def _selector(name: str) -> Json:
    return {"app.kubernetes.io/name": name, "app.kubernetes.io/instance": name.rpartition("-")[0]}


def _labels(name: str, upgraded: bool) -> Json:
    version = "1.5.0" if upgraded else "1.4.2"
    ours = {"app.kubernetes.io/version": version, "app.kubernetes.io/managed-by": "Helm"}
    return _selector(name) | ours | {"helm.sh/chart": f"shop-{version}"}


def _object(api_version: str, kind: str, number: int, part: str, upgraded: bool, **rest: object) -> Json:
    name = f"shop{number}-{part}"
    metadata = {"name": name, "namespace": f"team-{number // _APPS_IN_A_NAMESPACE}", "labels": _labels(name, upgraded)}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **rest}


def _pods(name: str, upgraded: bool) -> Json:
    dice = random.Random(f"{name}{upgraded}")
    container = {
        "name": "main",
        "image": f"registry.example/{name}:{'1.5.0' if upgraded else '1.4.2'}",
        "args": ["--config=/etc/app/app.conf", f"--cluster={name}"],
        "env": [
            *({"name": f"APP_{word.upper()}", "value": f"{name}-{word}"} for word in _WORDS[10:16]),
            {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": name, "key": "password"}}},
        ],
        "ports": [{"name": "http", "containerPort": 8080}, {"name": "metrics", "containerPort": 9090}],
        "livenessProbe": {"httpGet": {"path": "/healthz", "port": "http"}, "periodSeconds": 10},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "http"}, "initialDelaySeconds": 5},
        "resources": {"requests": {"cpu": "250m", "memory": "256Mi"}, "limits": {"memory": "1Gi"}},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "config", "mountPath": "/etc/app", "readOnly": True}],
    }
    return {
        "metadata": {"labels": _labels(name, upgraded), "annotations": {"checksum/config": dice.randbytes(32).hex()}},
        "spec": {
            "serviceAccountName": name,
            "securityContext": {"runAsNonRoot": True, "fsGroup": 1001},
            "containers": [container],
            "volumes": [{"name": "config", "configMap": {"name": name}}],
        },
    }


def stateful_set(number: int, upgraded: bool) -> list[Json]:
    """In the upgrade one set in ten grows, and one in fifty shrinks."""
    name = f"shop{number}-db"
    size = "20Gi" if upgraded and number % 10 == 0 else "5Gi" if upgraded and number % 50 == 1 else "10Gi"
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    spec = {
        "replicas": 3,
        "serviceName": name,
        "selector": {"matchLabels": _selector(name)},
        "template": _pods(name, upgraded),
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }
    spec["template"]["spec"]["containers"][0]["volumeMounts"].append({"name": "data", "mountPath": "/data"})
    return [_object("apps/v1", "StatefulSet", number, "db", upgraded, spec=spec)]


def app(number: int, upgraded: bool) -> list[Json]:
    """In the upgrade one Deployment in twenty gets another selector, and one binding in fifty another role."""

    def made(api_version: str, kind: str, part: str, **rest: object) -> Json:
        return _object(api_version, kind, number, part, upgraded, **rest)

    def service(part: str, **more: str) -> Json:
        ports = [{"name": "http", "port": 80, "targetPort": "http"}]
        return made("v1", "Service", part, spec={"selector": _selector(f"shop{number}-{part}"), "ports": ports, **more})

    dice, web, rbac = random.Random(number), f"shop{number}-web", "rbac.authorization.k8s.io"
    selector = _labels(web, upgraded) if number % 20 == 2 else _selector(web)
    deployment = {"replicas": 2, "selector": {"matchLabels": selector}, "template": _pods(web, upgraded)}
    settings = "".join(f"{word} = {dice.randrange(10_000)}\n" for word in _WORDS)
    rules = [{"apiGroups": [""], "resources": [one], "verbs": ["get", "list"]} for one in ("pods", "configmaps")]
    role = {"apiGroup": rbac, "kind": "Role", "name": "viewer" if upgraded and number % 50 == 3 else web}
    return [
        *([_definition(number, dice)] if number % _APPS_FOR_EACH_CRD == 0 else []),
        *stateful_set(number, upgraded),
        made("apps/v1", "Deployment", "web", spec=deployment),
        service("db", clusterIP="None"),
        service("web"),
        made("v1", "ConfigMap", "web", data={"app.conf": settings, "LOG_LEVEL": "info"}),
        made("v1", "ServiceAccount", "web"),
        made(f"{rbac}/v1", "Role", "web", rules=rules),
        made(f"{rbac}/v1", "RoleBinding", "web", roleRef=role, subjects=[{"kind": "ServiceAccount", "name": web}]),
    ]


def _definition(number: int, dice: random.Random) -> Json:
    def schema(depth: int) -> Json:
        described = {"description": _prose(dice, dice.randrange(5, 30))}
        if not depth:
            return described | {"type": dice.choice(("string", "integer", "boolean"))}
        fields = {f"{word}{dice.choice(_WORDS).title()}": schema(depth - 1) for word in dice.sample(_WORDS, 5)}
        return described | {"type": "object", "properties": fields, "required": [*fields][:1]}

    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema(4)}}
    names = {"kind": "Widget", "plural": "widgets"}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"widgets.shop{number}.example"},
        "spec": {"group": f"shop{number}.example", "scope": "Namespaced", "names": names, "versions": [version]},
    }


class _Dumper(yaml.CSafeDumper):
    """Writes text of several lines as a block, as people do."""


_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


def upgrade(make: Maker, size: int) -> Iterator[tuple[str, str]]:
    """Each object's old and new YAML, until the new ones have this many bytes."""
    for number in count():
        for pair in zip(make(number, False), make(number, True), strict=True):
            old, new = (yaml.dump(one, Dumper=_Dumper, sort_keys=False) for one in pair)
            yield old, new
            size -= len(new)
        if size <= 0:
            return


def as_documents(objects: tuple[str, ...]) -> str:
    return "".join(f"---\n{one}" for one in objects)


def as_list(objects: tuple[str, ...]) -> str:
    return "apiVersion: v1\nkind: List\nitems:\n" + "".join(f"- {indent(one, '  ')[2:]}" for one in objects)
