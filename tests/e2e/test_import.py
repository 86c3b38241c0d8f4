"""Other tools' pprof and folded files, and our own read back."""

import gzip
import marshal
import struct

import pytest

from harness import WORKLOADS
from harness.coroutines import line_of
from harness.profiles import parse_folded
from harness.recordings import VERSION_1
from harness.reports import column, dump_of, message, pprof, refusal, report, summary_of

MS = 10**6
FOLDED = "main;café 🔥(int, char) 30\nmain;fast_[i];read_[k] 10\nmain 2\n"
SAVED_AS = {
    "windows": "\ufeff" + FOLDED.replace("\n", "\r\n"),
    "old mac": FOLDED.replace("\n", "\r"),
    "no last newline": FOLDED.rstrip(),
    "utf-16": FOLDED.replace("\n", "\r\n").encode("utf-16"),
    "utf-16, big-endian": ("\ufeff" + FOLDED).encode("utf-16-be"),
    "utf-16, with a pair across two reads": (
        "#" + "🔥" * 20000 + "\n#-" + "🔥" * 20000 + "\n" + FOLDED
    ).encode("utf-16"),
    "comments": "# rate 99\n#made by hand\n\n" + FOLDED.replace("\n", "\n \n"),
    "blanks": "  " + FOLDED.replace(" 30", "\t30").replace("\n", " \t\n"),
    "decimals": FOLDED.replace(" 30", " 3e1").replace(" 10", " 10.0") + "idle 0\n",
    "repeats": FOLDED.replace("main 2", "main 0.5\nmain; 1.5"),
    "gzip": gzip.compress(FOLDED[:9].encode()) + gzip.compress(FOLDED[9:].encode()),
}


def save(host, content, name="input"):
    (host.directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


@pytest.mark.parametrize("form", SAVED_AS)
def test_folded_reads_however_it_was_saved(host, form):
    report(host, save(host, SAVED_AS[form]), "-o", "out.folded")
    assert parse_folded(host.read("out.folded")) == parse_folded(FOLDED)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (FOLDED.encode("utf-16")[:-1], "half of a UTF-16 character"),
        (FOLDED.encode("utf-16-le"), "save the file as UTF-8"),
        (FOLDED.encode("utf-16-be"), "save the file as UTF-8"),
    ],
    ids=["cut short", "without a mark", "big-endian, without a mark"],
)
def test_unreadable_utf16_is_named(host, content, cause):
    assert cause in refusal(host, save(host, content))


@pytest.mark.parametrize(
    "stray", ["WARNING: 3 stack traces could not be displayed.", "main;pa", "Total samples: 42"]
)
@pytest.mark.parametrize("place", [0, 1, 3])
def test_a_stray_line_is_skipped_and_counted(host, stray, place):
    lines = FOLDED.splitlines()
    lines.insert(place, stray)
    run = summary_of(host, save(host, "\n".join(lines)), "-o", "out.folded")["run"]
    assert parse_folded(host.read("out.folded")) == parse_folded(FOLDED)
    assert (run["samples"], run["lost"]) == (42, {"stray_line": 1})
    assert run["notes"] == [f"skipped 1 stray line: line {place + 1}, '{stray}'"]
    assert "damaged" in report(host, "--check", "input", status=1).stdout


def test_what_a_folded_file_does_not_say_is_unknown(host):
    summary = summary_of(host, save(host, FOLDED), "-o", "out.pbpf", "-o", "out.pb.gz")
    for key in ("start_time", "duration_ns", "frequency_hz", "complete_stacks", "cpu_ns"):
        assert summary["run"][key] is None
    assert {row["self_ns"] for row in summary["functions"]} == {None}
    assert [row["self_samples"] for row in summary["functions"]] == [30, 10, 2, 0]
    assert summary_of(host, "out.pbpf") == summary_of(host, "out.pb.gz") == summary

    table = report(host, "input").stdout
    assert "71.4% 30" in table and " ms" not in table and "0 s" not in table
    assert "\nmain,,,,2,42\n" in report(host, "input", "--format", "csv").stdout
    assert "does not say when" in refusal(host, "input", "--from", "1s")


def test_a_frequency_gives_times_and_allows_merging(host):
    assert "-F HZ" in refusal(host, save(host, FOLDED), VERSION_1)
    run = summary_of(host, "input", VERSION_1, "-F", 100)["run"]
    assert (run["samples"], run["cpu_ns"], run["duration_ns"]) == (84, 840 * MS, None)


def test_a_huge_count_is_one_event(host):
    count = 10**17 + 1
    report(host, save(host, f"main;work {count}\n"), "-o", "out.pbpf")
    assert [event["count"] for event in dump_of(host, "out.pbpf") if "count" in event] == [count]


def test_small_fractions_keep_their_shares(host):
    summary = summary_of(host, save(host, "a 0.75\nb 0.25\n"))
    assert column(summary["functions"], "self_samples") == {"a": 750, "b": 250}
    assert "multiplied by 1000" in summary["run"]["notes"][0]


def test_our_own_exports_read_back(host):
    ours = summary_of(host, VERSION_1, "-o", "a.folded", "-o", "a.pb.gz")
    report(host, "a.folded", "-o", "b.folded")
    back = summary_of(host, "a.pb.gz", "-o", "c.folded")
    assert host.read("a.folded") == host.read("b.folded") == host.read("c.folded")
    for section in ("functions", "processes", "labels"):
        assert back[section] == ours[section]
    for key in ("start_time", "duration_ns", "frequency_hz", "samples", "cpu_ns"):
        assert back["run"][key] == ours["run"][key]
    assert "3 events lost" in back["run"]["notes"][0]
    assert back["run"]["lost"] == {"before_export": 3}
    for options in (["--view", "lines"], ["--view", "labels", "--group-by", "@thread,@tid"]):
        view = options[1]
        assert (
            summary_of(host, "a.pb.gz", *options)[view]
            == summary_of(host, VERSION_1, *options)[view]
        )


def test_gos_profiles(host, build):
    assert host.shell(str(build("gospin"))).returncode == 0

    summary = summary_of(host, "cpu.pprof", "--label", "route=/a", "--function", "main.spin")
    run = summary["run"]
    assert run["samples"] > 5 and run["cpu_ns"] == run["samples"] * 10 * MS
    assert run["frequency_hz"] == 100 and run["duration_ns"] > 0
    assert summary["callers"][0]["name"] == "main.main.func1"
    assert (summary["lines"][0]["module"], summary["lines"][0]["line"]) == (
        "gospin",
        line_of(WORKLOADS / "gospin" / "main.go", "for i :="),
    )
    assert "alloc_space" in refusal(host, "heap.pprof")


@pytest.mark.parametrize(
    "types, values, period, samples, cpu_ns",
    [
        (["cpu/microseconds", "samples/count"], [7000, 3], 0, 3, 7 * MS),
        (["samples/count"], [3], 10 * MS, 3, 30 * MS),
        (["cpu/milliseconds"], [40], 10 * MS, 4, 40 * MS),
        (["samples/count"], [3], 0, 3, None),
    ],
)
def test_pprof_times_come_from_whatever_gives_them(host, types, values, period, samples, cpu_ns):
    profile = pprof([("main;work", values, {"size": -5})], types, period)
    summary = summary_of(host, save(host, profile))
    assert (summary["run"]["samples"], summary["run"]["cpu_ns"]) == (samples, cpu_ns)
    assert summary["labels"][0]["labels"] == {"size": "-5"}
    assert summary["labels"][0]["share"] == 1


GOOD_PPROF = pprof([("main;work", [1, 1], {})])
REFUSED = {
    "line 3: 'main work' is no stack with a count": "main 1\r\n\r\nmain work\r\n",
    "line 2: '1,234' is not a count": "main 1\nmain 1,234\n",
    "line 1: '-5' is not a count": "main -5\n",
    "line 2: the counts add up": "a 1\nb 1e30\n",
    "line 1: the stack has more than 8192": "f;" * 8192 + "f 1\n",
    "line 1: it is longer than": gzip.compress(b"f" * 2**25, 1),
    "two counts": "main;a 10 20\nmain;b 5 0\n",
    "line 2: it holds a NUL byte": "main 1\n\0\0\0\0",
    "line 1: 'started' is no stack": "started\n" + "listening on port 80\nrequest failed\n" * 30,
    "line 1: 'x = 1;' is no stack": "x = 1;\n" * 30 + "#define f(x) x;x; 1\n",
    "looks like HTML": "<html>\n<p>1</p>\n",
    "no stacks": "# nothing\n",
    "the file is empty": "",
    "looks like JSON": '{"samples": []}',
    "gzip data is cut short": gzip.compress(GOOD_PPROF)[:-12],
    "cut short or garbled": GOOD_PPROF[:-1],
    "measures samples, wall": pprof([("f", [1, 1], {})], ["samples/count", "wall/nanoseconds"]),
    "negative values": pprof([("f", [-1, -1], {})]),
    "do not match": pprof([("f", [1], {})]),
    "a location that it lacks": GOOD_PPROF + message((2, message((1, 99)))),
    "more than 256 MiB": gzip.compress(GOOD_PPROF) + gzip.compress(b"\x12\0" * 2**19) * 1000,
}


@pytest.mark.parametrize("words", REFUSED)
def test_what_cannot_be_read_is_refused_with_its_cause(host, words):
    line = refusal(host, save(host, REFUSED[words]))
    assert line.startswith("profbpf: input: ") and words in line


GPERFTOOLS = (0, 3, 0, 10000, 0, 5, 1, 0x401000, 0, 1, 0)
FOREIGN = [
    (struct.pack("<11Q", *GPERFTOOLS), "gperftools CPU", "pprof -proto"),
    (gzip.compress(struct.pack(">11I", *GPERFTOOLS)), "gperftools CPU", "pprof -proto"),
    ("heap profile: 1: 8 [ 1: 8] @ heapprofile\n 1: 8 [ 1: 8] @ 0x1\n", "gperftools", "--alloc"),
    ("heap_v2/524288\n  t*: 1: 8 [0: 0]\n", "jemalloc", "--alloc"),
    (b"PERFILE2h\0\0\0", "perf.data", "perf script"),
    ("app 7 12.000250: 250000 cpu-clock: \n\t1a2b f+0x6 (/app)\n", "perf script", "collapse-perf"),
    ("events: Ir\nfn=main\n" + "16 20\n" * 50, "Callgrind", "profbpf -- COMMAND"),
    ("Attaching 1 probe...\n@[\n    f+6\n]: 5\n", "bpftrace", "collapse-bpftrace"),
    ("\n      app`f+0x6\n      app`main+0x9\n        5\n", "DTrace", "stackcollapse.pl"),
    (b"FLR\0\0\2\0\1", "Java Flight Recorder", "jfrconv"),
    ('{"nodes":[{"id":1,"callFrame":{}}]}', "V8", "profbpf -- COMMAND"),
    ('{"traceEvents": []}', "Chrome trace", "collapse-chrome"),
    (marshal.dumps({("a.py", 1, "f"): (1, 1)}), "cProfile", "profbpf --"),
]


@pytest.mark.parametrize("content, name, advice", FOREIGN, ids=[row[1] for row in FOREIGN])
def test_other_formats_are_refused_by_name(host, content, name, advice):
    what, _, remedy = refusal(host, save(host, content)).partition("does not read;")
    assert name in what and advice in remedy
