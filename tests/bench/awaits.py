"""How true and how quick a dump is, and how true and how cheap --awaits is."""

import contextlib
import json
import re
import statistics
import subprocess
import time
from pathlib import Path

from footprint import usage_of

from harness import WORKLOADS
from harness.figures import Amount, Figure
from harness.toolchains import STRIPPED, tokio_tasks

MANY, SOME = 100_000, 10_000
ROUNDS = 5
SETTLING, SECONDS = 6, 10
PACES = 15  # pairs of seconds, with profbpf and without


@contextlib.contextmanager
def orders(host, command, count):
    """Yields the workload, and how many tasks its runtime says that it has."""
    with host.spawn(*command, count, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        tasks = int(target.stdout.readline().split()[1])
        time.sleep(SETTLING)
        yield target, tasks


def figures_of(target):
    print(file=target.stdin, flush=True)
    return [*map(int, target.stdout.readline().split()), time.monotonic()]


def rates_in(target, seconds):
    """For each second: the ns of either wait, and the rounds of work."""
    *before, start = figures_of(target)
    time.sleep(seconds)
    *after, end = figures_of(target)
    return [(b - a) / (end - start) for a, b in zip(before, after, strict=True)]


def dump_many(host, command):
    def timed():
        start = time.monotonic()
        _, peak = usage_of(host, host.program, "dump", target.pid, "-o", "dump.json")
        return time.monotonic() - start, peak / 1e6

    with orders(host, command, MANY) as (target, tasks):
        seconds, megabytes = map(
            statistics.median, zip(*(timed() for _ in range(ROUNDS)), strict=True)
        )
    return json.loads(host.read("dump.json"))["run"]["tasks"], tasks, seconds, megabytes


def cpu_seconds(pid):
    threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in threads) / 1e9


def stop(host, profiler):
    profiler.terminate()
    return host.finish(profiler)


def sample_some(host, target):
    with host.profiling("--type", "task_wall", "-p", target.pid) as profiler:
        time.sleep(1)
        used = cpu_seconds(profiler.pid)
        *waits, _ = rates_in(target, SECONDS)
        share = (cpu_seconds(profiler.pid) - used) / SECONDS
        summary = stop(host, profiler).summary
    rates = [
        sum(row["total_ns"] for row in summary["functions"] if re.search(step, row["name"]))
        / (summary["run"]["duration_ns"] / 1e9)
        for step in ("ask_?[sS]tock$", "ask_?[pP]rice$")
    ]
    return max((ours / true - 1 for ours, true in zip(rates, waits, strict=True)), key=abs), share


def slowdown(host, target):
    def pair():
        alone = rates_in(target, 1)[-1]
        with host.profiling("--awaits", "-p", target.pid) as profiler:
            time.sleep(0.5)
            profiled = rates_in(target, 1)[-1]
            stop(host, profiler)
        return 1 - profiled / alone

    return statistics.median(pair() for _ in range(PACES))


def measure(host, build):
    commands = {
        "Go": [build("goparked", STRIPPED), "orders"],
        "asyncio": ["/usr/bin/python3", WORKLOADS / "orders.py"],
        "tokio": [tokio_tasks("debug info").with_name("orders")],
    }
    for name, command in commands.items():
        found, tasks, seconds, megabytes = dump_many(host, command)
        yield Figure(
            f"{name}: tasks in a dump", f"{found:,}", f"its own count {tasks:,}", target="the same"
        )
        yield Figure(
            f"{name}: that dump",
            f"{Amount(seconds, 's')}, {Amount(megabytes, 'MB')}",
            target="1 s, 200 MB",
        )
        with orders(host, command, SOME) as (target, _):
            error, share = sample_some(host, target)
            cost = slowdown(host, target)
        yield Figure(
            f"{name}: `--awaits` at {SOME:,} tasks: the worse of two waits; "
            "profbpf's CPU; the target's loss",
            f"{error:+.1%}; {share:.1%}; {cost:.1%}",
            target="5%; 5%; 1%",
        )
