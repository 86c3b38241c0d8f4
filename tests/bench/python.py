"""Python's frames, beside py-spy, and what they add to a sample."""

import subprocess

from sample_cost import compare, describe, perf_recording, profbpf_recording

from harness import WORKLOADS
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
        [PYTHON, "-m", "pip", "install", "-q", "--target", host.directory, "py-spy"], check=True
    )
    spy = [
        "bin/py-spy",
        "record",
        "--nonblocking",
        "-f",
        "raw",
        "-o",
        "spied",
        "-r",
        HZ,
        "-d",
        SECONDS,
    ]
    with (
        host.spawn(PYTHON, SNAKES, "split", 600) as python,
        host.profiling("-p", python.pid, "-F", HZ, "-d", SECONDS + 1) as profbpf,
    ):
        host.shell(f"sleep 0.5; {' '.join(map(str, spy))} -p {python.pid}")
        profile = host.finish(profbpf)
    theirs = shares_in(parse_folded(host.read("spied")))
    return [
        ("A 60/30/10 split in Python", shares_in(profile.stacks), f"py-spy {theirs}", "2 points"),
        ("Its complete stacks", f"{profile.complete:.2%}", "", "99%"),
    ]


def measure(host, build):
    rows = known_split(host)
    tools = {"floor": (perf_recording,), "bpf": (profbpf_recording,)}
    for hz, seconds in ((4999, 0.5), (999, 0.5)):
        found = compare(host, [PYTHON, WORKLOADS / "python_gaps.py"], hz, seconds, tools)
        floor = f"no stack {found['floor'][0] / 1000:.1f} us"
        rows.append(
            (f"A sample of 30 Python frames at {hz} Hz", describe(found["bpf"]), floor, "1.5x")
        )
    return rows
