"""Real etcd, kube-apiserver and kube-controller-manager, on loopback, with a kubeconfig of their own."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from unstuck.demo.cluster import binaries
from unstuck.demo.cluster.api import SERVICE_ACCOUNT, Api
from unstuck.demo.cluster.processes import Launcher, Process, free_ports, launch, wait_for
from unstuck.errors import UnstuckError
from unstuck.kube.client import KubeError
from unstuck.kube.resources import NODE

Arguments = Sequence[str | Path]
PROGRAMS = ("kube-apiserver", "kube-controller-manager", "kubectl", "etcd", "helm")
_CONTROLLERS = "system:kube-controller-manager"  # the name that the chart knows their requests by
_LOOPBACK = "127.0.0.1"
_NO_PROXY = ("NO_PROXY", "no_proxy")
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
}


class Cluster:
    def __init__(self, folder: Path, stack: ExitStack, address: str, api_server_flags: Arguments) -> None:
        self.folder, self._stack = folder, stack
        self._address, self._api_server_flags = address, api_server_flags
        self.launcher: Launcher = launch
        self.audit_log = folder / "audit.log"
        self._port, self._etcd_port, self._peer_port = free_ports(3)
        self.server = f"https://{address}:{self._port}"
        self._token = secrets.token_hex(16)
        self.kubeconfig = self.kubeconfig_for("admin", self._token)
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("HELM_", "KUBE", "ETCD_"))}
        homes = {
            key: str(folder / "home")
            for key in ("KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME")
        }
        direct = dict.fromkeys(_NO_PROXY, "*")
        self.env = {**inherited, **homes, **direct, "KUBECONFIG": str(self.kubeconfig)}

    def kubeconfig_for(self, user: str, token: str = "", server: str = "") -> Path:
        """With no token, it is the administrator's."""
        path = self.folder / f"{user}.kubeconfig"
        cluster = {"server": server or self.server, "certificate-authority": str(self.folder / "apiserver.crt")}
        settings = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": token or self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        path.touch(0o600)
        path.write_text(json.dumps(settings))
        return path

    def spawn(self, name: str, arguments: Arguments, cwd: Path | None = None, **env: str) -> Process:
        process = Process(name, arguments, self.folder / f"{name}.log", {**self.env, **env}, cwd, self.launcher)
        self._stack.callback(process.kill)
        return process

    @staticmethod
    def command(program: str) -> Arguments:
        return [sys.executable, "-m", "unstuck"] if program == "unstuck" else [binaries.find(program)]

    def run(
        self,
        program: str,
        *arguments: str | Path,
        stdin: str = "",
        check: bool = True,
        cwd: Path | None = None,
        **env: str,
    ) -> "subprocess.CompletedProcess[str]":
        """One of the real tools, or `unstuck`, against this cluster."""
        done = subprocess.run(
            [*self.command(program), *arguments],
            input=stdin,
            capture_output=True,
            text=True,
            cwd=cwd,
            env={**self.env, **env},
            timeout=300,
        )
        if check and done.returncode:
            raise UnstuckError(f"{program} {' '.join(map(str, arguments))} failed:\n{done.stdout}{done.stderr}".strip())
        return done

    def attach(self, kubeconfig: Path, context: str) -> None:
        """Start nothing, and send every request to the cluster of this context."""
        view = ("config", "view", "--minify", "--flatten", f"--kubeconfig={kubeconfig}", f"--context={context}")
        self.kubeconfig.write_text(self.run("kubectl", *view).stdout)
        self.env |= {key: os.environ.get(key, "") for key in _NO_PROXY}
        self._connect()
        self.server = self.api.kube.credentials.server

    def _connect(self) -> None:
        self.api = Api(self.kubeconfig)
        self._stack.callback(self.api.close)

    def start(self, stand_in: bool, controller_flags: Arguments = ()) -> None:
        key = ec.generate_private_key(ec.SECP256R1())
        pem = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
        (self.folder / "accounts.key").write_bytes(pem)
        users = {"admin": self._token, _CONTROLLERS: secrets.token_hex(16)}
        lines = (f"{token},{user},{user},system:masters\n" for user, token in users.items())
        (self.folder / "tokens.csv").write_text("".join(lines))
        (self.folder / "audit.json").write_text(json.dumps(_AUDIT_POLICY))
        client, peer = (f"http://127.0.0.1:{port}" for port in (self._etcd_port, self._peer_port))
        etcd = [
            f"--data-dir={self.folder / 'etcd'}",
            "--unsafe-no-fsync",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ]
        self._etcd = self.spawn("etcd", [binaries.find("etcd"), *etcd])
        self.start_api_server()
        self._connect()
        controllers = [
            f"--kubeconfig={self.kubeconfig_for('controllers', users[_CONTROLLERS])}",
            "--leader-elect=false",
            "--secure-port=0",
            f"--flex-volume-plugin-dir={self.folder / 'flex'}",
            f"--root-ca-file={self.folder / 'apiserver.crt'}",
            "--kube-api-qps=200",
            "--kube-api-burst=300",
            *controller_flags,
            # Only a real kubelet sends heartbeats. The first mention of a controller decides, so this comes last.
            "--controllers=*,-node-lifecycle-controller",
        ]
        self.controllers = self.spawn(
            "kube-controller-manager", [binaries.find("kube-controller-manager"), *controllers]
        )
        if stand_in:
            self.stand_in = self.spawn("stand-in", [sys.executable, "-m", "unstuck.demo.cluster.stand_in"])
            self.wait_while_running(self.stand_in, lambda: self.api.select(NODE), "the stand-in for the kubelet")
        self.wait_while_running(
            self.controllers, lambda: self.api.get(SERVICE_ACCOUNT, "default", "default"), "the controllers"
        )

    def start_api_server(self) -> None:
        arguments = [
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            f"--cert-dir={self.folder}",
            f"--secure-port={self._port}",
            f"--bind-address={self._address}",
            f"--advertise-address={self._address}",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            # A ClusterIP is then a loopback address, which a local process can listen on.
            "--service-cluster-ip-range=127.77.0.0/16",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            f"--service-account-key-file={self.folder / 'accounts.key'}",
            f"--service-account-signing-key-file={self.folder / 'accounts.key'}",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--audit-policy-file={self.folder / 'audit.json'}",
            f"--audit-log-path={self.audit_log}",
            *self._api_server_flags,  # last, so that they override the ones above
        ]
        self.api_server = self.spawn("kube-apiserver", [binaries.find("kube-apiserver"), *arguments])

        def ready() -> bool:
            self._etcd.check()
            socket.create_connection((self._address, self._port), 2).close()  # much cheaper than starting kubectl
            return not self.run("kubectl", "get", "--raw=/readyz", "--request-timeout=2s", check=False).returncode

        self.wait_while_running(self.api_server, ready, "the API server")

    @staticmethod
    def wait_while_running(process: Process, condition: Callable[[], object], what: str) -> None:
        def holds() -> object:
            process.check()
            with suppress(KubeError, OSError):
                return condition()
            return None

        wait_for(holds, what, 90)


@contextmanager
def _not_started(address: str = _LOOPBACK, api_server_flags: Arguments = ()) -> Iterator[Cluster]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kube-unstuck-")))
        yield Cluster(folder, stack, address, api_server_flags)


@contextmanager
def running(
    progress: Callable[[str], None] = lambda _: None,
    *,
    stand_in: bool = True,
    address: str = _LOOPBACK,
    api_server_flags: Arguments = (),
    controller_flags: Arguments = (),
) -> Iterator[Cluster]:
    for program in PROGRAMS:
        binaries.find(program, progress)
    progress("Starting etcd, kube-apiserver and kube-controller-manager")
    with _not_started(address, api_server_flags) as cluster:
        cluster.start(stand_in, controller_flags)
        yield cluster


@contextmanager
def existing(kubeconfig: Path, context: str) -> Iterator[Cluster]:
    """A cluster that is running already. An empty context stands for the file's current one."""
    with _not_started() as cluster:
        cluster.attach(kubeconfig, context)
        yield cluster
