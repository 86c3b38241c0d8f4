"""What tracing adds to a call and to a zone, and how long many probes take to go in and out."""

import json
import os
import signal
import statistics
import subprocess
import time

from harness.calls import UNLIMITED
from harness.figures import Amount, Figure
from harness.machines import HELD

CALLS = 210_000
ROUNDS = 5
SHAPES = ("push", "endbr64", "mov", "test", "sub")
# What a user would write for a histogram of durations.
PEER_SCRIPT = """
    {begin} {{ @began[tid] = nsecs; }}
    {end} /@began[tid]/ {{ @ns = hist(nsecs - @began[tid]); delete(@began[tid]); }}"""


def release(target):
    target.stdin.write("\n")
    target.stdin.flush()
    return target.stdout.readline()


def with_profbpf(host, target, *options):
    with host.spawn(
        *[host.program, "--no-cpu", "-o", "run.pbpf", "--format", "json", "-p", target.pid],
        *options,
        *UNLIMITED,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        began = time.monotonic()
        assert process.stderr.readline().startswith("Profiling")
        attached = time.monotonic()
        line = release(target)
        stopped = time.monotonic()
        process.send_signal(signal.SIGINT)
        summary = json.loads(process.communicate()[0])
        return line, summary, attached - began, time.monotonic() - stopped


def with_bpftrace(host, target, scoping, begin, end):
    return with_peer_script(host, target, scoping, PEER_SCRIPT.format(begin=begin, end=end))


def with_peer_script(host, target, scoping, script):
    script += ' interval:ms:100 { printf("ready\\n"); }'
    command = ["bpftrace", "-q", "-B", "none", "-p", target.pid, "-e", script]
    env = os.environ | {"LD_PRELOAD": str(scoping), "ONLY_PID": str(target.pid)}
    with host.spawn(*command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        began = time.monotonic()
        assert process.stdout.readline() == "ready\n", process.stderr.read()
        attached = time.monotonic()
        line = release(target)
        stopped = time.monotonic()
        process.send_signal(signal.SIGINT)
        process.communicate()
        return line, None, attached - began, time.monotonic() - stopped


def with_idle_probes(host, target, *options):
    """Our probes, with a program that returns at once: what the kernel itself takes."""
    line, *_ = with_profbpf(host, target, *options, "--start-at", "_start")
    return line, None


def call_time(host, program, shape, tool, *arguments):
    with host.spawn(program, shape, CALLS, **HELD) as target:
        target.stdout.readline()
        line, summary, *_ = tool(host, target, *arguments)
    if summary:
        (row,) = summary.get("calls") or summary["zones"]
        assert row["calls"] == CALLS and not row["untimed"], row
    return float(line) / 1000


def compare(host, program, shape, options, peer):
    tools = [(with_profbpf, *options), (with_idle_probes, *options), (with_bpftrace, *peer)]
    rounds = [[call_time(host, program, shape, *tool) for tool in tools] for _ in range(ROUNDS)]
    ours, floor, theirs = map(statistics.median, zip(*rounds, strict=True))
    return Amount(ours, "µs"), Amount(theirs, "µs", "bpftrace"), Amount(floor, "µs", "traps")


def of_many(host, program, count, tool, *arguments):
    with host.spawn(program, **HELD) as target:
        target.stdout.readline()
        _, summary, attaching, detaching = tool(host, target, *arguments)
    assert not summary or [row["calls"] for row in summary["calls"]] == [1] * count
    return attaching, detaching


def measure(host, build):
    program, many = build("call_cost.c"), build("many.c")
    scoping = build("only_pid.c", "-shared", "-fPIC")
    assert "U bpf_attach_uprobe" in host.shell("nm -D $(command -v bpftrace)").stdout

    def peer(path, name):
        return scoping, f"uprobe:{path}:{name}", f"uretprobe:{path}:{name}"

    def of_function(shape):
        return compare(host, program, shape, ["--calls", shape], peer(program, shape))

    marks = [scoping, *[f"usdt:{program}:profbpf:zone_{end}" for end in ("begin", "end")]]
    idle = [float(host.shell(f"{program} {name} 2100000000").stdout) for name in ("zoned", "bare")]
    counted = ["--calls", "begins_with_push", "--counters", "cpu,memory,io,pc,event,statement"]
    with_counters = call_time(host, program, "begins_with_push", with_profbpf, *counted)
    ours = of_many(host, many, 2000, with_profbpf, "--calls", "one_of_*")
    theirs = of_many(host, many, 10, with_bpftrace, *peer(many, "one_of_100*"))
    steps = ("from the command to tracing", "from Ctrl-C to the exit")
    return [
        *[
            Figure(f"A call that begins with `{s}`", *of_function(f"begins_with_{s}"), "2 µs")
            for s in SHAPES
        ],
        Figure("A call with no cheap site", *of_function("has_no_cheap_site")),
        Figure("A call with every counter", Amount(with_counters, "µs")),
        Figure("A zone", *compare(host, program, "zoned", ["--zones"], marks), "2 µs"),
        Figure("A zone with no tracer attached", Amount(idle[0] - idle[1], "ns"), target="1 ns"),
        *[
            Figure(
                f"2,000 functions: {step}",
                Amount(a, "s"),
                f"bpftrace, for 10: {b:.2f} s",
                target="1 s",
            )
            for step, a, b in zip(steps, ours, theirs, strict=True)
        ],
    ]
