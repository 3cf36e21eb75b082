"""Acting as another user. The API server then grants that user's rights in place of ours."""

from dataclasses import dataclass, field
from urllib.parse import quote

from unstuck.errors import UnstuckError
from unstuck.text import quoted

_IN_A_HEADER_NAME = "!#$&'*+^`|"  # beside what `quote` never escapes


@dataclass(frozen=True)
class Impersonation:
    user: str = ""
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, list[str]] = field(default_factory=dict)

    def over(self, other: "Impersonation") -> "Impersonation":
        """As with kubectl, each flag replaces only its own key of the kubeconfig."""
        return Impersonation(
            self.user or other.user, self.uid or other.uid, self.groups or other.groups, self.extra or other.extra
        )

    def headers(self) -> list[tuple[str, str]]:
        if not self.user:
            if self.uid or self.groups or self.extra:
                raise UnstuckError("as-uid, as-group and as-user-extra need a user to impersonate, and none is named")
            return []
        headers = [
            ("Impersonate-User", self.user),
            *([("Impersonate-Uid", self.uid)] if self.uid else []),
            *(("Impersonate-Group", group) for group in self.groups),
            *(
                (f"Impersonate-Extra-{quote(key, _IN_A_HEADER_NAME)}", value)
                for key, values in self.extra.items()
                for value in values
            ),
        ]
        for _, value in headers:
            # HTTP drops the spaces around a value, and an empty Impersonate-User would leave us our own rights.
            if not (value.isprintable() and self.user.strip()):
                raise UnstuckError(f"cannot impersonate {quoted(value)}: it is blank or holds a control character")
        return headers
