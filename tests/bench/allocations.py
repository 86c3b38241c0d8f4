"""What --alloc adds to a malloc and a free, beside bpftrace and heaptrack, and what it can hold."""

import re
import statistics
import subprocess

from calls import release, with_peer_script, with_profbpf

from harness.calls import UNLIMITED
from harness.figures import Amount, Figure
from harness.heaps import Heap, follow_heap
from harness.machines import HELD, words
from harness.peers import peak_megabytes

ROUNDS = 5
PAIRS = 300_000
FAST_PAIRS = 5_000_000
LIBC = "/usr/lib/x86_64-linux-gnu/libc.so.6"
# What a user would write for the bytes by stack, and the live blocks.
PEER_SCRIPT = f"""
    uprobe:{LIBC}:malloc {{ @size[tid] = arg0; }}
    uretprobe:{LIBC}:malloc {{ @bytes[ustack] = sum(@size[tid]); @live[retval] = @size[tid]; }}
    uprobe:{LIBC}:free {{ delete(@live[arg0]); }}"""


def pair_time(host, program, pairs, tool, *arguments):
    with host.spawn(program, "churn", pairs, **HELD) as target:
        target.stdout.readline()
        line, summary, *_ = tool(host, target, *arguments)
    if summary and "--start-at" not in arguments:
        heap = Heap(summary)
        assert heap.total["allocs"] >= pairs and heap.run["lost_events"] == 0, heap.total
    return float(line) / 1000


def exact_cost(host, program, scoping):
    tools = [
        (PAIRS, with_profbpf, "--alloc"),
        (PAIRS, with_profbpf, "--alloc", "--start-at", "_start"),
        (PAIRS // 4, with_peer_script, scoping, PEER_SCRIPT),
    ]
    rounds = [[pair_time(host, program, *tool) for tool in tools] for _ in range(ROUNDS)]
    ours, floor, theirs = map(statistics.median, zip(*rounds, strict=True))
    return Amount(ours, "µs"), Amount(theirs, "µs", "bpftrace"), Amount(floor, "µs", "traps")


def sampled_cost(host, program):
    command = words(program, "churn", FAST_PAIRS)
    sampling = host.command_line("--alloc=sampled", "--no-cpu", "-o", "run.pbpf", "--")
    rounds = [
        [
            float(re.search(r"^[\d.]+$", host.shell(f"{tool} {command}").stdout, re.M)[0])
            for tool in ("", sampling, "heaptrack -o peer")
        ]
        for _ in range(ROUNDS)
    ]
    alone, ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return Amount(ours - alone, "ns"), Amount(theirs - alone, "ns", "heaptrack")


def agreement(host, program):
    heap = follow_heap(host, program, "leak")
    host.shell(f"heaptrack -o leak {program} leak")
    host.shell("heaptrack_print leak.* --flamegraph-cost-type allocations -F counts")
    host.shell("heaptrack_print leak.* --flamegraph-cost-type leaked -F leaked")
    names = ("leaky", "table", "queued", "cached", "spike")

    def theirs(file):
        lines = host.read(file).splitlines()
        return sum(int(line.split()[-1]) for line in lines if any(n in line for n in names))

    ours = [sum(heap.figures(name)[i] for name in names) for i in (0, 4)]
    return "{:,} and {:,}".format(*ours), f"heaptrack {theirs('counts'):,} and {theirs('leaked'):,}"


def two_threads(host, program):
    heap = follow_heap(host, program, "threads", 1_000_000)
    events = heap.total["allocs"] + heap.total["frees"]
    size = (host.directory / "run.pbpf").stat().st_size
    complete = heap.total["complete_stacks"] / heap.total["stacks"]
    lost = f"{heap.run['lost_events']}; {complete:.1%} of stacks complete"
    return [
        Figure(f"Lost of {events:,} events, from two threads flat out", lost, target="0"),
        Figure("Bytes for each of those on disk", Amount(size / events), target="12"),
    ]


def memory_for_many(host, program):
    options = ["--alloc", "--no-cpu", "-o", "run.pbpf", "--format", "csv"]
    with host.spawn(program, "hoard", 10_000_000, **HELD) as target:
        target.stdout.readline()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with host.spawn(host.program, *options, *UNLIMITED, "-p", target.pid, **pipes) as process:
            process.stderr.readline()
            release(target)
            assert ",10000000,160000000," in process.stdout.read()
            return f"{peak_megabytes(process):.0f} MB"


def measure(host, build):
    program = build("blocks.c", "-D_GNU_SOURCE")
    scoping = build("only_pid.c", "-shared", "-fPIC")
    shares = follow_heap(host, program, "shares", 10_000_000, mode="sampled")
    errors = [shares.bytes("small_ones") / 1e9 - 1, shares.bytes("kept_ones") / 3e9 - 1]
    pair = "A `malloc` and a `free`"
    return [
        Figure("Allocations and leaked bytes", *agreement(host, program), target="the same"),
        Figure(f"{pair}, exact", *exact_cost(host, program, scoping), "3.5 µs, 0.25× peer"),
        *two_threads(host, program),
        Figure(f"{pair}, with the library", *sampled_cost(host, program), target="0.1× peer"),
        Figure(
            "Its error for sites of 1 and 3 GB",
            ", ".join(f"{e:+.1%}" for e in errors),
            target="10%",
        ),
        Figure("Ten million live allocations", memory_for_many(host, program), target="1,000 MB"),
    ]
