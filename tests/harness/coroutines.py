"""What the scenes of workloads/coroutines.h come to, in every runtime."""

import json
import re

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
TIMES = ("exec_ns", "exec_max_ns", "children_exec_ns", "wall_ns")


class Coroutines:
    """A summary's rows, by their names without module or package."""

    def __init__(self, summary):
        self.summary, self.run = summary, summary["run"]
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
        return "\n".join(map(json.dumps, [self.run, *self.rows.values()]))


def follow(machine, *command, options=()):
    return Coroutines(trace(machine, "--coro", *options, "--", *command).summary)


def scenes_of(runtime):
    """Go hands on the work of a thread that blocks."""
    return SCENES | ({"blocker": (1, 0, 0, 0, 80)} if runtime == "go" else {})


def check_scenes(found, runtime, is_slow=False):
    """A busy machine only adds time, so the upper bounds are wide. The benchmark is exact."""
    assert found.run["lost_events"] == 0, found
    for name, (calls, *times) in scenes_of(runtime).items():
        row = found[name]
        assert (row["runtime"], row["calls"], row["live"]) == (runtime, calls, 0), found
        assert not (row["failed"] or row["cancelled"] or row["adopted"]), found
        assert row["exec_with_children_ns"] == row["exec_ns"] + row["children_exec_ns"]
        assert row["run_max_ns"] <= row["exec_max_ns"] <= row["exec_ns"] <= row["wall_ns"], found
        assert bool(row["children_exec_ns"]) == bool(times[2]), found
        for key, least in zip(TIMES, times, strict=True):
            assert is_slow or row[key] >= 0.85 * least * MS, (name, key, found)
            assert is_slow or key == "wall_ns" or row[key] < (1.6 * least + 30) * MS, (key, found)
    assert found["parent"]["children_exec_ns"] == found["leaf"]["exec_ns"], found
    assert found["spawner"]["children_exec_ns"] == found["orphan"]["exec_ns"], found


def line_of(path, text):
    return next(n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)
