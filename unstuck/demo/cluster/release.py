"""The chart, installed with real Helm, with its two containers run as local processes."""

import base64
import itertools
import json
import random
import re
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from unstuck.demo.cluster.control_plane import Cluster
from unstuck.demo.cluster.processes import Process
from unstuck.kube.installation import DEFAULT_NAME
from unstuck.kube.objects import Json, map_at
from unstuck.kube.resources import CONFIG_MAP, DEPLOYMENT, SECRET, SERVICE

_PACKAGED = Path(__file__).with_name("chart")
CHART = _PACKAGED if _PACKAGED.exists() else Path(__file__).parents[3] / "charts" / "kube-unstuck"
# With no kube-proxy, the Service's port must be the one that the webhook listens on.
WEBHOOK_PORT = 9443
_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_numbers = itertools.count(1)


@dataclass
class Container:
    process: Process
    host: str
    metrics_port: int

    def fetch(self, path: str) -> str:
        with _DIRECT.open(f"http://{self.host}:{self.metrics_port}{path}", timeout=10) as response:
            return str(response.read().decode())

    def samples(self) -> list[tuple[str, dict[str, str], float]]:
        families = text_string_to_metric_families(self.fetch("/metrics"))
        return [(sample.name, sample.labels, sample.value) for family in families for sample in family.samples]

    def metric(self, name: str, **labels: str) -> float:
        """The sum over the series that have these labels."""
        return sum(value for found, has, value in self.samples() if found == name and labels.items() <= has.items())


@dataclass
class Release:
    cluster: Cluster
    name: str = field(default=DEFAULT_NAME, kw_only=True)  # of its objects, if its values change that
    chart: Path = field(default=CHART, kw_only=True)

    def install(self, values: Json, helm: str = "helm", *flags: str) -> str:
        where = (DEFAULT_NAME, self.chart, f"-n={DEFAULT_NAME}", "--create-namespace")
        text = json.dumps({"service": {"port": WEBHOOK_PORT}, **values})
        return self.cluster.run(helm, "upgrade", "--install", *where, *flags, "-f-", stdin=text).stdout

    @property
    def cluster_ip(self) -> str:
        return str(self.cluster.api.get(SERVICE, DEFAULT_NAME, self.name)["spec"]["clusterIP"])

    @staticmethod
    def spare_address() -> str:
        """A loopback address outside the Services' range, as a pod would have one of its own."""
        return f"127.{random.randint(100, 250)}.{random.randint(0, 255)}.{random.randint(1, 254)}"

    def start(self, name: str, *, host: str = "", server: str = "", wait: bool = True) -> Container:
        """With the installed Deployment's command, arguments, files and ServiceAccount.

        Only what a pod provides differs: mounts become folders, and "every interface" one loopback address.
        """
        api, label = self.cluster.api, f"{name}-{next(_numbers)}"
        pod = api.get(DEPLOYMENT, DEFAULT_NAME, self.name)["spec"]["template"]["spec"]
        container = next(one for one in pod["containers"] if one["name"] == name)
        host = host or (self.cluster_ip if name == "webhook" else self.spare_address())
        arguments = [argument.replace("listen=:", f"listen={host}:") for argument in container["args"]]
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        folders = {one["mountPath"]: self._mount(volumes[one["name"]], label) for one in container["volumeMounts"]}
        mounted = re.compile(f"(?<==)({'|'.join(map(re.escape, folders))})")
        arguments = [mounted.sub(lambda found: str(folders[found[0]]), argument) for argument in arguments]
        kubeconfig = self.cluster.kubeconfig_for(label, api.token(DEFAULT_NAME, pod["serviceAccountName"]), server)
        command = [*self.cluster.command(*container["command"]), *arguments]
        process = self.cluster.spawn(label, command, KUBECONFIG=str(kubeconfig), POD_NAME=label)
        probe = container["readinessProbe"]["httpGet"]
        started = Container(
            process, host, next(port["containerPort"] for port in container["ports"] if port["name"] == probe["port"])
        )
        if wait:
            self.cluster.wait_while_running(process, lambda: started.fetch(probe["path"]), f"the {name} to be ready")
        return started

    def _mount(self, volume: Json, label: str) -> Path:
        folder, api = self.cluster.folder / f"{label}-{volume['name']}", self.cluster.api
        folder.mkdir()
        if "configMap" in volume:
            for name, text in map_at(api.get(CONFIG_MAP, DEFAULT_NAME, volume["configMap"]["name"]), "data").items():
                (folder / name).write_text(text)
        elif "secret" in volume:
            for name, text in map_at(api.get(SECRET, DEFAULT_NAME, volume["secret"]["secretName"]), "data").items():
                (folder / name).write_bytes(base64.b64decode(text))
        return folder
