"""How many stacks are complete, how many need no help from user space, and how right shares are."""

import contextlib
import json
import subprocess
import time

from harness import WORKLOADS
from harness.figures import Figure
from harness.machines import words
from harness.peers import DWARF, perf_complete, perf_record, perf_stacks
from harness.servers import busy_nginx, busy_redis

HZ = 999
SECONDS = 10
PERF_SECONDS = 3
SETTLING_SECONDS = 1
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


@contextlib.contextmanager
def running(host, *command):
    with host.workload(*command, 600) as process:
        yield process.pid


def run_perf(host, hz, *options):
    with host.spawn(*perf_record(hz, *options), **QUIET) as perf:
        assert perf.wait() == 0


def peers(host, hz, *target):
    shares = []
    for options in (["-g"], DWARF):
        run_perf(host, hz, *options, *target)
        shares.append(perf_complete(host))
    return "-g {:.1%}; dwarf {:.1%}".format(*shares)


def steady_share_in_bpf(host):
    """Of the samples after the first second."""
    later = host.profbpf("report", "run.pbpf", "--from", f"{SETTLING_SECONDS}s", "--format", "json")
    run = json.loads(later.stdout)["run"]
    return run["unwound_in_bpf"] / run["samples"]


def of_program(host, name, started):
    with started as pid:
        time.sleep(0.5)
        profile = host.record("-p", pid, "-F", HZ, "-d", SECONDS)
        ours = f"{profile.complete:.1%}; {steady_share_in_bpf(host):.1%} in BPF"
        theirs = peers(host, HZ, "-p", pid, "sleep", PERF_SECONDS)
    return Figure(f"Complete: {name}", ours, theirs, target="99%; 99%")


def of_command(host, name, script, hz, target):
    profile = host.record("-F", hz, "--", "sh", "-c", script)
    ours = f"{profile.complete:.1%}; {steady_share_in_bpf(host):.1%} in BPF"
    return Figure(
        f"Complete: {name}", ours, peers(host, hz, "--", "sh", "-c", script), target=target
    )


def known_split(host, build):
    truth = {"sixty": 60, "thirty": 30, "ten": 10}
    with running(host, build("split.c")) as pid:
        profile = host.record("-p", pid, "-d", SECONDS)
        run_perf(host, 499, *DWARF, "-p", pid, "sleep", SECONDS)
    stacks = perf_stacks(host)
    ours = [100 * profile.share(name) for name in truth]
    theirs = [
        100
        * sum(any(line.endswith(f" {name}") for line in stack) for stack in stacks)
        / len(stacks)
        for name in truth
    ]
    shown = ["/".join(f"{share:.1f}" for share in shares) for shares in (ours, theirs)]
    return Figure("A known 60/30/10 split", shown[0], f"dwarf {shown[1]}", target="2 points")


def measure(host, build):
    programs = {
        "redis-server": busy_redis(host),
        "nginx": busy_nginx(host),
        "python3": running(host, "/usr/bin/python3", WORKLOADS / "interpreted.py"),
        "Go, stripped": running(host, build("goservice", "-ldflags=-s -w")),
        "Rust": running(host, build("ledger.rs")),
        "C++": running(host, build("classes.cpp")),
    }
    brief = f"for i in $(seq 300); do {words(build('shapes.c'))} deep 0.02 10; done >/dev/null"
    sources = words(*[WORKLOADS / "classes.cpp"] * 15)
    compiles = f"clang++ -O2 -S {sources}"
    return [
        *(of_program(host, name, started) for name, started in programs.items()),
        of_command(host, "300 processes of 20 ms", brief, 499, "95%"),
        of_command(host, "clang, a large binary, at 99 Hz", compiles, 99, ""),
        known_split(host, build),
    ]
