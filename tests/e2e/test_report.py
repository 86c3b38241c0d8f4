"""
Selections and views, on the recording of format version 1. Every 10 s of its 90 s it has, at 10 ms
a sample, a second apart:

    shop (100)  worker-1 (101)  route=/search user=zoë  1  main;handle;parse
    shop (100)  worker-1 (101)  route=/cart             1  main;handle;parse;next_token
    shop (100)  worker-2 (102)  route=/search user=zoë  2  main;handle;walk;walk;walk
    cron (200)  cron (200)      until 60 s              1  main;parse;vfs_read
"""

import csv
import io
import os
import pty
import shutil
import time

import pytest

from harness.recordings import VERSION_1
from harness.reports import column, dump_of, pprof, refusal, report, summary_of

MS = 10**6


@pytest.mark.parametrize(
    "options, samples",
    [
        ("-p 200", 6),
        ("-p 100,200", 42),
        ("--process sh?p", 36),
        ("--thread worker-*", 36),
        ("--thread 102", 18),
        ("--thread worker-1 --thread cron", 24),
        ("--label route=/search", 27),
        ("--label route=/search --label @thread=worker-1", 9),
        ("--label route=/cart --label user=zoë --label route=/search", 27),
        ("--label route=", 6),
        ("--label @comm=cron", 6),
        ("--function parse", 24),
        ("--function cron:parse", 6),
        ("--function *_token --function walk", 27),
        ("--function parse -p 100 --from 80s", 2),
    ],
)
def test_selections_keep_what_they_name(host, options, samples):
    run = summary_of(host, VERSION_1, *options.split())["run"]
    assert (run["samples"], run["cpu_ns"]) == (samples, samples * 10 * MS)


@pytest.mark.parametrize(
    "start, end", [("61s", "1.2m"), ("2023-11-14T22:14:21Z", "2023-11-14T23:14:32+01:00")]
)
def test_the_run_follows_a_range_of_time(host, start, end):
    summary = summary_of(host, VERSION_1, "--from", start, "--to", end)
    assert summary["run"]["start_time"] == "2023-11-14T22:14:21.000Z"
    assert summary["run"]["duration_ns"] == 11_000 * MS
    assert summary["run"]["lost_events"] == 0
    assert column(summary["processes"], "samples", by="comm") == {"shop": 5}


def test_a_selection_of_nothing_says_so(host):
    process = report(host, VERSION_1, "--function", "prase", "-p", 100)
    assert "No samples match @pid=100, and the function prase" in process.stderr
    assert "2023-11-14T22:14:50" in refusal(host, VERSION_1, "--from", "-15m")


def test_a_saved_selection_holds_nothing_else(host):
    report(host, VERSION_1, "-p", 100, "--from", "10s", "--to", "30s", "-o", "part.pbpf")
    events = dump_of(host, "part.pbpf")
    assert events[0]["duration_ns"] == 20_000 * MS
    assert {event["pid"] for event in events[1:]} == {100, None}
    assert sum(event.get("count", 0) for event in events) == 8


def test_merged_files_leave_their_gap_out(host):
    report(host, VERSION_1, "--to", "20s", "-o", "early.pbpf")
    report(host, VERSION_1, "--from", "70s", "-o", "late.pbpf")
    merged = summary_of(host, "late.pbpf", "early.pbpf", "-o", "both.pbpf")
    assert (merged["run"]["samples"], merged["run"]["duration_ns"]) == (18, 40_000 * MS)
    assert column(merged["processes"], "samples", by="pid") == {100: 16, 200: 2}
    assert summary_of(host, "both.pbpf") == merged


def test_more_files_than_descriptors_can_be_merged(host):
    for number in range(300):
        shutil.copy(VERSION_1, host.directory / f"{number}.pbpf")
    process = host.shell(f"ulimit -n 100; {host.command_line('report', '--view', 'run')} *.pbpf")
    assert "from 12,600 samples" in process.stdout, process.stderr


def test_callers_callees_and_lines_count_recursion_once(host):
    summary = summary_of(host, VERSION_1, "--function", "walk")
    assert column(summary["callers"], "samples") == {"handle": 18, "walk": 18}
    assert column(summary["callees"], "samples") == {"walk": 18}
    assert column(summary["lines"], "total_ns", by="line") == {40: 180 * MS, 42: 180 * MS}
    assert column(summary["lines"], "self_ns", by="line") == {40: 0, 42: 180 * MS}

    summary = summary_of(host, VERSION_1, "--function", "parse")
    assert column(summary["callers"], "cpu_ns") == {"handle": 180 * MS, "main": 60 * MS}
    assert column(summary["callees"], "samples") == {"next_token": 9, "vfs_read": 6}


def test_lines_of_all_functions_add_up(host):
    lines = summary_of(host, VERSION_1, "--view", "lines")["lines"]
    assert [(row["file"], row["line"], row["self_samples"]) for row in lines[:4]] == [
        ("tree.c", 42, 18),
        ("token.h", 5, 9),
        ("parse.c", 30, 9),
        (None, None, 6),
    ]
    assert sum(row["self_ns"] for row in lines) == 420 * MS


def test_callers_come_before_callees_that_tie(host):
    (host.directory / "chain.folded").write_text("zebra;yak;ant;mole 5\n")
    by_total = report(host, "chain.folded", "--view", "functions").stdout.split("\n\n")[2]
    names = [line.split()[-2] for line in by_total.splitlines()[2:]]
    assert names == ["zebra", "yak", "ant", "mole"]


def test_what_all_stacks_begin_with_takes_one_row(host):
    stacks = "".join(f"start;init;main;job{i} 10\n" for i in range(40))
    (host.directory / "jobs.folded").write_text(stacks)
    by_total = report(host, "jobs.folded").stdout.split("Functions by total")[1].split("\n\n")[0]
    assert "main" in by_total and "start" not in by_total and "init" not in by_total
    assert len(summary_of(host, "jobs.folded", "--top", 100)["functions"]) == 43


def test_labels_are_grouped(host):
    def groups(*options):
        return column(summary_of(host, VERSION_1, *options)["labels"], "samples", by="key")

    assert groups() == {"route=/search|user=zoë": 27, "route=/cart": 9, "": 6}
    assert groups("--group-by", "user") == {"user=zoë": 27, "": 15}
    assert groups("--group-by", "route,@thread", "-p", 100) == {
        "@thread=worker-1|route=/search": 9,
        "@thread=worker-1|route=/cart": 9,
        "@thread=worker-2|route=/search": 18,
    }
    top = summary_of(host, VERSION_1, "--group-by", "@pid,@comm")["labels"][0]
    assert top["labels"] == {"@comm": "shop", "@pid": "100"}
    assert top["share"] == pytest.approx(36 / 42)
    assert "(unlabelled)" in report(host, VERSION_1, "--view", "labels").stdout


def test_names_stay_text(host):
    names = ["=1+1", " @SUM(A1)", "-2", 'say "a, b"', "two\nlines", "\x1b[2Jclear"]
    samples = [(name, [1, 10 * MS], {"k|=": "a\\b"}) for name in names]
    (host.directory / "odd.pprof").write_bytes(pprof(samples))

    summary = summary_of(host, "odd.pprof")
    assert {row["name"] for row in summary["functions"]} == set(names)
    assert summary["labels"][0]["key"] == r"k\|\==a\\b"
    assert "\x1b" not in report(host, "odd.pprof", "--function", "*").stdout

    report(host, "odd.pprof", "--format", "csv", "--summary", "odd.csv")
    text = (host.directory / "odd.csv").read_bytes().decode()
    assert text.count("\r\n") == len(names) + 1
    assert column(csv.DictReader(io.StringIO(text), strict=True), "self_ns") == dict.fromkeys(
        ["'=1+1", "' @SUM(A1)", "'-2", 'say "a, b"', r"two\x0alines", r"\x1b[2Jclear"], "10000000"
    )


def test_csv_tells_of_losses_beside_its_rows(host):
    process = report(host, VERSION_1, "--format", "csv", "--view", "run")
    (row,) = csv.DictReader(io.StringIO(process.stdout))
    assert (row["samples"], row["complete_stacks"], row["lost_events"]) == ("42", "41", "3")
    assert "3 events lost" in process.stderr


@pytest.mark.parametrize(
    "options, status, words",
    [
        ("-o ./run.pbpf", 2, "will not write over run.pbpf"),
        ("--summary link", 2, "will not write over run.pbpf"),
        ("link", 1, "given twice"),
        ("absent.pbpf -o new.folded -o new.pbpf", 1, "cannot read absent.pbpf"),
        ("--from soon", 2, "--from takes a time"),
        ("--from 5s --to 2s", 2, "--from must come before --to"),
        ("-p shop", 2, "use --process"),
        ("--label route", 2, "KEY=VALUE"),
        ("--group-by @colour", 2, "not '@colour'"),
        ("--view callers", 2, "--function"),
        ("--check -p 1", 2, "--check"),
        ("--dump -o new.folded", 2, "--dump"),
    ],
)
def test_mistakes_get_one_line_and_change_nothing(host, options, status, words):
    shutil.copy(VERSION_1, host.directory / "run.pbpf")
    (host.directory / "link").symlink_to("run.pbpf")
    assert words in refusal(host, "run.pbpf", *options.split(), status=status)
    assert sorted(os.listdir(host.directory)) == ["link", "run.pbpf"]
    assert (host.directory / "run.pbpf").read_bytes() == VERSION_1.read_bytes()


def test_a_long_read_shows_a_bar_only_on_a_terminal(host):
    """A pipe that is slow to end makes the read long on any machine."""
    os.mkfifo(host.directory / "slow")
    ours, theirs = pty.openpty()
    command = host.program, "report", "slow", "--summary", "out"
    with host.spawn(*command, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        with open(host.directory / "slow", "w") as pipe:
            pipe.write("main;work 1\n")
            time.sleep(0.3)
        assert process.wait(60) == 0
    os.close(theirs)
    assert b"Reading [" in os.read(ours, 4096)
    os.close(ours)

    quiet = host.shell(
        f"(echo 'a 1'; sleep 0.3) | {host.command_line('report', '-', '-o', 'a.pbpf')}"
    )
    assert (quiet.returncode, quiet.stderr) == (0, "")
