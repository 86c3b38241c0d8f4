"""--max-memory, on a program that has a new stack for nearly every event."""

import contextlib
import json
import re
import subprocess
import time
from pathlib import Path

import pytest

from harness.backends import Backend, serving
from harness.daemons import daemon_on
from harness.heaps import Heap
from harness.machines import TIMEOUT
from harness.profiles import Profile
from harness.reports import report, summary_of
from harness.waiting import wait_until

MIB = 1 << 20
EXPORTS = [word for kind in ("html", "pb.gz", "svg", "sqlite") for word in ("-o", f"run.{kind}")]


def peak_resident(pid):
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def bpf_memory(pid):
    infos = "".join(path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir())
    return sum(map(int, re.findall(r"memlock:\s+(\d+)", infos)))


def measure(host, command):
    """Runs shell text. Gives the process, and its peak resident size plus its BPF objects."""
    resident = in_kernel = 0
    deadline = time.monotonic() + TIMEOUT
    with host.spawn("sh", "-c", f"exec {command} >/dev/null 2>messages") as process:
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                resident = max(resident, peak_resident(process.pid))
                in_kernel = max(in_kernel, bpf_memory(process.pid))
            time.sleep(0.005)
    done = subprocess.CompletedProcess(command, process.returncode, "", host.read("messages"))
    assert done.returncode == 0, done.stderr
    return done, resident + in_kernel


def record_within(host, megabytes, *arguments):
    command = host.recording_command("--max-memory", f"{megabytes}M", *arguments)
    process, peak = measure(host, command)
    assert 8 * MIB < peak <= megabytes * MIB
    return host.results(process)


def report_within(host, megabytes, *arguments):
    files = ["--format", "json", "--summary", "report.json", "-o", "report.folded"]
    _, peak = measure(host, host.command_line("report", *arguments, *files))
    assert peak <= megabytes * MIB
    return Profile(host.read("report.json"), host.read("report.folded"))


def whole_share(stacks, function):
    """Of the weight in and below a leaf of the maze."""
    through = {stack: weight for stack, weight in stacks.items() if function in stack}
    whole = sum(weight for stack, weight in through.items() if "main" in stack)
    return whole / sum(through.values())


def self_times(summary):
    return {(r["name"], r["module"]): r["self_ns"] for r in summary["functions"] if r["self_ns"]}


def says_trimmed(run):
    return any("[trimmed]" in note and "raise --max-memory" in note for note in run["notes"])


@pytest.fixture
def maze(build):
    return build("maze.c")


def test_samples_and_all_their_outputs_stay_within_it(host, maze):
    profile = record_within(host, 64, "-F", 10000, *EXPORTS, "--", maze, "spin", 16000)
    trimmed = {stack: n for stack, n in profile.stacks.items() if stack[0] == "[trimmed]"}
    assert sum(profile.stacks.values()) == profile.samples
    assert sum(trimmed.values()) == profile.run["incomplete_stacks"]["trimmed"] > 10000
    assert profile.run["lost_events"] == 0 and says_trimmed(profile.run)
    assert profile.run["cpu_ns"] == profile.about(ns=host.measured().total("cpu"))
    assert whole_share(profile.stacks, "rare") < 0.25
    assert whole_share(profile.stacks, "common") > 0.9, "it came when the room was already short"
    with_callers = sum(n for stack, n in trimmed.items() if stack[1].startswith("step"))
    assert with_callers / sum(trimmed.values()) > 0.8
    page = json.loads(re.search(r'application/json">(.*?)</script>', host.read("run.html"))[1])
    assert sum(trimmed.values()) in [reason["count"] for reason in page["run"]["incomplete"]]
    assert f"{sum(trimmed.values()):,} samples trimmed" in host.read("run.svg")
    assert f"{sum(trimmed.values()):,}  trimmed of outer" in report(host, "run.pbpf").stdout

    replayed = report_within(host, 64, "run.pbpf", *EXPORTS)
    assert (replayed.summary, replayed.stacks) == (profile.summary, profile.stacks)


def test_a_report_under_it_keeps_self_times_and_selections_exact(host, maze):
    whole = host.record("-F", 10000, "--max-memory", "off", "--", maze, "spin", 8000)
    assert "trimmed" not in whole.run["incomplete_stacks"] and not says_trimmed(whole.run)
    capped = ["run.pbpf", "--max-memory", "48M"]
    profile = report_within(host, 48, *capped, *EXPORTS, "--group-by", "@tid")
    assert profile.run["incomplete_stacks"]["trimmed"] > 5000 and says_trimmed(profile.run)
    assert self_times(profile.summary) == self_times(whole.summary)
    assert summary_of(host, *capped, "--function", "main")["run"]["samples"] == whole.count("main")

    diff = host.command_line("diff", "run.pbpf", *capped, "-o", "diff.svg")
    assert measure(host, diff)[1] <= 48 * MIB
    assert "trimmed by --max-memory" in host.read("diff.svg")


@pytest.mark.alone
def test_waits_keep_the_function_that_blocked(host, maze):
    options = ["--off-cpu", "--no-cpu", *EXPORTS]
    profile = record_within(host, 64, *options, "--", maze, "nap", 10000)
    assert profile.run["incomplete_waits_ns"]["trimmed"] and says_trimmed(profile.run)
    naps = [row for row in profile.summary["blocks"] if row["call"] == "clock_nanosleep"]
    # The first stacks can outrun the reading of the tables, with or without a cap.
    assert {row["name"] for row in naps} - {"[incomplete]"} == {"rare", "common"}
    assert whole_share(profile.stacks, "common") > 0.9
    assert summary_of(host, "run.pbpf") == profile.summary


def test_allocations_keep_their_sites_and_their_frees(host, maze):
    options = ["--alloc", "--no-cpu", *EXPORTS]
    profile = record_within(host, 128, *options, "--", maze, "allocate", 20000)
    expected = {
        "rare": (20000, 2_000_000, 15000, 5000, 500_000),
        "common": (10000, 1_000_000, 7500, 2500, 250_000),
    }
    assert profile.run["lost_events"] == 0
    assert profile.run["heap"]["incomplete_stacks"]["trimmed"] > 10000
    assert whole_share(profile.stacks, "common") > 0.95
    assert summary_of(host, "run.pbpf") == profile.summary
    for summary in (profile.summary, summary_of(host, "run.pbpf", "--max-memory", "40M")):
        assert {name: Heap(summary).figures(name) for name in expected} == expected


def test_the_daemon_serves_and_pushes_many_windows_within_it(host, maze):
    options = ["--max-memory", "64M", "-F", 10000, "--window", "250ms", "--listen", "127.0.0.1:0"]
    with (
        host.workload(maze, "spin", 10**9) as target,
        serving(Backend(None, "otlp")) as backend,
        daemon_on(host, "-p", target.pid, *options, *backend.options) as daemon,
    ):
        wait_until(lambda: daemon.status()["samples"] > 20000)
        recorder = daemon.child("record")
        assert peak_resident(recorder) + bpf_memory(recorder) <= 64 * MIB
        daemon.ctl("pause")
        for path in ("/report", "/report?group_by=@tid", "/pprof"):
            assert daemon.get(path)[0] == 200
        diff = json.loads(daemon.get("/diff?before_from=0s&after_from=1s&format=json")[1])
        served = json.loads(daemon.get("/summary")[1])
        for role in ("server", "pusher"):
            assert peak_resident(daemon.child(role)) <= 64 * MIB
        daemon.stop()
    stored = daemon.summary()
    assert backend.requests and "trimmed by --max-memory" in json.dumps(diff)
    assert served["run"]["complete_stacks"] < stored["run"]["complete_stacks"]
    assert says_trimmed(served["run"]) and self_times(served) == self_times(stored)


def test_a_run_that_cannot_hold_it_stops_and_says_so(host, maze):
    """Threads cannot be trimmed."""
    with host.workload(maze, "threads", 10**9) as target:
        profile = record_within(host, 40, "-F", 10000, "-p", target.pid)
    assert "Warning: the run stopped early: --max-memory" in profile.process.stderr
    assert any("stopped early" in note for note in profile.run["notes"])
    assert sum(profile.stacks.values()) == profile.samples > 5000
