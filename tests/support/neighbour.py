"""Somebody else's mutating webhook, which fills in claim templates as a policy engine does."""

import base64
import json
import ssl
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.objects import obj
from tests.support.sets import db
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.objects import dig, with_value
from unstuck.kube.resources import MUTATING_WEBHOOKS
from unstuck.kube.statefulset import claim_templates
from webhook import authorities


def _handler(path, value):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            filled = [with_value(one, path, dig(one, *path) or value) for one in claim_templates(request["object"])]
            patch = json.dumps([{"op": "add", "path": "/spec/volumeClaimTemplates", "value": filled}]).encode()
            response = {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(review | {"response": response | {"uid": request["uid"]}}).encode())

        def log_message(self, *_):
            pass

    return Handler


@contextmanager
def filling_in(space, path, value, name, operations=("CREATE", "UPDATE"), reinvocation="Never"):
    """The API server calls webhook configurations in the order of their names."""
    (authority,) = authorities.renewed([], time.time(), 3600)
    pair, file = authorities.leaf(authority, ["localhost"], time.time()), space.folder / "neighbour.pem"
    file.write_bytes(pair.certificate + pair.key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    with ThreadingHTTPServer(("127.0.0.1", 0), _handler(path, value)) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        webhook = {
            "name": "fill.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "reinvocationPolicy": reinvocation,
            "clientConfig": {
                "url": f"https://localhost:{server.server_port}/",
                "caBundle": authorities.bundle([authority]),
            },
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": space.name}},
            "rules": [
                {"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["statefulsets"], "operations": operations}
            ],
        }
        space.api.create(obj(MUTATING_WEBHOOKS.api_version, MUTATING_WEBHOOKS.kind, name, webhooks=[webhook]))
        try:
            trial, probe = ("create", "--dry-run=server", "-o=json"), db(name="probe")
            wait_for(
                lambda: dig(claim_templates(json.loads(space.kubectl(*trial, manifest=probe).stdout))[0], *path),
                "the neighbour to be called",
            )
            yield
        finally:
            space.api.delete(MUTATING_WEBHOOKS, "", name)
            server.shutdown()
