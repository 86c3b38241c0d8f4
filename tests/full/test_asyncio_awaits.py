"""Where asyncio's tasks wait: in each release, under each loop, and in a real server."""

import contextlib
import json
import os
import subprocess

import pytest

from harness import WORKLOADS
from harness.awaits import Dump, about_task_time, dump_of, place
from harness.coroutines import line_of
from harness.parked import PARKED, check_chains, check_dump, check_task_wall
from harness.profiles import parse_folded
from harness.reports import report
from harness.snakes import PYTHON

RELEASES = ["3.11", "3.12", "3.13", "3.14", "3.15"]
SHOP = WORKLOADS / "shop_api.py"
ALL = ("--top", 1000)


def python_of(toolchains, release):
    if release == "3.11":
        return PYTHON
    return (toolchains.from_conda(f"python={release}") / "bin" / "python3").resolve()


@pytest.fixture
def server_python(toolchains):
    return toolchains.from_pypi(PYTHON, *SHOP.with_suffix(".txt").read_text().split())


@contextlib.contextmanager
def parked(host, *command):
    """Its PID, and what followed "ready"."""
    with host.spawn(*command, stdout=subprocess.PIPE) as process:
        yield process.pid, process.stdout.readline().split()[1:]


def dump_running(host, pid, fact=None):
    process = host.profbpf("dump", "-o", "dump.json", *ALL, "-p", pid)
    assert process.returncode == 0, process.stderr
    return Dump(host.read("dump.json"), fact)


def watch(host, pid, seconds, *options):
    return host.record(*options, *ALL, "-d", seconds, "-p", pid).summary


def task_wall(host):
    report(host, "run.pbpf", "--type", "task_wall", "-o", "wall.folded")
    return parse_folded(host.read("wall.folded"))


@pytest.mark.parametrize("release", RELEASES)
def test_a_forked_worker(host, toolchains, release):
    """It has none of the pages of its interpreter's constants, until it touches them."""
    with parked(host, python_of(toolchains, release), PARKED, "fork", 20) as (_, fact):
        check_dump(dump_running(host, fact[1], fact), 20)
        watch(host, fact[1], 0.2, "--awaits")
    check_task_wall(task_wall(host), 20)


@pytest.mark.parametrize(
    ("release", "mode"),
    [
        ("3.11", "python"),
        ("3.12", "python"),
        ("3.15", "python"),
        ("3.13", "eager"),
        ("3.14", "eager"),
    ],
)
def test_other_kinds_of_task(host, toolchains, release, mode):
    check_dump(dump_of(host, python_of(toolchains, release), [PARKED, mode, 20], *ALL), 20)


def test_uvloop(host, server_python):
    dump = dump_of(host, server_python, [PARKED, "uvloop", 20], *ALL)
    check_dump(dump, 20)
    assert dump.task_in("on_socket")["stack"] == ["on_socket", "Loop.sock_recv"]


def test_the_debug_mode_gives_spawners(host):
    dump = dump_of(host, PYTHON, [PARKED, "debug", 20], *ALL)
    assert dump.task_in("handle_order")["spawned_at"] == place(PARKED, "# spawns")


def test_threads_in_another_pid_namespace(host):
    with parked(host, "unshare", "-pf", PYTHON, PARKED, "c", 20) as (pid, fact):
        child = host.shell(f"cat /proc/{pid}/task/{pid}/children").stdout.strip()
        check_dump(dump_running(host, child, fact), 20)


@pytest.mark.parametrize(("release", "why"), [("3.10", "3.10,"), ("3.14=*_cp314t", "3.14 without")])
def test_what_cannot_be_read_is_refused_by_name(host, toolchains, release, why):
    waiting = ["-c", "import time; print(flush=True); time.sleep(99)"]
    dump = dump_of(host, python_of(toolchains, release), waiting)
    assert dump.run["lost"] and f"it is Python {why}" in str(dump.run["notes"]), dump


@pytest.mark.parametrize("release", ["3.11", "3.14"])
def test_a_part_of_many_tasks_stands_for_all(host, toolchains, release):
    """The first keeps them in a set, and the second in a list. Half of them keep changing."""
    with parked(host, python_of(toolchains, release), PARKED, "churn", 3000) as (pid, _):
        summary = watch(host, pid, 2, "--awaits")
    for name in ("handle_order", "visitor"):
        waited = sum(row["wait_ns"] for row in summary["awaits"] if row["name"] == name)
        assert waited == about_task_time(summary["run"], 3000 * summary["run"]["duration_ns"])


@pytest.mark.parametrize("release", RELEASES)
def test_each_pause_has_its_chain(host, toolchains, release):
    """asyncio is imported late, and nothing runs before profbpf has seen that."""
    script = f"""import sys, time, runpy
time.sleep(0.1); import asyncio; time.sleep(0.3)
sys.argv = ["", "c", "20", "0.1"]; runpy.run_path("{PARKED}")"""
    summary = host.record(
        "--coro", *ALL, "--", python_of(toolchains, release), "-c", script
    ).summary
    check_chains([row for row in summary["awaits"] if row["waits"]])
    orders = [row for row in summary["awaits"] if row["function"] == "read_reply"]
    assert [row["waits"] for row in orders] == [20]


def test_trio_under_probes(host):
    script = """import trio, time
async def nap(): await trio.sleep(0.02)
async def take(source): await source.receive()
async def main():
    sink, source = trio.open_memory_channel(0)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(take, source)
        await nap()
        await sink.send(1)
time.sleep(0.2); trio.run(main)"""
    rows = host.record("--coro", *ALL, "--", PYTHON, "-c", script).summary["awaits"]
    waits = {(row["function"], row["line"], row["reason"]) for row in rows}
    assert {("nap", 2, "timer (sleep)"), ("take", 3, "channel (receive)")} <= waits, rows


def own_lines(row):
    return [line for line in row["lines"] if (line or "").startswith(f"{SHOP}:")]


def reasons_at(rows, *functions):
    lines = [place(SHOP, f"# in {name}") for name in functions]
    return {row["reason"]: row for row in rows if own_lines(row) == lines}


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_fastapi(host, server_python, loop):
    order, blocking = (
        ("handle_order", "query_stock", "read_reply"),
        "blocks its thread (clock_nanosleep)",
    )
    with host.spawn(server_python, SHOP, "serve", loop, stdout=subprocess.PIPE) as server:
        port = server.stdout.readline().strip()
        with host.workload(PYTHON, SHOP, "load", port):
            dump = dump_running(host, server.pid)
            sampled = watch(host, server.pid, 1, "--awaits")
            probed = watch(host, server.pid, 1, "--coro", "--max-overhead", "off")
    assert reasons_at(dump.tasks, "handle_events")["event (Event)"]["count"] == 7, dump
    for summary in (sampled, probed):
        rows, text = summary["awaits"], json.dumps(summary["awaits"])
        hung = reasons_at(rows, "handle_events")["event (Event)"]
        assert hung["mean_tasks"] == pytest.approx(7, rel=0.05), text
        assert "socket (read)" in reasons_at(rows, *order), text
        assert "thread (anyio)" in {row["reason"] for row in rows}, text
    blocked = reasons_at(sampled["awaits"], "handle_report")[blocking]
    assert blocked["stack"][0] == hung["stack"][0] == "RequestResponseCycle.run_asgi"
    stalls = {(row["file"], row["line"]) for row in probed["stall_causes"]}
    assert (str(SHOP), line_of(SHOP, "# in handle_report")) in stalls


def test_a_running_task_begins_at_its_own_coroutine(host, toolchains):
    """A loop's callback is no task. An eager one is, though it begins within another."""
    script = """import asyncio, time
def callback(): time.sleep(0.05)
async def inner(): time.sleep(0.05)
async def eager(): await inner()
async def main():
    asyncio.get_running_loop().set_task_factory(asyncio.eager_task_factory)
    asyncio.get_running_loop().call_soon(callback)
    await asyncio.sleep(0.3)
    await asyncio.create_task(eager())
    await inner()
    await asyncio.sleep(0.3)
time.sleep(0.2); asyncio.run(main())"""
    host.record("--awaits", "--", python_of(toolchains, "3.13"), "-c", script)
    stacks = task_wall(host)
    blocked = {stack[:2] for stack in stacks if stack[-1].endswith("(clock_nanosleep)]")}
    assert blocked == {("eager", "inner"), ("main", "inner")}, stacks


@pytest.mark.parametrize("release", ["3.11", "3.14"])
def test_probes_give_spawners(host, toolchains, release):
    script = """import asyncio, time
async def stuck(): await asyncio.Event().wait()
def start(): return asyncio.gather(stuck())
async def main():
    kept = []
    for _ in range(200):
        kept.append(start())
        await asyncio.sleep(0.01)
    __import__("os")._exit(0)
time.sleep(0.3); asyncio.run(main())"""
    summary = host.record("--coro", "--", python_of(toolchains, release), "-c", script).summary
    leaks = [(row["name"], row["spawned_at"]) for row in summary["task_leaks"]]
    assert leaks == [("stuck", "<string>:3")], summary["task_leaks"]


def test_a_loop_that_shares_its_cpu_with_profbpf(host):
    """Were samples taken only when the loop gives way, its task would always seem parked."""
    script = """import asyncio, time
async def rest(): await asyncio.sleep(0.001)
async def main():
    rested, end = 0, time.monotonic_ns() + 4e9
    while time.monotonic_ns() < end:
        sum(range(150_000))
        began = time.monotonic_ns()
        await rest()
        rested += time.monotonic_ns() - began
    print(rested, file=open("rested", "w"))
asyncio.run(main())"""
    one_cpu = f"taskset -pc {min(os.sched_getaffinity(0))} $$;"
    summary = host.record("--awaits", *ALL, "--", PYTHON, "-c", script, before=one_cpu).summary
    rested = sum(row["wait_ns"] for row in summary["awaits"] if row["function"] == "rest")
    assert rested == about_task_time(summary["run"], int(host.read("rested")))
