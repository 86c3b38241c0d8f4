"""What must hold for every build of CPython."""

from collections import Counter
from pathlib import Path

import pytest

from harness import WORKLOADS
from harness.bounds import assert_shares
from harness.reports import dump_of

PYTHON, SNAKES = Path("/usr/bin/python3.11"), WORKLOADS / "snakes.py"
LIBRARY = Path("/usr/lib/python3.11")
# With these alone, `python -S` starts.
BARE_FILES = [PYTHON, LIBRARY / "os.py"] + [
    LIBRARY / "encodings" / f"{name}.py" for name in ("__init__", "aliases", "utf_8")
]
BARE_SCRIPT = """import time
def outer(): return sorted([9999], key=inner)
def inner(rounds):
    for _ in range(rounds): pass
def doze(): time.sleep(0.002)
print(flush=True)
while True: outer(); outer(); doze()
"""


def line_of(text):
    lines = SNAKES.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def own_frames(event):
    """Before 3.11, a method's name is without its class."""
    frames = [frame for frame in event["stack"] if frame["file"] == str(SNAKES)]
    return tuple((frame["name"].split(".")[-1], frame["line"]) for frame in frames)


def blocked_in(profile, name, key="blocked_ns"):
    return sum(row[key] for row in profile.summary["blocks"] if row["name"] == name)


def check_split(host, python):
    profile = host.record(*host.often, "--", python, SNAKES, "split", 0.4)
    samples = [event for event in dump_of(host, "run.pbpf") if event["kind"] == "cpu_sample"]
    in_burn = [
        frames[3:] for frames in map(own_frames, samples) if frames[-1:] and frames[-1][0] == "burn"
    ]
    callers = [frames[:-1] for frames in in_burn]
    paths = {
        (("split", line_of("    sixty(")), ("sixty", line_of("burn(6 *"))): 0.6,
        (("split", line_of("    thirty(")), ("thirty", line_of("key=burn"))): 0.3,
        (
            ("split", line_of("    Cart(")),
            ("__init__", line_of("self.ten(")),
            ("ten", line_of("yield burn")),
        ): 0.1,
    }
    assert sum(map(callers.count, paths)) == profile.all_but_rarely(len(callers)), set(callers)
    assert_shares(Counter(callers), paths)
    loop = line_of("for i in range(rounds)")
    assert sum(frames[-1][1] in (loop, loop + 1) for frames in in_burn) > 0.97 * len(in_burn)
    assert profile.count("repeat") == profile.samples_in(0.4)
    profile.assert_complete()
    assert not [
        stack for stack in profile.stacks if {"burn", "_PyEval_EvalFrameDefault"} <= set(stack)
    ]
    # sorted() is native code, between the two.
    assert not profile.count("thirty", "burn")


def check_hops(host, python):
    """The interpreter links and unlinks its frames in several steps, and samples land between."""
    profile = host.record(*host.often, "--", python, SNAKES, "hop", 0.5)
    samples = [event for event in dump_of(host, "run.pbpf") if event["kind"] == "cpu_sample"]
    paths = {tuple(name for name, _ in own_frames(sample)) for sample in samples}
    calls = [("sixty", "burn"), ("thirty", "burn"), ("__init__", "ten", "burn")]
    known = {
        ("<module>", "<lambda>", "repeat", "hop", *path)[:n] for path in calls for n in range(8)
    }
    assert paths <= known | {("<module>", "Cart")} and sum("burn" in path for path in paths) == 3
    assert not profile.count("thirty", "burn")
    assert profile.run["complete_stacks"] > 0.98 * profile.samples


def check_threads(host, python):
    """They are found though they hold no GIL, and though they never wake."""
    profile = host.attach(python, [SNAKES, "threads", 600], "--off-cpu", cpu=0.4)
    working = [stack for stack in profile.stacks.elements() if "größe" in stack]
    assert len(working) > 0.9 * profile.samples
    assert any(stack[-1].endswith("_[k]") and "getrandom" in str(stack) for stack in working)
    assert blocked_in(profile, "nap", "wakeups") > 3
    assert blocked_in(profile, "doze") == pytest.approx(100 * profile.run["duration_ns"], rel=0.03)


def check_fresh_code(host, python):
    profile = host.record(*host.often, "--", python, SNAKES, "fresh", 0.2)
    stacks = [set(stack) for stack in profile.stacks.elements()]
    right = sum({"to_even", "even"} <= stack or {"to_odd_", "odd"} <= stack for stack in stacks)
    assert right == profile.all_but_rarely(profile.count("even") + profile.count("odd")), profile
    pairs = [{"to_even", "odd"}, {"to_odd_", "even"}]
    assert right > 500 and not [s for s in profile.stacks for pair in pairs if pair <= set(s)]
