"""Making the commands that we suggest reach the same cluster as we did, as the same user.

The checks and the auditor write those commands into their messages, and know nothing of the flags of whoever reads
them. Pasted as it is, a fix that was found under `--as viewer` would run with the reader's full rights.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from unstuck.text import command

Flags = Sequence[tuple[str, str | None]]  # a flag without a value has None

_START = (
    r"unstuck (?:audit|cancel|continue|free|grow|history|move|pause|plan|restore|resume|status|volumes)\b"
    r"|kubectl (?:-n|annotate|delete|describe|get|patch|taint|uncordon)\b|helm -n\b|flux get\b"
)
# As `text.command` writes it. Punctuation at its end belongs to the sentence around the command.
_WORD = r"""(?:'[^'\n]*'|"'"|[\w@%+=/-]|[:,.](?=[\w@%+=:,./'-]))+"""
_SUGGESTED = re.compile(rf"(?:^|(?<=: )|(?<=\()|(?<=&& )|(?<=  )|(?<==configmap ))(?:{_START})(?: {_WORD})*", re.M)

_KUBECTL = {flag: flag for flag in ("kubeconfig", "context", "as", "as-group", "as-uid")}
_UNSTUCK = _KUBECTL | {flag: flag for flag in ("config", "install-namespace")}
_INSTALLED = _UNSTUCK | {flag: flag for flag in ("installed-config", "name")}
# How each command spells the flags that it has. Helm has none for a UID, on which RBAC never depends.
_SPELLINGS: Mapping[str, Mapping[str, str]] = {
    "kubectl": _KUBECTL,
    "flux": _KUBECTL,
    "helm": {"kubeconfig": "kubeconfig", "context": "kube-context", "as": "kube-as-user", "as-group": "kube-as-group"},
    "unstuck": _UNSTUCK,
    "unstuck audit": _INSTALLED,
    "unstuck plan": _INSTALLED,
    "unstuck move": _UNSTUCK | {"name": "name"},
    "unstuck restore": _UNSTUCK | {"as": "as-user"},
}


@dataclass(frozen=True)
class Suggestions:
    flags: Flags

    def words(self, program: str, verb: str) -> list[str]:
        """The flags to add to this command."""
        spelling = _SPELLINGS.get(f"{program} {verb}") or _SPELLINGS[program]
        known = ((spelling[flag], value) for flag, value in self.flags if flag in spelling)
        return [f"--{flag}" if value is None else f"--{flag}={value}" for flag, value in known]

    def completed(self, message: str) -> str:
        """Adds the flags to the end of each command in the message."""

        def with_flags(found: re.Match[str]) -> str:
            program, verb, *_ = found[0].split(" ")
            return " ".join((found[0], *map(command, self.words(program, verb))))

        return _SUGGESTED.sub(with_flags, message) if self.flags else message
