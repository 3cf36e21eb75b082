"""Starting the daemons from a process that has already imported them.

The tests start a daemon over 100 times, and nearly all the CPU time of a start goes to imports. This server imports
them once, and forks for each start. A daemon still has its own process, arguments,
environment and log. The demo's test and those of the command line start the daemons the ordinary way.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from unstuck.demo.cluster import processes

_PYTHON = [sys.executable, "-m", "unstuck"]
_MODULES = {"auditor": "auditor.service", "webhook": "webhook.server"}


class Forked:
    """What the tests use of subprocess.Popen. Only the server, as the parent, can collect the exit status."""

    def __init__(self, ask, request):
        self._ask, self._lock = ask, threading.Lock()
        self.pid, self.returncode = ask(request), None

    def poll(self):
        with self._lock:
            if self.returncode is None:
                self.returncode = self._ask({"poll": self.pid})
        return self.returncode

    def wait(self, timeout=None):
        began = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - began > timeout:
                raise subprocess.TimeoutExpired(str(self.pid), timeout)
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        with self._lock:  # The PID can be reused as soon as the status has been collected.
            if self.returncode is None:
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@contextmanager
def forking_daemons():
    """Gives a replacement for `processes.launch`, which forks this checkout's daemons and launches all else."""
    lock, python_path = threading.Lock(), os.environ.get("PYTHONPATH")
    with subprocess.Popen(
        [sys.executable, "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        cwd=Path(__file__).parents[2],
        env=os.environ | {"KUBECONFIG": "/nonexistent"},
        start_new_session=True,
        preexec_fn=processes.die_with_parent,
    ) as server:

        def ask(request):
            with lock:
                print(json.dumps(request), file=server.stdin, flush=True)
                return json.loads(server.stdout.readline())

        def launch(arguments, log, env, cwd):
            words = list(map(str, arguments))
            is_daemon = any(words[:4] == [*_PYTHON, name] for name in _MODULES)
            # With another folder or PYTHONPATH, the command may stand for the code of another release.
            if not is_daemon or cwd or env.get("PYTHONPATH") != python_path:
                return processes.launch(arguments, log, env, cwd)
            log.touch()
            return Forked(ask, {"arguments": words[3:], "log": str(log), "env": dict(env)})

        yield launch


def _serve():
    """Returns only in a child, with the request that it was forked for."""
    for line in sys.stdin:
        request = json.loads(line)
        if "poll" in request:
            ended, status = os.waitpid(request["poll"], os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        elif not (answer := os.fork()):
            return request
        print(json.dumps(answer), flush=True)
    sys.exit()


def _become_daemon(request):
    os.setsid()
    processes.die_with_parent()
    with open(os.devnull) as nothing, open(request["log"], "ab") as log:
        for number, file in enumerate((nothing, log, log)):
            os.dup2(file.fileno(), number)
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv[1:] = request["arguments"]
    runpy.run_module("unstuck", run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    for module in ("unstuck.cli.main", "unstuck.kube.transport", *_MODULES.values()):
        importlib.import_module(module)
    gc.freeze()  # Otherwise a child's first collection would copy every page that it shares with the server.
    _become_daemon(_serve())
