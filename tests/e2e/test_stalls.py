"""Stalls by their causes, and lists of slow things that cannot be whole."""

import csv
import sqlite3

import pytest

from harness import WORKLOADS
from harness.bounds import Between
from harness.calls import MS, UNLIMITED, calls_of, trace
from harness.coroutines import line_of
from harness.reports import dump_of, report, summary_of

PYTHON, BLOCKERS = "/usr/bin/python3", WORKLOADS / "blockers.py"


def of_handlers(rows):
    """On a busy CPU any other run can be a stall too."""
    return [row for row in rows if row["name"] == "handle"]


def check_causes(causes):
    found = {row["function"]: row for row in of_handlers(causes)}
    assert {name: row["stalls"] for name, row in found.items()} == {"frequent": 30, "rare": 5}
    for name, least, text in [("frequent", 12 * MS, "(0.012)"), ("rare", 30 * MS, "(0.03)")]:
        row = found[name]
        assert (row["file"], row["line"]) == (str(BLOCKERS), line_of(BLOCKERS, text))
        assert row["total_ns"] == Between(row["stalls"] * least, row["stalls"] * row["max_ns"])
        assert row["stack"].index("handle") + 1 == row["stack"].index(name)
    totals = [row["total_ns"] for row in causes]
    assert totals == sorted(totals, reverse=True)


def test_every_stall_counts_for_its_cause(host):
    live = host.record("--coro", "--", PYTHON, BLOCKERS).summary
    check_causes(live["stall_causes"])
    assert summary_of(host, "run.pbpf") == live
    (handle,) = of_handlers(live["coroutines"])
    assert sum(row["total_ns"] for row in of_handlers(live["stall_causes"])) == handle["exec_ns"]

    slow = summary_of(host, "run.pbpf", "--slower-than", "10ms")
    check_causes(slow["stall_causes"])
    functions = sorted(row["function"] for row in of_handlers(slow["stalls"]))
    assert functions == ["frequent"] * 30 + ["rare"] * 5
    assert not {"stalls", "stall_causes"} & set(slow["run"]["lower_bounds"])

    table = report(host, "run.pbpf").stdout
    assert "frequent" in table.split("Stalls by cause: runs of 1.00 ms or more")[1].split("\n\n")[0]
    wanted = [(row["name"], row["total_ns"]) for row in live["stall_causes"]]
    text = report(host, "run.pbpf", "--view", "stall_causes", "--format", "csv").stdout
    assert [(r["name"], int(r["total_ns"])) for r in csv.DictReader(text.splitlines())] == wanted
    report(host, "run.pbpf", "-o", "run.sqlite")
    database = sqlite3.connect(host.directory / "run.sqlite")
    assert list(database.execute("select name, total_ns from stall_causes")) == wanted
    query = """select stalls from stall_causes c join stack_frames f using (stack_id)
        where f.function = 'frequent' and c.function = 'frequent'"""
    assert list(database.execute(query)) == [(30,)]


def test_a_cause_is_the_caller_of_a_library(host):
    check_causes(host.record("--coro", "--", PYTHON, BLOCKERS, "library").summary["stall_causes"])


def test_a_wait_for_a_cpu_is_no_fault_of_the_code(host):
    causes = host.record("--coro", "--", PYTHON, BLOCKERS, "crowded").summary["stall_causes"]
    worst = next(row for row in causes if row["name"] == "yielding")
    assert worst["function"] == "[waiting for a CPU]", causes


def test_runs_without_a_stack_are_listed_too(host, build):
    trace(host, "--coro", "--", build("marked.c"), 20)
    runs = [event for event in dump_of(host, "run.pbpf") if event["kind"] == "coroutine_run"]
    found = summary_of(host, "run.pbpf", "--slower-than", "1ns")
    assert len(found["stalls"]) == len(runs) == 200
    (cause,) = found["stall_causes"]
    assert (cause["stalls"], cause["function"], cause["stack"]) == (200, None, None)
    assert cause["total_ns"] == found["coroutines"][0]["exec_ns"]


def test_a_list_that_is_cut_says_so(host, build):
    trace(host, "--coro", *UNLIMITED, "--", build("marked.c"), 2600)
    found = summary_of(host, "run.pbpf", "--slower-than", "1ns")
    assert (len(found["stalls"]), found["run"]["lost"]["unlisted_stalls"]) == (1000, 25000)
    assert "stalls" in found["run"]["lower_bounds"]
    assert found["stall_causes"][0]["stalls"] == 26000
    table = report(host, "run.pbpf", "--slower-than", "1ns", "--view", "stalls").stdout
    assert "[lower bounds]" in table and "25,000  slow runs" in table


@pytest.mark.parametrize(
    ("workload", "arguments", "options", "section", "cause"),
    [
        ("marked.c", [], ["--coro"], "stalls", "summed_stalls"),
        ("marked.c", [], ["--zones"], "slowest_zones", "summed_zones"),
        ("calls.c", ["timing", 2], calls_of("outer"), "slowest_calls", "summed_calls"),
    ],
)
def test_what_a_recording_only_sums(host, build, workload, arguments, options, section, cause):
    live = trace(host, *options, "--slower-than", "1m", "--", build(workload), *arguments)
    assert section not in live.run["lower_bounds"]
    found = summary_of(host, "run.pbpf", "--slower-than", "5ms")
    assert section in found["run"]["lower_bounds"] and found["run"]["lost"][cause] >= 1
    table = report(host, "run.pbpf", "--slower-than", "5ms", "--view", section).stdout
    assert "not known" in table and "lists only those of" in table and "Lost: nothing" not in table
    assert (
        section not in summary_of(host, "run.pbpf", "--slower-than", "59s")["run"]["lower_bounds"]
    )
