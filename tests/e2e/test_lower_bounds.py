"""A figure that may be short is marked in every format, and no other is."""

import csv
import gzip
import io
import json
import sqlite3

import pytest

from harness.recordings import VERSION_1
from harness.reports import report, summary_of
from harness.scenes import LOSS, Scene, convert

UNSEEN_ALLOCATIONS = 13
OF_CPU = {"functions", "callers", "callees", "lines", "paths", "processes", "containers", "labels"}


def marks_in_each_format(host, recording):
    files = ["-o", "out.sqlite", "-o", "out.json", "-o", "out.svg", "-o", "out.pb.gz"]
    table = report(host, recording, *files).stdout
    as_csv = report(host, recording, "--format", "csv", "--view", "run")
    (row,) = csv.DictReader(io.StringIO(as_csv.stdout))
    database = sqlite3.connect(host.directory / "out.sqlite")
    lists = [
        summary_of(host, recording)["run"]["lower_bounds"],
        row["lower_bounds"].split(),
        (database.execute("SELECT lower_bounds FROM run").fetchone()[0] or "").split(),
        json.loads(host.read("out.json"))["otherData"]["lower_bounds"],
    ]
    profile = gzip.decompress((host.directory / "out.pb.gz").read_bytes()).decode("latin-1")
    return lists, [table, as_csv.stderr, host.read("out.svg"), profile]


def test_a_loss_is_marked_in_every_format(host):
    lists, texts = marks_in_each_format(host, VERSION_1)
    assert all(set(names) == OF_CPU for names in lists)
    assert all("lower bounds" in text.lower() for text in texts)
    assert "Functions by self time [lower bounds]" in texts[0] and "Lost: nothing" not in texts[0]


def test_nothing_is_marked_without_a_loss(host):
    (host.directory / "in.folded").write_text("main;parse 6\nmain;write 4\n")
    report(host, "in.folded", "-o", "whole.pbpf")
    lists, texts = marks_in_each_format(host, "whole.pbpf")
    assert not any(lists) and not any("lower bounds" in text.lower() for text in texts)


@pytest.mark.parametrize("start", ["0s", "20s", "150s"])
def test_what_stays_out_of_sight_counts_once_in_any_range(host, start):
    """The copy has a segment for each minute."""
    scene = Scene()
    scene.add(LOSS, 1, value=2, flags=UNSEEN_ALLOCATIONS)
    for second in range(1, 200):
        scene.sample(1000 * second, ["main"])
    run = summary_of(host, convert(host, "pbpf", scene), "--from", start)["run"]
    assert run["lost"] == {"unseen_allocations": 2}


def test_stacks_without_callers_mark_only_what_needs_callers(host, build):
    program = build("spin32.c", "-m32", "-static", "-nostdlib", "-no-pie", "-fno-pic")
    run = host.record("--", program).run
    assert run["lost"] == {"outer_frames": run["incomplete_stacks"]["32_bit"]}
    assert "callers" in run["lower_bounds"] and "processes" not in run["lower_bounds"]
    table = report(host, "run.pbpf").stdout
    assert "by self time\n" in table and "what they call [lower bounds]" in table
    assert "Lost: nothing" not in table and run["lost_events"] == 0
