"""Probes stay safe and exact while many threads are preempted, or asleep, inside them."""

import contextlib
import re

import pytest

from harness.calls import Traced, trace
from harness.coroutines import Coroutines
from harness.guests import DISK
from harness.heaps import Heap
from harness.kernels import NEWEST

pytestmark = pytest.mark.core

MODES = "/sys/kernel/debug/sched/preempt"
THREADS, ROUNDS = 128, 40


@contextlib.contextmanager
def preempting(machine, mode):
    usual = next(word for word in machine.read(MODES).split() if word.startswith("("))
    machine.shell(f"echo {mode} >{MODES}")
    assert f"({mode})" in machine.read(MODES)
    yield
    machine.shell(f"echo {usual.strip('()')} >{MODES}")


def check_a_crowd(machine, build):
    calls = THREADS * ROUNDS
    traced = trace(
        machine,
        *("--alloc", "--zones", "--coro", "--calls", "work", "--counters", "cpu"),
        *("--", build("crowded.c"), THREADS, ROUNDS),
        before=f"COLD_FILE={DISK}",
    )
    summary = traced.summary
    Traced({"run": traced.run, "calls": summary["calls"]}).assert_counts({"work": calls})
    zones = Traced({"run": traced.run, "zones": summary["zones"]})
    zones.assert_counts({"work": calls, "cold": THREADS})
    assert Coroutines(summary).counts("job") == (calls, 0, 0, 0)
    size = sum(16 * number for number in range(1, THREADS + 1)) * ROUNDS
    assert Heap(summary).figures("work") == (calls, size, calls, 0, 0), traced.run


@pytest.mark.two_cpus
def test_a_crowd_under_each_mode_of_preemption(machine, build):
    modes = [word.strip("()") for word in machine.read(MODES).split()]
    assert "full" in modes
    for mode in modes:
        with preempting(machine, mode):
            check_a_crowd(machine, build)


def test_doctor_tells_of_the_kernel_s_faults(machine, kernel):
    shown = machine.profbpf("doctor").stdout
    assert re.search(r"ok +reads in interrupts +are safe, as hardened usercopy has the fix", shown)
    assert re.search(r"ok +preempted probes +.*keep their thread's", shown)
    assert ("may freeze this kernel" in shown) == (kernel == "6.18")
    # The newest will have the fix one day.
    assert kernel == NEWEST or ("can crash this kernel" in shown) == (kernel == "6.18")


def test_no_child_is_missed_while_others_fork(machine):
    """The kernel skips a tracepoint's program for as long as a thread is preempted in it."""
    script = "for i in $(seq 16); do for j in $(seq 15); do /bin/sleep 0.02; done & done; wait"
    traced = trace(machine, "--off-cpu", "--top", 1000, "--", "sh", "-c", script)
    assert [row["comm"] for row in traced.summary["processes"]].count("sleep") == 16 * 15
