"""What a workload has measured of itself: a line with a name, and nanoseconds or bytes."""

from collections import defaultdict


class Measurements:
    def __init__(self, text):
        self.times = defaultdict(list)
        for line in text.splitlines():
            name, nanoseconds = line.rsplit(" ", 1)
            self.times[name].append(int(nanoseconds))

    def __getitem__(self, name):
        assert self.times[name], f"the workload did not measure {name}"
        return self.times[name]

    def total(self, name):
        return sum(self[name])

    def __repr__(self):
        return repr(dict(self.times))
