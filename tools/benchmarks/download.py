"""The baseline of an audit: the same lists in the same pages, all at once as an audit asks for them, and unread."""

import asyncio
import re
from pathlib import Path

import uvloop

from unstuck.audit import evaluation
from unstuck.audit.cache import Cache
from unstuck.audit.checks import CHECKS
from unstuck.audit.feeds import feeds_of
from unstuck.audit.reader import Reader
from unstuck.changes import blocked as blocked_changes
from unstuck.config.model import Config
from unstuck.demo.cluster.control_plane import Cluster
from unstuck.kube.client import Kube, Query, connect
from unstuck.kube.installation import Installation

_CONTINUE = re.compile(rb'"continue":"([^"]+)"')


def _queries_of_an_audit(kube: Kube, config: Config) -> list[Query]:
    inputs = [source for check in CHECKS for source in evaluation.inputs_of(check, config)]
    feeds, reader = feeds_of(Cache((*inputs, *blocked_changes.INPUTS))), Reader(kube, Installation())
    return [reader.query(feed, feed.selection.resource) for feed in feeds if not feed.selection.custom]


async def _size_of(kube: Kube, query: Query) -> int:
    size, token = 0, ""
    while True:
        page = await kube.raw_page(query, token)
        size += len(page)
        if not (more := _CONTINUE.search(page, 0, 4096)):
            return size
        token = more[1].decode()


def download(kubeconfig: Path, what: Config | list[Query]) -> int:
    """Takes these lists, or those of an audit under this config. Returns the number of bytes."""

    async def all_at_once() -> int:
        async with connect(str(kubeconfig)) as kube:
            queries = what if isinstance(what, list) else _queries_of_an_audit(kube, what)
            return sum(await asyncio.gather(*(_size_of(kube, query) for query in queries)))

    return uvloop.run(all_at_once())


def without_gzip(cluster: Cluster) -> Path:
    """A kubeconfig."""
    path = cluster.kubeconfig_for("without-gzip")
    cluster.run("kubectl", "config", "set", "clusters.test.disable-compression", "true", f"--kubeconfig={path}")
    return path
