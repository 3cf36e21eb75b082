"""The anchor of a copy between nodes: rsync over ssh, from a pod beside the replica to a pod on another node."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tests.node.harness.node import HOST_LABEL, NODES
from tests.support.space import is_up
from tools.benchmarks.moves.replica import Replica, seconds_in_pod
from tools.benchmarks.moves.timeline import DATA
from unstuck.demo.cluster.processes import wait_for
from unstuck.kube.objects import Json, text_at
from unstuck.kube.resources import POD

_SERVER, _CLIENT, _PORT = "sshd", "ssh", 2222
_MAKE_KEY = "ssh-keygen -q -t ed25519 -N '' -f /tmp/key; cat /tmp/key.pub"
_SERVE = (
    f'echo "$1" > /tmp/admitted; /usr/sbin/sshd -f /dev/null -E /tmp/log -h /tmp/key -p {_PORT} '
    "-o AuthorizedKeysFile=/tmp/admitted -o StrictModes=no -o PidFile=none"
)
# With ssh's default cipher. The status 24 means that the database has removed a file meanwhile.
_COPY = (
    f"rsync -aHAXS --numeric-ids -e 'ssh -F none -p {_PORT} -i /tmp/key -o UserKnownHostsFile=/tmp/known' "
    '"[$1]:/data/" /copy/files || [ $? = 24 ]'
)
_UNCACHE = "find /data -size +1M -exec dd if={} iflag=nocache count=0 status=none ';' || true"


@contextmanager
def ready_to_copy(replica: Replica, claim: str) -> Iterator[Callable[[], float]]:
    """Gives what copies the replica's files to this new claim, and tells its seconds."""
    space, elsewhere = replica.space, next(one.name for one in NODES if one.name != replica.node)

    def run(pod: str, script: str, *arguments: str) -> str:
        return space.kubectl("exec", pod, "--", "sh", "-ec", script, "sh", *arguments).stdout.strip()

    def pods() -> list[Json]:
        return [space.api.get(POD, space.name, name) for name in (_SERVER, _CLIENT)]

    replica.create_pod(_SERVER, ["sleep", "infinity"], {"data": DATA})
    replica.create_pod(_CLIENT, ["sleep", "infinity"], {"copy": claim}, {"nodeSelector": {HOST_LABEL: elsewhere}})
    wait_for(lambda: all(map(is_up, pods())), "the pods of ssh to start")
    address = text_at(pods()[0], "status", "podIP")
    run(_CLIENT, 'echo "$1" > /tmp/known', f"[{address}]:{_PORT} {run(_SERVER, _MAKE_KEY)}")
    run(_SERVER, _SERVE, run(_CLIENT, _MAKE_KEY))
    yield lambda: seconds_in_pod(space, _CLIENT, _COPY, address)
    run(_SERVER, _UNCACHE)  # or the next move would find all in memory
    for name in (_SERVER, _CLIENT):
        space.api.delete(POD, space.name, name)
    wait_for(lambda: not any(pods()), "the pods of ssh to go")
