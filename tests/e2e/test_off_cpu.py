"""Time off the CPU, against waits of known lengths."""

import json
import sqlite3

import pytest

from harness.bounds import Between, sampled
from harness.cgroups import own_cgroup, throttled_times
from harness.profiles import parse_folded
from harness.reports import PPROF, dump_of

core = pytest.mark.core
PRECISION = 0.03
# Some kernels run no program for an interrupt of certain tasks, and the waker is then unknown.
BY_A_TIMER = ("[timer]", None)


def row_of(profile, section, **wanted):
    rows = [row for row in profile.summary[section] if wanted.items() <= row.items()]
    assert len(rows) == 1, profile.summary[section]
    return rows[0]


def off_cpu_ns(profile, name):
    row = row_of(profile, "off_cpu", name=name)
    return row["total_ns"] + row["runqueue_ns"]


def time_off_cpu(measured, name):
    """A switch takes time that is on the thread's CPU clock too, so the most is all of it."""
    least = measured.total(name) - measured.total(f"{name}.cpu")
    return Between((1 - PRECISION) * least, measured.total(f"{name}.around"))


@pytest.mark.parametrize("unwinder", [pytest.param("bpf", marks=core), "user"])
def test_known_sleeps(machine, build, unwinder):
    options = ["--type", "off_cpu", "--unwinder", unwinder]
    profile = machine.record(*options, "--", build("waits.c"), "naps", 1)
    own = machine.measured()
    waits = [f"{row['wakeups']} in {row['name']}" for row in profile.summary["blocks"]]
    for nap in ("long_nap", "short_nap"):
        assert off_cpu_ns(profile, nap) == time_off_cpu(own, nap), f"{waits} of\n{profile}"
    stack, microseconds = profile.stacks.most_common(1)[0]
    assert stack[0] == "_start" and "long_nap" in stack and "hrtimer_nanosleep_[k]" in stack
    assert stack[-1] == "__schedule_[k]"
    rows = [row for row in profile.summary["blocks"] if row["name"] == "long_nap"]
    assert (rows[0]["call"], rows[0]["waker"]) == ("clock_nanosleep", "[timer]")
    assert all(row["waker"] in BY_A_TIMER for row in rows)
    assert sum(row["wakeups"] for row in rows) == own.total("long_nap.blocks")
    blocked = sum(row["blocked_ns"] for row in rows)
    assert blocked == Between(
        (1 - PRECISION) * own.total("long_nap.blocked"), own.total("long_nap")
    )
    assert microseconds == pytest.approx(blocked / 1e3, abs=20)


@core
def test_a_program_that_hangs_from_start_to_end(machine, build):
    profile = machine.attach(build("waits.c"), ["hung", 60, 3], "--type", "off_cpu", "-d", 1.2)
    duration = profile.run["duration_ns"]
    assert profile.count("stuck_on_lock", *["wait_for_lock"] * 41) == pytest.approx(
        3 * duration / 1e3, rel=0.001
    )
    assert profile.count("main", "hung") and not profile.count("[incomplete]")
    reader = row_of(profile, "blocks", thread="reader")
    assert (reader["name"], reader["call"], reader["waker"]) == (
        "await_byte",
        "read",
        "[not woken]",
    )
    assert reader["blocked_ns"] == duration


def test_thousands_of_sleeping_threads(host, build):
    profile = host.attach(build("waits.c"), ["hung", 60, 3000], "--no-cpu", "--off-cpu", "-d", 1)
    blocked = row_of(profile, "off_cpu", name="stuck_on_lock")["total_ns"]
    assert blocked == 3000 * profile.run["duration_ns"]
    assert profile.run["cpu_ns"] is None and profile.run["lost_events"] == 0


def test_a_sleep_that_began_before_and_ends_within(host, build):
    profile = host.attach(build("waits.c"), ["hung", 3, 0], "--off-cpu")
    woken = row_of(profile, "blocks", name="hung")
    assert woken["waker"] in BY_A_TIMER and woken["wakeups"] == 1
    assert woken["blocked_ns"] == pytest.approx(profile.run["duration_ns"], rel=PRECISION)


@pytest.mark.parametrize("channel", ["pipe", pytest.param("loopback", marks=core)])
@pytest.mark.portable
def test_who_woke_the_thread(machine, build, channel):
    profile = machine.record("--off-cpu", "--", build("waits.c"), channel, 0.4)
    first = next(row for row in profile.summary["blocks"] if row["thread"] == "consumer")
    assert first["waker"] == f"producer ({profile.summary['processes'][0]['pid']})"
    # A consumer that is still behind with one byte is not woken for the next.
    # The last wake-up is for the exit.
    assert first["wakeups"] == Between(20, 41)


@core
@pytest.mark.portable
def test_the_run_queue_is_kept_apart(machine, build):
    profile = machine.attach(
        build("waits.c"), ["crowd", 60, 3], "--off-cpu", *machine.often, cpu=0.7
    )
    rivals = row_of(profile, "off_cpu", name="compete")
    assert rivals["total_ns"] == rivals["throttled_ns"] == 0
    running = 3 * profile.run["duration_ns"] - rivals["runqueue_ns"]
    least = profile.about(ns=running / profile.clock_error.most).least  # stolen time is in both
    assert profile.function("compete")["total_ns"] == Between(least, profile.about(ns=running).most)


@core
@pytest.mark.portable
def test_throttling_is_kept_apart(machine, build):
    with own_cgroup(machine, "cpu") as cgroup:
        cgroup.limit_cpu(10_000)
        rival = cgroup.below("inner").run(build("waits.c"), "crowd", 1.5, 1)
        count = f"cat {cgroup.directory}/cpu.stat >>counts"
        script = f"{rival} | (read line; {count}; sleep 1.3; {count}); {count}"
        profile = machine.record_during(script, "--cgroup", cgroup.directory, "--off-cpu")
    first, second, whole = throttled_times(machine.read("counts"))
    rival = row_of(profile, "off_cpu", name="compete")
    assert rival["total_ns"] == 0 and second - first > 0.3e9
    # The kernel's count goes on while the program starts and exits, and is of all threads as one.
    assert rival["throttled_ns"] <= (1 + PRECISION) * whole
    assert profile.run["throttled_ns"] >= (1 - PRECISION) * (second - first)


@pytest.mark.alone
def test_short_waits_are_sampled_without_bias(host, build):
    profile = host.record(
        "--off-cpu", "--group-by", "@thread", "--", build("waits.c"), "storm", 1.5
    )
    assert "off_cpu" in profile.run["estimated"] and profile.run["lost_events"] == 0
    own = host.measured()
    assert off_cpu_ns(profile, "long_nap") == pytest.approx(own.total("long_nap"), rel=PRECISION)
    threshold = max(e["duration_ns"] for e in dump_of(host, "run.pbpf") if e.get("scaled"))

    def all_but(known, thread):
        ran = profile.clock_error * own.total(thread)
        least, most = (own.total("storm") - known - time for time in (ran.most, ran.least))
        return sampled(least * (1 - PRECISION), threshold, up_to=most * (1 + PRECISION))

    for thread in ("echo", "chatter"):
        row = row_of(profile, "labels", key=f"@thread={thread}")
        assert row["blocked_ns"] + row["runqueue_ns"] == all_but(0, thread), row
    # It preempts as it wakes. The kernel then starts its CPU clock while it is still in the queue.
    row = row_of(profile, "labels", key="@thread=blinker")
    assert row["blocked_ns"] == all_but(own.total("blinker.queued"), "blinker"), row
    assert row["blocked_ns"] + row["runqueue_ns"] == Between(
        all_but(0, "blinker").least, own.total("storm")
    ), row


def test_every_format_tells_the_same(host, build):
    live = host.record("--off-cpu", *host.often, "--", build("waits.c"), "naps", 1)
    files = [
        f"-o{name}" for name in ("w.folded", "w.svg", "w.pb.gz", "w.json", "w.sqlite", "w.html")
    ]
    assert host.profbpf("report", "run.pbpf", "--type", "wall", *files).returncode == 0
    replayed = json.loads(host.profbpf("report", "run.pbpf", "--format", "json").stdout)
    assert replayed == live.summary

    wall = parse_folded(host.read("w.folded"))
    whole = sum(live.run[key] for key in ("cpu_ns", "blocked_ns", "runqueue_ns"))
    assert sum(wall.values()) * 1e3 == pytest.approx(whole, rel=0.001)
    assert whole == pytest.approx(live.run["duration_ns"], rel=PRECISION)
    for function in ("long_nap", "short_nap"):
        part = sum(time for stack, time in wall.items() if function in stack)
        assert part * 1e3 == pytest.approx(host.measured().total(function), rel=PRECISION)
        assert function in host.read("w.svg")
    assert "long_nap" in host.shell(f"{PPROF} -top -cum w.pb.gz").stdout

    blocked = live.summary["processes"][0]["blocked_ns"]
    slices = [
        e for e in json.loads(host.read("w.json"))["traceEvents"] if e.get("name") == "[blocked]"
    ]
    assert sum(event["dur"] for event in slices) * 1e3 == pytest.approx(blocked, rel=0.001)
    with sqlite3.connect(host.directory / "w.sqlite") as database:
        query = "SELECT sum(duration_ns) FROM waits WHERE state = 'blocked'"
        assert database.execute(query).fetchone() == (blocked,)


def test_a_range_takes_its_part_of_a_long_wait(host, build):
    host.attach(build("waits.c"), ["hung", 60, 0], "--off-cpu", "-d", 2.2)
    shown = host.profbpf("report", "run.pbpf", "--from", "0.7s", "--to", "1.9s", "--format", "json")
    assert [row["blocked_ns"] for row in json.loads(shown.stdout)["blocks"]] == [1.2e9, 1.2e9]


def test_waits_that_were_not_recorded(host, build):
    profile = host.record("--", build("split.c"), 0.2)
    assert "off_cpu" not in profile.summary
    assert profile.summary["processes"][0]["blocked_ns"] is None
    for options in (["--type", "wall"], ["--type", "off_cpu"], ["--view", "blocks"]):
        shown = host.profbpf("report", "run.pbpf", *options)
        assert shown.returncode == 1 and "--off-cpu" in shown.stderr


def test_comparing_two_runs_by_time_blocked(host, build):
    for name, seconds in (("before", 0.3), ("after", 0.6)):
        host.profbpf("--off-cpu", "-o", f"{name}.pbpf", "--", build("waits.c"), "hung", seconds, 0)
    shown = host.profbpf(
        "diff", "before.pbpf", "after.pbpf", "--type", "off_cpu", "--format", "json"
    )
    change = next(row for row in json.loads(shown.stdout)["functions"] if row["name"] == "hung")[
        "total"
    ]
    before, after = host.measured()["hung"]
    assert change["before"] == Between((1 - PRECISION) * 0.5e9, before)
    assert change["after"] == Between((1 - PRECISION) * 0.8e9, after)
    assert change["verdict"] == "worse"
