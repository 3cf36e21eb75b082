"""Selector changes of Deployments and DaemonSets whose pods really serve, and take a while to stop."""

from tests.node.installation import PATIENCE_SECONDS, eventually, is_ready, logs_of
from tests.node.programs import python_pod
from tests.support.objects import obj
from tests.support.workloads import Workload
from unstuck.kube.resources import POD

# As a well-made server does, it goes on serving for a moment, until kube-proxy has stopped sending it requests.
_SERVER = """
import http.server, os, signal, sys, threading
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(sys.argv[1].encode())
    def log_message(self, *_):
        pass
signal.signal(signal.SIGTERM, lambda *_: threading.Timer(6, os._exit, [0]).start())
http.server.ThreadingHTTPServer.server_bind = http.server.socketserver.TCPServer.server_bind  # which asks no DNS
http.server.ThreadingHTTPServer(("", 8080), Handler).serve_forever()
"""
_CLIENT = """
import sys, time, urllib.request
for _ in range(20000):
    try:
        print(urllib.request.urlopen(f"http://{sys.argv[1]}", timeout=10).read().decode(), flush=True)
    except OSError as error:
        print("failed:", error, flush=True)
    time.sleep(0.02)
"""
BEFORE, AFTER = {"app": "web", "version": "1"}, {"app": "web", "version": "2", "component": "server"}


def deploy(pytestconfig, web, selector):
    manifest, probe = web.manifest(selector), {"tcpSocket": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 10}
    manifest["spec"]["template"]["spec"] = python_pod(pytestconfig, _SERVER, selector["version"], readinessProbe=probe)
    web.space.apply(manifest)
    web.space.cluster.run("unstuck", "status", "-n", web.space.name, "--wait", f"--timeout={PATIENCE_SECONDS}s")
    web.settle(manifest, PATIENCE_SECONDS)


def change_there_and_back(pytestconfig, web):
    web.accept()
    with web.keeping_its_strategy():
        for selector in (AFTER, BEFORE):
            pods = web.pods()
            deploy(pytestconfig, web, selector)
            assert pods.isdisjoint(web.pods())


def test_no_request_to_a_deployment_fails_while_its_selector_changes(pytestconfig, space):
    web, ports = Workload(space), [{"port": 80, "targetPort": 8080}]
    address = space.create(obj("v1", "Service", "web", spec={"selector": {"app": "web"}, "ports": ports}))["spec"][
        "clusterIP"
    ]
    deploy(pytestconfig, web, BEFORE)
    spec = python_pod(pytestconfig, _CLIENT, address) | {"restartPolicy": "Never", "terminationGracePeriodSeconds": 0}
    space.create(obj("v1", "Pod", "client", spec=spec))
    eventually(lambda: is_ready(space.api.get(POD, space.name, "client")), "the client to start")

    def answers():
        return logs_of(space, "client", "python").splitlines()

    eventually(lambda: answers()[-20:] == ["1"] * 20, "the Service to answer")
    start = len(answers())
    change_there_and_back(pytestconfig, web)
    during = answers()[start:]
    print(f"{len(during)} requests, of which {during.count('2')} reached the new pods")
    assert set(during) == {"1", "2"} and during[-1] == "1"


def test_a_recreate_deployment_never_runs_old_and_new_pods_together(pytestconfig, space):
    deploy(pytestconfig, web := Workload(space, "recreate"), BEFORE)
    change_there_and_back(pytestconfig, web)


def test_a_node_never_holds_two_pods_of_a_daemon_set(pytestconfig, space):
    deploy(pytestconfig, web := Workload(space, "daemon"), BEFORE)
    change_there_and_back(pytestconfig, web)
