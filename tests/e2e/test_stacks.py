"""Stacks as a real kernel gives them, to both unwinders. tests/snapshots/ has every shape."""

import re
from collections import Counter

import pytest

from harness.architectures import SYSTEM_CALL_ENTRY

SECONDS = 0.3
both_unwinders = pytest.mark.parametrize("unwinder", ["bpf", "user"])


def record_shape(machine, program, shape, *options, number=100):
    return machine.record("-F", 999, *options, "--", program, shape, SECONDS, number)


def assert_always_called_by(profile, *path):
    """Every sample in `leaf` has the path above it and is complete, the first ones too."""
    profile.assert_called_by(*path, "leaf")
    whole = [stack for stack in profile.stacks.elements() if {"_start", "leaf"} <= set(stack)]
    assert len(whole) == profile.all_but_rarely(profile.count("leaf")), profile


@both_unwinders
def test_a_stack_with_pages_that_are_not_in_memory(host, build, unwinder):
    profile = record_shape(host, build("shapes.c"), "untouched_array", "--unwinder", unwinder)
    assert_always_called_by(profile, "main", "untouched_array")
    assert unwinder == "bpf" or profile.in_bpf == 0


@both_unwinders
@pytest.mark.parametrize(
    "shape", ["in_handler", pytest.param("on_alternate_stack", marks=pytest.mark.core)]
)
def test_signal_handler(machine, build, shape, unwinder):
    profile = record_shape(machine, build("shapes.c"), shape, "--unwinder", unwinder)
    assert_always_called_by(profile, "handler")
    assert profile.count("main", shape, "interrupted", "kill") >= profile.count("handler", "leaf")


@pytest.mark.core
@both_unwinders
def test_500_frames_are_whole(machine, build, unwinder):
    profile = record_shape(machine, build("shapes.c"), "deep", "--unwinder", unwinder, number=500)
    assert_always_called_by(profile, "deep", *["recurse"] * 500)


def test_a_deeper_stack_is_marked_as_cut(host, build):
    profile = record_shape(host, build("shapes.c"), "deep", number=2000)
    assert (
        profile.count("[cut]", *["recurse"] * 500)
        >= profile.count("leaf")
        == profile.samples_in(SECONDS)
    )
    assert profile.run["incomplete_stacks"]["too_deep"] == profile.count("[cut]")


@pytest.mark.core
def test_kernel_frames_follow_user_frames(machine, build):
    profile = record_shape(machine, build("shapes.c"), "in_kernel")
    # The dynamic loader reads too, before the program starts.
    reading = [s for s in profile.stacks.elements() if {"vfs_read_[k]", "main"} <= set(s)]
    # The time goes to writing zeros, in whichever function this kernel has for that.
    [(hottest, _)] = Counter(stack[-1] for stack in reading).most_common(1)
    assert re.search("read_zero|clear_user|stos", hottest)
    profile.assert_complete()
    for stack in reading:
        entry = stack.index(f"{SYSTEM_CALL_ENTRY}_[k]")
        assert stack[0] == "_start" and "in_kernel" in stack[:entry] and "read" in stack[entry - 1]
        assert all(name.endswith("_[k]") for name in stack[entry:])
    assert profile.function("vfs_read")["module"] == "[kernel]"


def test_a_stack_that_cannot_be_unwound_says_so(host, build):
    profile = record_shape(host, build("shapes.c"), "hopeless")
    stopped = profile.count("[incomplete]", "hopeless", "leaf")
    assert stopped == profile.count("leaf") == profile.samples_in(SECONDS)
    assert profile.run["incomplete_stacks"]["no_unwind_data"] >= stopped
    assert "no unwind data" in host.profbpf("report", "run.pbpf").stdout
