"""The idioms of hand-written assembly, at every instruction."""

import pytest

from harness.builds import NO_UNWIND_DATA
from harness.snapshots import changes_in

CALLERS = ["main", "outer", "caller"]
# Each with its callee, and whether BPF leaves the stack to user space while that runs.
IDIOMS = {
    "scratch_register": ("described_helper", False),
    "large_buffer": ("helper", False),
    "kept_in_register": ("helper_with_frame", True),
    "kept_in_slot": ("helper", False),
    "saved_by_callee": ("helper_that_saves", True),
    "unaligned": ("helper", False),
    "behind_rbp": ("helper", False),
    "pushed": ("helper", False),
    "size_in_slot": ("helper", False),
    "computed_jump": ("helper", False),
    "aligned_cases": ("helper", False),
    "untold_push": ("described_helper", True),
    "untold_alloca": ("described_helper", True),
    "realigned": ("helper", True),
}


def trace(snapshots, program, idiom):
    """From its caller's entry to that one's return."""
    samples = snapshots("to=caller trace-call", program, idiom, 0)
    return samples, changes_in(sample.since("main") for sample in samples)


@pytest.mark.parametrize("idiom", IDIOMS)
def test_idiom(snapshots, build, idiom):
    callee, needs_user_space = IDIOMS[idiom]
    samples, paths = trace(snapshots, build("assembly.c"), idiom)
    inside = [*CALLERS, idiom]
    assert paths == [CALLERS, inside, [*inside, callee], inside, CALLERS]
    assert any(sample.needs_user_space for sample in samples) == needs_user_space


def test_a_function_that_only_jumps_is_no_case_of_the_one_before(snapshots, build):
    _, paths = trace(snapshots, build("assembly.c"), "dispatcher")
    assert all(path[:3] == CALLERS for path in paths)
    assert changes_in(len(path) for path in paths) == [3, 4, 5, 4, 3]


def test_gcc_s_realigned_frame_without_unwind_data(snapshot, build):
    sample = snapshot("to=helper", build("assembly.c", *NO_UNWIND_DATA), "realigned", 0)
    assert sample.since("main") == [*CALLERS, "realigned", "helper"]


def test_no_frame_pointer_is_guessed_in_too_much_code_that_keeps_none(snapshot, build):
    """Following rbp would leave a caller out."""
    sample = snapshot("to=helper", build("assembly.c", "-DTOO_MUCH_CODE"), "realigned", 0)
    assert (sample.end, sample.names) == ("no_unwind_data", ["[incomplete]", "helper"])
