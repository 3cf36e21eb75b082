"""Keeping the nodes off the machine.

A kubelet believes that it owns its host: it mounts, makes cgroups, and writes to /var and to kernel settings. So the
cluster runs in namespaces of its own, with its files on a tmpfs. When the first process of its PID namespace ends, the
kernel ends all the others, and the mounts, the files and the network go with them. Only the cgroups need removing.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

from tests.node.harness import cgroups, commands
from unstuck.demo.cluster.processes import die_with_parent
from unstuck.errors import UnstuckError

HIDDEN = ("/run", "/var/cache", "/var/lib", "/var/log")
SCRATCH = Path("/var/lib/kube-unstuck")
# The kubelet writes each of these unless it has this value already. They belong to the whole machine.
KUBELET_SETTINGS = {
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 0,
    "kernel/panic": 10,
    "kernel/panic_on_oops": 1,
    "kernel/keys/root_maxkeys": 1_000_000,
    "kernel/keys/root_maxbytes": 25_000_000,
}
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_UNSHARE = ("unshare", "--mount", "--uts", "--ipc", "--cgroup", "--pid", "--kill-child", "--mount-proc")
# A shell that waits for its command also collects the orphans that containerd leaves to the first process.
_INIT = ("sh", "-c", '"$@"; exit $?', "init")


def exit_on_signals():
    def leave(number, _frame):
        _ignore_signals()
        sys.exit(128 + number)

    for number in _SIGNALS:
        signal.signal(number, leave)


def _ignore_signals():
    """So that a second Ctrl-C cannot cut the cleaning up short."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def exit_with(function, arguments):
    sys.stdout.reconfigure(line_buffering=True)
    try:
        sys.exit(function(arguments))
    except UnstuckError as error:
        print(f"test-node: {error}", file=sys.stderr)
        sys.exit(2)


def _calling(function, arguments):
    """These functions have no `python -m` of their own, since on the machine itself they would do harm."""
    imports = f"import sys, {__name__}, {function.__module__}"
    call = f"{__name__}.exit_with({function.__module__}.{function.__name__}, sys.argv[1:])"
    return [sys.executable, "-c", f"{imports}; {call}", *arguments]


def run(function, arguments):
    """Call it in new namespaces of every kind but the network's, and give its exit status."""
    with cgroups.new_groups(f"kube-unstuck-node-{os.getpid()}") as groups:

        def prepare():
            die_with_parent()
            cgroups.join(groups)

        # In a session of its own, so that Ctrl-C reaches only this process, which stays outside to clean up.
        command = [*_UNSHARE, *_INIT, *_calling(function, arguments)]
        child = subprocess.Popen(command, preexec_fn=prepare, start_new_session=True)
        try:
            return child.wait()
        finally:
            _ignore_signals()
            child.kill()
            child.wait()


def continue_offline(function, arguments):
    """Replace this process by a call of the function, in a new network namespace that has no way out."""
    os.execvp("unshare", ["unshare", "--net", *_calling(function, arguments)])


def hide_the_machine():
    resolver = Path("/etc/resolv.conf").resolve()
    name_servers = resolver.read_text()
    for folder in HIDDEN:
        commands.run("mount", "--no-mtab", "-t", "tmpfs", "-o", "mode=755", "node", folder)
    if not resolver.exists():  # it was a link into /run, and building the images needs it
        resolver.parent.mkdir(parents=True, exist_ok=True)
        resolver.write_text(name_servers)
    SCRATCH.mkdir()
    os.environ["TMPDIR"] = str(SCRATCH)
    cgroups.mount_own_as_root(commands.run)


def guard_kernel_settings():
    """Only the network's settings stay writable: those belong to the cluster's own namespaces."""
    for folder in ("/proc/sys", "/proc/sys/net"):
        commands.run("mount", "--bind", folder, folder)
    commands.run("mount", "-o", "remount,bind,ro", "/proc/sys")
    for name, value in KUBELET_SETTINGS.items():
        (cover := SCRATCH / name.replace("/", ".")).write_text(f"{value}\n")
        commands.run("mount", "--bind", cover, f"/proc/sys/{name}")
