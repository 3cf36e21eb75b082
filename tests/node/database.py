"""PostgreSQL as a StatefulSet, and a client in the cluster that writes to it and records each acknowledged row.

The replicas are independent databases, so a lost volume cannot be hidden by replication. A replica that starts on
an empty volume makes a new database, as the official image does: its earlier rows are then missing.
"""

from tests.node.harness.node import HOST_LABEL
from tests.node.installation import PATIENCE_SECONDS, eventually, is_ready, logs_of, ready_once
from tests.support.objects import obj
from tests.support.sets import claim, db
from unstuck.formats import annotations
from unstuck.kube.claims import SELECTED_NODE
from unstuck.kube.objects import text_at
from unstuck.kube.resources import CLAIM, POD, STATEFUL_SET

REPLICAS = ("db-0", "db-1")
LABELS = {"app": "db"}
_UID = 999
_POD_SECURITY = {
    "runAsNonRoot": True,
    "runAsUser": _UID,
    "runAsGroup": _UID,
    "fsGroup": _UID,
    "seccompProfile": {"type": "RuntimeDefault"},
}
_SERVER = """
if [ ! -d /data/db ]; then
  rm -rf /data/new
  initdb --auth=trust --pgdata=/data/new
  echo 'host all all all trust' >> /data/new/pg_hba.conf
  echo 'create table written (id integer primary key)' | postgres --single -D /data/new postgres
  mv /data/new /data/db
fi
chmod 700 /data/db
exec postgres -D /data/db -c jit=off -c listen_addresses='*' -c unix_socket_directories=/tmp
"""
# A number is printed only after its commit was acknowledged, and is never used again. A connection costs far more than
# a row, so each takes 200 rows.
_WRITER = r"""
for first in $(seq 1 200 2000000); do
  for id in $(seq "$first" "$((first + 199))"); do
    printf '%s\n' "insert into written values ($id);" "\echo $id" "select pg_sleep(0.05) \g /dev/null"
  done | psql --quiet --set=ON_ERROR_STOP=1 --host="$1" 2>/dev/null || sleep 0.5
done
"""
_NEW_ROWS = 20


class Database:
    def __init__(self, space, image, storage_class, name="db", replicas=2):
        self.space, self._image, self._storage_class, self.name = space, image, storage_class, name
        self.replicas = [f"{name}-{ordinal}" for ordinal in range(replicas)]
        self.writer = "writer" if name == "db" else f"writer-of-{name}"

    def _container(self, name, script, *arguments, **more):
        return {
            "name": name,
            "image": self._image,
            "command": ["sh", "-ec", script, name, *arguments],
            "env": [{"name": "PGCONNECT_TIMEOUT", "value": "2"}],
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            **more,
        }

    def manifest(self, sizes=None, labels=None, storage_class=None, mounts=None, **pod):
        """`sizes` names the claims. Each is mounted at /<name>, unless `mounts` says otherwise."""
        sizes = sizes or {"data": "1Gi"}
        claims = [
            claim(name, size, storageClassName=storage_class or self._storage_class) for name, size in sizes.items()
        ]
        manifest = db(*claims, name=self.name, labels=labels, replicas=len(self.replicas), mounts=mounts)
        template = manifest["spec"]["template"]
        server = self._container(
            "db",
            _SERVER,
            volumeMounts=template["spec"]["containers"][0]["volumeMounts"],
            startupProbe=ready_once("pg_isready", "-h", "/tmp"),
        )
        template["spec"] = {"containers": [server], "securityContext": _POD_SECURITY, **pod}
        return manifest

    def read(self, claim, path):
        """A file on a claim that no replica mounts."""
        mounts, volumes = (
            [{"name": "it", "mountPath": "/it"}],
            [{"name": "it", "persistentVolumeClaim": {"claimName": claim}}],
        )
        spec = {
            "containers": [self._container("reader", 'cat "/it/$1"', path, volumeMounts=mounts)],
            "volumes": volumes,
        }
        self.space.create(
            obj("v1", "Pod", "reader", spec=spec | {"restartPolicy": "Never", "securityContext": _POD_SECURITY})
        )
        eventually(lambda: self.pod("reader")["status"]["phase"] in ("Succeeded", "Failed"), f"{path} to be read")
        return self.space.kubectl("logs", "reader").stdout

    def _address(self, service, replica):
        """It stays the same when the replica gets another pod. The node has no DNS."""
        spec = {
            "selector": {"statefulset.kubernetes.io/pod-name": replica},
            "ports": [{"port": 5432}],
            "publishNotReadyAddresses": True,
        }
        return self.space.create(obj("v1", "Service", service, spec=spec))["spec"]["clusterIP"]

    def create_client(self, name, script, replicas, on=None):
        """A pod with a container for each replica, in which the script gets that replica's address."""
        containers = [self._container(one, script, self._address(f"{name}-{one}", one)) for one in replicas]
        pod = {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "securityContext": _POD_SECURITY}
        pod |= {"nodeSelector": {HOST_LABEL: on.name}} if on else {}
        self.space.create(obj("v1", "Pod", name, spec={"containers": containers, **pod}))

    def create(self, manifest=None, volumes_on=(), writer_on=None):
        """`volumes_on` has a node for each replica. Its pod is then tied to that place only by its volume."""
        manifest = manifest or self.manifest()
        (template, *_) = manifest["spec"]["volumeClaimTemplates"]
        for replica, node in zip(self.replicas, volumes_on, strict=False):
            labels, notes = manifest["spec"]["selector"]["matchLabels"], {SELECTED_NODE: node.name}
            self.space.create(obj("v1", CLAIM.kind, f"data-{replica}", labels, notes, spec=template["spec"]))
        self.space.create_as_kubectl_apply(manifest)
        self.create_client(self.writer, _WRITER, self.replicas, writer_on)

    def wait_until_started(self):
        for name in (*self.replicas, self.writer):
            eventually(lambda name=name: is_ready(self.pod(name)), f"{name} to start")
        self.wait_for_writes()

    def start(self, *arguments, **more):
        self.create(*arguments, **more)
        self.settle()
        self.wait_until_started()

    def accept(self, words):
        patch = {"metadata": {"annotations": {annotations.ACCEPT: words}}}
        self.space.api.patch(STATEFUL_SET, self.space.name, self.name, patch, manager="kubectl-annotate")

    def settle(self):
        """As a pipeline would wait. It fails if the change does."""
        timeout = f"--timeout={PATIENCE_SECONDS}s"
        shown = self.space.unstuck("status", "-n", self.space.name, "--wait", timeout)
        assert shown.exit_code == 0, shown.output
        self.space.kubectl("rollout", "status", f"statefulset/{self.name}", timeout)

    def pod(self, name):
        return self.space.api.get(POD, self.space.name, name)

    def node_of(self, replica):
        return text_at(self.pod(replica), "spec", "nodeName")

    def execute(self, replica, *command):
        return self.space.kubectl("exec", replica, "--", *command).stdout

    def query(self, replica, sql):
        return self.execute(replica, "psql", "--host=/tmp", "--no-align", "--tuples-only", "-c", sql).splitlines()

    def acknowledged(self, replica):
        return set(map(int, logs_of(self.space, self.writer, replica).split()))

    def wait_for_writes(self):
        goals = {replica: len(self.acknowledged(replica)) + _NEW_ROWS for replica in self.replicas}
        eventually(
            lambda: all(len(self.acknowledged(replica)) >= goal for replica, goal in goals.items()),
            "each replica to acknowledge more rows",
        )

    def assert_no_row_is_lost(self):
        """Also that each replica still takes writes."""
        self.wait_for_writes()
        for replica in self.replicas:
            acknowledged = self.acknowledged(replica)
            stored = set(map(int, self.query(replica, "select id from written")))
            print(f"{replica}: {max(acknowledged)} rows sent, {len(acknowledged)} acknowledged, {len(stored)} stored")
            assert not acknowledged - stored, f"{replica} has lost rows that it acknowledged"
