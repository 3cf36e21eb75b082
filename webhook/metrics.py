"""The webhook's metrics."""

from prometheus_client import Counter, Gauge, Histogram

from unstuck.changes.deciding.decision import Change, Verdict
from unstuck.daemon import new_registry

REGISTRY = new_registry()
NO_CHANGE = "none"
PENDING_CHECK = "pending"  # the rights check of /validate

_admissions = Counter(
    "unstuck_admissions", "Reviews answered, by kind of change and verdict.", ["change", "verdict"], registry=REGISTRY
)
ADMISSIONS = {
    (change, verdict): _admissions.labels(change, verdict)
    for change in (*Change, NO_CHANGE, PENDING_CHECK)
    for verdict in Verdict
}
DURATION = Histogram(
    "unstuck_admission_duration_seconds",
    "Time taken to answer a review.",
    buckets=(0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10),
    registry=REGISTRY,
)
CERTIFICATE_EXPIRY = Gauge(
    "unstuck_certificate_expiry_timestamp_seconds", "When the serving certificate expires.", registry=REGISTRY
)
