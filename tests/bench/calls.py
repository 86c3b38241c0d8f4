"""What tracing adds to a call and to a zone, and how long many probes take to go in and out."""

import json
import signal
import statistics
import subprocess
import time

from harness.machines import HELD

CALLS = 210_000
ROUNDS = 3
SHAPES = {
    "begins_with_push": "push",
    "begins_with_endbr64": "endbr64",
    "begins_with_mov": "mov",
    "begins_with_test": "test",
    "begins_with_sub": "sub",
}
# What a user would write for a histogram of durations.
PEER_SCRIPT = """interval:ms:100 {{ printf("ready\\n"); }}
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


def with_bpftrace(host, target, begin, end):
    """bpftrace 0.17 attaches to every process that runs the file, and only ours does."""
    script = PEER_SCRIPT.format(begin=begin, end=end)
    command = ["bpftrace", "-q", "-B", "none", "-p", target.pid, "-e", script]
    with host.spawn(*command, stdout=subprocess.PIPE) as process:
        began = time.monotonic()
        assert process.stdout.readline() == "ready\n"
        attached = time.monotonic()
        line = release(target)
        stopped = time.monotonic()
        process.send_signal(signal.SIGINT)
        process.communicate()
        return line, None, attached - began, time.monotonic() - stopped


def call_time(host, program, shape, tool, *arguments):
    with host.spawn(program, shape, CALLS, **HELD) as target:
        target.stdout.readline()
        line, summary, *_ = tool(host, target, *arguments)
    if summary:
        (row,) = summary.get("calls") or summary["zones"]
        assert row["calls"] == CALLS and not row["untimed"], row
    return float(line) / 1000


def compare(host, program, shape, options, begin, end):
    rounds = [
        (
            call_time(host, program, shape, with_profbpf, *options),
            call_time(host, program, shape, with_bpftrace, begin, end),
        )
        for _ in range(ROUNDS)
    ]
    ours, peer = map(statistics.median, zip(*rounds, strict=True))
    return f"{ours:.2f} µs", f"bpftrace {peer:.2f} µs"


def of_function(host, program, shape, *options):
    probe = f"{program}:{shape}"
    options = ["--calls", shape, *options]
    return compare(host, program, shape, options, f"uprobe:{probe}", f"uretprobe:{probe}")


def of_many(host, program, count, tool, *arguments):
    with host.spawn(program, **HELD) as target:
        target.stdout.readline()
        _, summary, attaching, detaching = tool(host, target, *arguments)
    assert not summary or [row["calls"] for row in summary["calls"]] == [1] * count
    return f"{attaching:.2f} s, {detaching:.2f} s"


def measure(host, build):
    program, many = build("call_cost.c"), build("many.c")
    marks = [f"usdt:{program}:profbpf:zone_{end}" for end in ("begin", "end")]
    idle = [float(host.shell(f"{program} {shape} 2100000000").stdout) for shape in ("zoned", "bare")]
    few = [f"{kind}:{many}:one_of_100*" for kind in ("uprobe", "uretprobe")]
    return [
        *[
            (f"A call that begins with {first}", *of_function(host, program, shape), "2 µs")
            for shape, first in SHAPES.items()
        ],
        ("A call with no cheap site", *of_function(host, program, "has_no_cheap_site"), ""),
        (
            "A call with every counter",
            of_function(host, program, "begins_with_push", "--counters", "cpu,memory,io,pc,event,statement")[0],
            "",
            "",
        ),
        ("A zone", *compare(host, program, "zoned", ["--zones"], *marks), "2 µs"),
        ("A zone when nobody listens", f"{idle[0] - idle[1]:.2f} ns", "", "1 ns"),
        (
            "2,000 functions: from the command to tracing, and from Ctrl-C to the exit",
            of_many(host, many, 2000, with_profbpf, "--calls", "one_of_*"),
            "bpftrace, for 10: " + of_many(host, many, 10, with_bpftrace, *few),
            "1 s, 1 s",
        ),
    ]
