"""Client-side and server-side apply. Each gives the stored object, or raises `Rejected` with the client's words."""

import json

from unstuck.changes.kinds import KINDS
from unstuck.kube.objects import name_of


class Rejected(Exception):
    pass


def client_side(space, manifest):
    done = space.apply(manifest, "--output=json", check=False)
    if done.returncode:
        # kubectl repeats the whole patch before it says what is wrong.
        raise Rejected(done.stderr.rpartition('for: "STDIN": ')[2])
    return json.loads(done.stdout)


def server_side(space, manifest, **more):
    """The request that `kubectl apply --server-side` sends, without the cost of starting kubectl."""
    kube = space.api.kube

    async def send():
        url = kube.credentials.server + KINDS[manifest["kind"]].resource.path(space.name, name_of(manifest))
        headers = {
            "Authorization": await kube.credentials.authorization(),
            "Content-Type": "application/apply-patch+yaml",
        }
        params = {"fieldManager": "kubectl", "force": "false", **more}
        async with kube.session.patch(url, params=params, headers=headers, data=json.dumps(manifest)) as response:
            return response.ok, await response.json()

    ok, body = space.api.call(send())
    if not ok:
        raise Rejected(body["message"])
    return body


def argo_cd(space, manifest):
    return server_side(space, manifest, fieldManager="argocd-controller", force="true")
