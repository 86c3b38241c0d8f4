"""profbpf dump and --awaits, on threads and goroutines. Other runtimes have tests of their own."""

import csv
import io
import json
import signal

import pytest

from harness import WORKLOADS
from harness.awaits import Dump, about_task_time, check_parked_goroutines, dump_of, place, total_in
from harness.bounds import Between
from harness.calls import UNLIMITED
from harness.coroutines import Coroutines, line_of
from harness.reports import report, summary_of
from harness.toolchains import STRIPPED
from harness.waiting import wait_until

MAIN, WORK = (WORKLOADS / "goparked" / name for name in ("main.go", "work.go"))


@pytest.fixture
def parked(build):
    return build("goparked", STRIPPED)


@pytest.mark.core
def test_a_dump_of_goroutines(machine, parked):
    dump = dump_of(machine, parked, ["park", 300])
    check_parked_goroutines(dump, MAIN, 300)
    tids = [tid for row in dump.threads for tid in row["tids"]]
    assert len(set(tids)) == sum(row["count"] for row in dump.threads) == dump.run["threads"]


@pytest.mark.core
def test_a_dump_of_threads(machine, build):
    # Time enough for each to fall asleep.
    dump = dump_of(machine, build("standstill.c"), [], "-d", 0.2 * machine.slowness)
    waiting, reading = dump.thread_in("await_work"), dump.thread_in("read_request")
    assert (dump.run["threads"], dump.tasks, dump.run["lost_events"]) == (6, [], 0), dump
    assert (waiting["count"], waiting["state"], waiting["call"]) == (3, "blocked", "futex")
    assert place(WORKLOADS / "standstill.c", "awaits work") in waiting["lines"]
    assert (reading["name"], reading["call"]) == ("reader\x1b[2J", "read")
    assert dump.thread_in("spin")["state"] in ("running", "runnable")
    assert not any(row["idle"] for row in dump.threads)


def test_a_dump_as_people_and_files_get_it(host, parked):
    with host.workload(parked, "park", 40) as target:
        files = ["-o", "dump.pbpf", "-o", "dump.folded"]
        shown = host.profbpf("dump", "-p", target.pid, *files).stdout
        chosen = host.profbpf("dump", target.pid, "--format", "csv", "--label", "tenant=north")
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    first = lines.index("40 main.handleOrder: timer (sleep)")
    assert lines[first + 3] == f"* main.readReply {place(MAIN, '// in read_reply')}"
    assert lines[first + 5] == f"spawned by main.park at {place(MAIN, 'spawns orders')}"
    assert "of the threads are idle" in shown and len(lines) < 70
    assert report(host, "dump.pbpf").stdout == shown
    assert "main.readReply;time.Sleep 40\n" in host.read("dump.folded")
    (row,) = csv.DictReader(io.StringIO(chosen.stdout))
    assert (row["count"], row["name"], row["labels"]) == ("3", "main.takeJob", "tenant=north")


def test_a_dump_shows_names_as_text(host, build):
    with host.workload(build("standstill.c")) as target:
        shown = host.profbpf("dump", target.pid).stdout
    assert "reader\\x1b[2J" in shown and "\x1b" not in shown


def test_a_dump_counts_every_task_while_they_move(host, parked):
    with host.workload(parked, "work", 50) as target:
        dump = Dump(host.profbpf("dump", target.pid, "--format", "json").stdout)
    unread = dump.run["lost"].get("unread_tasks", 0)
    workers = [row for row in dump.tasks if row["name"] == "main.work.func1"]
    assert sum(row["count"] for row in workers) == Between(50 - unread, 50), dump


def test_an_unknown_release_is_refused_by_name(host, parked):
    program = host.directory / "future"
    image = parked.read_bytes()
    at = image.index(b"go1.", image.index(b"\xff Go buildinf:"))
    program.write_bytes(image[:at] + b"go1.99" + image[at + 6 :])
    program.chmod(0o755)
    dump = dump_of(host, program, ["park", 1])
    assert (dump.tasks, dump.run["lost"]) == ([], {"unknown_tasks": 1})
    assert "built by Go 1.99" in " ".join(dump.run["notes"]) and dump.threads
    assert "tasks" in dump.run["lower_bounds"]


@pytest.mark.core
def test_a_part_of_many_tasks_is_scaled_to_all(machine, parked):
    profile = machine.attach(parked, ["park", 3000], "--type", "task_wall", "-d", 1)
    run, first = profile.run, profile.summary["awaits"][0]
    assert total_in(profile.summary, "main.readReply") == about_task_time(
        run, 3000 * run["duration_ns"]
    )
    assert (first["handler"], first["function"]) == ("main.handleOrder", "main.readReply")
    assert (first["line"], first["waits"]) == (line_of(MAIN, "// in read_reply"), None)
    assert "awaits" in run["estimated"] and not profile.summary["task_leaks"]
    assert summary_of(machine, "run.pbpf", "--type", "task_wall") == profile.summary


def times_of(target):
    target.send_signal(signal.SIGUSR1)
    return [int(word) for word in target.stdout.readline().split()]


def test_time_parked_running_and_blocked(host, parked):
    steps = ["main.askStock", "main.askPrice", "main.computeTax", "main.syncDisk"]
    with host.workload(parked, "work", 4) as target:
        before = times_of(target)
        with host.profiling("--type", "task_wall", "-p", target.pid) as profiler:
            first = times_of(target)
            wait_until(lambda: times_of(target)[0] > first[0] + 5e9)
            last = times_of(target)
            profiler.terminate()
            profile = host.finish(profiler)
        after = times_of(target)
    for index, step in enumerate(steps):
        least = about_task_time(profile.run, last[index] - first[index]).least
        most = about_task_time(profile.run, after[index] - before[index]).most
        assert total_in(profile.summary, step) == Between(least, most), step
    assert {stack[0] for stack in profile.stacks if steps[2] in "".join(stack)} == {
        "main.work.func1"
    }
    (blocked,) = (row for row in profile.summary["awaits"] if "nanosleep" in row["reason"])
    assert (blocked["function"], blocked["line"]) == (steps[3], line_of(WORK, "syscall.Nanosleep("))


def test_a_diff_of_task_time(host, parked):
    for name, workers in ("few", 4), ("many", 40):
        host.attach(parked, ["work", workers], "--awaits", "-d", 0.5, "-o", f"{name}.pbpf")
    compared = host.profbpf(
        "diff", "--type", "task_wall", "--format", "json", "few.pbpf", "many.pbpf"
    )
    rows = {row["name"]: row for row in json.loads(compared.stdout)["functions"]}
    assert rows["main.askStock"]["total"]["verdict"] == "worse"
    assert rows["[timer (sleep)]"]["self"]["verdict"] == "worse"


@pytest.mark.parametrize("option", ["--awaits", "--coro"])
def test_a_leak_of_tasks(host, parked, option):
    profile = host.attach(parked, ["leak", 100], option, "-d", 2.5)
    (leak,) = profile.summary["task_leaks"]
    assert (leak["name"], leak["spawner"]) == ("main.takeJob", "main.leak")
    assert (leak["spawned_at"], leak["line"]) == (
        place(MAIN, "// leaks"),
        line_of(MAIN, "// on channel"),
    )


def test_tasks_from_before_the_attach_are_live(host, parked):
    profile = host.attach(parked, ["park", 200], "--coro", *UNLIMITED, "-d", 0.3)
    found = Coroutines(profile.summary)
    assert (found["handleOrder"]["live"], found["handleOrder"]["adopted"]) == (200, 200), found
    (wait,) = found.of("awaits", "handleOrder")
    assert (wait["reason"], wait["waits"], wait["stack"][-2]) == ("sleep", 200, "main.readReply")
    assert wait["wait_ns"] == 200 * found.run["duration_ns"]
    assert found.run["lost"] == {} and found.run["lower_bounds"] == []
