"""Reads a Chrome trace strictly: it must be valid UTF-8 and JSON, and its slices must nest."""

import json
from collections import defaultdict
from typing import NamedTuple


class Slice(NamedTuple):
    pid: int
    tid: int
    path: tuple  # the names of the slices around it, and its own
    start: float  # ms
    end: float
    samples: int


class Span(NamedTuple):
    pid: int
    tid: int
    path: tuple
    duration: float  # ms
    arguments: dict


class Trace:
    def __init__(self, path):
        whole = json.loads(path.read_bytes().decode())
        self.events, self.run = whole["traceEvents"], whole["otherData"]
        self.processes = {e["pid"]: e["args"]["name"] for e in self.named("process_name")}
        self.threads = {e["tid"]: e["args"]["name"] for e in self.named("thread_name")}
        self.slices = sorted(self.pair_up(), key=lambda s: (s.tid, s.start, len(s.path)))

    def named(self, name):
        return [event for event in self.events if event.get("name") == name]

    def pair_up(self):
        opened, reached = defaultdict(list), defaultdict(float)
        for event in self.events:
            if event["ph"] not in "BE":
                continue
            pid, tid, time = event["pid"], event["tid"], event["ts"] / 1000
            assert time >= reached[tid], event
            reached[tid] = time
            if event["ph"] == "B":
                opened[pid, tid].append(event)
                continue
            path = tuple(begin["name"] for begin in opened[pid, tid])
            start = opened[pid, tid].pop()["ts"] / 1000
            assert time > start, event
            yield Slice(pid, tid, path, start, time, event["args"]["samples"])
        assert not any(opened.values())

    def spans_of(self, category):
        """The complete events of a category, by track and time. Those of a track must nest."""
        events = [event for event in self.events if event["ph"] == "X"]
        around, spans = [], []
        for event in sorted(events, key=lambda e: (e["tid"], e["ts"], -e["dur"])):
            start, end = round(event["ts"] * 1000), round((event["ts"] + event["dur"]) * 1000)
            around = [outer for outer in around if outer[0] == event["tid"] and outer[1] > start]
            assert all(end <= outer[1] for outer in around), event
            around.append((event["tid"], end, event["name"]))
            if event["cat"] == category:
                path = tuple(outer[2] for outer in around)
                spans.append(
                    Span(event["pid"], event["tid"], path, event["dur"] / 1000, event["args"])
                )
        return spans

    def spans(self):
        return [(";".join(s.path), s.start, s.end) for s in self.slices]

    def samples(self, name=None):
        """Of one function that does not recurse, or of all."""
        return sum(
            s.samples for s in self.slices if (s.path[-1] == name if name else len(s.path) == 1)
        )
