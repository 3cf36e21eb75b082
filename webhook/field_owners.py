"""/field-owners: leave the fields that the auditor writes with the owners that it names.

The API server gives every field that a request changes to that request's field manager, and only admission can undo
that within the same write. A second request would leave a moment in which a server-side apply conflicts with the
auditor, or fails to remove what its manifest no longer has.
"""

from unstuck.kube import managed_fields
from unstuck.kube.objects import Json
from webhook import review
from webhook.review import Review


async def answer(asked: Review) -> Json:
    if asked.kind and (admitted := managed_fields.unpacked(asked.new)):
        return review.rewrite(asked.new, admitted, ())
    return review.allow()
