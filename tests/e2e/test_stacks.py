"""Stacks of every shape are complete and exactly right, in BPF and in user space alike."""

import pytest

from harness.architectures import SYSTEM_CALL_ENTRY
from harness.builds import NO_UNWIND_DATA
from harness.reports import assert_bpf_takes_over

SECONDS = 0.3
both_unwinders = pytest.mark.parametrize("unwinder", ["bpf", "user"])


def record_shape(machine, program, shape, *options, number=100):
    return machine.record("-F", 999, *options, "--", program, shape, SECONDS, number)


def assert_always_called_by(profile, *path):
    """Every sample in `leaf` has the path above it and is complete, the first ones too."""
    profile.assert_called_by(*path, "leaf")
    whole = [stack for stack in profile.stacks.elements() if {"_start", "leaf"} <= set(stack)]
    assert len(whole) == profile.all_but_rarely(profile.count("leaf")), profile


SHAPES = {
    "leaf": ["main"],
    "untouched_array": ["main", "untouched_array"],
    "sized_at_run_time": ["main", "sized_at_run_time"],
    "realigned": ["main", "realigned"],
    "never_returns": ["main", "never_returns", "finish"],
    "cfa_on_stack": ["main", "cfa_on_stack"],
    "cfa_in_register": ["main", "cfa_in_register", "changes_register"],
    "generated_code": ["main", "generated_code", "[anonymous code]"],
    "inlined": ["main", "inlined", "outer_inline_[i]", "inner_inline_[i]"],
}


@both_unwinders
@pytest.mark.parametrize("shape", SHAPES)
def test_shape(host, build, shape, unwinder):
    profile = record_shape(host, build("shapes.c"), shape, "--unwinder", unwinder)
    assert_always_called_by(profile, *SHAPES[shape])
    if unwinder == "user":
        assert profile.in_bpf == 0


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape != "cfa_in_register"])
def test_bpf_needs_no_help_once_it_has_the_tables(host, build, shape):
    profile = host.attach(build("shapes.c"), [shape, 60], "-F", 999, cpu=0.6)
    assert_always_called_by(profile, *SHAPES[shape])
    assert_bpf_takes_over(host, profile)


@pytest.mark.core
@both_unwinders
@pytest.mark.parametrize("shape", ["in_handler", "on_alternate_stack"])
def test_signal_handler(machine, build, shape, unwinder):
    profile = record_shape(machine, build("shapes.c"), shape, "--unwinder", unwinder)
    assert_always_called_by(profile, "handler")
    assert profile.count("main", shape, "interrupted", "kill") >= profile.count("handler", "leaf")


@pytest.mark.core
@both_unwinders
def test_500_frames_are_whole(machine, build, unwinder):
    profile = record_shape(machine, build("shapes.c"), "deep", "--unwinder", unwinder, number=500)
    assert_always_called_by(profile, "deep", *["recurse"] * 500)


@both_unwinders
def test_a_deeper_stack_is_marked_as_cut(host, build, unwinder):
    profile = record_shape(host, build("shapes.c"), "deep", "--unwinder", unwinder, number=2000)
    assert profile.count("[cut]", *["recurse"] * 500) >= profile.count("leaf") > 100
    assert profile.run["incomplete_stacks"]["too_deep"] == profile.count("[cut]")


@pytest.mark.core
def test_kernel_frames_follow_user_frames(machine, build):
    profile = record_shape(machine, build("shapes.c"), "in_kernel")
    # The dynamic loader reads too, before the program starts.
    reading = [s for s in profile.stacks.elements() if {"vfs_read_[k]", "main"} <= set(s)]
    assert len(reading) > 0.5 * profile.count("in_kernel") > 0
    profile.assert_complete()
    for stack in reading:
        entry = stack.index(f"{SYSTEM_CALL_ENTRY}_[k]")
        assert stack[0] == "_start" and "in_kernel" in stack[:entry] and "read" in stack[entry - 1]
        assert all(name.endswith("_[k]") for name in stack[entry:])
    assert profile.function("vfs_read")["module"] == "[kernel]"


@both_unwinders
def test_a_stack_that_cannot_be_unwound_says_so(host, build, unwinder):
    profile = record_shape(host, build("shapes.c"), "hopeless", "--unwinder", unwinder)
    stopped = profile.count("[incomplete]", "hopeless", "leaf")
    assert stopped == profile.count("leaf") > 100
    assert profile.run["incomplete_stacks"]["no_unwind_data"] >= stopped
    assert "no unwind data" in host.profbpf("report", "run.pbpf").stdout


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
def test_toolchain(host, build, toolchain):
    compiler, *flags = TOOLCHAINS[toolchain]
    profile = record_shape(host, build("shapes.c", *flags, compiler=compiler), "in_handler")
    assert_always_called_by(profile, "handler")
    assert profile.count("main", "in_handler", "interrupted", "kill") >= profile.count(
        "handler", "leaf"
    )


@pytest.mark.parametrize("flags", [(), ("-static",)])
def test_threads_of_musl(host, build, flags):
    program = build("shapes.c", *flags, compiler="musl-gcc")
    profile = record_shape(host, program, "brief_threads", number=4)
    assert profile.count("worker", "leaf") == profile.samples_in(SECONDS)
    profile.assert_complete()


def test_a_program_without_section_headers(host, build, tmp_path):
    image = bytearray(build("shapes.c").read_bytes())
    image[0x28:0x30] = bytes(8)  # e_shoff
    image[0x3C:0x40] = bytes(4)  # e_shnum and e_shstrndx
    program = tmp_path / "bare"
    program.write_bytes(image)
    program.chmod(0o755)
    profile = record_shape(host, program, "deep", number=20)
    profile.assert_complete()
    assert sum(name.startswith("bare+0x") for name in profile.stacks.most_common(1)[0][0]) == 24
