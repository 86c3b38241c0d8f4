"""Probes stay safe and exact while many threads are preempted, or asleep, inside them."""

import contextlib

import pytest

from harness.calls import Traced, trace
from harness.coroutines import Coroutines
from harness.guests import DISK
from harness.heaps import Heap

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


def test_a_crowd_under_each_mode_of_preemption(machine, build):
    modes = [word.strip("()") for word in machine.read(MODES).split()]
    assert "full" in modes
    for mode in modes:
        with preempting(machine, mode):
            check_a_crowd(machine, build)
