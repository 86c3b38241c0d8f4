"""Whether profbpf starts soon and keeps its stacks while the target fills every CPU."""

import os
import statistics
import subprocess
import time

from harness.figures import Amount, Figure
from harness.peers import perf_record

THREADS = 64 * len(os.sched_getaffinity(0))
ROUNDS = 3
SCENES = {"spin": (), "nap": ("--off-cpu",), "allocate": ("--alloc",)}


def share_complete(run):
    """The lowest of the samples', the waits' and the allocations'."""
    shares = [run["complete_stacks"] / run["samples"]]
    if "incomplete_waits_ns" in run:
        waited = run["blocked_ns"] + run["runqueue_ns"]
        shares.append(1 - sum(run["incomplete_waits_ns"].values()) / waited)
    if "heap" in run:
        shares.append(run["heap"]["complete_stacks"] / run["heap"]["stacks"])
    return min(shares)


def attach(host, target, options):
    """The target is in our session, or the scheduler would give each of the two half."""
    command = host.recording_command("-p", target.pid, "-d", 2, *options)
    began = time.monotonic()
    profbpf = subprocess.Popen(
        f"exec {command}", shell=True, cwd=host.directory, stderr=subprocess.PIPE, text=True
    )
    profbpf.stderr.readline()
    return time.monotonic() - began, 100 * share_complete(host.finish(profbpf).run)


def perf_start(host, target):
    """Its command runs once it has started."""
    command = map(str, [*perf_record(499, "-p", target.pid), "--", "echo"])
    began = time.monotonic()
    with subprocess.Popen(command, cwd=host.directory, stdout=subprocess.PIPE) as perf:
        perf.stdout.readline()
        return time.monotonic() - began


def measure(host, build):
    for scene, options in SCENES.items():
        command = [build("swarm.c"), scene, str(THREADS), "1e15"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as target:
            try:
                target.stdout.readline()
                starts, shares = zip(
                    *(attach(host, target, options) for _ in range(ROUNDS)), strict=True
                )
                peer = "" if options else Amount(perf_start(host, target), "s", "perf")
            finally:
                target.kill()
        given = f", with `{options[0]}`" if options else ""
        yield Figure(f"Start{given}", Amount(statistics.median(starts), "s"), peer, target="1 s")
        yield Figure(f"Complete stacks{given}", f"{min(shares):.1f}%", target="99%")
