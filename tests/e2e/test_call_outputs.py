"""The ways out for traced calls, and the options that choose which part of a run is kept."""

import csv
import json
import signal
import socket
import sqlite3
import subprocess
import time
from xml.etree import ElementTree

import pytest

from harness.bounds import Between
from harness.calls import MS, Traced, calls_of, read_lines, read_tuples, trace
from harness.reports import column, dump_of, report, summary_of
from harness.traces import Trace
from harness.waiting import wait_until


@pytest.fixture
def calls(build):
    return build("calls.c")


def read_xml(text):
    return [event.attrib for event in ElementTree.fromstring(text)]


@pytest.mark.parametrize(
    "name, read", [("tuples", read_tuples), ("jsonl", read_lines), ("xml", read_xml)]
)
def test_stream_formats(host, calls, name, read):
    options = ["--counters", "ticks,event,statement", "--stream", "out", "--stream-format", name]
    traced = trace(host, "--calls", "typed", *options, "--", calls, "statements")
    events = read(host.read("out"))
    assert [int(event["event"]) for event in events] == [1, 2, 3] and "time" not in events[0]
    assert sum(int(event["ticks"]) for event in events) == traced["typed"]["total_ns"]
    assert r'text="a \"quoted\"\n<line> é�\x1b"' in events[0]["statement"]
    assert (events[0]["kind"], events[0]["name"]) == ("call", "typed")


def test_a_stream_on_standard_output_comes_while_it_runs(host, calls):
    with host.workload(calls, "steady", 50) as target:
        command = [host.program, "--calls", "numbered", "--stream", "-", "-p", target.pid]
        with host.spawn(*command, stdout=subprocess.PIPE) as profiler:
            early = "".join(profiler.stdout.readline() for _ in range(4))
            profiler.terminate()
            events = read_tuples(early + profiler.stdout.read())
            assert profiler.wait() == 0
    assert early.startswith("# time, ticks, kind, name,")
    assert abs(events[0]["time"] / 1e9 - time.time()) < 60


def listening(host, kind):
    if kind == "unix":
        server = socket.create_server(str(host.directory / "socket"), family=socket.AF_UNIX)
        return server, "unix:socket"
    server = socket.create_server(("127.0.0.1", 0))
    return server, f"tcp:127.0.0.1:{server.getsockname()[1]}"


@pytest.mark.parametrize("kind", ["unix", "tcp"])
def test_a_stream_to_a_socket(host, calls, kind):
    server, destination = listening(host, kind)
    command = ["--calls", "tiny", "--stream", destination, "--", calls, "counting", 30]
    with server:
        trace(host, *command)
        with server.accept()[0] as connection:
            assert len(read_tuples(connection.makefile().read())) == 20
    refused = host.profbpf(*command)
    assert refused.returncode == 1 and "must be listening" in refused.stderr and not refused.stdout


def test_a_reader_that_never_reads_only_misses_events(host, build):
    server, destination = listening(host, "unix")
    options = ["--calls", "begins_with_push", "--stream", destination]
    with server:
        traced = trace(host, *options, "--", build("call_cost.c"), "begins_with_push", 210000)
        with server.accept()[0] as connection:
            received = connection.makefile().read().count("]\n")
    traced.assert_counts({"begins_with_push": 210000})
    assert received and received + traced.run["missed_by_stream"] == 210000


def test_a_reader_that_goes_away(host, calls):
    with host.workload(calls, "steady", 1000) as target:
        command = host.command_line("--calls", "numbered", "--stream", "-", "-p", target.pid)
        done = host.shell(f"({command} -d 1; echo status=$? >&2) | head -n 3")
        assert target.poll() is None
    assert len(read_tuples(done.stdout)) == 2
    assert "went away, and missed" in done.stderr and "status=0" in done.stderr


def test_slower_than_lists_few_and_counts_all(host, calls):
    options = [*calls_of("outer", "inner"), "--slower-than", "70ms", "--stream", "out"]
    traced = trace(host, *options, "--", calls, "timing", 10)
    traced.assert_counts({"outer": 10, "inner": 20})
    own = host.measured()
    assert traced["inner"]["total_ns"] == Between(own.total("in inner"), own.total("inner"))
    assert traced["outer"]["self_ns"] == traced["outer"]["total_ns"] - traced["inner"]["total_ns"]
    events, slowest = read_tuples(host.read("out")), traced.summary["slowest_calls"]
    assert len(events) == len(slowest) and min(e["ticks"] for e in events) >= 70 * MS
    assert len(events) == Between(2, sum(ns >= 70 * MS for ns in own["outer"] + own["inner"]))
    assert all("timing" in row["stack"] for row in slowest)
    assert summary_of(host, "run.pbpf")["calls"] == traced.summary["calls"]
    longest = f"{traced['outer']['max_ns'] // 1000}us"
    assert len(summary_of(host, "run.pbpf", "--slower-than", longest)["slowest_calls"]) == 1


def test_the_other_formats(host, calls):
    options = [*calls_of("outer", "inner"), "--counters", "ticks,io,statement"]
    profile = host.record(*options, "-o", "t.json", "-o", "t.sqlite", "--", calls, "timing", 3)
    traced = Traced(profile.summary)

    database = sqlite3.connect(host.directory / "t.sqlite")
    query = "SELECT name, count(*), sum(duration_ns), sum(self_ns) FROM calls GROUP BY name"
    assert set(database.execute(query)) == {
        (name, row["calls"], row["total_ns"], row["self_ns"]) for name, row in traced.rows.items()
    }
    query = """SELECT statement, io_voluntary_switches, cpu_user, function, l.value FROM calls
        JOIN stack_frames USING (stack_id) JOIN labels l USING (label_set_id)
        WHERE level = 1 ORDER BY duration_ns DESC"""
    assert database.execute(query).fetchone() == (
        "outer(milliseconds=80)",
        3,
        None,
        "rare_path",
        "/rare",
    )

    spans = Trace(host.directory / "t.json").spans_of("call")
    assert [span.path for span in spans] == [("outer",), ("outer", "inner"), ("outer", "inner")] * 3
    assert spans[3].arguments["statement"] == "outer(milliseconds=80)"
    assert spans[0].tid == spans[0].pid and spans[3].duration >= 95

    rows = list(csv.DictReader(report(host, "run.pbpf", "--format", "csv").stdout.splitlines()))
    assert [(row["name"], row["calls"]) for row in rows] == [("outer", "3"), ("inner", "6")]
    view = report(host, "run.pbpf", "--format", "csv", "--view", "slowest_calls").stdout
    assert (
        sum(row["stack"].endswith("rare_path > outer") for row in csv.DictReader(view.splitlines()))
        == 1
    )
    dumped = [event for event in dump_of(host, "run.pbpf") if event["kind"] == "call"]
    assert len(dumped) == 9 and dumped[0]["statement"] == "inner(milliseconds=5)"


def test_fibers_and_goroutines_nest_in_a_trace(host, build):
    program = build("calls.c", "-DSWITCHES_STACKS")
    trace(host, "--calls", "fiber_*", "-o", "t.json", "--", program, "switching", 2)
    assert {span.path for span in Trace(host.directory / "t.json").spans_of("call")} == {
        ("fiber_round",),
        ("fiber_main",),
        ("fiber_main", "fiber_step"),
        ("fiber_main", "fiber_step", "fiber_yield"),
    }
    trace(host, *calls_of("main.serve", "main.leaf"), "-o", "t.json", "--", build("gocalls"), 8)
    paths = [span.path for span in Trace(host.directory / "t.json").spans_of("call")]
    assert sorted(paths) == [("main.serve",)] * 8 + [("main.serve", "main.leaf")] * 8


@pytest.mark.core
@pytest.mark.portable
def test_start_at_and_stop_at(machine, calls):
    options = ["--start-at", "open_gate", "--stop-at", "close_gate", *calls_of("outer", "tiny")]
    profile = machine.record(*options, "--", calls, "gated", 10)
    traced = Traced(profile.summary)
    traced.assert_counts({"outer": 7})
    assert not profile.count("warm_up") and profile.run["skipped_ns"] >= 200 * MS
    gate = machine.measured().total("gate")
    assert profile.run["duration_ns"] == Between(traced["outer"]["total_ns"], gate)


def test_triggers_alone_and_one_that_is_never_reached(host, calls):
    profile = host.record(
        "--start-at", "close_gate", "--off-cpu", *host.often, "--", calls, "gated"
    )
    assert profile.run["cpu_ns"] == profile.about(0.2)
    naps = host.measured().total("outer after the gate")
    assert column(profile.summary["off_cpu"], "total_ns")["outer"] == Between(0.97 * 20 * MS, naps)
    assert summary_of(host, "run.pbpf") == profile.summary
    never = host.record("--start-at", "stalls", "--", calls, "gated")
    assert never.samples == 0 and "never reached --start-at" in " ".join(never.run["notes"])


def test_keep_last_writes_at_stop_at(host, calls):
    options = ["--keep-last", "50ms", "--stop-at", "close_gate", *calls_of("outer", "tiny")]
    traced = trace(host, *options, "--", calls, "gated", 10)
    assert 1 <= traced["outer"]["calls"] <= 3 and "tiny" not in traced.rows
    assert traced.run["duration_ns"] == 50 * MS


def test_keep_last_writes_on_a_signal_and_at_the_end(host, calls):
    options = ["--calls", "numbered", "--keep-last", "200ms", "--counters", "event"]
    options += ["--stream", "out", "--stream-format", "jsonl"]
    with (
        host.workload(calls, "steady", 500) as target,
        host.profiling(*options, "-p", target.pid) as profiler,
    ):
        wait_until((host.directory / "out").exists)
        time.sleep(0.8)
        assert host.read("out") == ""
        profiler.send_signal(signal.SIGUSR1)
        while not host.read("out"):
            time.sleep(0.05)
        time.sleep(0.8)
        first = read_lines(host.read("out"))
        so_far = json.loads(report(host, "run.pbpf", "--format", "json").stdout)
        profiler.terminate()
        traced = Traced(host.finish(profiler).summary)
    numbers = [event["event"] for event in read_lines(host.read("out"))]
    late = 1 + 500 * max(host.measured()["late"]) / 1e9
    assert so_far["calls"][0]["calls"] == len(first) == pytest.approx(100, abs=late)
    assert traced["numbered"]["calls"] == len(numbers) == pytest.approx(200, abs=2 * late)
    assert numbers[0] > 200 and numbers[len(first)] > numbers[len(first) - 1] + 200
    assert traced.run["duration_ns"] == 400 * MS
