"""Recordings survive what happens to them, and say what they lack."""

import json
import shutil
import signal
import sqlite3
import tempfile
import time
from pathlib import Path

import pytest

from harness.machines import TIMEOUT, words
from harness.recordings import VERSION_1, Recording
from harness.reports import column, dump_of, refusal, report, summary_of


def assert_both_readers_agree(host, path):
    ours, second = dump_of(host, path)[1:], Recording(path).events
    assert len(ours) == len(second) > 0
    for event, other in zip(ours, second, strict=True):
        assert (event["kind"], event["time_ns"]) == (other["kind"], other["time"])
        assert (event["pid"] or 0, event["tid"] or 0) == (other["pid"], other["tid"])
        assert event.get("name", event.get("text")) == other["text"]
        if event["kind"] == "cpu_sample":
            figures = event["cpu"], event["count"], event["cpu_ns"], event["labels"]
            assert figures == (other["cpu"], other["count"], other["value"], other["labels"])
            assert (event["stack_end"] == "complete") == (other["flags"] & 0xFF == 1)
            assert [frame._asdict() for frame in other["stack"]] == [
                frame | {"line": frame["line"] or 0, "address": int(frame["address"] or "0", 16)}
                for frame in event["stack"]
            ]


def assert_holds(actual, expected):
    """Later versions may add keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(actual[key], value)
    elif isinstance(expected, list):
        for item, value in zip(actual, expected, strict=True):
            assert_holds(item, value)
    else:
        assert actual == expected


def test_version_1_still_reads(host):
    expected = json.loads(VERSION_1.with_suffix(".json").read_text())
    assert_holds(summary_of(host, VERSION_1), expected)
    assert_both_readers_agree(host, VERSION_1)
    assert "whole; 42 samples in 90.0 s" in report(host, "--check", VERSION_1).stdout


def test_version_1_with_waits_labels_and_a_container_still_reads(host):
    path = VERSION_1.with_name("version-1-waits.pbpf")
    assert_holds(summary_of(host, path), json.loads(path.with_suffix(".json").read_text()))


def test_version_1_with_calls_and_zones_still_reads(host):
    path = VERSION_1.with_name("version-1-calls.pbpf")
    summary = summary_of(host, path)
    assert_holds(summary, json.loads(path.with_suffix(".json").read_text()))

    events = Recording(path).events
    draws = [e for e in events if e["kind"] == "zone" and e["stack"][-1].name == "draw"]
    (row,) = [row for row in summary["zones"] if row["name"] == "draw"]
    assert sum(event["count"] for event in draws) == row["calls"]
    assert sum(event["value"] - event["details"][0] for event in draws) == row["self_ns"]
    assert [e["details"][5] for e in events if e["kind"] == "message"] == [b"loaded"]
    assert b"draw(frame=3)" in [event["details"].get(6) for event in events]


def test_version_1_with_coroutines_still_reads(host):
    path = VERSION_1.with_name("version-1-coroutines.pbpf")
    summary = summary_of(host, path)
    assert_holds(summary, json.loads(path.with_suffix(".json").read_text()))

    runs = [event for event in Recording(path).events if event["kind"] == "coroutine_run"]
    below = [run for run in runs if "parent" in [frame.name for frame in run["stack"][:-1]]]
    children = column(summary["coroutines"], "children_exec_ns")["parent"]
    assert sum(run["value"] - run["details"].get(0, 0) for run in below) == children


def test_version_1_with_allocations_still_reads(host):
    path = VERSION_1.with_name("version-1-allocations.pbpf")
    assert_holds(summary_of(host, path), json.loads(path.with_suffix(".json").read_text()))

    born = {}
    for event in Recording(path).events:
        if event["kind"] == "allocation":
            born[event["address"]] = event
        elif event["kind"] == "free":
            assert born.pop(event["address"])["time"] == event["time"] - event["age"]
    assert sum(event["value"] for event in born.values()) == 2620000


def test_version_1_from_the_daemon_still_reads(host):
    directory = VERSION_1.with_name("version-1-daemon")
    summary = summary_of(host, directory)
    assert_holds(summary, json.loads(directory.with_suffix(".json").read_text()))

    files = [Recording(path) for path in directory.iterdir()]
    rests = [e for file in files for e in file.events if e["kind"] == "gap" and e["flags"] & 1]
    run = summary["run"]
    assert sum(rest["count"] for rest in rests) == run["duration_ns"] - run["sampled_ns"]
    assert len({file.fields[14] for file in files}) == 1 < len(files)


def test_sqlite_tells_the_scale_of_rests(host):
    query = "select sampled_ns, scale, cpu_ns, (select sum(cpu_ns) from stack_totals) from run"
    rested = VERSION_1.with_name("version-1-daemon")
    for path in (rested, VERSION_1):
        report(host, path, "-o", f"{path.stem}.sqlite")
        database = sqlite3.connect(host.directory / f"{path.stem}.sqlite")
        sampled, scale, total, of_events = database.execute(query).fetchone()
        run = summary_of(host, path)["run"]
        assert (sampled, total) == (run.get("sampled_ns", run["duration_ns"]), run["cpu_ns"])
        assert scale == pytest.approx(run["scale"] if path == rested else 1)
        assert of_events * scale == pytest.approx(total)


def test_a_replay_equals_its_run_without_the_binary_or_root(host, build):
    program = Path(shutil.copy(build("split.c"), host.directory))
    live = host.record("-F", 1999, "--", program, 0.5)
    program.unlink()
    assert live.count("main", "sixty", "burn") > 100
    assert_both_readers_agree(host, host.directory / "run.pbpf")

    with tempfile.TemporaryDirectory() as public:
        Path(public).chmod(0o755)
        command = words(shutil.copy(host.program, public), "report", "-", "--format", "json")
        replay = host.shell(
            f"setpriv --reuid 65534 --regid 65534 --clear-groups {command} <run.pbpf"
        )
    assert replay.returncode == 0, replay.stderr
    assert json.loads(replay.stdout) == live.summary

    report(host, "run.pbpf", "-o", "again.folded")
    assert host.read("again.folded") == host.read("run.folded")
    hottest = summary_of(host, "run.pbpf", "--view", "lines")["lines"][0]
    source = Path(hottest["file"]).read_text().splitlines()
    assert "SPIN(rounds)" in source[hottest["line"] - 1]


def test_kill_9_leaves_all_whole_batches(host, build):
    path = host.directory / "run.pbpf"
    with (
        host.workload(build("split.c"), 600) as target,
        host.profiling("-p", target.pid) as process,
    ):
        deadline = time.monotonic() + TIMEOUT
        while not path.exists() or len(Recording(path).batches) < 3:
            assert time.monotonic() < deadline
            time.sleep(0.1)
        process.send_signal(signal.SIGKILL)
        process.wait()
        assert target.poll() is None

    summary = summary_of(host, path)
    assert summary["run"]["truncated"]
    assert summary["run"]["samples"] == len(Recording(path).samples) > 0
    assert column(summary["functions"], "total_ns")["sixty"] > 0
    assert "cut short" in report(host, path).stdout
    assert "run.pbpf: cut short" in report(host, "--check", path, status=1).stdout


def test_a_full_disk_leaves_a_summary_and_a_readable_file(host, build):
    (host.directory / "small").mkdir()
    with host.workload(build("split.c"), 600) as target:
        record = host.command_line("-p", target.pid, "-F", 999, "-o", "small/run.pbpf")
        script = f"""
            mount -t tmpfs -o size=12k none small || exit 99
            {record}
            status=$?
            cp small/run.pbpf .
            exit $status"""
        process = host.shell(words("unshare", "--mount", "sh", "-c", script))
    assert process.returncode == 1, process.stderr
    assert "small/run.pbpf: No space left on device" in process.stderr
    assert "sixty" in process.stdout

    run = summary_of(host, "run.pbpf")["run"]
    assert run["truncated"] and not run["damaged_batches"]
    assert run["samples"] == len(Recording(host.directory / "run.pbpf").samples) > 0


def test_damage_is_counted_and_survives_a_conversion(host):
    first, second = Recording(VERSION_1).batches[:2]
    data = bytearray(VERSION_1.read_bytes())
    data[first.end - 1] ^= 1
    data[second.start] ^= 1
    (host.directory / "bad.pbpf").write_bytes(data[:-1])

    summary = summary_of(host, "bad.pbpf", "-o", "copy.pbpf")
    run = summary["run"]
    assert (run["damaged_batches"], run["truncated"]) == (2, True)
    assert run["lost"]["damaged_batch"] == first.event_count + second.event_count
    # Four rounds of the first segment have lost their names; two of the second are whole.
    assert column(summary["functions"], "self_samples")["[unknown]"] == 20
    assert run["samples"] == 28
    assert summary_of(host, "copy.pbpf") == summary

    check = report(host, "--check", VERSION_1, "bad.pbpf", status=1).stdout
    assert "version-1.pbpf: whole" in check and "bad.pbpf: damaged" in check
    assert "2 damaged batches" in check and "cut short" in check


def test_joined_recordings_are_not_taken_for_whole(host):
    (host.directory / "two.pbpf").write_bytes(VERSION_1.read_bytes() * 2)
    assert "belong to no batch" in report(host, "--check", "two.pbpf", status=1).stdout
    assert "belong to no batch" in report(host, "two.pbpf").stdout


def test_newer_and_foreign_files_are_refused_by_name(host):
    data = VERSION_1.read_bytes()
    (host.directory / "new.pbpf").write_bytes(data[:8] + b"\2" + data[9:])
    assert "new.pbpf: the recording has format version 2" in refusal(host, "new.pbpf")
    assert "it is a program" in refusal(host, "/bin/sh")
    host.shell(f"gzip <{words(VERSION_1)} >run.pbpf.gz")
    assert "gunzip it first" in refusal(host, "run.pbpf.gz")
