"""--calls on async functions. The full tests have the other runtimes and releases."""

import sqlite3

from harness.async_calls import COUNTS, SCRIPT, check_coroutines, check_python
from harness.calls import calls_of, trace
from harness.reports import report, summary_of
from harness.snakes import PYTHON
from harness.traces import Trace


def test_python_and_its_replay(host):
    live = check_python(host, PYTHON)
    assert "coroutines" not in live.summary and summary_of(host, "run.pbpf") == live.summary
    report(host, "run.pbpf", "-o", "trace.json", "-o", "run.sqlite")
    spans = Trace(host.directory / "trace.json").spans_of("call")
    assert len(spans) == sum(live.column("calls").values())
    assert all(len(span.path) == 1 and "waiting_ns" in span.arguments for span in spans)
    query = "SELECT sum(running_ns), sum(waiting_ns) FROM calls WHERE name = 'handle'"
    split = sqlite3.connect(host.directory / "run.sqlite").execute(query).fetchone()
    assert split == (live["handle"]["running_ns"], live["handle"]["waiting_ns"])
    table = report(host, "run.pbpf").stdout
    assert "RUNNING" in table and "SELF" not in table


def test_calls_that_are_only_summed_keep_their_split(host):
    traced = trace(host, "--slower-than", "1h", *calls_of(*COUNTS), "--", PYTHON, SCRIPT)
    assert traced.column("calls") == COUNTS and not traced.summary["slowest_calls"]
    assert traced["block"]["running_ns"] == traced["block"]["total_ns"]
    assert 0 < traced["handle"]["running_ns"] < traced["handle"]["total_ns"]


def test_cpp(host, build):
    check_coroutines(host, build("awaits.cpp", "-std=c++20", compiler="g++"))


def test_a_function_in_machine_code_needs_no_coroutine_hooks(host):
    listed = host.profbpf("--calls", "fsync", "--list", "--", PYTHON, SCRIPT).stdout
    assert "fsync" in listed and "python" not in listed


def test_an_ordinary_function_has_no_split(host, build):
    traced = trace(host, "--calls", "work", "--", build("awaits.cpp", "-std=c++20", compiler="g++"))
    for row in (traced["work"], *traced.slowest("work")):
        assert (row["running_ns"], row["waiting_ns"]) == (None, None)
    assert "RUNNING" not in report(host, "run.pbpf").stdout
