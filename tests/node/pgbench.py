"""pgbench's load on one replica, and the checks that a copy with a stale or a missing block would fail."""

from tests.node.installation import eventually, is_ready

RATE = 100  # transactions a second
# pgbench ends when it loses the server. Without --no-vacuum, each start would empty the history.
_CLIENT = f"""
while true; do
  pgbench --no-vacuum --rate={RATE} --client=4 --time=86400 --host="$1" || sleep 0.25
done
"""
# Each transaction adds the same amount to all four. One statement sees one snapshot, so the load may go on.
_SUMS = """
select (select sum(abalance) from pgbench_accounts), (select sum(tbalance) from pgbench_tellers),
  (select sum(bbalance) from pgbench_branches), (select sum(delta) from pgbench_history)
"""


class Pgbench:
    def __init__(self, database, replica):
        self._database, self._replica = database, replica

    def _run(self, program, *arguments, **more):
        return self._database.space.kubectl("exec", self._replica, "--", program, "--host=/tmp", *arguments, **more)

    def start(self, scale):
        self._run("pgbench", "--initialize", "--quiet", f"--scale={scale}")
        self._database.create_client("pgbench", _CLIENT, [self._replica])
        eventually(lambda: is_ready(self._database.pod("pgbench")), "pgbench to start")
        eventually(self.transactions, "pgbench's first transaction")

    def transactions(self, last_seconds=86400):
        recent = f"mtime > localtimestamp - interval '{last_seconds} seconds'"
        return int(*self._database.query(self._replica, f"select count(*) from pgbench_history where {recent}"))

    def corruption(self):
        """What pg_amcheck finds, or an empty text."""
        done = self._run("pg_amcheck", "--install-missing", "--heapallindexed", "--jobs=2", "postgres", check=False)
        return f"status {done.returncode}: {(done.stdout + done.stderr)[:1000]}" if done.returncode else ""

    def imbalance(self):
        """The sums if they differ, or an empty text."""
        sums = self._run("psql", "--no-align", "--tuples-only", "-c", _SUMS).stdout.strip().split("|")
        return f"accounts, tellers, branches and history sum to {', '.join(sums)}" if len(set(sums)) > 1 else ""
