"""Telling whether a kubelet has applied an `fsGroup` to the files of a replica that runs."""

from tests.node.processes import processes_of
from unstuck.kube.objects import uid_of


def file_that_fs_group_would_change(database, replica):
    """Gives a function that tells whether it and the volume's root are as they were.

    Only from the node can the root be made one at which even the policy `OnRootMismatch` goes on to the files.
    """
    root = processes_of(uid_of(database.pod(replica)))[0] / "root" / "data"
    database.execute(replica, "sh", "-c", "umask 077; echo > /data/private")
    root.chmod(0o775)

    def state():
        return [(found.st_gid, found.st_mode) for found in (root.stat(), (root / "private").stat())]

    before = state()
    return lambda: state() == before
