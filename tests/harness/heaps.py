"""Runs with --alloc, and what workloads/blocks.c and workloads/goheap come to."""

from collections import Counter

import pytest

from harness.bounds import sampled
from harness.calls import trace
from harness.reports import dump_of

FIGURES = ("allocs", "bytes", "frees", "live_allocs", "live_bytes")
CASES = {
    "plain": (1000, 100000, 1000, 0, 0),
    "zeroed": (10, 2100, 0, 10, 2100),
    "aligned": (3, 1178, 2, 1, 50),
    "large": (1, 64 << 20, 1, 0, 0),
    "resized": (5, 1000271, 5, 0, 0),
    "failing": (0, 0, 0, 0, 0),
    "copied": (1, 12, 1, 0, 0),
    "handed_over": (100, 4800, 100, 0, 0),
    "pooled": (8, 128, 5, 3, 48),
}
MAPPINGS = {"map_pages": (3, 18 * 4096, 2, 1, 7 * 4096), "mapped": (1, 30 * 4096, 0, 1, 30 * 4096)}
# The kernel counts a process's pages in steps. Before 6.2, one can hold all of a program's start.
GROWTH_STEP = 2 << 20


class Heap:
    def __init__(self, summary, process=None):
        self.summary, self.run, self.process = summary, summary["run"], process
        self.total = self.run["heap"]

    def rows(self, name, section="allocations"):
        return [row for row in self.summary[section] if row["name"] == name]

    def figures(self, name, section="allocations"):
        """Of all the function's lines."""
        return tuple(sum(row[key] for row in self.rows(name, section)) for key in FIGURES)

    def bytes(self, name, key="bytes"):
        return sum(row[key] for row in self.rows(name))

    def names(self, section):
        return [row["name"] for row in self.summary[section]]


def follow_heap(machine, *command, mode="exact", options=(), **more):
    traced = trace(machine, f"--alloc={mode}", *options, "--", *command, **more)
    return Heap(traced.summary, traced.process)


def check_cases(heap):
    assert {name: heap.figures(name) for name in CASES} == CASES
    assert heap.figures("emptied") in [(1, 77, 1, 0, 0), (2, 77, 2, 0, 0)]
    assert {name: heap.figures(name, "mappings") for name in MAPPINGS} == MAPPINGS
    assert not heap.rows("large", "mappings")
    assert heap.run["lost_events"] == 0 and heap.total["complete_stacks"] == heap.total["stacks"]


def check_growth(machine, heap):
    for name in ("touched", "touched_in_part"):
        resident = machine.measured().total(name)
        assert heap.bytes(name) == pytest.approx(resident, abs=GROWTH_STEP)


def rounded_bytes(blocks, classes):
    """As Go counts them: by size class or page, and tiny ones by the block that they share."""
    tiny = {int(b["address"], 16) // 16 for b in blocks if b["size"] < 16 and not b["has_pointers"]}
    sizes = Counter(b["size"] for b in blocks if b["size"] >= 16 or b["has_pointers"])
    return 16 * len(tiny) + sum(
        count * min((c for c in classes if c >= size), default=-(-size // 8192) * 8192)
        for size, count in sizes.items()
    )


def check_go_cases(host, program):
    heap = follow_heap(host, program, "cases")
    (mallocs, total), (cycles, paused, queued), classes = (
        [int(word) for word in line.split()] for line in heap.process.stdout.splitlines()
    )
    assert heap.figures("main.linked") == (1000, 48000, 0, 1000, 48000)
    assert heap.figures("main.dropped") == (500, 404000, 500, 0, 0)
    assert heap.figures("main.sliced") == (10, 800000, 10, 0, 0)
    assert heap.figures("main.tiny")[:2] == (800, 1600) and heap.figures("main.tiny")[2] > 780
    assert heap.figures("main.finalized") == (1, 48, 0, 1, 48)
    types = {(r["name"], r["is_array"], r["has_pointers"]): r for r in heap.summary["types"]}
    assert types["main.node", False, True]["allocs"] == 1001
    assert types["int64", True, False]["bytes"] >= 800000

    own = {f"main.{name}" for name in ("linked", "dropped", "sliced", "tiny")}
    blocks = [
        event
        for event in dump_of(host, "run.pbpf")
        if event["kind"] == "allocation"
        and event["space"] == "heap"
        and own & {frame["name"] for frame in event["stack"]}
    ]
    assert len(blocks) == pytest.approx(mallocs, abs=10)
    assert rounded_bytes(blocks, classes) == pytest.approx(total, rel=0.005)

    gc = {row["name"]: row for row in heap.summary["gc"]}
    assert (gc["cycles"]["count"], gc["pauses"]["count"]) == (cycles, 2 * cycles)
    # A thread can wait for a CPU between the probe and Go's own look at the clock.
    assert 0 < gc["pauses"]["total_ns"] < 1.2 * paused + 1e6 + queued
    assert heap.summary["gc_lifetimes"][0]["from_cycles"] == 1
    stacks = heap.figures("main.deep", "mappings")
    assert stacks[0] == stacks[2] >= 5 and stacks[1] > 800000 and heap.run["lost_events"] == 0


def check_go_shares(host, program, method):
    heap = follow_heap(host, program, "shares", mode="sampled", options=["--sample-bytes", "16K"])
    assert heap.total["methods"] == [method] and "allocations" in heap.run["estimated"]
    each = 512 << 10 if method == "go_profile" else 16 << 10
    assert heap.bytes("main.garbage") == sampled(768e6, each)
    # The last block is live, and so are the runtime's own for each thread that a collection starts.
    assert heap.bytes("main.garbage", "live_bytes") <= sampled(100e3, each).most
    assert heap.bytes("main.kept", "live_bytes") == sampled(48e6, each)
