"""Go's stacks, across its switches between them, and the labels of runtime/pprof."""

import re
import subprocess
from pathlib import Path

import pytest

from harness.snapshots import FOR_EVER, changes_in, line_of

STRIPPED = "-ldflags=-s -w"
plain_and_stripped = pytest.mark.parametrize("flags", [(), (STRIPPED,)], ids=["plain", "stripped"])


@pytest.fixture(autouse=True)
def no_preempting_signals(monkeypatch):
    """A goroutine that is stopped for a snapshot would seem to have run for too long."""
    monkeypatch.setenv("GODEBUG", "asyncpreemptoff=1")


@plain_and_stripped
def test_lines_and_inlined_calls(snapshots, build, flags):
    samples = snapshots("to=main.checksum trace=12", build("goservice", *flags), FOR_EVER)
    source = "goservice/main.go"
    assert samples[0].since("main.handle") == ["main.handle", "main.checksum"]
    assert {sample.names[0] for sample in samples} == {"runtime.goexit"}
    mixing = next(sample for sample in samples if sample.names[-1] == "main.mix_[i]")
    assert mixing.lines_in(source) == [
        ("main.handle", line_of(source, '"sum": checksum(')),
        ("main.checksum", line_of(source, "value = mix(value)")),
        ("main.mix", line_of(source, "value *= value")),
    ]
    assert mixing.labels == {} and not mixing.needs_user_space


@plain_and_stripped
def test_a_growing_stack_is_put_down_to_the_function_that_grew_it(snapshot, build, flags):
    """With the other threads held, no other stack can grow first."""
    actions = "to=main.descend alone to=runtime.newstack"
    sample = snapshot(actions, build("goservice", *flags), FOR_EVER)
    first, *descents, more, new = sample.since("main.handle.func1")
    assert sample.names[:2] == ["runtime.goexit", first] and set(descents) == {"main.descend"}
    assert (more, new) == ("runtime.morestack", "runtime.newstack")


def test_cgo(snapshots, build):
    program = build("gocgo")
    callback = re.search(
        r"_cgoexp_\w+_workInGo", subprocess.check_output(["nm", program], text=True)
    )
    actions = f"to=spin_in_c save to={callback[0]} save"
    in_c, back_in_go = snapshots(actions, program, FOR_EVER)
    to_c = ["runtime.goexit", "runtime.main", "main.main", "main.callC", "main._Cfunc_work_in_c"]
    to_c += ["runtime.cgocall", "runtime.asmcgocall", "work_in_c"]
    assert in_c.since("runtime.goexit") == [*to_c, "spin_in_c"]
    # A wrapper for another calling convention has the name of what it wraps.
    assert changes_in(back_in_go.since("runtime.goexit")) == [
        *to_c,
        *("workInGo", "crosscall2", "runtime.cgocallback", "runtime.cgocallbackg"),
        *("runtime.cgocallbackg1", callback[0]),
    ]


# Before Go 1.21, the functions that switch stacks keep no frame.
COMPILERS = ["go", *sorted(Path("/usr/lib").glob("go-1.19/bin/go"))]
old_and_new = pytest.mark.parametrize("go", COMPILERS, ids=str)


def paths_of(samples, first):
    """A wrapper for another calling convention has the name of what it wraps."""
    return changes_in(changes_in(sample.since(first)) for sample in samples)


@old_and_new
def test_every_instruction_on_the_way_to_c(snapshots, build, go):
    program = build("gocgo", compiler=go, env={"GOROOT": ""})
    actions = "to=main.callC alone to=runtime.asmcgocall trace=45 to=spin_in_c save"
    for path in paths_of(snapshots(actions, program, FOR_EVER), "main.callC"):
        assert path[2:4] == ["runtime.cgocall", "runtime.asmcgocall"]


@old_and_new
def test_a_callback_that_has_moved_the_stack(snapshot, build, go):
    program = build("gocgo", compiler=go, env={"GOROOT": ""})
    sample = snapshot("to=main.descend " * 40, program, FOR_EVER, "grow")
    path = changes_in(sample.since("main.main"))
    assert path[3:6] == ["runtime.cgocall", "runtime.asmcgocall", "work_in_c"]


@old_and_new
def test_every_instruction_to_the_system_stack(snapshots, build, go):
    program = build("gocgo", compiler=go, env={"GOROOT": ""})
    actions = "to=runtime.main to=runtime.newproc alone to=runtime.systemstack trace=45"
    for path in paths_of(snapshots(actions, program, FOR_EVER), "runtime.newproc"):
        assert path[1] == "runtime.systemstack"


@plain_and_stripped
def test_goroutines_inherit_labels(snapshots, build, flags):
    routes = ["search", "cart", "login"]
    actions = " ".join(f"to=main.serve_{route} save" for route in routes)
    samples = snapshots(actions, build("golabels", *flags), "routes", FOR_EVER)
    assert [(sample.names[-1], sample.labels) for sample in samples] == [
        (f"main.serve_{route}", {"route": f"/{route}"}) for route in routes
    ]


def test_sets_of_1_to_32_labels(snapshots, build):
    samples = snapshots("to=main.spin save " * 32, build("golabels"), "many", FOR_EVER)
    assert [sample.labels for sample in samples] == [
        {"count": str(count)} | {f"key{i}": "v" * i for i in range(1, count)}
        for count in range(1, 33)
    ]


def test_a_constant_that_is_not_in_memory(snapshot, build):
    sample = snapshot("to=main.serve_login", build("golabels"), "cold", FOR_EVER)
    assert sample.labels == {"constant": "never looked at"}


def test_the_system_stack_and_the_collector(snapshot, build):
    to_span = "to=runtime.(*mcache).allocLarge alone to=runtime.(*mheap).allocSpan"
    allocating = snapshot(f"to=main.churn.func1 {to_span}", build("golabels"), "garbage", FOR_EVER)
    collecting = snapshot("to=runtime.gcDrain", build("golabels"), "garbage", FOR_EVER)
    assert "runtime.systemstack" in allocating.since("main.churn.func1")
    assert allocating.labels == {"job": "allocate"}
    assert "runtime.systemstack" in collecting.since("runtime.gcBgMarkWorker")
    assert collecting.labels == {"@runtime": "gc"}
