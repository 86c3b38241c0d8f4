"""--calls on the async functions of each runtime and release."""

import pytest

from harness.async_calls import COUNTS, SCRIPT, check_coroutines, check_python, check_scenes
from harness.bounds import Between
from harness.calls import MS, UNLIMITED, calls_of, trace
from harness.reports import dump_of
from harness.snakes import PYTHON

DEBUG_INFO = {"CARGO_PROFILE_RELEASE_DEBUG": "true"}


@pytest.mark.parametrize(
    ("release", "arguments"), [("3.12", ["eager"]), ("3.13", []), ("3.14", []), ("3.15", [])]
)
def test_a_release_of_python(host, toolchains, release, arguments):
    python = toolchains.from_conda(f"python={release}") / "bin" / "python3"
    check_python(host, python.resolve(), *arguments)


def test_tasks_that_are_written_in_python(host):
    check_python(host, PYTHON, "python")


def test_along_with_all_coroutines(host):
    assert check_python(host, PYTHON, options=["--coro"]).summary["coroutines"]


def test_one_pattern_that_never_shows_up_is_a_warning(host):
    traced = trace(host, *calls_of("handle", "work"), "--", PYTHON, SCRIPT)
    assert traced.column("calls") == {"handle": 4}
    assert "'work' matches no function" in traced.process.stderr


def test_an_async_generator_gets_no_time(host):
    row = trace(host, "--calls", "stream", "--", PYTHON, SCRIPT)["stream"]
    assert row["untimed"] == row["calls"] and row["total_ns"] is None


def test_calls_that_are_older_than_the_attach_do_not_count(host):
    options = [*calls_of("handle", "keep_busy", "hang"), *UNLIMITED, "-d", 0.5]
    rows = {
        row["name"]: row for row in host.attach(PYTHON, [SCRIPT, "busy"], *options).summary["calls"]
    }
    assert set(rows) == {"handle", "hang"} and rows["handle"]["untimed"] == 0
    assert rows["handle"]["p50_ns"] >= 13 * MS
    assert rows["hang"]["unfinished"] == rows["hang"]["calls"]


def test_windows_give_no_time_for_calls_that_outlast_them(host):
    options = [*calls_of("hang", "brief"), "--max-overhead", 10, "-d", 2]
    summary = host.attach(PYTHON, [SCRIPT, "busy"], *options).summary
    rows = {row["name"]: row for row in summary["calls"]}
    assert "calls" in summary["run"]["estimated"]
    assert rows["brief"]["calls"] >= rows["brief"]["seen"] and rows["brief"]["waiting_ns"] == 0
    # A round of its loop takes seven hits, in later windows as in the first.
    costs = [event for event in dump_of(host, "run.pbpf") if event["kind"] == "probe_cost"]
    assert rows["brief"]["seen"] >= sum(c["hits"] for c in costs if not c["were_off"]) / 9
    assert rows["hang"]["total_ns"] is rows["hang"]["waiting_ns"] is None
    assert rows["hang"]["unfinished"] == rows["hang"]["seen"]


def test_slow_calls_keep_their_times_on_a_busy_loop(host):
    options = [*calls_of("request", "step", "stream", "brief"), "--max-overhead", 25]
    traced = trace(host, *options, "--", PYTHON, SCRIPT, "crowded")
    request, inside = traced["request"], host.measured().total("request.inside")
    assert not traced.run["estimated"] and (request["calls"], request["untimed"]) == (40, 0), traced
    assert request["total_ns"] == Between(inside, 1.05 * inside)
    assert traced["brief"]["taken_off"] and traced["stream"]["total_ns"] is None
    # Calls that follow each other at one address cannot be told apart, so they get no time.
    assert traced["step"]["untimed"] and (traced["step"]["max_ns"] or 0) < request["p50_ns"] / 2
    assert any("only the async calls that pause" in note for note in traced.run["notes"])


def test_clang(host, build):
    check_coroutines(
        host, build("awaits.cpp", "-std=c++20", "-fno-inline-functions", compiler="clang++")
    )


def test_nim(host, build):
    check_coroutines(host, build("dispatched.nim"))


def trace_rust(host, program, module):
    prefix = f"async_calls::{module}::"
    patterns = calls_of(*(prefix + name for name in [*COUNTS, "serve"]))
    traced = trace(host, *patterns, "--", program, module)
    measured = host.measured()
    check_scenes(traced, measured, prefix)
    within = sum(map(measured.total, ["before", "handle", "between", "block", "repeat", "doomed"]))
    assert traced[prefix + "serve"]["total_ns"] == Between(within, measured.total("serve"))
    return traced


@pytest.mark.parametrize("settings", [DEBUG_INFO, {}], ids=["debug info", "symbols"])
def test_rust_polls(host, toolchains, settings):
    traced = trace_rust(host, toolchains.build_crate("async_calls", **settings), "apart")
    assert not traced.run["lower_bounds"]


def test_inlined_rust(host, toolchains):
    traced = trace_rust(host, toolchains.build_crate("async_calls", **DEBUG_INFO), "inlined")
    assert traced.run["lost"] == {"derived_calls": 1}


def test_inlined_rust_needs_debug_information(host, toolchains):
    program = toolchains.build_crate("async_calls")
    listed = host.profbpf("--calls", "async_calls::inlined::handle", "--list", "--", program)
    assert "debug = true" in listed.stdout


def test_unoptimized_rust_is_not_timed_by_its_constructors(host, toolchains):
    program = toolchains.build_crate("async_calls", CARGO_PROFILE_RELEASE_OPT_LEVEL="0")
    trace_rust(host, program, "apart")
