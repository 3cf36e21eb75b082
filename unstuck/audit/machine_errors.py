"""Which errors mean that a Machine's own spec is malformed, so that no retry can cure them."""

from collections.abc import Iterable

from pydantic import Field

from unstuck.audit.check import CheckSettings
from unstuck.config.settings import Word
from unstuck.kube.objects import Json, annotations_of, text_at

# Only errors that are listed here count. A missing image, a quota, a lack of capacity, throttling and bad credentials
# can all be cured without touching the Machine.
_INCURABLE = (
    "InvalidAMIID.Malformed",
    # OpenShift's AWS provider drops the error's code and keeps only its text.
    'error launching instance: Invalid id: "',
    '(expecting "ami-...")',
    "AMI ID or AMI filters need to be specified",
    "invalid value for networkInterfaceType",
    "invalid instance tenancy",
    # Azure
    "provided for the VM size is not valid",
    "MachineConfig vnet is missing",
    "MachineConfig subnet is missing",
    # GCP
    "all target pools must have valid name",
    "Unsupported provisioning model",
)


class MachineSettings(CheckSettings):
    incurable: tuple[Word, ...] = Field((), description="more substrings of errors that no retry can cure")


def incurable(errors: Iterable[str], more: tuple[str, ...]) -> str | None:
    return next((error for error in errors if any(sign in error for sign in (*_INCURABLE, *more))), None)


def failure_text(condition: Json) -> str:
    return ": ".join(filter(None, (text_at(condition, "reason"), text_at(condition, "message"))))


def hands_off(machine: Json, conditions: list[Json]) -> str:
    """Returns why somebody wants this Machine left alone, if anybody does. The annotations count with any value."""
    if "cluster.x-k8s.io/skip-remediation" in annotations_of(machine):
        return "it is marked skip-remediation"
    paused = any(condition.get("type") == "Paused" and condition.get("status") == "True" for condition in conditions)
    return "it is paused" if paused or "cluster.x-k8s.io/paused" in annotations_of(machine) else ""
