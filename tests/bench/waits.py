"""How true blocked time is, and what following waits adds to a switch."""

import os
import statistics

from harness.figures import Amount, Figure
from harness.machines import words

ROUNDS = 5
PEER = "perf record -q -N -e context-switches -c 1 -g -o perf.data --"


def blocked_time(host, build):
    errors = []
    for scene in ("naps", "storm"):
        profile = host.record("--off-cpu", "--", build("waits.c"), scene, 10)
        slept = sum(map(host.measured().total, ("long_nap", "short_nap")))
        rows = [row for row in profile.summary["off_cpu"] if row["name"].endswith("_nap")]
        errors.append(sum(row["total_ns"] for row in rows) / slept - 1)
    shown = "{:+.1%}; {:+.1%} under load".format(*errors)
    return Figure("Blocked time, against known sleeps", shown, target="3%")


def switch_cost(host, build, seconds, *arguments):
    core = max(os.sched_getaffinity(0))
    rally = words("taskset", "-c", core, build("waits.c"), "rally", seconds)
    tools = (host.command_line(*arguments, "--"), PEER, "")
    rounds = [
        [float(host.shell(f"{tool} {rally}").stdout.split()[-1]) * 1e6 for tool in tools]
        for _ in range(ROUNDS)
    ]
    medians = map(statistics.median, zip(*rounds, strict=True))
    amounts = (Amount(m, "µs", of) for m, of in zip(medians, ("", "-g", "alone"), strict=True))
    return Figure("A wake-up and a switch, with `--off-cpu`", *amounts)


def measure(host, build):
    options = ["--off-cpu", "--no-cpu", "-o", "run.pbpf", "--summary", "run.txt"]
    return [blocked_time(host, build), switch_cost(host, build, 1, *options)]
