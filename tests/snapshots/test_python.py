"""Python's own frames, with Debian's interpreter, which is stripped and has no libpython."""

import pytest

from harness import WORKLOADS
from harness.snapshots import FOR_EVER, TO_CPU_CLOCK, changes_in, line_of

SNAKES = ["/usr/bin/python3.11", "-I", "-S", WORKLOADS / "snakes.py"]
EVALUATOR = "_PyEval_EvalFrameDefault"
# Once a scene has looked at the clock, it begins a loop only in burn().
IN_NEXT_LOOP = "to=PyObject_GetIter save "


def at(name, text):
    return name, line_of("snakes.py", text)


def repeating(scene):
    return [at("<module>", "SCENES[sys"), at("<lambda>", f'"{scene}": '), at("repeat", "  work()")]


def own_frames(sample):
    assert sample.end == "complete" and EVALUATOR not in sample.names, sample
    return sample.lines_in("snakes.py")


def test_nested_calls_native_callers_and_generators(snapshots):
    samples = snapshots(f"{TO_CPU_CLOCK} {IN_NEXT_LOOP * 3}", *SNAKES, "split", FOR_EVER)
    paths = [
        [at("split", "    sixty("), at("sixty", "burn(6 *")],
        [at("split", "    thirty("), at("thirty", "key=burn")],
        [at("split", "    Cart("), at("Cart.__init__", "self.ten("), at("Cart.ten", "yield burn")],
    ]
    burn = at("burn", "in range(rounds)")
    assert [own_frames(each) for each in samples] == [
        [*repeating("split"), *path, burn] for path in paths
    ]
    nested, through_sorted, _ = samples
    assert nested.since("PyEval_EvalCode")[1:] == [
        *("<module>", "<lambda>", "repeat", "split", "sixty", "burn", "PyObject_GetIter")
    ]
    between = through_sorted.frames[through_sorted.names.index("thirty") + 1 : -2]
    assert {frame["module"] for frame in between} == {"python3.11"}


@pytest.mark.parametrize(
    ("loops", "callee", "callers"), [(4, "burn", ["thirty"]), (5, "Cart.__init__", [])]
)
def test_each_instruction_of_a_call_from_c(snapshots, loops, callee, callers):
    """Until the evaluator has filled in its part of the stack, that holds what came before."""
    actions = f"{TO_CPU_CLOCK} {'to=PyObject_GetIter ' * loops}to={EVALUATOR} trace=45"
    samples = snapshots(actions, *SNAKES, "split", FOR_EVER)
    read = [each for each in samples if each.end != "python_not_read"]
    outer = samples[0].names[:-1]
    assert [name for name, _ in samples[0].lines_in("snakes.py")][3:] == ["split", *callers]
    assert changes_in(each.names for each in read) == [[*outer, EVALUATOR], [*outer, callee]]
    # It takes that many to store the link to the call before.
    assert len(samples) - len(read) <= 6 and {each.end for each in read} == {"complete"}


def test_threads_are_found_though_they_hold_no_gil(snapshot):
    """Three are held as they fall asleep, and a fourth is stopped as it asks for random bytes."""
    actions = "to=clock_nanosleep hold " * 3 + "to=getrandom"
    working = snapshot(f"{TO_CPU_CLOCK} {actions}", *SNAKES, "threads", FOR_EVER, 2)
    assert own_frames(working) == [at("repeat", "  work()"), at("größe", "urandom(1 << 18)")]
    asleep = [own_frames(each) for each in working.threads if "clock_nanosleep" in each.names]
    assert sorted(frames[-1] for frames in asleep) == [
        *[at("doze", "sleep(600)")] * 2,
        at("nap", "sleep(0.01)"),
    ]
    assert working.since("Thread._bootstrap")[1:3] == ["Thread._bootstrap_inner", "Thread.run"]


def test_a_forked_child(snapshots):
    (sample,) = snapshots(f"{TO_CPU_CLOCK} {IN_NEXT_LOOP}", *SNAKES, "forked", FOR_EVER)
    names = [name for name, _ in own_frames(sample)]
    assert names == ["<module>", "forked", "repeat", "split", "sixty", "burn"]


def test_a_stack_that_is_too_deep_says_so(snapshots):
    (sample,) = snapshots(f"{TO_CPU_CLOCK} {IN_NEXT_LOOP}", *SNAKES, "deep", FOR_EVER)
    assert (sample.end, sample.names[0]) == ("too_deep", "[cut]")
    assert sample.lines_in("snakes.py") == [
        *[at("descend", "return descend(")] * 255,
        at("burn", "in range(rounds)"),
    ]
