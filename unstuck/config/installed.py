"""Reading the config that the installed webhook and auditor run with, from the chart's ConfigMap."""

from unstuck.config import model as config
from unstuck.config.model import Config
from unstuck.errors import UnstuckError
from unstuck.kube.client import Kube, KubeError
from unstuck.kube.installation import Installation
from unstuck.kube.objects import dig
from unstuck.kube.resources import CONFIG_MAP, Ref

_KEY = "config.yaml"


async def read(kube: Kube, installation: Installation) -> Config:
    ref = Ref(CONFIG_MAP, installation.namespace, installation.name)
    try:
        found = await kube.get(ref)
    except KubeError as error:
        if error.status != 403:
            raise
        raise UnstuckError(f"--installed-config needs permission to get {ref}: {error}") from None
    if not found:
        raise UnstuckError(
            f"--installed-config: there is no {ref}. If kube-unstuck is installed elsewhere or under another name, "
            "say so with --install-namespace and --name."
        )
    if (text := dig(found, "data", _KEY)) is None:
        raise UnstuckError(f"--installed-config: {ref} has no {_KEY}, so it is not kube-unstuck's config")
    try:
        return config.parse(text, f"{_KEY} in {ref}")
    except UnstuckError as error:
        raise UnstuckError(f"{error} (is the installed release newer than this command?)") from None
