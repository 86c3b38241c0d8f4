"""How right the shares by label are, and what tagging costs."""

import json
import statistics

from harness.figures import Figure
from harness.labels import SHARES, served_and_labelled, shares_of

SECONDS = 10


def split_of(shares):
    whole = sum(shares[f"route={route}"] for route in SHARES)
    return "/".join(f"{100 * shares[f'route={route}'] / whole:.1f}" for route in SHARES)


def of_language(host, name, program, peer=""):
    profile = host.attach(program, ["routes", 600], "--group-by", "route", "-d", SECONDS)
    fast = host.attach(program, ["routes", 600], "--group-by", "route", "-d", SECONDS, "-F", 9999)
    rows = list(served_and_labelled(fast))
    wrong = sum(count for route, group, count in rows if route != group)
    total = sum(count for *_, count in rows)
    split = split_of(shares_of(profile))
    return [
        Figure(f"{name}: shares of 50/30/20", split, peer, target="2 points"),
        Figure(f"{name}: samples without their own label", f"{wrong} of {total:,}", target="0"),
    ]


def go_s_own(host, program):
    host.shell(f"{program} routes {SECONDS} own.pprof")
    rows = json.loads(host.profbpf("report", "own.pprof", "--format", "json").stdout)["labels"]
    return "Go's profiler " + split_of({row["key"]: row["share"] for row in rows})


def measure(host, build):
    native, go = build("labels.c"), build("golabels", "-ldflags=-s -w")
    rounds = [map(float, host.shell(f"{native} cost 0.2").stdout.split()[1:]) for _ in range(15)]
    alone, harder = map(statistics.median, zip(*rounds, strict=True))
    return [
        *of_language(host, "C", native),
        *of_language(host, "Go", go, go_s_own(host, go)),
        Figure("A tag and an untag", f"{alone:.1f} ns", target="30 ns"),
        Figure(
            "The same beside two others, with a variable key", f"{harder:.1f} ns", target="30 ns"
        ),
    ]
