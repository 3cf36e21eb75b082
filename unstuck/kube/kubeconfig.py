"""Reading and merging kubeconfig files by the rules of client-go, which are kubectl's.

The official Python client has a reader too, but it drops impersonation, fails on an empty file, takes the last
`current-context` where kubectl takes the first, and looks for a relative plugin in the wrong folder.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from unstuck import documents
from unstuck.errors import UnstuckError
from unstuck.kube.objects import Json, pruned
from unstuck.text import excerpt, printable, quoted, some_of

T = TypeVar("T")
_IMPERSONATION_KEYS = {"as", "as-uid", "as-groups", "as-user-extra"}
_LIKE_IMPERSONATION = re.compile(r"as($|[-_A-Z])|act-as|[Ii]mpersonat")


class ClusterEntry(msgspec.Struct, rename="kebab"):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: list[Json] = []


class PluginVariable(msgspec.Struct):
    name: str
    value: str = ""


class ExecEntry(msgspec.Struct, rename="camel"):
    command: str = ""
    args: list[str] = []
    env: list[PluginVariable] = []
    api_version: str = ""
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class AuthProviderEntry(msgspec.Struct):
    name: str = ""
    config: dict[str, str] = {}


class UserEntry(msgspec.Struct, rename="kebab"):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    auth_provider: AuthProviderEntry | None = None
    exec: ExecEntry | None = None
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


class ContextEntry(msgspec.Struct):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _NamedEntry(msgspec.Struct):
    name: str = ""
    cluster: Json = {}
    user: Json = {}
    context: Json = {}


class _KubeconfigFile(msgspec.Struct, rename="kebab"):
    kind: str = "Config"
    current_context: str = ""
    clusters: list[_NamedEntry] | None = None
    users: list[_NamedEntry] | None = None
    contexts: list[_NamedEntry] | None = None


@dataclass
class Kubeconfig:
    """The merged files. The first file that has an entry of some name gives the whole entry."""

    current_context: str = ""
    is_empty: bool = True
    # By the kind of entry and its name: the entry as written, and the folder that its relative paths start from.
    entries: dict[tuple[str, str], tuple[Json, Path]] = field(default_factory=dict, repr=False)

    def names(self, kind: str) -> list[str]:
        return sorted(name for of_kind, name in self.entries if of_kind == kind)

    def context(self, name: str) -> ContextEntry:
        return self._entry("context", name, ContextEntry)[0]

    def cluster(self, name: str) -> ClusterEntry:
        cluster, folder = self._entry("cluster", name, ClusterEntry)
        cluster.certificate_authority = _from(folder, cluster.certificate_authority)
        # An extension goes to the credential plugin as it was written, with its empty values.
        cluster.extensions = self.entries["cluster", name][0].get("extensions") or []
        return cluster

    def user(self, name: str) -> UserEntry:
        if not name:
            return UserEntry()
        user, folder = self._entry("user", name, UserEntry)
        user.client_certificate = _from(folder, user.client_certificate)
        user.client_key = _from(folder, user.client_key)
        user.token_file = _from(folder, user.token_file)
        if user.exec and os.sep in user.exec.command:  # a bare name is looked up in PATH
            user.exec.command = _from(folder, user.exec.command)
        return user

    def _entry(self, kind: str, name: str, shape: type[T]) -> tuple[T, Path]:
        if (kind, name) not in self.entries:
            others = some_of(list(map(quoted, self.names(kind))))
            raise UnstuckError(f"it has no {kind} {quoted(name)}" + (f", only {others}" if others else ""))
        written, folder = self.entries[kind, name]
        # kubectl passes over a key that it does not know. With one of these, we would write with rights that its
        # author meant to give up.
        for key in written.keys() - (_IMPERSONATION_KEYS if kind == "user" else set()):
            if _LIKE_IMPERSONATION.match(key):
                raise UnstuckError(
                    f"the {kind} {quoted(name)} has the key {quoted(key)}, which impersonates nobody. "
                    "The keys for that are as, as-uid, as-groups and as-user-extra, in the user's entry."
                )
        try:
            return msgspec.convert(pruned(written), shape), folder
        except msgspec.ValidationError as error:
            raise UnstuckError(f"the {kind} {quoted(name)} is not valid: {_explained(error)}") from None


def named_by(flag: str | None) -> list[Path]:
    """The files that count, whether or not they exist."""
    listed = [flag] if flag else (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    return [Path(os.path.expanduser(path)) for path in dict.fromkeys(listed) if path]


def merged(paths: Sequence[Path]) -> Kubeconfig:
    whole = Kubeconfig()
    for path in paths:
        if not (file := _read(path)):
            continue
        whole.is_empty = False
        whole.current_context = whole.current_context or file.current_context
        folder = path.absolute().parent
        for kind, listed in (("cluster", file.clusters), ("user", file.users), ("context", file.contexts)):
            seen = set()
            for entry in listed or ():
                if entry.name in seen:
                    raise UnstuckError(f"{printable(str(path))} has two of the {kind} {quoted(entry.name)}")
                seen.add(entry.name)
                whole.entries.setdefault((kind, entry.name), (getattr(entry, kind), folder))
    return whole


def _read(path: Path) -> _KubeconfigFile | None:
    source = printable(str(path))
    try:
        with path.open("rb") as stream:
            found = documents.read_stream(stream, "")
    except OSError as error:
        raise UnstuckError(f"{source} cannot be read: {error.strerror}") from None
    except UnstuckError as error:
        # The rest of that message may quote a value, such as a password that begins with * or !.
        line = re.match(r", line \d+", str(error))
        raise UnstuckError(f"{source}{line[0] + ',' if line else ''} is not valid YAML") from None
    if not found:
        return None
    try:
        file = msgspec.convert(_without_nulls(found[0].data), _KubeconfigFile)
    except msgspec.ValidationError as error:
        raise UnstuckError(f"{source} does not have the shape of a kubeconfig: {_explained(error)}") from None
    if file.kind != "Config":
        raise UnstuckError(f"{source} is a {quoted(file.kind)}, and not a kubeconfig")
    return file


def _without_nulls(value: Any, depth: int = 3) -> Any:
    """Go reads null as if the key were absent. This goes no deeper than the keys beside an entry's name."""
    if depth and isinstance(value, dict):
        return {key: _without_nulls(item, depth - 1) for key, item in value.items() if item is not None}
    return [_without_nulls(item, depth - 1) for item in value] if depth and isinstance(value, list) else value


def _explained(error: msgspec.ValidationError) -> str:
    """msgspec names the types and the path, and never the value."""
    return excerpt(str(error).replace("Expected", "expected").replace(" - at `$.", " at `").replace("`", ""))


def _from(folder: Path, path: str) -> str:
    return path and os.path.normpath(folder / path)
