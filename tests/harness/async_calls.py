"""What --calls must find in the scenes of workloads/async_calls.py, in any language."""

from harness import WORKLOADS
from harness.bounds import Between
from harness.calls import MS, calls_of, trace
from harness.coroutines import line_of

SCRIPT = WORKLOADS / "async_calls.py"
COUNTS = {"handle": 4, "block": 1, "repeat": 1, "doomed": 1, "hang": 1}


def check_scenes(traced, measured, prefix=""):
    """A call lasts at least as long as it says itself, and no longer than its caller waited."""
    rows = {name: traced[prefix + name] for name in COUNTS}
    assert {name: row["calls"] for name, row in rows.items()} == COUNTS, traced
    assert not traced.column("untimed"), traced
    assert traced.run["lost_events"] == traced.run["lost"].get("derived_calls", 0), traced
    assert (rows["doomed"]["unwound"], rows["hang"]["unfinished"]) == (1, 1)
    assert (rows["handle"]["unwound"], rows["handle"]["unfinished"]) == (0, 0)
    for name in ("handle", "block", "repeat"):
        assert rows[name]["excess_ns"] == 0, traced
        least, most = measured.total(f"{name}.inside"), measured.total(name)
        assert rows[name]["total_ns"] == Between(least, most), traced
    assert all(row["running_ns"] + row["waiting_ns"] == row["total_ns"] for row in rows.values())
    assert rows["handle"]["running_ns"] >= measured.total("handle.running")
    assert rows["block"]["waiting_ns"] == 0 and rows["hang"]["waiting_ns"] >= 150 * MS
    doomed = rows["doomed"]
    assert Between(1, doomed["excess_ns"] + measured.total("doomed")) == doomed["total_ns"]

    slowest = sorted(traced.slowest(prefix + "handle"), key=lambda call: call["time"])
    times = zip(measured["handle.inside"], measured["handle"], strict=True)
    assert [call["duration_ns"] for call in slowest] == [Between(*pair) for pair in times]
    assert all(call["waiting_ns"] > 0 and call["running_ns"] >= 4 * MS for call in slowest)


def check_python(host, python, *arguments, options=()):
    patterns = calls_of(*COUNTS, "Shop.*", "async_calls.py:brief")
    traced = trace(host, *options, *patterns, "--", python, SCRIPT, *arguments)
    check_scenes(traced, host.measured())
    assert (traced["Shop.fail"]["calls"], traced["Shop.fail"]["unwound"]) == (1, 1)
    assert traced["brief"]["calls"] == 3
    assert traced["handle"]["line"] == line_of(SCRIPT, "def handle")
    slowest = traced.slowest("handle")[0]
    assert slowest["await_line"] == line_of(SCRIPT, "# the await")
    assert slowest["stack"] == ["main", "serve", "handle"]
    assert traced.run["lost"]["derived_calls"] == 1 and "calls" in traced.run["lower_bounds"]
    return traced


def check_coroutines(host, program):
    """The scenes of workloads/coroutines.h, in which each call is a coroutine."""
    traced = trace(host, *calls_of("leaf", "parent", "failing", "forever"), "--", program)
    measured = host.measured()
    counts = {"leaf": 2, "parent": 2, "failing": 1, "forever": 1}
    traced.assert_counts(counts, unwound={"failing": 1}, unfinished={"forever": 1})
    leaf, parent = traced["leaf"], traced["parent"]
    assert leaf["total_ns"] >= measured.total("leaf") + 2 * 49 * MS
    assert leaf["running_ns"] == Between(measured.total("leaf"), leaf["total_ns"] - 1)
    assert parent["total_ns"] >= measured.total("parent") + leaf["total_ns"]
    assert parent["total_ns"] < traced["forever"]["total_ns"] - measured.total("hog")
    assert "coroutines" not in traced.summary
