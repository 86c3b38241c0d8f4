"""What profbpf itself takes on redis-server: CPU time, waiting time, memory and disk."""

import os
import re
import signal
import statistics
import subprocess
import time
from pathlib import Path

from harness.figures import Amount, Figure
from harness.peers import DWARF, perf_record
from harness.servers import busy_redis

HZ = 999
SECONDS = 30
ROUNDS = 5
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def usage_of(host, *command):
    """The CPU seconds and the peak resident bytes of a command."""
    with host.spawn(*command, **QUIET) as process:
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def cpu_time(host, pid):
    ours, _ = usage_of(host, host.program, "-p", pid, "-F", HZ, "-d", SECONDS, "-o", "run.pbpf")
    recording = usage_of(host, *perf_record(HZ, *DWARF, "-p", pid, "sleep", SECONDS))
    reporting = usage_of(host, "perf", "report", "--stdio", "--no-inline")
    theirs = recording[0] + reporting[0]
    peer = Amount(theirs, "s", "dwarf and its report")
    row = Figure(f"CPU time, {SECONDS} s at {HZ} Hz", Amount(ours, "s"), peer, target="0.33× peer")
    return row, max(recording[1], reporting[1])


def memory_of(pid):
    """Peak resident bytes plus all BPF objects, of which those that are mapped count once."""
    proc = Path(f"/proc/{pid}")
    peak = int(re.search(r"VmHWM:\s+(\d+)", (proc / "status").read_text())[1]) * 1024
    # Descriptors come and go meanwhile.
    infos = subprocess.run(
        ["cat", *(proc / "fdinfo").iterdir()], capture_output=True, text=True
    ).stdout
    pattern = r"(\w+)-(\w+) (....) .*bpf-map\n(?:.*\n)*?Rss:\s+(\d+)"
    mapped = re.findall(pattern, (proc / "smaps").read_text())
    resident = sum(int(kilobytes) * 1024 for *_, kilobytes in mapped)
    # Slabs of unwind tables have no descriptor. Each is mapped for reading and writing.
    slabs = sum(int(end, 16) - int(start, 16) for start, end, mode, _ in mapped if mode == "rw-s")
    return peak - resident + sum(map(int, re.findall(r"memlock:\s+(\d+)", infos))) + slabs


def one_run(host, pid):
    """Seconds until profiling begins, seconds from Ctrl-C to the summary's end, and memory."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    began = time.monotonic()
    with host.spawn(host.program, "-p", pid, "-F", HZ, "-o", "run.pbpf", **pipes) as profbpf:
        assert profbpf.stderr.readline().startswith("Profiling ")
        to_start = time.monotonic() - began
        time.sleep(5)
        memory = memory_of(profbpf.pid)
        stopped = time.monotonic()
        profbpf.send_signal(signal.SIGINT)
        next(line for line in profbpf.stdout if line.startswith("Lost"))
        return to_start, time.monotonic() - stopped, memory


def bytes_a_sample(host, pid):
    samples = host.record("-p", pid, "-d", 60).samples
    usage_of(host, *perf_record(499, *DWARF, "-p", pid, "sleep", 5))
    ours = (host.directory / "run.pbpf").stat().st_size / samples
    count = len(host.shell("perf script -G -F tid").stdout.split())
    theirs = (host.directory / "perf.data").stat().st_size / count
    return Figure(
        "Bytes a sample, a minute at 499 Hz", Amount(ours), f"dwarf {theirs:,.0f}", target="16"
    )


def measure(host, build):
    with busy_redis(host) as pid:
        cpu, perf_memory = cpu_time(host, pid)
        starts, ends, memories = zip(*(one_run(host, pid) for _ in range(ROUNDS)), strict=True)
        size = bytes_a_sample(host, pid)
    start, end = (Amount(statistics.median(times) * 1e3, "ms") for times in (starts, ends))
    memory = Amount(max(memories) / 1e6, "MB"), Amount(perf_memory / 1e6, "MB", "dwarf")
    return [
        cpu,
        Figure("From the command to profiling", start, target="300 ms"),
        Figure("From Ctrl-C to the summary", end, target="300 ms"),
        Figure("Memory", *memory, target="40 MB"),
        size,
    ]
