"""Python's frames, beside py-spy, and what they add to a sample."""

import subprocess

from sample_cost import compare, figure, perf_recording, profbpf_recording

from harness import WORKLOADS
from harness.figures import Figure
from harness.profiles import parse_folded
from harness.snakes import PYTHON, SNAKES

SECONDS = 10
HZ = 499
CALLERS = ("sixty", "thirty", "ten")


def shares_in(stacks):
    def total(caller):
        return sum(
            n
            for stack, n in stacks.items()
            if caller in (name.split(" ")[0].split(".")[-1] for name in stack)
        )

    totals = [total(caller) for caller in CALLERS]
    return "/".join(f"{100 * each / sum(totals):.1f}" for each in totals)


def known_split(host):
    subprocess.run(
        [PYTHON, "-m", "pip", "install", "-qqq", "--target", host.directory, "py-spy"], check=True
    )
    spy = f"bin/py-spy record --nonblocking -f raw -o spied -r {HZ} -d {SECONDS}"
    with (
        host.spawn(PYTHON, SNAKES, "split", 600) as python,
        host.profiling("-p", python.pid, "-F", HZ, "-d", SECONDS + 1) as profbpf,
    ):
        host.shell(f"sleep 0.5; {spy} -p {python.pid}")
        profile = host.finish(profbpf)
    theirs = shares_in(parse_folded(host.read("spied")))
    return [
        Figure(
            "A split of about 60/30/10",
            shares_in(profile.stacks),
            f"py-spy {theirs}",
            target="2 points",
        ),
        Figure("Complete stacks", f"{profile.complete:.1%}", target="99%"),
    ]


def measure(host, build):
    tools = {"floor": (perf_recording,), "bpf": (profbpf_recording,)}
    found = compare(host, [PYTHON, WORKLOADS / "python_gaps.py"], 4999, 0.5, tools)
    return [
        *known_split(host),
        figure("A sample of 30 frames, at 4999 Hz", found, target="1.5× floor"),
    ]
