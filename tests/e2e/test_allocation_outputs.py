"""What a recording of allocations becomes."""

import json
import re
import sqlite3

import pytest

from harness.heaps import Heap, follow_heap
from harness.reports import PPROF, column, dump_of, report, summary_of
from harness.traces import Trace


@pytest.fixture
def leak(host, build):
    return follow_heap(host, build("blocks.c", "-D_GNU_SOURCE"), "leak")


def test_a_replay_equals_its_run(host, leak):
    assert summary_of(host, "run.pbpf") == leak.summary
    table = report(host, "run.pbpf").stdout
    assert all(part in table for part in ("Leak suspects", "over time", "Lost: nothing", "####"))
    assert report(host, "run.pbpf", "--format", "csv").stdout.startswith("name,file,line,allocs,")
    stacks = summary_of(host, "run.pbpf", "--view", "allocation_stacks")["allocation_stacks"]
    assert sorted(row["allocs"] for row in stacks if row["name"] == "cached") == [100, 300]
    for view in ("allocation_stacks", "sizes", "lifetimes"):
        assert "none" not in report(host, "run.pbpf", "--view", view).stdout


def test_a_free_goes_with_its_block(host, build):
    follow_heap(host, build("blocks.c", "-D_GNU_SOURCE"), "cases")
    events = [e for e in dump_of(host, "run.pbpf", "--function", "handed_over") if "size" in e]
    made, freed = events[0], events[100]
    assert (made["kind"], made["size"], made["space"]) == ("allocation", 48, "heap")
    assert (freed["address"], freed["owner_tid"]) == (made["address"], made["tid"])
    assert freed["tid"] != made["tid"] and freed["age_ns"] == freed["time_ns"] - made["time_ns"]
    own = Heap(summary_of(host, "run.pbpf", "--thread", made["tid"]))
    assert own.figures("handed_over") == (100, 4800, 100, 0, 0)
    assert not Heap(summary_of(host, "run.pbpf", "--thread", freed["tid"])).rows("handed_over")


def test_a_range_of_time(host, leak):
    run, *events = dump_of(host, "run.pbpf", "--function", "queued")
    made = [event["time_ns"] - run["time_ns"] for event in events if event["kind"] == "allocation"]
    late = Heap(summary_of(host, "run.pbpf", "--from", f"{made[180]}ns"))
    assert late.figures("queued") == (120, 240000, 110, 10, 20000) and not late.rows("table")


def test_each_type(host, leak):
    files = ["-o", "out.folded", "-o", "out.svg", "-o", "out.pb.gz"]
    for kind, unit, queued in [
        ("alloc_space", "bytes", 600000),
        ("alloc_objects", "objects", 300),
        ("inuse_space", "bytes", 20000),
        ("inuse_objects", "objects", 10),
    ]:
        summary = summary_of(host, "run.pbpf", "--type", kind, *files)
        assert column(summary["functions"], f"self_{unit}")["queued"] == queued
        assert f";play_leak_[i];queued {queued}\n" in host.read("out.folded")
        assert ("kB" in host.read("out.svg")) == (unit == "bytes")


def test_pprof_has_all_four_beside_cpu_time(host, build):
    host.profbpf("--alloc", "-o", "out.pb.gz", "--", build("blocks.c", "-D_GNU_SOURCE"), "leak")
    raw = host.shell(f"{PPROF} -raw out.pb.gz").stdout
    assert (
        "samples/count cpu/nanoseconds[dflt] alloc_objects/count alloc_space/bytes"
        " inuse_objects/count inuse_space/bytes"
    ) in raw
    # A CPU sample can fall on the same stack.
    assert re.search(r"\b\d+ +\d+ +300 +600000 +10 +20000:", raw)
    report(host, "out.pb.gz")


def test_the_trace_and_the_database(host, leak):
    report(host, "run.pbpf", "-o", "trace.json", "-o", "run.sqlite")
    held = [event["args"]["bytes"] for event in Trace(host.directory / "trace.json").named("heap")]
    assert max(held) == leak.total["peak_bytes"] and held[-2:] == [leak.total["live_bytes"], 0]
    query = "select kind, count(*), sum(bytes) from blocks group by kind"
    assert sqlite3.connect(host.directory / "run.sqlite").execute(query).fetchall() == [
        ("allocation", leak.total["allocs"], leak.total["bytes"]),
        ("free", leak.total["frees"], leak.total["bytes"] - leak.total["live_bytes"]),
    ]


def test_collections_in_a_trace(host, build):
    heap = follow_heap(host, build("goheap", "-ldflags=-s -w"), "cases", options=["-o", "t.json"])
    paths = [span.path for span in Trace(host.directory / "t.json").spans_of("gc")]
    assert paths.count(("GC",)) == column(heap.summary["gc"], "count")["cycles"]
    assert paths.count(("GC", "GC pause")) == 2 * paths.count(("GC",))


def test_missing_events_make_leaks_unsure(host, leak):
    path = host.directory / "run.pbpf"
    assert not leak.total["leaks_unsure"]
    path.write_bytes(path.read_bytes()[:-5])
    assert Heap(summary_of(host, path)).total["leaks_unsure"]
    assert "leak figures are unsure" in report(host, path).stdout


def test_diff(host, build):
    for name, pairs in ("few", 1000), ("many", 3000):
        options = ["-o", f"{name}.pbpf"]
        follow_heap(host, build("blocks.c", "-D_GNU_SOURCE"), "hoard", pairs, options=options)
    compared = host.profbpf("diff", "few.pbpf", "many.pbpf", "--type=inuse_space", "--format=json")
    diff = json.loads(compared.stdout)
    worst = diff["functions"][0]["self"]
    assert (diff["unit"], diff["normalize"], worst["verdict"]) == ("bytes", "none", "worse")
    assert (worst["before"], worst["after"]) == (16000, 48000)
    assert "+32.0 kB" in host.profbpf("diff", "few.pbpf", "many.pbpf").stdout
