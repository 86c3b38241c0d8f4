"""What the scenes of workloads/coroutines.h come to, in every runtime."""

import json
import re

from harness.bounds import Between
from harness.calls import MS, trace

# For each: calls, and in ms exec, the largest exec, children and wall, at the least.
SCENES = {
    "leaf": (2, 40, 20, 0, 140),
    "parent": (2, 40, 20, 40, 180),
    "spawner": (1, 10, 10, 20, 10),
    "orphan": (2, 20, 10, 0, 20),
    "hog": (1, 60, 60, 0, 60),
    "blocker": (1, 80, 80, 0, 80),
}
PRECISION = 0.05
TIMES = ("exec_ns", "exec_max_ns", "children_exec_ns", "wall_ns")


class Coroutines:
    """A summary's rows, by their names without module or package."""

    def __init__(self, summary, measured=None):
        self.summary, self.run, self.measured = summary, summary["run"], measured
        self.rows = {self.short(row["name"]): row for row in summary["coroutines"]}

    @staticmethod
    def short(name):
        return re.sub(r"^(main\.|tokio_tasks::)", "", name)

    def __getitem__(self, name):
        return self.rows[name]

    def of(self, section, name):
        return [row for row in self.summary[section] if self.short(row["name"]) == name]

    def counts(self, name):
        return tuple(self[name][key] for key in ("calls", "failed", "cancelled", "live"))

    def __repr__(self):
        return "\n".join(map(json.dumps, [self.run, *self.rows.values()])) + f"\n{self.measured}"


def follow(machine, *command, options=()):
    traced = trace(machine, "--coro", *options, "--", *command, before="touch measured;")
    return Coroutines(traced.summary, machine.measured())


def scenes_of(runtime):
    """Go hands on the work of a thread that blocks."""
    return SCENES | ({"blocker": (1, 0, 0, 0, 80)} if runtime == "go" else {})


def check_scenes(found, runtime, precision=PRECISION, unseen=0):
    assert found.run["lost_events"] == found.run["lost"].get("unseen_coroutines", 0) == unseen, (
        found
    )
    excesses = []
    for name, (calls, work, _, children, wall) in scenes_of(runtime).items():
        row = found[name]
        assert (row["runtime"], row["calls"], row["live"]) == (runtime, calls, 0), found
        assert not (row["failed"] or row["cancelled"] or row["adopted"]), found
        assert row["run_max_ns"] <= row["exec_max_ns"] <= row["exec_ns"] <= row["wall_ns"], found
        if runtime == "python":
            assert row["children_exec_ns"] is row["exec_with_children_ns"] is None
        else:
            assert row["exec_with_children_ns"] == row["exec_ns"] + row["children_exec_ns"]
            assert bool(row["children_exec_ns"]) == bool(children), found
        # A runtime's clock can be a millisecond behind as it sets a timer.
        assert row["wall_ns"] == Between((wall - calls) * MS, found.run["duration_ns"]), found
        if work:
            # Go takes turns in the middle of a piece of work.
            turns = row["wake_delay_ns"] if runtime == "go" else 0
            assert row["exec_ns"] + turns >= found.measured.total(name), (name, found)
            excesses.append(row["exec_ns"] / found.measured.total(name) - 1)
    # A run can be preempted beside its measured part. Hardly in all scenes but one, as a fault is.
    assert sorted(excesses)[1] <= precision, found
    sleep = found["leaf"]["wall_ns"] - found["leaf"]["exec_ns"]
    assert sleep > 50 * MS, "over half of the two sleeps counts as work"
    if runtime != "python":
        assert found["parent"]["children_exec_ns"] == found["leaf"]["exec_ns"], found
        assert found["spawner"]["children_exec_ns"] == found["orphan"]["exec_ns"], found


def line_of(path, text):
    return next(n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)
