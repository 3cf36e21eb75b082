"""Reading Helm's records, whatever their size."""

import tracemalloc

import pytest

from tests.support.objects import helm_record
from unstuck.kube import helm_records
from unstuck.kube.resources import SECRET


def test_a_manifest_is_read_whole():
    assert helm_records.manifest(helm_record(1, "deployed", manifest="kind: Süß\n"), SECRET) == "kind: Süß\n"


def test_a_huge_manifest_is_refused_before_it_is_decoded():
    size = 30 << 20
    # One character outside the first plane makes Python spend four bytes on each.
    record = helm_record(1, "deployed", manifest="#" * size + "\N{ROCKET}")
    tracemalloc.start()
    try:
        with pytest.raises(helm_records.Unreadable, match="manifest is larger than 8 MiB"):
            helm_records.manifest(record, SECRET)
        assert tracemalloc.get_traced_memory()[1] < 3 * size
    finally:
        tracemalloc.stop()
