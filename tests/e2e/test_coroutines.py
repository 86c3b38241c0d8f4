"""--coro, on each runtime that Debian packages. The full tests have the others."""

import json
import sqlite3
import statistics

import pytest

from harness import WORKLOADS
from harness.bounds import Between
from harness.calls import MS, UNLIMITED, trace
from harness.coroutines import PRECISION, Coroutines, check_scenes, follow, line_of
from harness.machines import HELD
from harness.reports import column, dump_of, report, summary_of
from harness.traces import Trace

PYTHON, TASKS = "/usr/bin/python3", WORKLOADS / "tasks.py"
CPP20, BOOST = "-std=c++20", ("-DBOOST", "-lboost_context")
STRIPPED = "-ldflags=-s -w"


@pytest.fixture
def marked(build):
    return build("marked.c")


@pytest.mark.core
def test_go(machine, build):
    found = follow(machine, build("goroutines", STRIPPED), "scenes")
    check_scenes(found, "go", PRECISION * machine.slowness)
    source = WORKLOADS / "goroutines" / "main.go"
    assert found["leaf"]["file"].endswith("goroutines/main.go")
    assert found["leaf"]["line"] == line_of(source, "func leaf(")
    assert found.counts("forever") == (0, 0, 0, 1)
    assert found["orphan"]["wake_delay_ns"] > 0
    (sleep,) = found.of("awaits", "leaf")
    assert (sleep["reason"], sleep["function"], sleep["waits"]) == ("sleep", "main.leaf", 2)
    assert sleep["line"] == line_of(source, "time.Sleep(50")
    assert sleep["wait_ns"] == Between(50 * MS, found["leaf"]["wall_ns"] - found["leaf"]["exec_ns"])
    assert (
        sleep["wait_ns"] + found["leaf"]["exec_ns"]
        >= 100 * MS + found.measured.total("leaf") - found["leaf"]["wake_delay_ns"]
    )
    assert [row["reason"] for row in found.of("awaits", "blocker")] == ["system call"]


def test_goroutines_that_are_older_than_the_attach(host, build):
    with host.spawn(build("goroutines", STRIPPED), "pairs", 5000, **HELD) as target:
        target.stdout.readline()
        with host.profiling("--coro", *UNLIMITED, "-p", target.pid) as profiler:
            target.communicate("\n")
            found = Coroutines(host.finish(profiler).summary)
    assert (found["runtime.main"]["adopted"], found["partner"]["adopted"]) == (1, 0)
    assert found["partner"]["runs"] >= 5000 and found.run["lost_events"] == 0


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("flags", [(), ("-O0",)], ids=" ".join)
def test_cpp(host, build, compiler, flags):
    found = follow(host, build("awaits.cpp", CPP20, *flags, compiler=compiler))
    check_scenes(found, "c++20", unseen=int(compiler == "clang++" and not flags))
    assert found["leaf"]["line"] == line_of(WORKLOADS / "awaits.cpp", "task leaf()")
    assert (found.counts("failing"), found.counts("doomed")) == ((1, 1, 0, 0), (1, 0, 1, 0))


@pytest.mark.parametrize("runtime", ["asyncio", "python"])
def test_asyncio(host, runtime):
    found = follow(host, PYTHON, TASKS, runtime)
    check_scenes(found, runtime)
    assert {row["runtime"] for row in found.rows.values()} == {runtime} and len(found.rows) == 11
    assert (found["leaf"]["file"], found["leaf"]["line"]) == (
        str(TASKS),
        line_of(TASKS, "def leaf"),
    )
    assert (found.counts("failing"), found.counts("doomed")) == ((1, 1, 0, 0), (1, 0, 1, 0))
    assert found.counts("forever") == (0, 0, 0, 1) and found["Größe.測る"]["calls"] == 1
    assert found["leaf"]["wake_delay_ns"] is None


def test_waits_that_are_read_are_no_lower_bound(host, build, marked):
    assert follow(host, marked).run["lower_bounds"] == []
    assert follow(host, build("goroutines", STRIPPED), "scenes").run["lower_bounds"] == []


def test_parked_coroutines_that_keep_no_list_are_not_none(host, marked):
    with host.spawn(marked, "parked", **HELD) as target:
        target.stdout.readline()
        done = host.profbpf("--coro", "--view", "coroutines", "-d", 0.2, "-p", target.pid)
    assert "stay parked" in done.stdout and "Coroutines: none" not in done.stdout
    assert "Lost: nothing" not in done.stdout and "No coroutine ran" not in done.stderr


def check_unseen(found, words):
    assert found.run["lost"]["unseen_coroutines"] == 1 and "coroutines" in found.run["lower_bounds"]
    assert any(words in note for note in found.run["notes"]), found


def test_a_stripped_program_is_not_taken_for_one_without_coroutines(host, build):
    host.shell(f"strip -o stripped {build('awaits.cpp', CPP20, compiler='g++')}")
    check_unseen(follow(host, "./stripped"), "it is stripped")


def test_a_start_that_clang_has_inlined_is_a_lower_bound(host, build):
    inlined, apart = (
        build("inlined_start.cpp", CPP20, f"-DSTART={start}", compiler="clang++")
        for start in ("inline", "__attribute__((noinline))")
    )
    found = follow(host, apart)
    assert found["early"]["exec_ns"] >= 10 * MS and "coroutines" not in found.run["lower_bounds"]
    check_unseen(follow(host, inlined), "clang inlined the start")


def test_generators_that_stand_for_coroutines(host):
    program = "import time; time.sleep(0.2); (n for n in [1]).send(None)"
    check_unseen(follow(host, PYTHON, "-c", program), "generators")


def test_asyncdispatch(host, build):
    found = follow(host, build("dispatched.nim"))
    check_scenes(found, "asyncdispatch")
    assert (found.counts("failing"), found.counts("forever")) == ((1, 1, 0, 0), (0, 0, 0, 1))


def check_the_ticks(host):
    events = dump_of(host, "run.pbpf")
    runs = [event["duration_ns"] for event in events if event["kind"] == "coroutine_run"]
    ticks = host.measured()["ticker"]
    assert statistics.median(runs) == Between(min(ticks), max(ticks) + MS)


@pytest.mark.parametrize(("runtime", "flags"), [("ucontext", ()), ("boost.context", BOOST)])
def test_fibers(host, build, runtime, flags):
    program = build("fibers.cpp", CPP20, *flags)
    found = follow(host, program)
    check_scenes(found, runtime)
    assert (found.counts("doomed"), found.counts("forever")) == ((1, None, 1, 0), (0, None, 0, 2))
    (row,) = host.attach(program, ["ticking"], "--coro", "-d", 0.4).summary["coroutines"]
    assert (row["name"], row["adopted"], row["live"]) == ("[older than the attach]", 1, 1)
    check_the_ticks(host)


def test_a_task_that_is_older_than_the_attach(host):
    (row,) = host.attach(PYTHON, [TASKS, "ticking"], "--coro", "-d", 0.4).summary["coroutines"]
    assert (row["name"], row["adopted"], row["live"], row["stillborn"]) == ("ticker", 1, 1, 0)
    assert row["wall_ns"] == 0
    check_the_ticks(host)


@pytest.mark.core
def test_the_macros(machine, marked):
    found = follow(machine, marked)
    check_scenes(found, "profbpf.h", PRECISION * machine.slowness)
    assert (found.counts("failing"), found.counts("doomed")) == ((1, 1, 0, 0), (1, 0, 1, 0))
    assert (found["cached"]["stillborn"], found["cached"]["calls"]) == (1, 0)
    awake = found["leaf"]["wall_ns"] - found["leaf"]["exec_ns"] - 90 * MS
    assert found["leaf"]["wake_delay_ns"] == Between(found.measured.total("woken"), awake)


def test_stalls_name_the_line(host, marked):
    found = Coroutines(host.record("--coro", "--", marked).summary)
    (blocker,), (hog,) = found.of("stalls", "blocker"), found.of("stalls", "hog")
    assert blocker["duration_ns"] == found["blocker"]["run_max_ns"]
    assert blocker["labels"] == {"route": "/slow"} and hog["labels"] == {}
    assert (blocker["function"], blocker["line"]) == (
        "play_scenes",
        line_of(WORKLOADS / "marked.c", "usleep(80000)"),
    )
    assert "usleep" in str(blocker["stack"]) and hog["function"] == "work"
    assert "off_cpu" not in found.summary


def test_slower_than_keeps_the_totals(host, marked):
    found = follow(host, marked, options=["--slower-than", "50ms"])
    check_scenes(found, "profbpf.h")
    slow = {name for name, row in found.rows.items() if (row["run_max_ns"] or 0) >= 50 * MS}
    assert {row["name"] for row in found.summary["stalls"]} == slow >= {"blocker", "hog"}


def test_other_events_belong_to_the_running_coroutine(host, marked):
    options = ["--coro", "--zones", "--off-cpu", "--group-by", "@coroutine"]
    profile = host.record(*options, *host.often, "--", marked)
    times, own = column(profile.summary["labels"], "cpu_ns", by="key"), host.measured()
    for name in ("hog", "leaf", "parent", "orphan"):
        assert times[f"@coroutine={name}"] == profile.about(ns=own.total(f"{name}.cpu"))
    hog, blocker = (
        summary_of(host, "run.pbpf", "--label", f"@coroutine={name}") for name in ("hog", "blocker")
    )
    assert column(hog["zones"], "calls") == {"hogging": 1} and not blocker["zones"]
    slept = column(blocker["off_cpu"], "total_ns")["usleep"]
    assert slept == Between(0.97 * 80 * MS, own.total("blocker"))


def test_a_replay_and_its_exports(host, marked):
    live = trace(host, "--coro", "--", marked).summary
    assert summary_of(host, "run.pbpf") == live
    report(host, "run.pbpf", "-o", "trace.json", "-o", "run.sqlite")
    report(host, "run.pbpf", "--check")
    chrome = Trace(host.directory / "trace.json")
    runs = chrome.spans_of("coroutine_run")
    assert len(runs) == sum(row["runs"] for row in live["coroutines"])
    assert [run.path for run in runs].count(("parent", "leaf")) == 2
    starts, ends = ({e["id"]: e["ts"] for e in chrome.events if e["ph"] == p} for p in "sf")
    assert len(ends) == 4 and all(starts[arrow] <= ends[arrow] for arrow in ends)
    query = "select count(*) from calls where kind = 'coroutine_run'"
    assert sqlite3.connect(host.directory / "run.sqlite").execute(query).fetchone() == (len(runs),)
    table = report(host, "run.pbpf").stdout
    assert "LONGEST RUN" in table and "Longest runs" in table


def test_nothing_is_lost_in_a_rush(host, marked):
    found = follow(host, marked, 5000)
    assert (found["many"]["calls"], found["many"]["runs"]) == (5000, 50000)
    assert found.run["lost_events"] == 0


def test_windows_estimate_and_leave_out(host, marked):
    found = follow(host, marked, 10000, options=["--max-overhead", "5"])
    assert "coroutines" in found.run["estimated"]
    assert found["many"]["live"] is None and found["many"]["run_max_ns"] is None


def test_a_program_without_coroutines(host, build):
    process = host.profbpf("--coro", "--format", "json", "--", build("split.c"), 0.1)
    assert json.loads(process.stdout.split("\n", 1)[1])["coroutines"] == []
    assert "finds no runtime" in process.stderr
