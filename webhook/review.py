"""The AdmissionReview wire format."""

import base64
from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypedDict

import jsonpatch
import msgspec
from msgspec import Meta, Struct

from unstuck.changes.deciding.decision import Cause
from unstuck.changes.kind import Kind
from unstuck.changes.kinds import KINDS
from unstuck.kube.objects import Json, name_of
from unstuck.kube.resources import Ref, Resource
from unstuck.text import excerpt, printable

_REASONS = {403: "Forbidden", 409: "Conflict", 422: "Invalid", 429: "TooManyRequests"}
_MAX_WARNINGS = 8
TOO_DEEP = "it is nested too deeply"


class BadReview(Exception):
    pass


class User(Struct):
    username: str = ""
    uid: str = ""
    groups: list[str] | None = None
    extra: dict[str, list[str]] | None = None


class _GroupKind(Struct):
    # The API server always sends both. The first release took a review without them for one of its only kind.
    kind: str = next(iter(KINDS))
    group: str | None = None


class Options(Struct, rename="camel"):
    field_manager: str = ""


class _Metadata(TypedDict, total=False):
    name: Any
    namespace: Any
    uid: Any
    selfLink: Any
    labels: Any
    annotations: Any
    ownerReferences: Any
    finalizers: Any
    creationTimestamp: Any
    deletionTimestamp: Any


class _TemplateOutline(TypedDict, total=False):
    metadata: Any


_SPEC_FIELDS = {name: Any for kind in KINDS.values() for name in kind.outline} | {"template": _TemplateOutline | None}
_SpecOutline = TypedDict("_SpecOutline", _SPEC_FIELDS, total=False)  # type: ignore[misc]


class _Outline(TypedDict, total=False):
    """A workload without `managedFields` and the pod's spec. They are most of its bytes, and few refusals need them."""

    metadata: _Metadata | None
    spec: _SpecOutline | None


class _Request(Struct, rename="camel"):
    uid: Annotated[str, Meta(min_length=1)]
    operation: str
    kind: _GroupKind | None = None
    user_info: User | None = None
    object: _Outline | None = None
    old_object: _Outline | None = None
    options: Options | None = None
    dry_run: bool | None = None


class _Envelope(Struct, rename="camel"):
    api_version: Literal["admission.k8s.io/v1"]
    kind: Literal["AdmissionReview"]
    request: _Request


class Review(Struct):
    uid: str
    user: User
    field_manager: str
    dry_run: bool
    kind: Kind[Any] | None  # None if this release does not know it
    about: Resource
    new: Json  # in outline at first; empty unless the object is created or updated
    old: Json  # in outline at first; empty unless it is updated
    body: bytes

    def read_whole(self) -> None:
        request = _decode(self.body, _whole)["request"]
        self.old, self.new = (_checked(self.kind, field, request[field]) for field in ("oldObject", "object"))

    @property
    def title(self) -> str:
        return printable(str(Ref.to(self.about, self.old or self.new)))


_outlined, _whole = msgspec.json.Decoder(_Envelope), msgspec.json.Decoder()


def _decode(body: bytes, decoder: "msgspec.json.Decoder[Any]") -> Any:
    try:
        return decoder.decode(body)
    except ValueError as error:
        raise BadReview(excerpt(str(error))) from None
    except RecursionError:
        raise BadReview(TOO_DEEP) from None


def parse(body: bytes) -> Review:
    request = _decode(body, _outlined).request
    named = request.kind or _GroupKind()
    kind = KINDS.get(named.kind)
    if kind and named.group not in (None, kind.resource.group):
        kind = None  # OpenKruise has a StatefulSet too
    return Review(
        request.uid,
        request.user_info or User(),
        request.options.field_manager if request.options else "",
        bool(request.dry_run),
        kind,
        kind.resource if kind else Resource(f"{named.group or ''}/", named.kind, ""),
        _checked(kind, "object", request.object) if request.operation in ("CREATE", "UPDATE") else {},
        _checked(kind, "oldObject", request.old_object) if request.operation == "UPDATE" else {},
        body,
    )


def _checked(kind: Kind[Any] | None, field: str, workload: Json) -> Json:
    if kind:
        try:
            kind.rules.check_shape(workload)
        except ValueError as error:
            raise BadReview(f"request.{field} is no {kind.resource.kind}: {error}") from None
    return workload or {}


def encode(review: Review, response: Json) -> bytes:
    response["uid"] = review.uid
    return msgspec.json.encode({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})


def allow(warnings: Sequence[str] = ()) -> Json:
    if len(warnings) > _MAX_WARNINGS:  # the API server drops the last ones past 4 KiB, and those matter most
        warnings = [*warnings[:4], f"... and {len(warnings) - 7} more differences.", *warnings[-3:]]
    return {"allowed": True, "warnings": warnings} if warnings else {"allowed": True}


def rewrite(incoming: Json, admitted: Json, warnings: Sequence[str]) -> Json:
    try:
        operations = jsonpatch.make_patch(incoming, admitted).patch
    except RecursionError:
        raise BadReview(TOO_DEEP) from None
    patch = {"patchType": "JSONPatch", "patch": base64.b64encode(msgspec.json.encode(operations)).decode()}
    return allow(warnings) | (patch if operations else {})


def refuse(asked: Review, status: int, message: str, causes: Sequence[Cause] = ()) -> Json:
    details: Json = {
        "group": asked.about.group,
        "kind": asked.about.kind,
        "name": name_of(asked.old or asked.new),
        "causes": [{"reason": cause.reason, "field": cause.field, "message": cause.text} for cause in causes],
    }
    if status == 429:
        details["retryAfterSeconds"] = 1
    return {
        "allowed": False,
        "status": {"code": status, "reason": _REASONS[status], "message": message, "details": details},
    }
