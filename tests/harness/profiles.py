"""A finished run of profbpf, and the questions that tests ask of it."""

import json
from collections import Counter


def parse_folded(text):
    """A Counter of stacks, each a tuple of names from the root to the leaf."""
    stacks = Counter()
    for line in text.splitlines():
        frames, count = line.rsplit(" ", 1)
        stacks[tuple(frames.split(";"))] += int(count)
    return stacks


def contains_path(stack, path):
    return any(stack[i : i + len(path)] == path for i in range(len(stack)))


class Profile:
    def __init__(self, summary, folded, process=None):
        self.summary = json.loads(summary)
        self.run = self.summary["run"]
        self.samples = self.run["samples"]
        self.stacks = parse_folded(folded)
        self.process = process

    @property
    def complete(self):
        return self.run["complete_stacks"] / self.samples

    @property
    def in_bpf(self):
        return self.run["unwound_in_bpf"] / self.samples

    def function(self, name):
        rows = [row for row in self.summary["functions"] if row["name"] == name]
        assert len(rows) == 1, f"{len(rows)} rows for {name} in\n{self}"
        return rows[0]

    def share(self, name):
        """The function's total time, as a part of all."""
        return self.function(name)["total_ns"] / self.run["cpu_ns"]

    def count(self, *path):
        """The samples in which these functions call one another directly."""
        return sum(n for stack, n in self.stacks.items() if contains_path(stack, path))

    def __repr__(self):
        lines = [f"{n:6} {';'.join(stack)[-400:]}" for stack, n in self.stacks.most_common(12)]
        return "\n".join([json.dumps(self.run), *lines])
