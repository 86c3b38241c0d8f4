"""perf, which the benchmarks measure beside."""

import os
import re
import subprocess

DWARF = ("--call-graph", "dwarf,32768")
FIRST_FRAMES = re.compile(
    r" (_start|_dl_start_user|(__GI_)?_*clone3?|runtime\.(goexit|mcall|mstart))\b"
)


def perf_record(hz, *options):
    """A command that writes perf.data, and leaves ~/.debug alone."""
    return ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", hz, "-o", "perf.data", *options]


def perf_stacks(host):
    """Each sample in perf.data, as a list of lines from the leaf to the root."""
    command = ["perf", "script", "-F", "ip,sym", "--no-inline", "--max-stack", 512]
    with host.spawn(*command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as script:
        text = script.stdout.read()
    return [sample.strip("\n").splitlines() for sample in text.split("\n\n") if sample.strip()]


def perf_complete(host):
    """The share of samples that reach a first frame. perf cannot tell, so go by the names."""
    stacks = perf_stacks(host)
    return sum(any(map(FIRST_FRAMES.search, stack[-2:])) for stack in stacks) / len(stacks)


def peak_megabytes(process):
    """Waits for it, and returns its largest resident size."""
    return os.wait4(process.pid, 0)[2].ru_maxrss * 1024 / 1e6
