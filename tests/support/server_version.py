"""What depends on the version of Kubernetes that the tests run on."""

from unstuck.demo.cluster import binaries

MINOR = int(binaries.KUBERNETES.split(".")[1])
# The API server's own words for a change of a StatefulSet's immutable field.
OWN_REFUSAL = "field is immutable" if MINOR >= 37 else "updates to statefulset spec for fields other than"
# Whether the controllers keep the condition `Unused` on each PVC, which then takes the place of our annotation.
MARKS_UNUSED_CLAIMS = MINOR >= 37
