"""The kinds of object that kube-unstuck touches, and where the API server keeps them."""

from dataclasses import dataclass
from urllib.parse import quote

from unstuck.kube.objects import Json, name_of, namespace_of, uid_of, version_of

_SHORT_NAMES = {
    "configmaps": "cm",
    "daemonsets": "ds",
    "deployments": "deploy",
    "namespaces": "ns",
    "persistentvolumeclaims": "pvc",
    "persistentvolumes": "pv",
    "pods": "po",
    "replicasets": "rs",
    "services": "svc",
    "statefulsets": "sts",
}


@dataclass(frozen=True, slots=True)
class Resource:
    api_version: str
    kind: str
    plural: str
    namespaced: bool = True

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    @property
    def full_name(self) -> str:
        """As kubectl and RBAC errors spell it."""
        return f"{self.plural}.{self.group}".rstrip(".")

    @property
    def short_name(self) -> str:
        return _SHORT_NAMES.get(self.plural, self.kind.lower())

    def is_called(self, text: str) -> bool:
        """In any way that kubectl takes, such as `sts`, `StatefulSet` or `statefulsets.v1.apps`."""
        word, _, group = text.lower().partition(".")
        version = self.api_version.rpartition("/")[2]
        is_its_group = group in ("", self.group, f"{version}.{self.group}")
        return word in (self.short_name, self.kind.lower(), self.plural) and is_its_group

    @property
    def root(self) -> str:
        return f"/{'apis' if self.group else 'api'}/{self.api_version}"

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        scope = ("namespaces", namespace) if namespace and self.namespaced else ()
        parts = (quote(part, safe="") for part in (*scope, self.plural, name, subresource) if part)
        return "/".join((self.root, *parts))


@dataclass(frozen=True, slots=True)
class Ref:
    """One object. A write through it holds only if the UID and resourceVersion, where given, still match."""

    resource: Resource
    namespace: str
    name: str
    uid: str = ""
    version: str = ""

    @classmethod
    def to(cls, resource: Resource, obj: Json, *, unchanged: bool = True) -> "Ref":
        return cls(resource, namespace_of(obj), name_of(obj), uid_of(obj), version_of(obj) if unchanged else "")

    @property
    def preconditions(self) -> Json:
        return {key: value for key, value in (("uid", self.uid), ("resourceVersion", self.version)) if value}

    def __str__(self) -> str:
        return f"{self.resource.kind} {self.namespace + '/' if self.namespace else ''}{self.name}"


NAMESPACE = Resource("v1", "Namespace", "namespaces", namespaced=False)
NODE = Resource("v1", "Node", "nodes", namespaced=False)
VOLUME = Resource("v1", "PersistentVolume", "persistentvolumes", namespaced=False)
CLAIM = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
POD = Resource("v1", "Pod", "pods")
SECRET = Resource("v1", "Secret", "secrets")
CONFIG_MAP = Resource("v1", "ConfigMap", "configmaps")
SERVICE = Resource("v1", "Service", "services")
ENDPOINTS = Resource("v1", "Endpoints", "endpoints")
QUOTA = Resource("v1", "ResourceQuota", "resourcequotas")
DISRUPTION_BUDGET = Resource("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
NETWORK_POLICY = Resource("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
EVENT = Resource("v1", "Event", "events")
STATEFUL_SET = Resource("apps/v1", "StatefulSet", "statefulsets")
DEPLOYMENT = Resource("apps/v1", "Deployment", "deployments")
REPLICA_SET = Resource("apps/v1", "ReplicaSet", "replicasets")
DAEMON_SET = Resource("apps/v1", "DaemonSet", "daemonsets")
REVISION = Resource("apps/v1", "ControllerRevision", "controllerrevisions")
JOB = Resource("batch/v1", "Job", "jobs")
CRON_JOB = Resource("batch/v1", "CronJob", "cronjobs")
LEASE = Resource("coordination.k8s.io/v1", "Lease", "leases")
STORAGE_CLASS = Resource("storage.k8s.io/v1", "StorageClass", "storageclasses", namespaced=False)
ACCESS_REVIEW = Resource("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", namespaced=False)
OWN_ACCESS_REVIEW = Resource("authorization.k8s.io/v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", False)
OWN_IDENTITY = Resource("authentication.k8s.io/v1", "SelfSubjectReview", "selfsubjectreviews", namespaced=False)
MUTATING_WEBHOOKS = Resource(
    "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", False
)
VALIDATING_WEBHOOKS = Resource(
    "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", False
)
APPLICATION = Resource("argoproj.io/v1alpha1", "Application", "applications")
OPENSHIFT_MACHINE = Resource("machine.openshift.io/v1beta1", "Machine", "machines")
CLUSTER_API_MACHINE = Resource("cluster.x-k8s.io/v1beta2", "Machine", "machines")
OLD_CLUSTER_API_MACHINE = Resource("cluster.x-k8s.io/v1beta1", "Machine", "machines")
ENDPOINT_SLICE = Resource("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")
ATTACHMENT = Resource("storage.k8s.io/v1", "VolumeAttachment", "volumeattachments", namespaced=False)
API_SERVICE = Resource("apiregistration.k8s.io/v1", "APIService", "apiservices", namespaced=False)
VOLUME_SNAPSHOT = Resource("snapshot.storage.k8s.io/v1", "VolumeSnapshot", "volumesnapshots")
NODE_CLAIM = Resource("karpenter.sh/v1", "NodeClaim", "nodeclaims", namespaced=False)
GARDENER_MACHINE = Resource("machine.sapcloud.io/v1alpha1", "Machine", "machines")
GARDENER_CLASS = Resource("machine.sapcloud.io/v1alpha1", "MachineClass", "machineclasses")
KRUISE_STATEFUL_SET = Resource("apps.kruise.io/v1beta1", "StatefulSet", "statefulsets")
OLD_KRUISE_STATEFUL_SET = Resource("apps.kruise.io/v1alpha1", "StatefulSet", "statefulsets")
VIRTUAL_MACHINE = Resource("kubevirt.io/v1", "VirtualMachine", "virtualmachines")
PROMETHEUS = Resource("monitoring.coreos.com/v1", "Prometheus", "prometheuses")
ALERTMANAGER = Resource("monitoring.coreos.com/v1", "Alertmanager", "alertmanagers")
VELERO_BACKUP = Resource("velero.io/v1", "Backup", "backups")
VELERO_RESTORE = Resource("velero.io/v1", "Restore", "restores")
POD_VOLUME_BACKUP = Resource("velero.io/v1", "PodVolumeBackup", "podvolumebackups")
POD_VOLUME_RESTORE = Resource("velero.io/v1", "PodVolumeRestore", "podvolumerestores")
DATA_UPLOAD = Resource("velero.io/v2alpha1", "DataUpload", "datauploads")
DATA_DOWNLOAD = Resource("velero.io/v2alpha1", "DataDownload", "datadownloads")
OLM_SUBSCRIPTION = Resource("operators.coreos.com/v1alpha1", "Subscription", "subscriptions")
OLM_CSV = Resource("operators.coreos.com/v1alpha1", "ClusterServiceVersion", "clusterserviceversions")
