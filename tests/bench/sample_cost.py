"""How long one sample interrupts the target, beside perf."""

import contextlib
import os
import signal
import statistics
import subprocess
import time

from harness.figures import Amount, Figure
from harness.peers import DWARF, perf_record

ROUNDS = 10
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}


@contextlib.contextmanager
def perf_recording(host, pid, hz, *options):
    with host.spawn(*perf_record(hz, "-B", "-p", pid, *options)) as perf:
        time.sleep(0.5)
        yield
        perf.send_signal(signal.SIGINT)
        perf.wait()


@contextlib.contextmanager
def profbpf_recording(host, pid, hz, *options):
    with host.profiling("-p", pid, "-F", hz, "--event", "cpu-clock", *options) as profbpf:
        yield
        profbpf.send_signal(signal.SIGINT)
        assert host.finish(profbpf).complete > 0.99


def median_gap(target, seconds):
    print(seconds, file=target.stdin, flush=True)
    return float(target.stdout.readline())


def compare(host, command, hz, seconds, tools):
    """Each tool's gap in µs: the floor's median, times its median ratio to that in one round."""
    gaps = {name: [] for name in tools}
    with host.spawn(*command, **PIPES) as target:
        target.stdout.readline()
        os.sched_setaffinity(target.pid, {max(os.sched_getaffinity(0))})
        for _ in range(ROUNDS):
            for name, (recording, *options) in tools.items():
                with recording(host, target.pid, hz, *options):
                    median_gap(target, 0.3)  # tables are loaded meanwhile
                    gaps[name].append(median_gap(target, seconds))
    floor = gaps["floor"]
    return {
        name: statistics.median(floor)
        / 1000
        * statistics.median(a / b for a, b in zip(own, floor, strict=True))
        for name, own in gaps.items()
    }


def figure(what, found, tool="bpf", target=""):
    peer = Amount(found["dwarf"], "µs", "dwarf") if "dwarf" in found else ""
    floor = Amount(found["floor"], "µs", "no stack")
    return Figure(what, Amount(found[tool], "µs"), peer, floor, target)


def measure(host, build):
    tools = {
        "floor": (perf_recording,),
        "bpf": (profbpf_recording,),
        "dwarf": (perf_recording, *DWARF),
        "user": (profbpf_recording, "--unwinder", "user"),
    }
    found = compare(host, [build("gaps.c")], 4999, 0.5, tools)
    del tools["user"]
    large = compare(host, [build("gaps.c", "-DFUNCTIONS=100000")], 99, 1.5, tools)
    return [
        figure("45 frames, at 4999 Hz", found, target="1.25× floor"),
        figure("The same with `--unwinder user`", found, "user"),
        figure("The same at 99 Hz, over 100,000 hot functions", large),
    ]
