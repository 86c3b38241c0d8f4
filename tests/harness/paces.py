"""Workloads that measure their own pace, beside what profbpf says of them."""

import contextlib
import json
import subprocess
from dataclasses import dataclass

from harness.calls import Traced
from harness.machines import HELD, TIMEOUT


@dataclass(frozen=True)
class Pace:
    """What steady.c prints."""

    steps: int
    step_ns: float  # of CPU time
    first_second: int  # its steps
    seldom_calls: int

    @classmethod
    def parse(cls, line):
        steps, step_ns, first_second, seldom_calls = line.split()
        return cls(int(steps), float(step_ns), int(first_second), int(seldom_calls))


@contextlib.contextmanager
def held(host, *command):
    """A workload that is ready, and waits for release()."""
    with host.spawn(*command, **HELD) as target:
        target.stdout.readline()
        yield target


def release(target):
    print(file=target.stdin, flush=True)


@contextlib.contextmanager
def tracing(host, *arguments, **settings):
    """profbpf in the background, with its probes in. It takes no samples."""
    files = ["--no-cpu", "--format", "json", "--summary", "run.json", "-o", "run.pbpf"]
    with host.spawn(
        host.program, *files, *arguments, stderr=subprocess.PIPE, **settings
    ) as process:
        line = process.stderr.readline()
        assert line.startswith("Profiling "), line
        yield process


def finish(host, process):
    """Waits for what tracing() started."""
    err = process.communicate(timeout=TIMEOUT)[1]
    assert process.returncode == 0, err
    return Traced(json.loads(host.read("run.json")), subprocess.CompletedProcess("", 0, "", err))


def attached(host, command, *options):
    """Attaches before the workload begins. Returns the line that it prints, and the results."""
    with held(host, *command) as target, tracing(host, *options, "-p", target.pid) as profbpf:
        release(target)
        return target.stdout.readline(), finish(host, profbpf)
