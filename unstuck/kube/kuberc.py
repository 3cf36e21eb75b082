"""The part of kubectl's `kuberc` that says which credential plugins may run.

A kubeconfig can name any program. Whoever has guarded kubectl against that must not lose the guard by running us.
"""

import os
import shutil
from pathlib import Path
from typing import Literal

import msgspec

from unstuck import documents
from unstuck.errors import UnstuckError
from unstuck.text import excerpt, printable


class _Allowed(msgspec.Struct):
    command: str = ""
    name: str = ""  # kubectl 1.35's word for it


class _Policy(msgspec.Struct, rename="camel"):
    credential_plugin_policy: Literal["", "AllowAll", "DenyAll", "Allowlist"] = ""
    credential_plugin_allowlist: list[_Allowed] | None = None

    def allows(self, program: str) -> bool:
        if self.credential_plugin_allowlist is None:
            return self.credential_plugin_policy in ("", "AllowAll")
        allowed = (shutil.which(one.command or one.name) for one in self.credential_plugin_allowlist)
        return self.credential_plugin_policy == "Allowlist" and program in allowed


def objection(program: str) -> str | None:
    """Why the program at this path may not run. A file that cannot be understood may have been meant to forbid it."""
    named = os.environ.get("KUBERC")
    path = Path(named or os.path.expanduser("~/.kube/kuberc"))
    if named == "off" or os.environ.get("KUBECTL_KUBERC", "").lower() == "false" or not (named or os.path.exists(path)):
        return None
    try:
        policies = [msgspec.convert(document.data, _Policy) for document in documents.read_file(path)]
    except UnstuckError as error:
        return str(error)
    except msgspec.ValidationError as error:
        return f"{printable(str(path))} is not valid: {excerpt(str(error))}"
    if all(policy.allows(program) for policy in policies):
        return None
    return f"the credentialPluginPolicy in {printable(str(path))} does not allow it"
