"""The Chrome trace: what its slices say, and that it stays valid while it streams."""

import json
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness.scenes import HOSTILE_NAMES, LOSS, MS, NOTE, Scene, convert
from harness.traces import Trace
from harness.waiting import wait_until


def trace_of(host, *sources):
    return Trace(convert(host, "json", *sources))


def test_shared_calls_become_one_slice_and_pauses_become_gaps(host):
    scene = Scene()
    scene.process(0, 7, "shop")
    scene.sample(10, [("main", "a.c", 1), "parse"])
    scene.sample(21, [("main", "a.c", 2), "parse", "lex"])
    scene.sample(30, ["main", "send"])
    scene.sample(350, ["main"], labels={"route": "/cart"})
    trace = trace_of(host, scene)
    assert trace.spans() == [
        ("main", 0, 30),
        ("main;parse", 0, 21),
        ("main;parse;lex", 10, 21),
        ("main;send", 21, 30),
        ("route=/cart", 340, 350),
        ("route=/cart;main", 340, 350),
    ]
    assert [s.samples for s in trace.slices] == [3, 2, 1, 1, 1, 1]
    assert trace.named("main")[0]["args"] == {"module": "shop", "file": "a.c"}
    cores = [(event["ts"] / 1000, event["args"]["cores"]) for event in trace.named("CPU")]
    assert cores == [(0, 0.3), (100, 0), (300, 0.1), (400, 0)]


@pytest.mark.parametrize("timer_ns", [0, 3_000_000])
def test_slices_last_as_long_as_their_thread_ran(host, build, timer_ns):
    """Samples come at uneven intervals, which are no pauses. A job on a timer has real ones."""
    profile = host.record(*host.often, "--", build("split.c"), 1, timer_ns)
    slices = trace_of(host, host.directory / "run.pbpf").slices
    shown = MS * sum(each.end - each.start for each in slices if len(each.path) == 1)
    assert shown == profile.about(ns=profile.run["cpu_ns"], precision=0)


def test_crowded_and_late_samples_still_nest(host):
    scene = Scene()
    for i, moment in enumerate([50, 51, 51, 20, 52, 5000, 10, 5001]):
        scene.sample(moment, ["main", f"f{i}"] if i != 4 else [])
    assert trace_of(host, scene).samples() == 8


def test_a_reused_id_gets_a_track_of_its_own(host):
    scene = Scene()
    scene.process(0, 7, "first")
    scene.thread(0, 7, 8, "unnamed")
    scene.sample(10, ["a"], tid=8)
    scene.thread(15, 7, 8, "worker")
    scene.sample(20, ["a"], tid=8)
    other = Scene()
    other.process(1, 7, "second")
    other.sample(15, ["b"])
    trace = trace_of(host, scene, other)
    a, b = trace.slices
    assert (a.pid, a.tid, a.samples) == (7, 8, 2)
    assert trace.processes == {7: "first", b.pid: "second (7)"}
    assert trace.threads == {8: "worker", b.tid: "second (7)"}


def test_a_deep_stack_keeps_both_ends(host):
    scene = Scene()
    for moment, depth in enumerate([250, 251, 5000], 1):
        scene.sample(100 * moment, ["main", *["recurse"] * (depth - 2), "leaf"])
    leaves = [s.path for s in trace_of(host, scene).slices if s.path[-1] == "leaf"]
    assert [(path[0], len(path)) for path in leaves] == [("main", 250)] * 3
    assert [path.count("[frames left out]") for path in leaves] == [0, 1, 1]


def test_samples_without_times_are_laid_end_to_end(host):
    trace = trace_of(host, "main;a 30\nmain;b 10\n")
    assert trace.spans() == [("main", 0, 40), ("main;a", 0, 30), ("main;b", 30, 40)]
    assert trace.samples() == trace.run["samples"] == 40


def test_what_is_missing_is_marked(host):
    scene = Scene()
    scene.add(LOSS, 5, value=1234, flags=1)
    scene.add(NOTE, 6, text="no symbols")
    scene.add(NOTE, 7, text="no symbols")
    trace = trace_of(host, scene.save(host.directory / "cut.pbpf", is_whole=False))
    lost, cut = [event["args"]["text"] for event in trace.named("Lost")]
    assert lost.startswith("1,234 events") and "cut short" in cut
    assert [event["args"]["text"] for event in trace.named("Note")] == ["no symbols"]
    assert (trace.run["lost_events"], trace.run["truncated"], trace.slices) == (1234, True, [])


def test_any_name_stays_text(host):
    names = [*HOSTILE_NAMES, "\n\x1b[2J\u2028"]
    scene = Scene()
    scene.process(0, 7, b'"\xff\\')
    scene.sample(10, [*names, b"\xc3(\x00"])
    trace = trace_of(host, scene)
    assert trace.slices[-1].path == (*names, "\ufffd(\ufffd")
    assert trace.processes == trace.threads == {7: '"\ufffd\\'}


def test_it_grows_while_recording_and_is_valid_after_ctrl_c(host, build):
    program = shutil.copy(build("split.c"), host.directory / 'a"\udcff\\')
    path = host.directory / "live.json"
    with (
        host.workload(program, 100) as target,
        host.profiling("-p", target.pid, "-o", path.name, "--flush-events", 16) as profbpf,
    ):
        wait_until(lambda: path.exists() and path.read_bytes().count(b'"sixty"') > 20)
        lines = path.read_bytes().splitlines()[:-1]
        assert json.loads(b"".join(lines) + b"]}")["traceEvents"]
        profbpf.send_signal(signal.SIGINT)
        profile = host.finish(profbpf)
    trace = Trace(path)
    assert trace.processes == trace.threads == {target.pid: 'a"\ufffd\\'}
    assert trace.samples() == trace.run["samples"] == profile.samples
    assert trace.samples("sixty") == profile.count("sixty")
    assert trace_of(host, host.directory / "run.pbpf").slices == trace.slices


@pytest.mark.parametrize("flush_events", [0, 1_000_000])
def test_it_waits_for_the_end_when_told_to(host, build, flush_events):
    path, recording = host.directory / "live.json", host.directory / "run.pbpf"
    options = ["-o", path.name, "-F", 99, "--flush-events", flush_events]
    with (
        host.workload(build("split.c"), 100) as target,
        host.profiling("-p", target.pid, *options) as profbpf,
    ):
        wait_until(
            lambda: recording.exists() and "sixty" in host.profbpf("report", recording).stdout
        )
        assert path.read_bytes() == b""
        profbpf.send_signal(signal.SIGTERM)
        assert host.finish(profbpf).samples == Trace(path).samples() > 0


def test_memory_stays_bounded_when_it_is_never_flushed(host):
    scene = Scene()
    for i in range(4000):
        scene.sample(10 * i, [f"{i % 2}" * 1000] * 40)
    path = scene.save(host.directory / "in.pbpf")
    options = ["--output-format", "trace", "--flush-events", 0, "-o", "-"]
    with host.spawn(host.program, "report", path, *options, stdout=subprocess.PIPE) as profbpf:
        for _ in range(128):
            assert len(profbpf.stdout.read(1 << 20)) == 1 << 20
        status = Path(f"/proc/{profbpf.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) < 64 * 1024


def test_a_full_disk_is_reported(host):
    Scene().save(host.directory / "in.pbpf")
    process = host.profbpf("report", "in.pbpf", "--output-format", "trace", "-o", "/dev/full")
    assert process.returncode == 1
    assert "No space left" in process.stderr
