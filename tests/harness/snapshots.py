"""Takes snapshots of workloads, and reads them: see docs/snapshots.md."""

import contextlib
import itertools
import json
import os
import subprocess

from harness import BUILD, WORKLOADS

TAKE, READ = BUILD / "snapshots" / "take", BUILD / "snapshots" / "read"
# The workloads read their CPU time with a real system call, which needs no symbol to be found.
TO_CPU_CLOCK = "syscall=228"
TO_SETITIMER, TO_CLONE = "syscall=38", "syscall=56"
FOR_EVER = 600  # seconds
PATIENCE = 120
# By default, half of a trace's time goes to touching fresh memory.
SMALL_QUARANTINE = {"ASAN_OPTIONS": "quarantine_size_mb=4"}


class Sample:
    """Of one thread. Every way of taking it has told the same, or there would be none."""

    def __init__(self, ways):
        first, *others = ways
        differing = [way for way in others if "stack" in way]
        assert not differing, "\n".join(
            f"{way['way']}: {way['end']} {way['labels']} {names_of(way['stack'])}"
            for way in [first, *differing]
        )
        self.frames, self.end, self.labels = first["stack"], first["end"], first["labels"]
        self.names = names_of(self.frames)
        self.needs_user_space = any(way["handed_over"] for way in others)

    def __repr__(self):
        return f"<{self.end} {self.labels} {';'.join(self.names)}>"

    def since(self, name):
        """The names from that one inwards, of a stack that must be whole."""
        assert self.end == "complete" and name in self.names, self
        return self.names[self.names.index(name) :]

    def lines_in(self, source):
        """The name and the line of each frame that comes from that workload."""
        path = str(WORKLOADS / source)
        return [(frame["name"], frame["line"]) for frame in self.frames if frame["file"] == path]


def names_of(frames):
    return [frame["name"] + "_[i]" * frame["inlined"] for frame in frames]


class Snapshot(Sample):
    """As a sample, it is that of the thread which was followed."""

    def __init__(self, line):
        read = json.loads(line)
        self.threads, self.notes = [Sample(ways) for ways in read["threads"]], read["notes"]
        super().__init__(read["threads"][0])


# Root gives up its capabilities, so that each run shows that none is needed.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] * (os.geteuid() == 0)


class Reader:
    """One process serves many tests, so that the C library's tables and DWARF are read once."""

    def __init__(self):
        self.process = None

    def read(self, path):
        if not self.process:
            self.process = subprocess.Popen(
                [*UNPRIVILEGED, READ],
                env=os.environ | SMALL_QUARANTINE,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                encoding="utf-8",
            )
        print(path, file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            self.close()
        return Snapshot(line)

    def close(self):
        process, self.process = self.process, None
        if process:
            process.communicate()
            assert process.returncode == 0, "the reader has failed, or leaked"


def take(directory, actions, *command, binds_lazily=False):
    """The snapshots' paths. Binding a symbol lazily takes a thousand instructions."""
    return subprocess.run(
        [*UNPRIVILEGED, TAKE, directory, *actions.split(), "--", *map(str, command)],
        env=os.environ | {"LD_BIND_NOW": "" if binds_lazily else "1"} | SMALL_QUARANTINE,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
        timeout=PATIENCE,
    ).stdout.splitlines()


def read_afresh(path):
    """For notes, each of which a reader gives only once."""
    with contextlib.closing(Reader()) as reader:
        return reader.read(path)


def line_of(source, text):
    lines = (WORKLOADS / source).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if text in line]
    return number


def changes_in(values):
    return [value for value, _ in itertools.groupby(values)]


def assert_goes_down_and_up(samples, callers, calls):
    """The samples are of each instruction, as the calls are made in turn and then return."""
    known = {*callers, *calls}
    paths = [[name for name in each.since(callers[0]) if name in known] for each in samples]
    depths = [*range(1, len(calls)), *range(len(calls), 0, -1)]
    assert changes_in(paths) == [callers + calls[:depth] for depth in depths]
    assert len({tuple(each.names[: each.names.index(callers[0])]) for each in samples}) == 1
