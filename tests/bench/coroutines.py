"""How true the figures of --coro are, what it adds to a switch, and how much it can follow."""

import statistics
import subprocess

from calls import release, with_profbpf

from harness import WORKLOADS
from harness.calls import MS, UNLIMITED
from harness.coroutines import TIMES, follow, scenes_of
from harness.figures import Amount, Figure
from harness.machines import HELD
from harness.peers import peak_megabytes
from harness.toolchains import STRIPPED, tokio_tasks

ROUNDS = 5
SWITCHES = 100_000
LIVE = 1_000_000


def time_of(row, key):
    """The scenes do not say how long a scheduler takes."""
    return row[key] - ((row["wake_delay_ns"] or 0) if key == "wall_ns" else 0)


def worst_error(host, runtime, *command):
    """Of the scenes' times, each the median of some runs. Only the sleepers' wall time is fixed."""
    runs = [follow(host, *command) for _ in range(ROUNDS)]
    errors = []
    for name, (calls, *times) in scenes_of(runtime).items():
        assert all(found[name]["calls"] == calls for found in runs)
        errors += [
            abs(statistics.median(time_of(found[name], key) for found in runs) / (true * MS) - 1)
            for key, true in zip(TIMES, times, strict=True)
            if true and (key != "wall_ns" or name in ("leaf", "blocker"))
        ]
    return max(errors)


def switch_time(host, command, *options):
    with host.spawn(*command, SWITCHES, **HELD) as target:
        target.stdout.readline()
        line, summary, *_ = (
            with_profbpf(host, target, *options) if options else (release(target), None)
        )
    assert not summary or summary["run"]["lost_events"] == 0
    return float(line) / 1000


def switch_cost(host, what, *command):
    choices = [(), ("--coro",), ("--coro", "--start-at", "*:*main")]
    rounds = [[switch_time(host, command, *c) for c in choices] for _ in range(ROUNDS)]
    alone, ours, floor = map(statistics.median, zip(*rounds, strict=True))
    traps = Amount(floor - alone, "µs", "traps")
    return Figure(f"{what} pause and resume", Amount(ours - alone, "µs"), "", traps, "3 µs")


def memory_for_many(host, goroutines):
    options = ["--coro", "--no-cpu", "-o", "run.pbpf", "--format", "csv", "--view", "coroutines"]
    with host.spawn(goroutines, "idle", LIVE, **HELD) as target:
        target.stdout.readline()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with host.spawn(host.program, *options, *UNLIMITED, "-p", target.pid, **pipes) as process:
            process.stderr.readline()
            release(target)
            assert f",{LIVE}," in process.stdout.read()
            return peak_megabytes(process)


def measure(host, build):
    go, marked = build("goroutines", STRIPPED), build("marked.c")
    tokio = tokio_tasks("debug info")
    commands = [
        ("go", go, "scenes"),
        ("tokio", tokio, "multi"),
        ("c++20", build("awaits.cpp", "-std=c++20")),
        ("asyncio", "/usr/bin/python3", WORKLOADS / "tasks.py"),
        ("ucontext", build("fibers.cpp", "-std=c++20")),
    ]
    errors = ", ".join(f"{each[0]} {worst_error(host, *each):.1%}" for each in commands)
    rush = follow(host, marked, 50_000)
    rate = 21 * rush["many"]["calls"] / (rush.run["duration_ns"] / 1e9)
    return [
        Figure("The worst error in a time", errors, target="5%"),
        switch_cost(host, "A goroutine's", go, "pairs"),
        switch_cost(host, "A tokio task's", tokio, "single"),
        Figure(
            f"Lost at {rate:,.0f} transitions a second", str(rush.run["lost_events"]), target="0"
        ),
        Figure(
            "A million live goroutines", Amount(memory_for_many(host, go), "MB"), target="256 MB"
        ),
    ]
