"""--zones, and the marks of profbpf.h."""

import math
import sqlite3

import pytest

from harness import WORKLOADS
from harness.bounds import Between
from harness.calls import MS, read_tuples, trace
from harness.machines import words
from harness.reports import summary_of
from harness.traces import Trace

STRICT = ["-Wall", "-Wextra", "-pedantic", "-Wshadow", "-Werror", "-D_POSIX_C_SOURCE=200809L"]
C, CPP = ["-std=c11"], ["-std=c++17"]
BUILDS = {
    "gcc": ("gcc", *C),
    "gcc, unoptimized": ("gcc", *C, "-O0"),
    "gcc, lto and stripped": ("gcc", *C, "-flto", "-s", "-Wl,--gc-sections", "-ffunction-sections"),
    "clang, lto and lld": ("clang", *C, "-flto", "-fuse-ld=lld"),
    "g++": ("g++", *CPP, "-fuse-ld=mold", "-fPIC"),
    "clang++": ("clang++", *CPP, "-Wno-deprecated"),
}
COUNTS = {"load": 1, "draw": 6, "odd pass": 3, "even pass": 3, "visit": 42}


def line_of(text):
    lines = (WORKLOADS / "zones.c").read_text().splitlines()
    return 1 + next(number for number, line in enumerate(lines) if text in line)


@pytest.fixture
def zones(build):
    return build("zones.c")


@pytest.mark.parametrize("name", BUILDS)
def test_every_build_is_clean_and_can_be_disabled(host, build, name):
    compiler, *flags = BUILDS[name]
    program = build("zones.c", *STRICT, *flags, compiler=compiler)
    traced = trace(host, "--zones", "--", program, 6)
    traced.assert_counts(COUNTS)
    assert traced["draw"]["line"] == line_of('ZONE("draw")')

    disabled = build("zones.c", *STRICT, *flags, "-g0", "-DPROFBPF_DISABLE", compiler=compiler)
    content = disabled.read_bytes()
    assert not any(text in content for text in (b"stapsdt", b"profbpf", b"odd pass"))
    assert "finds no marks" in trace(host, "--zones", "--", disabled, 1).process.stderr


@pytest.mark.core
def test_zones_frames_messages_and_plots(machine, zones):
    traced = trace(machine, "--zones", "--", zones, 6)
    traced.assert_counts(COUNTS)
    own = machine.measured()
    assert traced["draw"]["total_ns"] == Between(109 * MS, own.total("draw"))
    assert traced["draw"]["max_ns"] == Between(64 * MS, max(own["draw"]))
    inside = sum(traced[name]["total_ns"] for name in ("odd pass", "even pass", "visit"))
    assert traced["draw"]["self_ns"] == traced["draw"]["total_ns"] - inside
    assert traced["visit"]["total_ns"] == traced["visit"]["self_ns"] >= 24 * MS
    assert traced["draw"]["file"] == str(WORKLOADS / "zones.c")

    slowest = traced.slowest("draw", "slowest_zones")
    assert slowest[0]["duration_ns"] == traced["draw"]["max_ns"]
    # A wait for a CPU can make another frame slower still.
    (slow,) = (row for row in slowest if row["details"]["value"] == -3)
    assert slow["details"] == {"text": 'frame 3\n<second> "line"', "value": -3}
    assert slow["duration_ns"] == Between(64 * MS, own["draw"][3])
    assert slow["labels"] == {"scene": "intro"} and slow["stack"][-3:] == ["main", "draw", "draw"]

    assert traced.column("frames") == {"frame": 6, "loading": 1}
    assert traced["loading"]["max_ns"] >= 10 * MS
    assert traced["frame"]["max_ns"] >= max(own["draw"])
    assert traced["frame"]["p50_ns"] == Between(0.97 * min(own["draw"]), traced["frame"]["max_ns"])
    assert traced.slowest("frame", "slowest_frames")[0]["duration_ns"] == traced["frame"]["max_ns"]
    assert traced.summary["plots"] == [
        {"name": "queue", "count": 6, "min": 0.5, "max": 5.5, "last": 5.5}
    ]
    (message,) = traced.summary["messages"]
    assert (message["last"], message["line"]) == ("loaded", line_of("MESSAGE"))


def test_the_trace_the_stream_and_the_database(host, zones):
    outputs = ["-o", "t.json", "-o", "t.sqlite", "--stream", "out", "--counters", "ticks,io"]
    profile = host.record("--zones", "--calls", "draw", *outputs, "--", zones, 2)
    assert summary_of(host, "run.pbpf")["zones"] == profile.summary["zones"]

    chrome = Trace(host.directory / "t.json")
    spans = chrome.spans_of("zone")
    assert ("draw", "draw", "even pass") in [span.path for span in spans]
    assert [span.arguments["value"] for span in spans if span.path[-1] == "draw"] == [0, -1]
    (load,) = [span for span in spans if span.path == ("load",)]
    assert chrome.threads[load.tid] == "a loader with a long name"
    assert [span.path for span in chrome.spans_of("frame")] == [("loading",)]
    instants = [event["name"] for event in chrome.events if event["ph"] == "i"]
    assert [name for name in instants if name != "Note"] == ["loaded", *["frame"] * 3]
    assert instants.count("Note") == len(profile.run["notes"])
    assert [(e["ph"], e["args"]) for e in chrome.named("queue")] == [
        ("C", {"value": 0.5}),
        ("C", {"value": "NaN"}),
    ]

    events = read_tuples(host.read("out"))
    assert {event["kind"] for event in events} == {"call", "zone", "frame", "message", "plot"}
    assert math.isnan(float([event for event in events if event["kind"] == "plot"][1]["value"]))
    assert [e["io_voluntary_switches"] for e in events if e["name"] == "odd pass"] == [1]
    database = sqlite3.connect(host.directory / "t.sqlite")
    assert database.execute("SELECT count(*) FROM calls").fetchone() == (len(events),)
    query = "SELECT kind, text, value FROM calls WHERE kind IN ('message', 'plot')"
    assert list(database.execute(query)) == [
        ("message", "loaded", None),
        ("plot", None, 0.5),
        ("plot", None, None),
    ]


def test_a_zone_that_an_exception_leaves(host, build):
    trace(host, "--zones", "--", build("throws.cpp"), 4).assert_counts({"parsing": 4})


def test_names_are_bounded(host, zones):
    traced = trace(host, "--zones", "--", zones, "names", 5000)
    assert len(traced.rows) == 4097 and traced["[other]"]["calls"] == 5000 - 4096
    assert any("more than 4096 names" in note for note in traced.run["notes"])


def test_the_notes_are_those_of_any_usdt(host, zones):
    notes = host.shell(words("readelf", "--notes", zones)).stdout
    assert notes.count("Provider: profbpf") >= 15 and "Name: zone_begin" in notes
    assert "Semaphore: 0x0000000000000000" not in notes


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_zones_of_concurrent_coroutines_are_no_recursion(host, build, compiler):
    program = build("awaiting_zones.cpp", "-std=c++20", compiler=compiler)
    traced = trace(host, "--zones", "--", program)
    traced.assert_counts({"request": 3})
    own, row = host.measured(), traced["request"]
    assert row["total_ns"] == row["self_ns"] == Between(own.total("within"), own.total("without"))
