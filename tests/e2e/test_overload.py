"""Targets that fill every CPU, or outrun profbpf."""

import json
import os
import subprocess

import pytest

from harness.heaps import Heap
from harness.reports import dump_of


@pytest.fixture
def swarm(build):
    return build("swarm.c")


def test_a_storm_of_allocations_keeps_its_stacks(host, build):
    """jemalloc takes a return probe, in whose trampoline a tenth of the samples fall."""
    program = build("swarm.c", "-ljemalloc")
    profile = host.record("--alloc", *host.often, "--", program, "allocate", 30, 5000)
    heap = Heap(profile.summary)
    assert heap.figures("allocate")[0] == 150_000
    assert heap.total["complete_stacks"] == heap.total["stacks"]
    profile.assert_complete()
    profile.assert_called_by("worker", "allocate")


def test_a_new_thread_s_first_wait_counts(host, swarm):
    host.record("--off-cpu", "--no-cpu", "--", swarm, "newborn", 40)
    waits = [event for event in dump_of(host, "run.pbpf") if event["kind"] == "wait"]
    queued = [w for w in waits if w["state"] == "runqueue" and w["tid"] != w["pid"]]
    first = [w for w in queued if [frame["name"] for frame in w["stack"]] == ["[new thread]"]]
    assert len({wait["tid"] for wait in first}) == 40
    assert sum(wait["duration_ns"] for wait in queued) >= 0.97 * host.measured().total("queued")


def test_labels_come_back_after_an_overload(host, swarm):
    """Nobody reads the trace at first, so profbpf falls behind and drops the second label."""
    os.mkfifo(host.directory / "trace.json")
    trace = os.open(host.directory / "trace.json", os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(trace, True)
    options = "--no-cpu", "--calls", "step", "--max-memory", "48M", "-o", "trace.json"
    command = host.recording_command(*options, "--", swarm, "relabel").replace("-o run.folded", "")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with host.spawn("sh", "-c", f"exec {command}", **pipes) as profbpf, open(trace) as lines:
        assert profbpf.stdout.readline() == "ready\n"
        assert any("fell too far behind" in line for line in lines)
        print(file=profbpf.stdin, flush=True)
        lines.read()
        assert profbpf.wait() == 0
    run = json.loads(host.read("run.json"))["run"]
    assert run["lost"]["fell_behind"] and "calls" in run["lower_bounds"]
    calls = [event for event in dump_of(host, "run.pbpf") if event["kind"] == "call"]
    assert [call["labels"] for call in calls[-100:]] == [{"phase": "second"}] * 100
