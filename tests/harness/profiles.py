"""A finished run of profbpf, and the questions that tests ask of it."""

import json
from collections import Counter

from harness.bounds import Between, poisson, sampled

# The share of samples in which the kernel may be moving a page of the stack, or the like.
RARELY = 1e-4
PRECISION = 0.03  # that is claimed for CPU time, given enough samples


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
    def __init__(self, summary, folded, process=None, clock_error=None):
        self.summary = json.loads(summary)
        self.run = self.summary["run"]
        self.samples = self.run["samples"]
        self.stacks = parse_folded(folded)
        self.process = process
        self.clock_error = clock_error or Between(1, 1)

    @property
    def complete(self):
        return self.run["complete_stacks"] / self.samples

    @property
    def in_bpf(self):
        return self.run["unwound_in_bpf"] / self.samples

    @property
    def period_ns(self):
        return 10**9 // self.run["frequency_hz"]

    def about(self, seconds=0, ns=0, precision=PRECISION):
        """What the samples may make of so much time on a task's own CPU clock."""
        time = self.clock_error * (ns + seconds * 1e9)
        return sampled(
            time.least * (1 - precision), self.period_ns, up_to=time.most * (1 + precision)
        )

    def samples_in(self, seconds):
        return self.about(seconds) * (1 / self.period_ns)

    def all_but_rarely(self, samples):
        return Between(samples - poisson(samples * RARELY).most, samples)

    def assert_complete(self, but=RARELY, explained=0):
        """A task that is in exec or exit has no stack. Of the others, all but a share are whole."""
        incomplete = self.run["incomplete_stacks"] | {"no_user_stack": 0}
        unexplained = sum(incomplete.values()) - explained
        assert unexplained <= poisson(self.samples * but).most, self.incomplete()
        assert self.run["complete_stacks"] > self.samples / 2 and self.run["lost_events"] == 0, self

    def assert_called_by(self, *path):
        """The path's last function is reached in no other way."""
        assert self.count(path[-1]) > 0, self
        assert self.count(*path) == self.all_but_rarely(self.count(path[-1])), self

    def incomplete(self):
        stacks = [(s, n) for s, n in self.stacks.most_common() if s[0] in ("[incomplete]", "[cut]")]
        lines = [f"{n:6} {';'.join(stack)[:300]}" for stack, n in stacks[:12]]
        return "\n".join([f"of {self.samples}: {self.run['incomplete_stacks']}", *lines])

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
