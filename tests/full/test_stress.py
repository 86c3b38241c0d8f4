"""Too much of everything, too little of anything, and a profbpf that stops or dies."""

import contextlib
import os
import signal
import sys
import time

import pytest

from harness import WORKLOADS
from harness.calls import UNLIMITED
from harness.leftovers import altered_files, bpf_objects_of, exists
from harness.machines import HELD
from harness.reports import assert_bpf_takes_over
from harness.waiting import wait_until

STEPS = 4000  # of digest.c, for each line
EVERYTHING = "--off-cpu --calls stir --calls descend --zones --coro --alloc --max-overhead off"
FEATURES = [
    ("c", "--calls stir --calls descend --counters cpu,statement"),
    ("c", "--zones"),
    ("c", "--coro"),
    ("c", "--alloc"),
    ("c", "--alloc=sampled --max-overhead 90"),
    ("c", EVERYTHING),
    ("go", "--calls main.stir --coro --alloc"),
    ("python", "--calls crc32 --coro --alloc"),
]


class Digest:
    """A workload that gives the same answer to every line, unless it has been harmed."""

    def __init__(self, process):
        self.process, self.pid = process, process.pid
        process.stdout.readline()
        self.ask(1)
        self.answer = process.stdout.readline()
        assert self.answer

    def ask(self, rounds):
        print("\n" * rounds, end="", file=self.process.stdin, flush=True)

    def check(self, rounds):
        assert [self.process.stdout.readline() for _ in range(rounds)] == [self.answer] * rounds

    def work(self, rounds):
        self.ask(rounds)
        self.check(rounds)


@pytest.fixture
def digest(host, build):
    commands = {
        "c": lambda: [build("digest.c")],
        "go": lambda: [build("godigest")],
        "python": lambda: [sys.executable, WORKLOADS / "digest.py"],
    }
    with contextlib.ExitStack() as stack:
        yield lambda kind: Digest(stack.enter_context(host.spawn(*commands[kind](), **HELD)))


def row_of(profile, section, name):
    (row,) = (row for row in profile.summary[section] if row["name"] == name)
    return row


def assert_exact(profile, rounds):
    steps = rounds * STEPS
    assert row_of(profile, "calls", "stir")["calls"] == 3 * steps
    assert row_of(profile, "calls", "descend")["calls"] == 3 * steps
    assert row_of(profile, "zones", "step")["calls"] == steps
    assert row_of(profile, "coroutines", "step")["calls"] == steps
    assert row_of(profile, "allocations", "step")["frees"] == steps
    assert profile.run["lost_events"] == 0


@pytest.mark.parametrize(("kind", "options"), FEATURES)
def test_a_profbpf_that_is_stopped_and_then_killed(host, digest, kind, options):
    target = digest(kind)
    with host.profiling(*UNLIMITED, *options.split(), "-p", target.pid) as profbpf:
        wait_until(lambda: altered_files(target.pid))
        objects = bpf_objects_of(profbpf.pid)
        assert len(objects) > 10 and exists(min(objects))
        target.work(2)
        profbpf.send_signal(signal.SIGSTOP)
        target.work(3)
        target.ask(5)
        target.check(1)
        profbpf.kill()
        target.check(4)
    wait_until(lambda: not altered_files(target.pid))
    wait_until(lambda: not any(map(exists, objects)))
    target.work(1)


def test_what_a_stopped_profbpf_misses_is_counted_and_shown(host, digest):
    target, rounds = digest("c"), 30
    with host.profiling(*EVERYTHING.split(), "-p", target.pid) as profbpf:
        target.work(1)
        profbpf.send_signal(signal.SIGSTOP)
        stopped_at = time.monotonic_ns()
        target.work(rounds - 2)
        stopped_ns = time.monotonic_ns() - stopped_at
        profbpf.send_signal(signal.SIGCONT)
        target.work(1)
        profbpf.terminate()
        profile = host.finish(profbpf)
    steps, lost = rounds * STEPS, profile.run["lost"]["unheard"]
    seen = {
        (section, name): row_of(profile, section, name)["calls"]
        for section, name in [("calls", "stir"), ("zones", "step"), ("coroutines", "step")]
    }
    assert STEPS <= seen["zones", "step"] < steps and STEPS <= seen["coroutines", "step"] < steps
    assert 2 * (3 * steps - seen["calls", "stir"]) < lost
    # What was running when the last hit was heard does not run on until the next is.
    assert row_of(profile, "coroutines", "step")["run_max_ns"] < stopped_ns / 2
    assert profile.run["heap"]["leaks_unsure"]
    shown = host.profbpf("report", "run.pbpf").stdout
    assert f"{lost:,}" in shown and "profbpf was stopped" in shown and "unsure" in shown


def test_two_profbpfs_on_one_target(host, digest):
    target, other = digest("c"), type(host)(host.directory / "other")
    other.directory.mkdir()
    options = [*EVERYTHING.split(), "-p", target.pid]
    with host.profiling(*options) as first:
        target.work(1)
        with other.profiling(*options) as second:
            target.work(2)
            first.terminate()
            assert_exact(host.finish(first), 3)
            target.work(2)
            second.terminate()
            assert_exact(other.finish(second), 4)
    assert not altered_files(target.pid)


def test_ten_thousand_threads(host, build):
    """tests/kernels/ attaches to threads that are there already, as that watches the whole host."""
    command = [build("shapes.c"), "many_threads", 1, 10_000]
    profile = host.record("--off-cpu", "--calls", "sleeper", "--alloc", "--", *command)
    assert row_of(profile, "calls", "sleeper")["unfinished"] == 10_000
    assert profile.run["lost_events"] == 0
    assert profile.count("worker", "leaf") == profile.samples_in(1)


def test_three_million_unwind_rows(host, build):
    program = build("large.c", "-DFUNCTIONS=15000")
    profile = host.attach(program, [60], cpu=2)
    assert profile.count("main", "outer", "inner") == profile.all_but_rarely(profile.samples)
    assert_bpf_takes_over(host, profile)


def assert_right_or_refused(host, process, causes):
    """Returns whether it ran. A run that lacked something says so."""
    if process.returncode:
        assert process.returncode == 1, process.stderr
        assert any(cause in process.stderr.splitlines()[-1] for cause in causes), process.stderr
        assert set(os.listdir(host.directory)) <= {"run.pbpf"}
    else:
        profile = host.results(process)
        is_whole = profile.count("main", "sixty", "burn") > 0.3 * profile.samples > 0
        is_whole &= any(row["calls"] for row in profile.summary["calls"])
        told = process.stderr + str(profile.run["notes"])
        assert is_whole or any(cause in told for cause in causes), (told, profile)
    for name in os.listdir(host.directory):
        os.remove(host.directory / name)
    return not process.returncode


def sweep(host, build, limits, limited, causes):
    with host.workload(build("split.c"), 600) as target:
        command = host.recording_command("--off-cpu", "--calls", "ten", "-d", 0.3, "-p", target.pid)
        ran = [
            assert_right_or_refused(host, host.shell(limited(limit, command)), causes)
            for limit in limits
        ]
    assert not ran[0] and ran[-1]


def test_few_descriptors(host, build):
    least = 128 + 4 * os.cpu_count()
    limits = [*range(8, 24, 3), least - 1, least]
    sweep(host, build, limits, "ulimit -n {}; exec {}".format, ["ulimit -n"])


@pytest.mark.parametrize("options", [[], ["--off-cpu"]])
def test_more_files_than_descriptors(host, options):
    least = 128 + 4 * os.cpu_count()
    script = f"""import ctypes, shutil, zlib, _ctypes
for number in range({least}):
    ctypes.CDLL(shutil.copy(_ctypes.__file__, f"./copy{{number}}.so"))
import _decimal
for _ in range(20):
    _decimal.Context(prec=5000).sqrt(2)
    zlib.compress(bytes(10**6))"""
    profile = host.record(
        *options, "--", sys.executable, "-c", script, before=f"ulimit -n {least};"
    )
    notes = " ".join(profile.run["notes"])
    assert "raise ulimit -n" in notes and "gone" not in notes and "kallsyms" not in notes
    assert profile.count("Py_BytesMain") > 20


def test_little_address_space(host, build):
    limits = [*range(40_000, 160_000, 8_000), 4_000_000]
    sweep(host, build, limits, "ulimit -v {}; exec {}".format, ["memory"])
