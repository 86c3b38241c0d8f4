"""Native stacks of every shape, from every toolchain, and where it can be at every instruction."""

import signal
from unittest.mock import ANY

import pytest

from harness.builds import NO_UNWIND_DATA
from harness.snapshots import TO_CPU_CLOCK, assert_goes_down_and_up

TRAMPOLINE = ANY  # only the C library's debug file has its name
SIGNALLED = ["interrupted", "kill", TRAMPOLINE, "handler"]
SHAPES = {
    "leaf": [],
    "untouched_array": ["untouched_array"],
    "sized_at_run_time": ["sized_at_run_time"],
    "realigned": ["realigned"],
    "never_returns": ["never_returns", "finish"],
    "cfa_on_stack": ["cfa_on_stack"],
    "cfa_in_register": ["cfa_in_register", "changes_register"],
    "generated_code": ["generated_code", "[anonymous code]"],
    "inlined": ["inlined", "outer_inline_[i]", "inner_inline_[i]"],
    "in_handler": ["in_handler", *SIGNALLED],
    "on_alternate_stack": ["on_alternate_stack", *SIGNALLED],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_shape(snapshot, build, shape):
    sample = snapshot("to=leaf", build("shapes.c"), shape, 0)
    assert sample.names == ["_start", ANY, ANY, "main", *SHAPES[shape], "leaf"]
    assert sample.end == "complete"
    assert sample.needs_user_space == (shape == "cfa_in_register")


@pytest.mark.parametrize(
    "calls",
    [
        ["untouched_array"],
        ["sized_at_run_time"],
        ["realigned"],
        ["cfa_in_register", "changes_register"],
        ["deep", "recurse", "recurse"],
    ],
    ids=lambda calls: calls[0],
)
def test_every_instruction_of_a_shape(snapshots, build, calls):
    samples = snapshots(f"to={calls[0]} trace-own", build("shapes.c"), calls[0], 0, 2)
    assert_goes_down_and_up(samples, ["main"], [*calls, "leaf"])


def test_every_instruction_to_an_alternate_stack_and_back(snapshots, build):
    """The C library's too, and the vDSO's."""
    calls = ["on_alternate_stack", "interrupted", "kill", "handler", "leaf"]
    samples = snapshots(f"to={calls[0]} trace-call", build("shapes.c"), calls[0], 0)
    assert_goes_down_and_up(samples, ["main"], calls)


TOOLCHAINS = {
    "gcc -O0": ("gcc", "-O0"),
    "gcc, not PIE": ("gcc", "-no-pie"),
    "gcc, static": ("gcc", "-static"),
    "gcc, static PIE": ("gcc", "-static-pie"),
    "gcc, LTO": ("gcc", "-flto"),
    "gcc, gold": ("gcc", "-fuse-ld=gold"),
    "gcc, mold": ("gcc", "-fuse-ld=mold"),
    "gcc, one segment": ("gcc", "-Wl,-z,noseparate-code"),
    "gcc, .debug_frame": ("gcc", "-fno-asynchronous-unwind-tables"),
    "gcc, no unwind data": ("gcc", *NO_UNWIND_DATA),
    "gcc, frame pointers alone": ("gcc", *NO_UNWIND_DATA, "-fno-omit-frame-pointer"),
    "clang": ("clang",),
    "clang, lld": ("clang", "-fuse-ld=lld"),
    "clang, lld, not PIE": ("clang", "-fuse-ld=lld", "-no-pie"),
    "clang, no unwind data": ("clang", *NO_UNWIND_DATA),
    "musl": ("musl-gcc",),
    "musl, static": ("musl-gcc", "-static"),
}


@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_every_instruction_of_a_handler_and_its_trampoline(snapshots, build, toolchain):
    compiler, *flags = TOOLCHAINS[toolchain]
    program = build("shapes.c", *flags, compiler=compiler)
    *inside, first, second, after = snapshots(
        "to=handler trace-own trace=3", program, "in_handler", 0
    )
    callers = ["main", "in_handler", "interrupted", "kill"]
    assert inside[0].names[0] == "_start"
    assert inside[0].since("main") == [*callers, TRAMPOLINE, "handler"]
    assert_goes_down_and_up(inside, callers, ["handler", "leaf"])
    assert first.names == second.names == inside[0].names[:-1]
    assert after.since("main") == callers
    assert not any(sample.needs_user_space for sample in inside)


@pytest.mark.parametrize(
    "program", [("shapes.c",), ("shapes.c", "-static"), ("landing_pad.c", "-static", "-nostdlib")]
)
def test_the_first_instructions_of_a_process(snapshots, build, program):
    samples = snapshots("trace=2", build(*program), "leaf", 0)
    assert [(len(sample.names), sample.end) for sample in samples] == [(1, "complete")] * 2


def test_a_signal_that_is_not_delivered_yet(snapshot, build):
    sample = snapshot(f"signal={signal.SIGUSR1.value}", build("shapes.c"), "in_handler", 0)
    assert sample.since("main") == ["main", "in_handler", "interrupted", "kill"]


def test_500_frames_are_whole(snapshot, build):
    sample = snapshot("to=leaf", build("shapes.c"), "deep", 0, 500)
    assert sample.since("main") == ["main", "deep", *["recurse"] * 500, "leaf"]


def test_the_depth_limit_is_exact(snapshot, build):
    def recursing(depth):
        return snapshot("to=leaf", build("shapes.c"), "deep", 0, depth)

    whole, cut = recursing(506), recursing(507)
    assert (whole.end, len(whole.names)) == ("complete", 512)
    assert (cut.end, cut.names[:4]) == ("too_deep", ["[cut]", *whole.names[1:4]])


def test_a_deeper_stack_is_marked_as_cut(snapshot, build):
    sample = snapshot("to=leaf", build("shapes.c"), "deep", 0, 2000)
    assert (sample.end, sample.names) == ("too_deep", ["[cut]", *["recurse"] * 511, "leaf"])


def test_a_stack_that_cannot_be_unwound_says_so(snapshot, build):
    sample = snapshot("to=leaf", build("shapes.c"), "hopeless", 0)
    assert (sample.end, sample.names) == ("no_unwind_data", ["[incomplete]", "hopeless", "leaf"])


@pytest.mark.parametrize(
    "toolchain", [("gcc",), ("musl-gcc",), ("musl-gcc", "-static")], ids=" ".join
)
def test_threads(snapshots, build, toolchain):
    program = build("shapes.c", *toolchain[1:], compiler=toolchain[0])
    for taken in snapshots("to=leaf save to=leaf save", program, "brief_threads", 0, 2):
        assert (taken.end, taken.names) == ("complete", [ANY, ANY, "worker", "leaf"])
        assert taken.threads[1].since("main")[:2] == ["main", "brief_threads"]


def test_a_forked_child(snapshot, build):
    sample = snapshot("to=leaf", build("shapes.c"), "forks", 0, 1)
    assert sample.since("main") == ["main", "forks", "in_child", "leaf"]


def test_a_program_without_section_headers(snapshot, build, tmp_path):
    image = bytearray(build("shapes.c").read_bytes())
    image[0x28:0x30] = bytes(8)  # e_shoff
    image[0x3C:0x40] = bytes(4)  # e_shnum and e_shstrndx
    program = tmp_path / "bare"
    program.write_bytes(image)
    program.chmod(0o755)
    bare = snapshot(TO_CPU_CLOCK, program, "deep", 0, 20)
    own = [name for name in bare.names if name.startswith("bare+0x")]
    start, main, deep, recurse, leaf = dict.fromkeys(own)
    assert (bare.end, own) == ("complete", [start, main, deep, *[recurse] * 20, leaf])
