"""The client, for code that is not asynchronous."""

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, TypeVar

from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.client import Query, connect
from unstuck.kube.objects import Json, name_of, namespace_of, with_value
from unstuck.kube.resources import Ref, Resource

T = TypeVar("T")
SERVICE_ACCOUNT = Resource("v1", "ServiceAccount", "serviceaccounts")


def resource_of(obj: Json) -> Resource:
    kind = obj["kind"].lower()
    return Resource(
        obj["apiVersion"], obj["kind"], kind + ("es" if kind.endswith("s") else "s"), bool(namespace_of(obj))
    )


class Api:
    def __init__(self, kubeconfig: Path) -> None:
        self._loop, self._stack = asyncio.new_event_loop(), AsyncExitStack()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self.kube = self.call(self._stack.enter_async_context(connect(str(kubeconfig))))

    def close(self) -> None:
        self.call(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def call(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def get(self, resource: Resource, namespace: str, name: str) -> Json:
        """Empty if there is none."""
        return self.call(self.kube.get(Ref(resource, namespace, name))) or {}

    def select(self, resource: Resource, namespace: str = "", labels: str = "") -> list[Json]:
        return self.call(self.kube.select(Query(resource, namespace, labels)))

    def create(self, obj: Json, namespace: str = "") -> Json:
        """With its status, if it has one."""
        obj = with_value(obj, ("metadata", "namespace"), namespace) if namespace else obj
        resource = resource_of(obj)
        path, manager = resource.path(namespace_of(obj)), {"fieldManager": "staging"}
        made = self.call(self.kube.request("POST", path, obj, manager))
        if "status" in obj and obj["kind"] != "Application":  # which has no status subresource
            return self.patch(resource, namespace_of(obj), name_of(obj), {"status": obj["status"]}, "status")
        return made

    def patch(
        self,
        resource: Resource,
        namespace: str,
        name: str,
        patch: Json,
        subresource: str = "",
        manager: str = "staging",
    ) -> Json:
        return self.call(
            self.kube.request("PATCH", resource.path(namespace, name, subresource), patch, {"fieldManager": manager})
        )

    def delete(self, resource: Resource, namespace: str, name: str, **options: Any) -> None:
        self.call(self.kube.delete(Ref(resource, namespace, name), **options))

    def namespace(self, name: str) -> str:
        """Make one that pods can be created in."""
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        wait_for(lambda: self.get(SERVICE_ACCOUNT, name, "default"), f"the default ServiceAccount of {name}")
        return name

    def token(self, namespace: str, service_account: str) -> str:
        path = SERVICE_ACCOUNT.path(namespace, service_account, "token")
        return str(
            self.call(self.kube.request("POST", path, {"spec": {"expirationSeconds": 86400}}))["status"]["token"]
        )
