"""A command's children wait for their probes, and take no harm. Others' gaps are counted."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

import pytest

from harness.calls import UNLIMITED, trace
from harness.heaps import Heap
from harness.machines import HELD, words
from harness.reports import report
from harness.waiting import wait_until

CALLS_IN_ROUND = 50
CHILDREN = {
    "glibc": ("gcc", "-DANOTHER"),
    "static": ("gcc", "-static"),
    "musl": ("musl-gcc",),
}


@pytest.fixture
def family(build):
    return build("family.c")


@pytest.mark.core
def test_no_call_is_missed(machine, build, family):
    child = build("family.c", "-DANOTHER")
    traced = trace(machine, "--calls", "work", "--", family, 1, child)
    traced.assert_counts({"work": CALLS_IN_ROUND})
    assert not traced.run["lower_bounds"]


@pytest.mark.parametrize("kind", CHILDREN)
def test_no_allocation_is_missed(host, build, family, kind):
    compiler, *flags = CHILDREN[kind]
    one = words(family, 2, build("family.c", *flags, compiler=compiler))
    traced = trace(host, "--calls", "work", "--alloc", "--", "sh", "-c", f"{one} & {one} & wait")
    calls = sum(row["calls"] for row in traced.summary["calls"])
    assert calls == Heap(traced.summary).figures("work")[0] == 4 * CALLS_IN_ROUND
    assert traced.process.stdout.count("done") == 2 and not traced.run["lost_events"]


def test_a_child_that_may_switch_stacks_costs_no_event(host, build, family):
    """Return probes would have to come out for it, in all processes."""
    child = build("family.c", "-Wl,--undefined=sigaltstack")
    traced = trace(host, "--alloc", "--", family, 2, child)
    assert Heap(traced.summary).figures("work")[0] == 2 * CALLS_IN_ROUND
    assert not traced.run["lost"]


def test_only_the_chosen_children_are_probed(host, family):
    shutil.copy(family, host.directory / "chosen")
    options = "--calls", "work", "--probe-process", "chosen"
    trace(host, *options, "--", family, 2, "./chosen").assert_counts({"work": 80})


def test_signals_and_stops_are_as_without(host, family):
    assert host.shell(words(family, "signals")).returncode == 0
    trace(host, "--calls", "work", "--", family, "signals")


def test_a_program_can_trace_its_children(host, build, family):
    traced = trace(host, "--calls", "work", "--", build("family.c", "-DTRACES"), 1, family)
    assert traced.process.stdout.split() == ["ready", "done"]
    assert traced.run["lost"]["unprobed"] == 5


def test_a_leak_checker_still_works(host, build):
    checked = words(build("family.c", "-fsanitize=leak"), "child")
    traced = trace(host, "--calls", "work", "--", "sh", "-c", f"{checked}; true")
    assert "9000 byte(s) leaked in 9 allocation(s)" in traced.process.stderr


@contextlib.contextmanager
def about_to_fork(host, family):
    """profbpf and the PIDs of its two children. A line on its input lets the command go on."""
    command = host.recording_command("--calls", "work", "--", family, 2, family)
    with host.spawn("sh", "-c", f"exec {command}", **HELD) as profbpf:
        assert profbpf.stdout.readline() == "ready\n"
        children = Path(f"/proc/{profbpf.pid}/task/{profbpf.pid}/children").read_text().split()
        yield profbpf, {Path(f"/proc/{pid}/comm").read_text()[:-1]: int(pid) for pid in children}


def test_they_go_on_when_profbpf_is_killed(host, family):
    with about_to_fork(host, family) as (profbpf, pids):
        os.kill(pids["profbpf-holder"], signal.SIGSTOP)
        print(file=profbpf.stdin, flush=True)
        wait_until(lambda: "tracing stop" in Path(f"/proc/{pids['family']}/status").read_text())
        profbpf.kill()
        assert profbpf.stdout.read() == "done\n"


@pytest.mark.parametrize("mishap", ["stopped", "without its helper"])
def test_they_go_on_and_are_counted_when_profbpf_is(host, family, mishap):
    with about_to_fork(host, family) as (profbpf, pids):
        if mishap == "stopped":
            profbpf.send_signal(signal.SIGSTOP)
        else:
            os.kill(pids["profbpf-holder"], signal.SIGKILL)
        print(file=profbpf.stdin, flush=True)
        assert profbpf.stdout.readline() == "done\n"
        profbpf.send_signal(signal.SIGCONT)
        run = host.finish(profbpf).run
    assert run["lost"]["unprobed"] >= 10 and "calls" in run["lower_bounds"]


def test_the_children_of_a_running_target_are_counted(host, family):
    run = host.attach_held(family, [4, family], "--calls", "work", *UNLIMITED).run
    assert run["lost"]["unprobed"] == 20
    assert "calls" in run["lower_bounds"] and "processes" not in run["lower_bounds"]
    table = report(host, "run.pbpf").stdout
    assert "Lost: nothing" not in table and "These totals are lower bounds" in table
