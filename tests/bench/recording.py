"""How fast recordings are read, and how time and memory grow with their length."""

import os
import subprocess
import time

from harness import BUILD
from harness.figures import Figure

TOOL = BUILD / "bench" / "reader_speed"
EVENTS = 2_000_000
MERGED_FILES = 4
ROUNDS = 5
ON_TWO_CORES = ["taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]


def write(host, name, events, seed):
    path = host.directory / f"{name}.pbpf"
    subprocess.run([TOOL, "write", path, str(events), str(seed)], check=True)
    return path


def decoding_rate(paths):
    """In millions of events a second, at best."""
    command = [*ON_TWO_CORES, TOOL, "read", *paths]
    runs = [subprocess.check_output(command).split() for _ in range(ROUNDS)]
    return max(int(events) / float(seconds) for events, seconds in runs) / 1e6


def report_cost(host, path):
    """The seconds and the peak megabytes of one report."""
    start = time.monotonic()
    # A child starts with its parent's peak, so the tool stands between this process and profbpf.
    command = [*ON_TWO_CORES, TOOL, "peak", host.program, "report", path, "--summary", os.devnull]
    kilobytes = int(subprocess.check_output(command))
    return time.monotonic() - start, kilobytes / 1000


def measure(host, build):
    short, long = write(host, "short", EVENTS, 1), write(host, "long", 10 * EVENTS, 1)
    parts = [write(host, f"part{i}", 2 * EVENTS, i + 2) for i in range(MERGED_FILES)]
    short_seconds, short_memory = min(report_cost(host, short) for _ in range(ROUNDS))
    long_seconds, long_memory = min(report_cost(host, long) for _ in range(ROUNDS))
    rows = [
        ("Events a second, decoded from one file", f"{decoding_rate([long]):.0f} million"),
        (
            f"Events a second, merged from {MERGED_FILES} interleaved files",
            f"{decoding_rate(parts):.0f} million",
        ),
        ("Time to report on ten times the events", f"{long_seconds / short_seconds:.1f} times"),
        ("Memory for ten times the events", f"{short_memory:.0f} MB, then {long_memory:.0f} MB"),
    ]
    targets = ["at least 20 million", "at least 20 million", "at most 11 times", "the same"]
    for path in (short, long, *parts):
        path.unlink()
    return [Figure(*row, target=target) for row, target in zip(rows, targets, strict=True)]
