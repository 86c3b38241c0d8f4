"""profbpf diff, on real runs and on folded files with exact counts."""

import csv
import io
import json
import re

import pytest

from harness.machines import Host
from harness.pictures import Picture
from harness.recordings import VERSION_1
from harness.reports import column, dump_of, summary_of
from harness.scenes import Scene

# One worker runs them, so that their recordings are made once.
pytestmark = pytest.mark.xdist_group("diff")
CALL = 9  # the kind of event


class Diff(dict):
    def __init__(self, host, *arguments, status=0):
        self.process = host.profbpf("diff", "--format", "json", *arguments)
        assert self.process.returncode == status, self.process.stderr + self.process.stdout
        super().__init__(json.loads(self.process.stdout))
        assert self["failed"] == (status == 3)
        assert self["inconclusive"] == (status == 4) == ("Inconclusive: " in self.process.stderr)

    def function(self, name):
        [row] = [row for row in self["functions"] if row["name"] == name]
        return row

    def names(self, verdict):
        return [row["name"] for row in self["functions"] if row["self"]["verdict"] == verdict]


@pytest.fixture(scope="module")
def runs(tmp_path_factory, build):
    """Recordings of two builds under two names. In `slow`, changing() takes twice as long."""
    host = Host(tmp_path_factory.mktemp("runs"))
    first, second = build("phases.c"), build("phases.c", "-DPADDED")
    host.shell(
        f"cp {first} app-v1; cp {second} app-v2; strip {first} -o bare-1; strip {second} -o bare-2"
    )
    for name, program, seconds, frequency in [
        ("base", "app-v1", 0.4, 999),
        ("same", "app-v2", 0.4, 499),
        ("dense1", "app-v1", 0.4, 9999),  # enough samples to pass a threshold of 5%
        ("dense2", "app-v2", 0.4, 4999),
        ("slow", "app-v2", 0.8, 999),
        ("bare1", "bare-1", 0.4, 499),
        ("bare2", "bare-2", 0.4, 499),
    ]:
        result = host.profbpf(
            "-F", frequency, "-o", name + ".pbpf", "--", f"./{program}", 0.4, seconds
        )
        assert result.returncode == 0, result.stderr
    return lambda name: host.directory / f"{name}.pbpf"


def folded(host, before, after):
    (host.directory / "a.folded").write_text(before)
    (host.directory / "b.folded").write_text(after)
    return "a.folded", "b.folded"


def test_a_twofold_slowdown_is_caught_across_builds(host, runs):
    diff = Diff(host, runs("base"), runs("slow"), "--fail-above", 10, "-o", "d.svg", status=3)
    assert (diff["normalize"], diff["unit"]) == ("none", "ns")
    before, after = (summary_of(host, runs(name)) for name in ("base", "slow"))
    assert diff["total"]["growth"] == pytest.approx(
        after["run"]["cpu_ns"] / before["run"]["cpu_ns"] - 1
    )
    assert diff.names("worse") == ["changing"]
    changing = diff.function("changing")
    assert (changing["module"], changing["failed"]) == ("app-v2", True)
    for side, summary in ("before", before), ("after", after):
        assert changing["self"][side] == column(summary["functions"], "self_ns")["changing"]
    assert diff.function("work")["total"]["verdict"] == "worse"
    assert "changing went from" in diff.process.stderr

    picture = Picture(host.directory / "d.svg")
    red, _, blue = picture.box("changing").colour
    assert red > blue + 50
    assert picture.box("steady").figures.endswith("within noise")

    Diff(host, runs("base"), runs("slow"), "--fail-above", 90)
    assert Diff(host, runs("slow"), runs("base"), "--fail-above", 10).names("better") == [
        "changing"
    ]


def test_a_rebuild_at_another_frequency_passes(host, runs):
    diff = Diff(host, runs("dense1"), runs("dense2"), "--fail-above", 5)
    assert {"steady", "changing"} <= set(diff.names("noise"))
    assert diff.function("steady")["self"]["before"] > 0


@pytest.mark.parametrize("pair", [("bare1", "bare2"), ("bare1", "same"), ("base", "bare2")])
def test_missing_symbols_are_no_regression(host, runs, pair):
    diff = Diff(host, *map(runs, pair), "--fail-above", 30, "-o", "d.svg")
    assert "[unnamed code]" in diff.names("unmatched")
    assert diff.names("worse") == diff.names("better") == []
    assert not {row["total"]["verdict"] for row in diff["functions"]} & {"worse", "better"}
    wide = [box for box in Picture(host.directory / "d.svg").boxes if box.width > 100]
    assert {box.figures.split(", ")[-1] for box in wide} == {"within noise", "not matched"}


def test_offsets_match_within_one_build(host, runs):
    diff = Diff(host, runs("bare1"), runs("bare1"))
    assert sum(name.startswith("bare-1+0x") for name in diff.names("noise")) >= 2


def test_two_ranges_of_one_file(host, runs):
    duration = Diff(host, runs("slow"), runs("slow"))["before"]["duration_ns"]
    run, *events = dump_of(host, runs("slow"))
    turn = next(
        event["time_ns"] - run["time_ns"]
        for event in events
        if "changing" in [frame["name"] for frame in event.get("stack") or ()]
    )
    ranges = ["--before", f"..{turn}ns", "--after", f"{turn}ns.."]
    diff = Diff(host, runs("slow"), *ranges)
    assert (diff["normalize"], diff["scale"]) == ("time", pytest.approx(turn / (duration - turn)))
    assert diff["before"]["duration_ns"] + diff["after"]["duration_ns"] == duration
    assert (diff.names("worse"), diff.names("better")) == (["changing"], ["steady"])


def test_what_is_missing_is_shown(host, runs):
    (host.directory / "cut.pbpf").write_bytes(runs("slow").read_bytes()[:-10])
    diff = Diff(host, runs("base"), "cut.pbpf", "-o", "d.svg")
    assert (diff["before"]["truncated"], diff["after"]["truncated"]) == (False, True)
    table = host.profbpf("diff", runs("base"), "cut.pbpf").stdout
    beside_csv = host.profbpf("diff", runs("base"), "cut.pbpf", "--format", "csv").stderr
    for text in (diff["notes"][0], table, beside_csv, Picture(host.directory / "d.svg").text):
        assert "cut.pbpf is incomplete" in text and "cut short" in text


def test_a_recording_against_its_folded_form(host, runs):
    host.profbpf("report", runs("base"), "-o", "base.folded")
    diff = Diff(host, "base.folded", runs("base"), "--fail-above", 0)
    assert (diff["normalize"], diff["unit"]) == ("share", "samples")
    assert diff.function("steady")["self"]["growth"] == 0
    diff = Diff(host, "base.folded", runs("slow"), "-F", 999, "--fail-above", 10, status=3)
    assert (diff["normalize"], diff["unit"], diff.names("worse")) == ("none", "ns", ["changing"])


@pytest.mark.parametrize(
    "before, after, options, status",
    [
        ((9000, 1000), (9000, 1500), [4.9], 3),
        ((9000, 1000), (9000, 1500), ["5.1%"], 0),
        ((9000, 1000), (8000, 2000), [5], 3),  # one function, and not the total
        ((50000, 50000), (54000, 54000), [5], 3),  # the total, and no one function
        ((9, 1), (9, 5), [5], 4),  # too few samples to tell
        ((60, 40), (67, 45), [5], 4),
        ((60, 40), (60, 40), [5], 4),  # as 15% more could look just the same
        ((60, 40), (60, 40), [20], 0),
        ((600, 400), (540, 460), [5], 4),  # of one function
        ((60, 40), (20, 20), [5], 0),
        ((60, 40), (60, 40), [0], 0),
        ((60, 40), (67, 45), [0], 4),
        ((9000, 1000), (9000, 0), [5, "--function", "g"], 4),  # nothing was measured
        ((9000, 1000), (18000, 2000), [5], 3),
        ((9000, 1000), (18000, 2000), [5, "--normalize", "share"], 0),
        ((9000, 1000), (9000, 5000), [5, "--function", "f"], 0),
    ],
)
def test_the_threshold(host, before, after, options, status):
    files = folded(host, *(f"main;f {f}\nmain;g {g}\n" for f, g in (before, after)))
    diff = Diff(host, *files, "--fail-above", *options, status=status)
    assert ("Above --fail-above" in diff.process.stderr) == (status == 3)


def test_the_advised_samples_settle_it(host):
    [doubt] = Diff(host, *folded(host, "f 100", "f 112"), "--fail-above", 5, status=4)["doubts"]
    factor = int(re.search(r"grew by 12.0%.* about (\d+) times as many", doubt)[1])
    for after, status in (112, 3), (100, 0):
        files = folded(host, f"f {100 * factor}", f"f {after * factor}")
        Diff(host, *files, "--fail-above", 5, status=status)


def test_periods_are_not_taken_for_samples(host):
    def weighed(*counts):
        return "".join(f"main;f{i} {count * 250000}\n" for i, count in enumerate(counts))

    files = folded(host, weighed(1, 2, 3, 4, 90), weighed(1, 2, 3, 4, 102))
    assert Diff(host, *files, "--fail-above", 5, status=4)["total"]["verdict"] == "noise"


def test_inlining_is_no_regression(host):
    apart, inlined = "main;f 5000\nmain;f;g 5000\n", "main;f 10000\n"
    for texts, moved in ((apart, inlined), "f"), ((inlined, apart), "g"):
        assert Diff(host, *folded(host, *texts), "--fail-above", 5).names("unmatched") == [moved]
    files = folded(host, apart + "main;h 5000", "main;f 12000\nmain;h 3000")
    assert Diff(host, *files, "--fail-above", 5, status=3).function("f")["failed"]


@pytest.mark.parametrize("after, status", [(10000, 4), (20000, 3)])
def test_a_lower_bound_can_fail_and_cannot_pass(host, after, status):
    files = folded(host, "main;f 10000\n", f"main;f {after}\nWARNING: some were dropped\n")
    Diff(host, *files, "--fail-above", 5, status=status)
    Diff(host, *reversed(files), "--fail-above", 5, status=4)


def test_lost_events_are_inconclusive(host):
    host.profbpf("report", VERSION_1, "-o", "lossy.pb.gz")
    for path in VERSION_1, "lossy.pb.gz":
        diff = Diff(host, path, path, "--fail-above", 90, status=4)
        assert "3 events lost" in diff["doubts"][0] and "record it again" in diff["doubts"][0]


def test_the_table_and_the_picture(host):
    files = folded(
        host,
        "main;gone 1000\nmain;parse.isra.0 1000\nmain;same 2000\n",
        "main;fresh 500\nmain;parse.isra.3 3000\nmain;same 2010\n",
    )
    result = host.profbpf("diff", *files, "-o", "d.svg")
    assert result.returncode == 0
    lines = [" ".join(line.split()) for line in result.stdout.splitlines()]
    assert "Samples: 4,000 -> 5,510 (+37.8%), worse" in lines
    assert [line for line in lines if line.startswith(("+", "-"))] == [
        "+2,000 +50.0% 1,000 3,000 parse -",
        "+500 +12.5% 0 500 fresh -",
        "-1,000 -25.0% 1,000 0 gone -",
        "+1,510 +37.8% 4,000 5,510 main -",
        "+10 +0.2% 2,000 2,010 same -",
    ]
    assert "a.folded has no duration, so nothing is scaled" in result.stdout

    picture = Picture(host.directory / "d.svg")
    assert picture.share("gone") == pytest.approx(1000 / 6510, abs=0.002)
    assert picture.box("gone").colour[2] > picture.box("gone").colour[0] + 100
    assert picture.box("parse").figures == "1,000 -> 3,000 samples (+200.0%), worse"


def test_names_stay_text(host):
    name = '=cmd|"<x>",\x1b[2J'
    files = folded(host, f"{name} 100\n", f"{name} 900\n")
    assert Diff(host, *files).names("worse") == [name]
    result = host.profbpf("diff", *files, "--fail-above", 1, "-o", "d.svg", "-o", "d.csv")
    shown = name.replace("\x1b", r"\x1b")
    assert shown in result.stdout and shown in result.stderr
    assert Picture(host.directory / "d.svg").box(shown).width > 1000
    [row] = csv.DictReader(io.StringIO(host.read("d.csv")))
    assert (row["name"], row["self_after"], row["unit"]) == ("'" + shown, "900", "samples")


@pytest.mark.parametrize(
    "arguments, status, words",
    [
        (["a.folded"], 2, "needs two files"),
        (["a.folded", "--before", "1s", "--after", "2s.."], 2, "--before takes a range"),
        (["a.folded", "--before", "2s..1s", "--after", "2s.."], 2, "ends before it starts"),
        (["a.folded", "b.folded", "--fail-above", "nan"], 2, "takes a percentage"),
        (["a.folded", "b.folded", "--fail-above", "-1"], 2, "takes a percentage"),
        (["a.folded", "b.folded", "-o", "d.png"], 2, "end the name in .svg"),
        (["a.folded", "b.folded", "--per", "f"], 1, "record it with --calls 'f'"),
        (["a.folded", "b.folded", "--per", "f", "--normalize", "none"], 2, "give only one"),
        (["a.folded", "missing", "-o", "d.svg"], 1, "cannot read missing"),
        (["a.folded", "b.folded", "--normalize", "time"], 1, "a.folded has no duration"),
    ],
)
def test_mistakes_get_one_line(host, arguments, status, words):
    files = folded(host, "main 1\n", "main 2\n")
    result = host.profbpf("diff", *arguments)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (status, "", 1)
    assert words in result.stderr
    assert {path.name for path in host.directory.iterdir()} == set(files)


def record(host, name, *arguments, status=0):
    process = host.profbpf("-F", 1999, "-o", f"{name}.pbpf", *arguments)
    assert process.returncode == status, process.stderr
    return f"{name}.pbpf"


@pytest.mark.parametrize(
    "ending, status, words",
    [(-11, 139, "status 139 (SIGSEGV)"), (1, 1, "status 1,"), (-15, 143, "was stopped")],
)
def test_a_command_that_failed_is_not_better(host, build, runs, ending, status, words):
    bad = record(host, "bad", "--", build("requests.c"), 5, 2000, 0, ending, status=status)
    assert summary_of(host, bad, "-o", "copy.pbpf")["run"]["exit_status"] == status
    diff = Diff(host, runs("base"), "copy.pbpf", "--fail-above", 5, status=4)
    assert (diff["before"]["exit_status"], diff["after"]["exit_status"]) == (0, status)
    assert diff["total"]["verdict"] == "inconclusive" and words in diff.process.stderr
    Diff(host, bad, runs("base"), "--fail-above", 5, "--process", "app*", status=4)
    table = host.profbpf("diff", runs("base"), bad)
    assert table.returncode == 0 and words in table.stdout and "), better" not in table.stdout
    if ending == -11:
        host.profbpf("report", bad, "-o", "bad.pb.gz")
        assert words in Diff(host, runs("base"), "bad.pb.gz")["doubts"][0]


def test_a_command_that_outlasts_its_recording(host, build, runs):
    cut = record(host, "cut", "-d", "20ms", "--", build("requests.c"), 10, 1000, 100000)
    assert "outlasted" in Diff(host, runs("base"), cut, "--fail-above", 5, status=4)["doubts"][0]
    assert Diff(host, cut, cut)["normalize"] == "time"


def test_a_saturated_server_is_judged_by_the_call(host, build):
    for name, cost in ("fast", 2000), ("slow", 3000):
        with host.workload(build("requests.c"), 0, cost) as server:
            options = ["-F", 1999, "--calls", "serve", "--max-overhead", "off"]
            host.record_for(0.8, server.pid, *options)
        (host.directory / "run.pbpf").rename(host.directory / name)
    diff = Diff(host, "fast", "slow", "--fail-above", 20, status=4)
    assert "saturated" in diff["doubts"][0] and "--per 'serve'" in diff["doubts"][0]

    diff = Diff(host, "fast", "slow", "--fail-above", 20, "--per", "serve", status=3)
    assert (diff["normalize"], diff["per"], diff["doubts"]) == ("per", "serve", [])
    for side, name in ("before", "fast"), ("after", "slow"):
        summary = summary_of(host, name)
        calls = column(summary["calls"], "calls")["serve"]
        assert diff[side]["calls"] == calls
        assert diff["total"][side] == pytest.approx(summary["run"]["cpu_ns"] / calls, abs=1)
    Diff(host, "slow", "fast", "--fail-above", 20, "--per", "serve")


def test_less_work_for_the_same_cpu_does_not_pass(host):
    for name, period in ("often", 40), ("seldom", 50):
        scene = Scene()
        scene.process(0, 7, "shop")
        for time in range(0, 40000, 10):
            scene.sample(time, ["main", "serve"], weight=5)
            if time % period == 0:
                scene.add(CALL, time, 7, 7, value=1000, stack=scene.stack(["serve"]))
        scene.save(host.directory / name)
    diff = Diff(host, "often", "seldom", "--fail-above", 5, status=4)
    assert "20% fewer calls of serve" in diff["doubts"][0]
    diff = Diff(host, "often", "seldom", "--fail-above", 5, "--per", "serve", status=3)
    assert diff["total"]["growth"] == pytest.approx(0.25)


def test_a_server_with_time_to_spare_is_not_saturated(host, build):
    with host.workload(build("requests.c"), 0, 1000, 30000) as server:
        host.record_for(0.04, server.pid, "-F", 1999)
    assert not Diff(host, "run.pbpf", "run.pbpf")["doubts"]


def test_what_was_counted_has_no_noise(host, build):
    few, more = (
        record(host, count, "--alloc", "--calls", "serve", "--", build("requests.c"), count, 1)
        for count in (25, 28)
    )
    options = ["--type", "alloc_objects", "--function", "serve", "--fail-above", 5]
    Diff(host, few, more, *options, status=3)
    Diff(host, few, few, *options)
    total = Diff(host, few, more, *options, "--per", "serve")["total"]
    assert (total["before"], total["after"]) == (1, 1)
