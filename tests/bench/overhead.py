"""What a running target keeps of its speed by default, and how true the estimates and costs are."""

import re
import socket
import statistics
import time

from harness.calls import trace
from harness.figures import Figure
from harness.machines import words
from harness.paces import Pace, attached
from harness.servers import busy_redis_at, free_port

ROUNDS = 5
SECONDS = 3
WORKS = (3000, 400, 100, 0)  # rounds of arithmetic in a step
GO_ROUNDS = 10_000_000


def medians(measure_once):
    return map(statistics.median, zip(*[measure_once() for _ in range(ROUNDS)], strict=True))


def alone(host, *command):
    return Pace.parse(host.shell(words(*command)).stdout)


def redis_throughput(host, pipeline):
    port = free_port()

    def commands():
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(b"info stats\r\n")
            return int(re.search(rb"total_commands_processed:(\d+)", client.recv(1 << 16))[1])

    def rate_during(action, *arguments):
        before, began = commands(), time.monotonic()
        action(*arguments)
        return (commands() - before) / (time.monotonic() - began)

    def kept_once():
        before = rate_during(time.sleep, 3)
        probed = rate_during(host.profbpf, "-p", pid, "--alloc", "-d", 10, "-o", "run.pbpf")
        return [2 * probed / (before + rate_during(time.sleep, 3))]

    with busy_redis_at(host, port, pipeline) as pid:
        time.sleep(5)
        (kept,) = medians(kept_once)
    return f"{kept:.0%}"


def speed_kept(host, command, *options):
    """In the first second, and in all."""

    def kept_once():
        usual, probed = alone(host, *command), Pace.parse(attached(host, command, *options)[0])
        return probed.first_second / usual.first_second, probed.steps / usual.steps

    return "{:.0%}; {:.0%}".format(*medians(kept_once))


def estimate_error(host, *command):
    def error_once():
        line, traced = attached(host, command, "--alloc")
        return [traced.run["heap"]["allocs"] / Pace.parse(line).steps - 1]

    return "{:+.0%}".format(*medians(error_once))


def go_estimate_error(host, program):
    def error_once():
        rows = attached(host, [program, "pairs", GO_ROUNDS], "--coro")[1].summary["coroutines"]
        return [row["runs"] / GO_ROUNDS - 1 for row in rows if row["name"] == "main.partner"]

    return "{:+.0%}".format(*medians(error_once))


def stated_and_felt(host, *command):
    def compare_once():
        traced = trace(host, "--alloc", "--", *command)
        felt = Pace.parse(traced.process.stdout).step_ns / alone(host, *command).step_ns
        return traced.run["probes"]["slowdown"], felt

    return "{:.1f} for {:.1f}".format(*medians(compare_once))


def measure(host, build):
    steady, quarters = build("steady.c"), "75%; 75%"
    steps = ", ".join(f"{alone(host, steady, 'allocating', w, 1).step_ns:.0f}" for w in WORKS)
    errors = [estimate_error(host, steady, "allocating", work, SECONDS) for work in WORKS]
    return [
        Figure(
            "redis-server's throughput under `--alloc`: plain; pipelined",
            f"{redis_throughput(host, 1)}; {redis_throughput(host, 16)}",
            target=quarters,
        ),
        Figure(
            "A hot loop's speed under `--alloc`: in the first second; in all",
            speed_kept(host, [steady, "allocating", 100, SECONDS], "--alloc"),
            target=quarters,
        ),
        Figure(
            "The same under `--calls '*'`",
            speed_kept(host, [steady, "calling", 100, SECONDS], "--calls", "*"),
            target=quarters,
        ),
        Figure(f"Estimated allocations, one each {steps} ns", ", ".join(errors), target="20%"),
        Figure(
            "The last of those, in a loop that keeps a counter",
            estimate_error(host, steady, "counting", WORKS[-1], SECONDS),
            target="20%",
        ),
        Figure(
            "Estimated switches of two goroutines",
            go_estimate_error(host, build("goroutines")),
            target="20%",
        ),
        Figure(
            "The stated slowdown for the measured one, with those loops run as commands",
            ", ".join(stated_and_felt(host, steady, "allocating", work, 1) for work in WORKS),
            target="a third",
        ),
    ]
